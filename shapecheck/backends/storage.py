"""The weights of an emitted module: one file of aligned bytes, which is mapped, and an index in JSON."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the narrower types)
import numpy as np

DATA, INDEX = "weights.bin", "weights.json"
_ALIGNMENT = 64


def save(folder: Path, tables: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Write several tables of weights. Equal bytes are stored once."""
    offsets: dict[bytes, int] = {}
    with (folder / DATA).open("wb") as file:

        def entry(array: np.ndarray) -> dict[str, Any]:
            if array.dtype == object:
                return {"dtype": "object", "shape": array.shape, "strings": array.reshape(-1).tolist()}
            transposed = array.flags.f_contiguous and not array.flags.c_contiguous
            data = np.ascontiguousarray(array.T if transposed else array).reshape(-1).view(np.uint8).data
            digest = hashlib.sha256(data).digest()
            if digest not in offsets:
                offsets[digest] = file.tell()
                file.write(data)
                file.write(bytes(-file.tell() % _ALIGNMENT))
            order = "F" if transposed else "C"
            return {"dtype": array.dtype.name, "shape": array.shape, "order": order, "offset": offsets[digest]}

        index = {table: {name: entry(array) for name, array in weights.items()} for table, weights in tables.items()}
        file.write(bytes(_ALIGNMENT))  # an empty file cannot be mapped
    (folder / INDEX).write_text(json.dumps(index, indent=1))


def load(folder: Path, table: str) -> dict[str, np.ndarray]:
    """The mapping is copy-on-write, so loading a state dict never changes the file."""
    data = np.memmap(folder / DATA, np.uint8, "c")
    return {
        name: np.array(entry["strings"], object).reshape(entry["shape"])
        if "strings" in entry
        else np.ndarray(entry["shape"], entry["dtype"], data, entry["offset"], order=entry["order"])
        for name, entry in json.loads((folder / INDEX).read_text())[table].items()
    }

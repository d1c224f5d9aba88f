"""The weights of an emitted module: one file of aligned bytes, and an index in JSON."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

import ml_dtypes  # noqa: F401  (teaches NumPy the names of bfloat16 and the narrower types)
import numpy as np

from shapecheck.backends.loading import model_class
from shapecheck.errors import UnreadableModel
from shapecheck.originals import ALIGNMENT, Original

if TYPE_CHECKING:
    from shapecheck.backends.runtime import Runtime

DATA, INDEX = "weights.bin", "weights.json"
TABLES = ("model", "general")  # each belongs to the module of its name

Tables: TypeAlias = "dict[str, dict[str, np.ndarray]]"


def save(file: BinaryIO, tables: Tables) -> str:
    """Write several tables of weights, and give their index. Equal bytes are stored once."""
    offsets: dict[bytes, int] = {}

    def entry(array: np.ndarray) -> dict[str, Any]:
        if array.dtype == object:
            return {"dtype": "object", "shape": array.shape, "strings": array.reshape(-1).tolist()}
        transposed = array.flags.f_contiguous and not array.flags.c_contiguous
        data = np.ascontiguousarray(array.T if transposed else array).reshape(-1).view(np.uint8).data
        digest = hashlib.sha256(data).digest()
        if digest not in offsets:
            offsets[digest] = file.tell()
            file.write(data)
            file.write(bytes(-file.tell() % ALIGNMENT))
        order = "F" if transposed else "C"
        return {"dtype": array.dtype.name, "shape": array.shape, "order": order, "offset": offsets[digest]}

    index = {table: {name: entry(array) for name, array in weights.items()} for table, weights in tables.items()}
    return json.dumps(index, indent=1)


class Package:
    """An emitted folder as it was when its module `source` was imported. Emitting it again does not change this."""

    def __init__(self, source: Path) -> None:
        self.table, self._folder = source.stem, source.parent
        try:
            with open(self._folder / DATA, "rb") as file:
                self._data = Original(self._folder / DATA, file, "import the package again")
            self._data.keep_open()
            self._index = json.loads((self._folder / INDEX).read_bytes())
            self._general_source = (self._folder / "general.py").read_text(encoding="utf-8")
        except OSError as error:
            raise UnreadableModel(f"cannot read {error.filename}: {error.strerror}") from None

    def load(self) -> Tables:
        """In memory of their own, so that loading a state dict changes neither the file nor another instance."""
        data = self._data.read(0, self._data.status.st_size)
        try:
            return {
                table: {name: _array(entry, data) for name, entry in entries.items()}
                for table, entries in self._index.items()
            }
        except (TypeError, ValueError):
            raise UnreadableModel(f"{self._data.path} is too short for the weights in {INDEX}") from None

    def general_class(self) -> Callable[..., Runtime]:
        return model_class(self._general_source, f"<{self._folder / 'general.py'}>")


def _array(entry: Mapping[str, Any], data: np.ndarray) -> np.ndarray:
    if "strings" in entry:
        return np.array(entry["strings"], object).reshape(entry["shape"])
    return np.ndarray(entry["shape"], entry["dtype"], data, entry["offset"], order=entry["order"])

"""Inputs from files, and outputs to a file.

In an .npz a sequence is `name/0`, `name/1`, ... and a map is `name/keys` and `name/values`. The .npy format has no
bfloat16 or narrower types, so those are stored in the smallest standard type that holds them.
"""

from __future__ import annotations

import itertools
import shlex
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from shapecheck.errors import UsageError, unknown_name
from shapecheck.graph import dtypes
from shapecheck.kernels.arrays import Value, is_float
from shapecheck.typed.facts import AnyFact, MapFact, innermost

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


def name_and_path(source: str) -> tuple[str, str]:
    name, _, path = ("", "", source) if Path(source).is_file() else source.rpartition("=")
    return name, path


def read(typed: TypedModel, sources: Sequence[str]) -> dict[str, Value]:
    """Each source is `NAME=FILE.npy` or `FILE.npz`."""
    arrays: dict[str, np.ndarray] = {}
    for source in sources:
        name, path = name_and_path(source)
        loaded = _load(path, name, typed.inputs)
        if repeated := loaded.keys() & arrays.keys():
            raise UsageError(f"the input {min(repeated)!r} is given twice")
        arrays |= loaded
    feeds: dict[str, Value] = {}
    for name in typed.source.graph.inputs:
        fact = typed.facts[name]
        items = itertools.takewhile(arrays.__contains__, map(f"{name}/".__add__, map(str, itertools.count())))
        if name in arrays:
            feeds[name] = _narrowed(arrays.pop(name), fact)
        elif isinstance(fact, MapFact) and {f"{name}/keys", f"{name}/values"} <= arrays.keys():
            feeds[name] = dict(zip(arrays.pop(f"{name}/keys").tolist(), arrays.pop(f"{name}/values").tolist()))
        elif sequence := [_narrowed(arrays.pop(item), fact) for item in items]:
            feeds[name] = sequence
    if arrays:
        raise unknown_name("input", min(arrays), typed.inputs)
    return feeds


def _load(path: str, name: str, inputs: Sequence[str]) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded:
                return {key: np.asarray(array) for key, array in loaded.items()}
    except OSError as error:
        raise UsageError(f"cannot read {path!r}: {error.strerror or error}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise UsageError(f"{path!r} is not a whole .npy or .npz file of numbers or strings") from None
    if not name and len(inputs) != 1:
        example = f", as in `--input {shlex.quote(f'{inputs[0]}={path}')}`" if inputs else ""
        raise UsageError(f"say which input {path!r} is{example}")
    return {name or inputs[0]: loaded}


def _narrowed(array: np.ndarray, fact: AnyFact) -> np.ndarray:
    dtype = dtypes.to_numpy(innermost(fact).dtype or dtypes.FLOAT)
    return array.astype(dtype) if dtype.isbuiltin != 1 and array.dtype.kind in "fiu" else array


def write(file: BinaryIO, outputs: Mapping[str, Value]) -> None:
    """Not through np.savez, whose own keywords an output may be named after."""
    with zipfile.ZipFile(file, "w") as archive:
        for output in outputs.items():
            for name, array in _flattened(*output):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _flattened(name: str, value: Value) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict):
        yield from ((f"{name}/keys", np.array(list(value))), (f"{name}/values", np.array(list(value.values()))))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flattened(f"{name}/{index}", item)
    elif value is not None:
        if not isinstance(value, np.ndarray):
            raise UsageError("a run on the meta device gives no data to write")
        if value.dtype.isbuiltin != 1 and value.dtype.kind != "U":
            value = value.astype(np.float32 if is_float(value) else np.int8)
        yield name, value.astype(str) if value.dtype == object else value

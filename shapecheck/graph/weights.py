"""The data of constant tensors, read only when asked for."""

from __future__ import annotations

import os
from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from shapecheck.errors import UnreadableModel
from shapecheck.graph import dtypes, wire
from shapecheck.graph.files import ModelFile
from shapecheck.graph.operations import text

Array: TypeAlias = "np.ndarray[Any, Any]"
Weight: TypeAlias = "TensorProto | SparseTensorProto"

# A file is mapped in parts, so that the pages of weights that were copied, and then dropped, are given back.
_MAPPINGS, _LEAST_STRETCH = 48, 2**23


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: text(entry.value) for entry in tensor.external_data}


def _skipped(source: ModelFile, tensor: TensorProto) -> list[int] | None:
    """The tensor's start and end in the model file, then the start and length of its raw data, if any."""
    note = _entries(tensor).get(wire.SKIPPED, "").split() if source.skimmed and tensor.external_data else []
    return [int(number) for number in note] if len(note) == 4 and all(map(str.isdecimal, note)) else None


def external_path(source: ModelFile, tensor: TensorProto) -> Path:
    """The file that holds an external tensor. It may not exist; it is never outside the model's folder."""
    location = _entries(tensor).get("location", "")
    if not location or "\0" in location:
        raise UnreadableModel("its external data has no valid location")
    if os.path.isabs(location) or ".." in Path(location).parts:
        raise UnreadableModel(f"its external data {location!r} is outside the model's folder")
    if source.path is None:
        return Path(location)
    path = source.path.parent / location
    # A model that is itself a link, as in the Hugging Face cache, may keep its data beside its target.
    folders = os.path.realpath(source.path.parent), os.path.dirname(os.path.realpath(source.path))
    if not any(map(Path(os.path.realpath(path)).is_relative_to, folders)):
        raise UnreadableModel(f"its external data {location!r} links outside the model's folder")
    return path


def likeness(source: ModelFile, tensor: Weight) -> tuple[Any, ...] | None:
    """A key, quick to get, on which tensors agree if they differ only in data other than int64."""
    if type(tensor) is not TensorProto:
        return None
    dtype, dims = tensor.data_type, tensor.dims[:]
    if not source.skimmed and prod(dims) > wire.LARGE and source.in_memory:  # asking for the data would copy it
        return None
    if raw := tensor.raw_data:
        return dtype, raw if dtype == dtypes.INT64 else len(raw), tensor.data_location, *dims
    notes = tensor.external_data[:] if source.skimmed and dtype != dtypes.INT64 else []
    if len(notes) == 1 and (note := notes[0]).key == wire.SKIPPED:
        return dtype, text(note.value).rpartition(" ")[2], tensor.data_location, *dims
    return None


def size_fault(source: ModelFile, tensor: TensorProto) -> str | None:
    """What is wrong with the amount of data in a tensor, found without reading a large one."""
    dtype, dims = tensor.data_type, tensor.dims[:]
    if dtype not in dtypes.NAMES:
        return f"its element type {dtype} is not one that ONNX defines"
    if dims and min(dims) < 0:
        return f"it has a negative dim in {dims}"
    count = prod(dims)
    expected = dtypes.byte_size(dtype, count)
    if tensor.data_location == TensorProto.EXTERNAL:
        length = _entries(tensor).get("length", "")
        found = (int(length) or expected) if length.isdecimal() and len(length) < 20 else expected
    elif skipped := _skipped(source, tensor):
        found = skipped[3] or expected
    elif tensor.HasField("raw_data"):
        found = expected if source.in_memory and expected > wire.LARGE else len(tensor.raw_data)  # len() would copy it
    else:
        stored, needed = len(getattr(tensor, dtypes.field_of(dtype))), dtypes.entry_count(dtype, count)
        return None if stored == needed else f"it holds {stored} values, but its dims {dims} need {needed}"
    return None if found == expected else f"it holds {found} bytes, but its dims {dims} need {expected}"


def read_array(source: ModelFile, tensor: Weight) -> Array:
    """A tensor's data. A large one is a copy-on-write mapping of the file, not a copy."""
    if isinstance(tensor, SparseTensorProto):
        return _densify(source, tensor)
    try:
        if tensor.data_location == TensorProto.EXTERNAL:
            if source.path is None:
                raise UnreadableModel("its data is in an external file: pass the model by its path")
            path = external_path(source, tensor)
            if not path.is_file():
                raise UnreadableModel(f"its external data {path.name!r} is missing")
            return _map(source, path, int(_entries(tensor).get("offset", 0)), tensor)
        if skipped := _skipped(source, tensor):
            if skipped[3]:
                return _map(source, source.path or source.data or b"", skipped[2], tensor)
            with source.open() as file:
                tensor = TensorProto.FromString(wire.read(file, *skipped[:2]))
        return numpy_helper.to_array(tensor)
    except (UnreadableModel, OSError, ValueError, TypeError, KeyError, OverflowError) as error:
        raise UnreadableModel(f"cannot read the tensor {tensor.name!r}: {error}") from None


def _map(source: ModelFile, holder: Path | bytes, offset: int, tensor: TensorProto) -> Array:
    dtype, dims = tensor.data_type, tuple(tensor.dims)
    length = dtypes.byte_size(dtype, prod(dims))
    if isinstance(holder, bytes):
        data = np.frombuffer(holder, np.uint8, length, offset)
    elif length > wire.LARGE:
        data = _mapped_bytes(source, holder, offset, length)
    else:
        data = np.fromfile(holder, np.uint8, length, offset=offset)
    if dtypes.bits(dtype) % 8:
        return numpy_helper.to_array(TensorProto(data_type=dtype, dims=dims, raw_data=data.tobytes()))
    return data.view(dtypes.to_numpy(dtype)).reshape(dims)


def _mapped_bytes(source: ModelFile, path: Path, offset: int, length: int) -> Array:
    """Each mapping holds a file descriptor, so weights share one for each stretch of the file."""
    size = path.stat().st_size
    stretch = max(size // _MAPPINGS, _LEAST_STRETCH)
    start = offset - offset % stretch
    mapping = source.mappings.get((path, start))
    if mapping is None or offset + length > start + len(mapping):
        end = min(max(start + stretch, offset + length), size)
        mapping = source.mappings[path, start] = np.memmap(path, np.uint8, "c", start, (end - start,))
    return mapping[offset - start : offset - start + length].view(np.ndarray)


def _densify(source: ModelFile, sparse: SparseTensorProto) -> Array:
    values, indices = read_array(source, sparse.values), read_array(source, sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    try:
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    except (IndexError, ValueError, TypeError) as error:
        raise UnreadableModel(f"cannot read the sparse tensor {sparse.values.name!r}: {error}") from None
    return dense

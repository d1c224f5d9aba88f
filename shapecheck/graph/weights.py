"""The data of constant tensors, read only when asked for."""

from __future__ import annotations

import re
from collections.abc import Hashable
from math import prod
from typing import TypeAlias

import attrs
import numpy as np
from google.protobuf.message import DecodeError
from onnx import SparseTensorProto, TensorProto

from shapecheck.errors import FileChanged, UnreadableModel
from shapecheck.graph import dtypes, elements, external, wire
from shapecheck.graph.files import ModelFile
from shapecheck.graph.operations import text

Array: TypeAlias = elements.Array
Weight: TypeAlias = "TensorProto | SparseTensorProto"

_NOTE = re.compile(r"(\d{1,18}) (\d{1,18}) (\d{1,18}) ((?:\d\d?:\d{1,18},?)*)", re.ASCII)


@attrs.frozen
class Skipped:
    """Where a skimmed tensor lies in the model file, and how much is in each of its data fields, by their numbers."""

    start: int
    end: int
    raw_start: int  # 0 if it has no raw data
    amounts: dict[int, int]


def skipped(source: ModelFile, tensor: TensorProto) -> Skipped | None:
    if not (source.skimmed and tensor.external_data):
        return None
    if not (note := _NOTE.fullmatch(external.entries(tensor).get(wire.SKIPPED, ""))):
        return None
    amounts = {int(number): int(amount) for number, amount in re.findall(r"(\d+):(\d+)", note[4])}
    return Skipped(int(note[1]), int(note[2]), int(note[3]), amounts)


def place(source: ModelFile, tensor: TensorProto) -> tuple[Hashable, ...] | None:
    """A key for a tensor whose data is not in the proto. Tensors that agree in it have the same elements."""
    if tensor.data_location != TensorProto.EXTERNAL and not skipped(source, tensor):
        return None
    return tensor.data_type, *tensor.dims, *external.entries(tensor).items()


def likeness(source: ModelFile, tensor: Weight) -> tuple[Hashable, ...] | None:
    """A key, quick to get, on which tensors agree if they differ only in data other than int64."""
    if type(tensor) is not TensorProto:
        return None
    dtype, dims = tensor.data_type, tensor.dims[:]
    if not source.skimmed and prod(dims) > wire.LARGE and source.in_memory:  # asking for the data would copy it
        return None
    if tensor.data_location == TensorProto.EXTERNAL:  # each has its own place in a file, which may be too short
        return None
    if raw := tensor.raw_data:
        return dtype, raw if dtype == dtypes.INT64 else len(raw), *dims
    notes = tensor.external_data[:] if source.skimmed and dtype != dtypes.INT64 else []
    if len(notes) == 1 and (note := notes[0]).key == wire.SKIPPED:
        return dtype, text(note.value).rpartition(" ")[2], *dims
    return None


def fault(source: ModelFile, tensor: Weight) -> str | None:
    """What is wrong with the amount or the place of a tensor's data, found without reading a large one."""
    dims = tensor.dims[:]
    if dims and min(dims) < 0:
        return f"it has a negative dim in {dims}"
    if isinstance(tensor, SparseTensorProto):
        return _sparse_fault(source, tensor)
    if (dtype := tensor.data_type) not in dtypes.NAMES:
        return f"its element type {dtype} is not one that ONNX defines"
    count = prod(dims)
    expected = dtypes.byte_size(dtype, count)
    if tensor.data_location == TensorProto.EXTERNAL:
        return _external_fault(source, tensor, expected)
    if (note := skipped(source, tensor)) and note.raw_start:
        found = note.amounts.get(TensorProto.RAW_DATA_FIELD_NUMBER, 0)
    elif tensor.HasField("raw_data"):
        found = expected if source.in_memory and expected > wire.LARGE else len(tensor.raw_data)  # len() would copy it
    else:
        field, needed = dtypes.field_of(dtype), dtypes.entry_count(dtype, count)
        number = TensorProto.DESCRIPTOR.fields_by_name[field].number
        stored = note.amounts.get(number, 0) if note else len(getattr(tensor, field))
        return None if stored == needed else f"it holds {stored} values, but its dims {dims} need {needed}"
    return None if found == expected else _wrong_bytes(tensor, found, expected)


def _wrong_bytes(tensor: TensorProto, found: int, expected: int) -> str:
    return f"it holds {found} bytes, but its dims {tensor.dims[:]} need {expected}"


def _sparse_fault(source: ModelFile, sparse: SparseTensorProto) -> str | None:
    if found := fault(source, sparse.values):
        return found
    count = prod(sparse.values.dims)
    if not count and not sparse.HasField("indices"):
        return None
    if found := fault(source, sparse.indices):
        return f"in its indices, {found}"
    if (dims := sparse.indices.dims[:]) not in ([count], [count, len(sparse.dims)]):
        return f"it holds {count} values, but its indices have the dims {dims}"
    return None


def _external_fault(source: ModelFile, tensor: TensorProto, expected: int) -> str | None:
    given = external.entries(tensor)
    location = given.get("location", "")
    try:
        offset, length = external.byte_count(given, "offset"), external.byte_count(given, "length")
        holder = source.data_files.find(location)
    except FileChanged:
        raise
    except UnreadableModel as error:
        return str(error)
    if length not in (0, expected):
        return _wrong_bytes(tensor, length, expected)
    if holder and expected and (size := holder.status.st_size) < offset + expected:
        return f"its external data {location!r} is too short: {size:,} bytes, where it needs {offset + expected:,}"
    return None


def read_array(source: ModelFile, tensor: TensorProto) -> Array:
    """A tensor's data. Nothing that happens to a file later changes it."""
    try:
        if tensor.data_location == TensorProto.EXTERNAL:
            return _read_external(source, tensor)
        if note := skipped(source, tensor):
            return _read_skipped(source, tensor, note)
        return elements.from_proto(tensor)
    except FileChanged:
        raise
    except (UnreadableModel, DecodeError, OSError, ValueError, TypeError, KeyError, OverflowError) as error:
        raise UnreadableModel(f"cannot read the tensor {tensor.name!r}: {error}") from None


def _read_external(source: ModelFile, tensor: TensorProto) -> Array:
    if source.path is None:
        raise UnreadableModel("its data is in an external file: pass the model by its path")
    given = external.entries(tensor)
    location = given.get("location", "")
    if not (holder := source.data_files.look_again(location)):
        raise UnreadableModel(f"its external data {location!r} is missing")
    if problem := fault(source, tensor):
        raise UnreadableModel(problem)
    length = dtypes.byte_size(tensor.data_type, prod(tensor.dims))
    return elements.from_bytes(holder.read(external.byte_count(given, "offset") if length else 0, length), tensor)


def _read_skipped(source: ModelFile, tensor: TensorProto, note: Skipped) -> Array:
    if problem := fault(source, tensor):
        raise UnreadableModel(problem)
    if not note.raw_start:
        with source.open() as file:
            stored = TensorProto.FromString(wire.read(file, note.start, note.end))
        return elements.from_proto(stored).reshape(tensor.dims)
    length = dtypes.byte_size(tensor.data_type, prod(tensor.dims))
    if source.original:
        return elements.from_bytes(source.original.read(note.raw_start, length), tensor)
    return elements.from_bytes(np.frombuffer(source.data or b"", np.uint8, length, note.raw_start), tensor)


def densify(sparse: SparseTensorProto, values: Array, indices: Array) -> Array:
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    try:
        dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = values
    except (IndexError, ValueError, TypeError) as error:
        raise UnreadableModel(f"cannot read the sparse tensor {sparse.values.name!r}: {error}") from None
    return dense

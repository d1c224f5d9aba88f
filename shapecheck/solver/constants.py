"""Facts of constant tensors."""

from __future__ import annotations

import struct
from collections.abc import Hashable
from math import prod

import numpy as np
from onnx import AttributeProto, SparseTensorProto, TensorProto

from shapecheck.errors import FileChanged, LimitExceeded, UnreadableModel
from shapecheck.graph import Model, Operation, dtypes, weights
from shapecheck.graph.format_rules import attribute_fault
from shapecheck.solver.rule_exits import Mismatch
from shapecheck.solver.tensors import UNREAD
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Phrase
from shapecheck.typed.facts import MAX_RANK, MAX_VALUES, Element, Fact, Span

MAX_FOLDED = 4096  # elements of a constant that a rule may read
MAX_SPANNED = 2**17  # elements of an int64 constant whose least and greatest are noted
CARRIED = dtypes.INTEGERS | dtypes.FLOATS | {dtypes.BOOL}
_TENSOR_ATTRIBUTES = frozenset(
    map(AttributeProto.AttributeType.Value, ["TENSOR", "TENSORS", "SPARSE_TENSOR", "SPARSE_TENSORS"])
)
_ONE_TENSOR = {"value": AttributeProto.TENSOR}
# The types of nearly all small constants: the code of their raw data, and the field that holds them otherwise.
_LAYOUTS: dict[int, tuple[str, str]] = {
    dtypes.INT64: ("q", "int64_data"),
    dtypes.INT32: ("i", "int32_data"),
    dtypes.FLOAT: ("f", "float_data"),
}


def _faulty(fault: str) -> Mismatch:
    return Mismatch(codes.BAD_TENSOR, Phrase("has a faulty tensor: {}", (fault,)))


def check_attributes(model: Model, operation: Operation, *, has_rule: bool) -> None:
    """Check the tensors that no rule may look at. A Constant's rule does, and so do those that enter subgraphs."""
    has_tensors = operation.op_type != "Constant" and not _TENSOR_ATTRIBUTES.isdisjoint(
        operation.attribute_types.values()
    )
    if (has_tensors or not has_rule) and (fault := model.tensor_fault(operation.proto)):
        raise _faulty(fault)


def data_of(model: Model, tensor: weights.Weight) -> weights.Array | None:
    try:
        return model.array(tensor)
    except FileChanged:
        raise
    except UnreadableModel:  # a missing weights file does not stop a check
        return None


def fact_of(model: Model, tensor: weights.Weight, *, lazily: bool = False) -> Fact:
    """With `lazily`, only int64 data is read, so that layers that differ in their weights alone share facts."""
    dense = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
    dtype, shape = dense.data_type, tuple(tensor.dims[:])
    if len(shape) > MAX_RANK:
        raise LimitExceeded(f"the tensor {dense.name!r} has rank {len(shape)}; the limit is {MAX_RANK}")
    if fault := weights.fault(model.file, tensor):
        raise _faulty(fault)
    count = prod(shape)
    if count <= MAX_VALUES and dtype in CARRIED:
        return Fact(dtype, shape, UNREAD if lazily and dtype != dtypes.INT64 else read_value(model, tensor))
    if dtype == dtypes.INT64 and count <= MAX_SPANNED and (data := data_of(model, tensor)) is not None:
        return fact_of_array(data)
    return Fact(dtype, shape)


def kind_of_constant(model: Model, operation: Operation) -> Hashable:
    """Well-formed Constant nodes of one kind differ only in their tensor's shape and elements. None for others."""
    proto = operation.proto
    if operation.attribute_types != _ONE_TENSOR or proto.domain or attribute_fault(proto, model.ir_version):
        return None
    return operation.version, len(proto.output), operation.attributes["value"].data_type


def fact_of_array(data: weights.Array) -> Fact:
    dtype = dtypes.from_numpy(data.dtype)
    if data.size <= MAX_VALUES:
        return Fact(dtype, data.shape, tuple(data.ravel().tolist()) if dtype in CARRIED else None)
    if dtype not in dtypes.INDICES:
        return Fact(dtype, data.shape)
    low, high, steps = int(data.min()), int(data.max()), np.diff(data.ravel())
    is_even = (steps == steps[0]).all() and abs(int(steps[0])) * steps.size == high - low  # differences wrap around
    return Fact(dtype, data.shape, None, Span(low, high, int(steps[0]) if is_even else None))


def read_value(model: Model, tensor: weights.Weight) -> tuple[Element, ...] | None:
    """Of a small tensor without a fault."""
    if type(tensor) is TensorProto and not tensor.data_location and (layout := _LAYOUTS.get(tensor.data_type)):
        code, field = layout
        if raw := tensor.raw_data:
            return struct.unpack(f"<{len(raw) // struct.calcsize(code)}{code}", raw)
        if not tensor.external_data:
            return tuple(getattr(tensor, field)[:])
    data = data_of(model, tensor)
    return None if data is None else tuple(data.ravel().tolist())

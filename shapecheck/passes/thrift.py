"""For ONNX: which weights may be computed anew, so that neither the file nor the memory in use grows much."""

from __future__ import annotations

from functools import cache
from itertools import accumulate
from math import inf, prod
from weakref import WeakKeyDictionary

from onnx import SparseTensorProto, TensorProto

from shapecheck.graph import Model, dtypes
from shapecheck.graph.traversal import all_tensors
from shapecheck.graph.weights import Array
from shapecheck.passes.dispatch import kernel_of
from shapecheck.passes.editor import Editor
from shapecheck.passes.folding import GENERATORS, fold, is_known
from shapecheck.passes.scope import Scope
from shapecheck.passes.shortcuts import RESHAPES
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

SMALL_WEIGHT = 1024  # elements, which are cheap to read and to store twice
_EXTERNAL_BYTES = 32 << 20  # of external data that is read in all: what is made of it is held, and stored in the model
_GROWTH_BYTES = 2 << 20  # in a pass
_GROWTH_BY_COMPUTING, _GROWTH_BY_COPYING = 512 << 10, 32 << 10  # at a node; copies are quick to make in each run
_PASSING_BYTES, _PASSING_BYTES_IN_ALL = (
    4 << 20,
    64 << 20,
)  # of tensors computed only on the way to smaller ones
_COPYING = GENERATORS | {"Cast", "CastLike", "Concat", "Gather", "Pad", "Slice", "Transpose", *RESHAPES}
# Runtimes find a quantized operator by these around it.
_QUANTIZERS = frozenset({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})

_limits: WeakKeyDictionary[Model, float] = WeakKeyDictionary()


def fold_thriftily(typed: TypedModel) -> TypedModel:
    room, memory, passing = _GROWTH_BYTES, _PASSING_BYTES_IN_ALL, cache(_passing)

    def may_compute(edit: Editor, node: TypedNode) -> bool:
        nonlocal room, memory
        inputs = set(filter(None, node.inputs))
        if node.op == "Constant":
            return "sparse_value" not in node.attributes
        if is_quantizer(node) or not all([_is_affordable(edit, name) for name in inputs]):
            return False
        made = sum([_bytes(edit, name) for name in node.outputs if name])
        growth = made - sum([_bytes(edit, name) for name in inputs if edit.is_read_once(name)])
        if growth <= SMALL_WEIGHT:
            return True
        if made <= min(memory, _PASSING_BYTES) and passing(edit).issuperset(edit.old_node.outputs):
            memory -= int(made)
            return True
        if growth > min(room, _GROWTH_BY_COPYING if node.op in _COPYING else _GROWTH_BY_COMPUTING):
            return False
        room -= int(growth)
        return True

    return fold(typed, may_compute)


def _passing(edit: Editor) -> set[str]:
    """The tensors of the old graph that would not be stored, because only small constants are made of them."""
    graph, scope = edit.old, Scope.of(edit.old, edit.source)
    fixed, foldable = {"", *graph.constants}, set()
    for node in graph.nodes:
        if not node.must_run and not is_quantizer(node) and fixed.issuperset(node.inputs):
            is_foldable = not node.bodies and (kernel := kernel_of(node)) is not None and kernel.foldable
        else:
            is_foldable = not node.must_run and all([is_known(scope.fact(name)) for name in node.outputs])
        if is_foldable:
            foldable.add(node)
            fixed.update(node.outputs)
    stored = set(graph.outputs)
    for node in reversed(graph.nodes):
        sizes = [(_bytes(scope, name), name in stored) for name in node.outputs] if node in foldable else [(inf, True)]
        if any([size > (_GROWTH_BY_COPYING if is_stored else _PASSING_BYTES) for size, is_stored in sizes]):
            stored.update(node.reads)
    return fixed - stored


def is_quantizer(node: TypedNode) -> bool:
    return node.operation.op_type in _QUANTIZERS


def is_replaceable(edit: Editor, name: str) -> bool:
    """Whether it is a constant, and another like it can be stored for one reader."""
    if not edit.is_constant(name) or not _is_affordable(edit, name):
        return False
    return edit.is_read_once(name) or edit.constant(name, SMALL_WEIGHT) is not None


def replaceable(edit: Editor, name: str) -> Array | None:
    return edit.constant(name) if is_replaceable(edit, name) else None


def _bytes(scope: Scope, name: str) -> float:
    dims = scope.dims(name)
    numbers = [size for size in dims or () if isinstance(size, int)]
    is_static = dims is not None and len(numbers) == len(dims)
    return dtypes.byte_size(scope.dtype(name), prod(numbers)) if is_static and scope.dtype(name) else inf


def _is_affordable(scope: Scope, name: str) -> bool:
    holder = scope.holder(name)
    stored = holder and holder.constants[name]
    if isinstance(stored, TensorProto) and stored.data_location == TensorProto.EXTERNAL:
        return _stored_bytes(stored) < _external_limit(scope.source)
    return not isinstance(stored, SparseTensorProto)


def _stored_bytes(tensor: TensorProto) -> int:
    return int(dtypes.byte_size(tensor.data_type, prod(tensor.dims)))


def _external_limit(model: Model) -> float:
    """The external tensors that are smaller than this may all be read."""
    if model not in _limits:
        external = [x for x in all_tensors(model.file.proto) if x.data_location == TensorProto.EXTERNAL]
        sizes = sorted(map(_stored_bytes, external))
        too_large = [size for size, total in zip(sizes, accumulate(sizes)) if total > _EXTERNAL_BYTES]
        _limits[model] = min(too_large, default=inf)
    return _limits[model]

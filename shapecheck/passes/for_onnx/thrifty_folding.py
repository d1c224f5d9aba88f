"""Folding constants only as far as neither the file nor the memory in use grows much."""

from __future__ import annotations

from functools import cache
from math import inf, prod

from shapecheck.graph import dtypes
from shapecheck.passes.dispatch import kernel_of
from shapecheck.passes.editor import Editor
from shapecheck.passes.folding import GENERATORS, fold, is_known
from shapecheck.passes.patterns import is_quantizer
from shapecheck.passes.replaceable_weights import SMALL_WEIGHT, may_be_read
from shapecheck.passes.scope import Scope
from shapecheck.passes.shortcuts import RESHAPES
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_GROWTH_BYTES = 2 << 20  # in a pass
_GROWTH_BY_COMPUTING, _GROWTH_BY_COPYING = 512 << 10, 32 << 10  # at a node; copies are quick to make in each run
# Of tensors that are computed only on the way to smaller ones:
_PASSING_BYTES, _PASSING_BYTES_IN_ALL = 4 << 20, 64 << 20
_COPYING = GENERATORS | {"Cast", "CastLike", "Concat", "Gather", "Pad", "Slice", "Transpose", *RESHAPES}


def fold_thriftily(typed: TypedModel) -> TypedModel:
    room, memory, passing = _GROWTH_BYTES, _PASSING_BYTES_IN_ALL, cache(_passing)

    def may_compute(edit: Editor, node: TypedNode) -> bool:
        nonlocal room, memory
        inputs = set(filter(None, node.inputs))
        if node.op == "Constant":
            return "sparse_value" not in node.attributes
        if is_quantizer(node) or not all([may_be_read(edit, name) for name in inputs]):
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


def _bytes(scope: Scope, name: str) -> float:
    dims = scope.dims(name)
    numbers = [size for size in dims or () if isinstance(size, int)]
    is_static = dims is not None and len(numbers) == len(dims)
    return dtypes.byte_size(scope.dtype(name), prod(numbers)) if is_static and scope.dtype(name) else inf

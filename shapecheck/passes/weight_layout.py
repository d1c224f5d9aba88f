"""For programs: how weights lie in memory. A copy that is made here takes the place of the weight that was read."""

from __future__ import annotations

import itertools
from collections import defaultdict
from functools import cache

import numpy as np

from shapecheck.graph.weights import Array
from shapecheck.passes.dispatch import for_programs, is_own
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel

# OpenBLAS multiplies a vector by a smaller matrix than this on one thread, and oneDNN's set-up outweighs the product.
_SMALL_MATRIX = 460_800
_BAND = 64  # rows that are transposed at a time, to stay in the cache
_SLICE = for_programs("Slice")


def join_projections(typed: TypedModel) -> TypedModel:
    """Multiply a tensor by several small matrices, such as those for queries, keys and values, in one product."""
    siblings_in = cache(_siblings)
    slices: dict[tuple[Editor, TypedNode], list[str]] = {}

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if not is_own(node, "dense"):
            return None
        key = edit, edit.old_node
        siblings = siblings_in(edit).get(edit.old_node, [])
        if key not in slices and len(siblings) > 1 and edit.rank(node.inputs[0]):
            slices.update(zip([(edit, sibling) for sibling in siblings], _join(edit, node, siblings)))
        return replaced(node, _SLICE, slices[key]) if key in slices else None

    return rewrite(typed, rule)


def _siblings(edit: Editor) -> dict[TypedNode, list[TypedNode]]:
    """For each plain product with a small stored matrix in the old graph, all such products of the same tensor."""
    groups: dict[tuple[str, bool], list[TypedNode]] = defaultdict(list)
    for node in edit.old.nodes:
        if is_own(node, "dense") and not node.attributes:
            x, weight, bias, residual = [*node.inputs, "", ""][:4]
            is_small = edit.constant(edit.new_name(weight), most=_SMALL_MATRIX - 1) is not None
            if is_small and not residual and (not bias or edit.is_constant(edit.new_name(bias))):
                groups[x, bool(bias)].append(node)
    return {node: group for group in groups.values() for node in group}


def _join(edit: Editor, first: TypedNode, siblings: list[TypedNode]) -> list[list[str]]:
    """Add the one product, and give the inputs of the Slice that takes each sibling's place."""
    stored = [[edit.constant(edit.new_name(name)) for name in node.inputs[1:3] if name] for node in siblings]
    parts = list(zip(*stored))
    edges = list(itertools.accumulate([matrix.shape[1] for matrix in parts[0]], initial=0))
    arrays = [np.concatenate(part, axis=-1) for part in parts]
    for matrix, (start, end) in zip(parts[0], itertools.pairwise(edges)):
        edit.source.held.exchange(matrix, arrays[0][:, start:end])
    x = first.inputs[0]
    fact = Fact(edit.dtype(x), (*(edit.shape(x) or ())[:-1], edges[-1]))
    joined = edit.add(first.operation, [x, *map(edit.add_constant, arrays, ("joined", "joined_bias"))], fact)
    axis, *bounds = [edit.add_constant(np.array([n]), "bound") for n in (-1, *edges)]
    return [[joined, start, end, axis] for start, end in itertools.pairwise(bounds)]


def align_operands(typed: TypedModel) -> TypedModel:
    """For NumPy, copy the weights that start at an odd byte of a model's bytes, but for tables that are looked up.

    NumPy hands BLAS nothing unaligned: it would make this copy itself, in every run. A decoder mostly multiplies one
    vector at a time, which is quickest with each column in one piece, so its matrices are laid out that way.
    """
    by_columns, held = _extends_a_cache(typed.graph), typed.source.held

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        for name in node.inputs[node.op == "Gather" :]:
            if (holder := edit.holder(name)) and (array := edit.constant(name)) is not None:
                is_matrix = by_columns and is_own(node, "dense") and array.ndim == 2
                laid = array
                if not array.flags.aligned or (is_matrix and array in held and array.flags.c_contiguous):
                    held.exchange(array, laid := _by_columns(array) if is_matrix else array.copy("K"))
                holder.hold(name, laid)
        return None

    return rewrite(typed, rule)


def _extends_a_cache(graph: TypedGraph) -> bool:
    copied = [node.inputs[0] for node in graph.nodes if node.op == "Identity"]
    inputs, outputs = set(graph.inputs).difference(graph.constants), {*graph.outputs, *copied}
    return any(node.op == "Concat" and node.inputs[0] in inputs and node.outputs[0] in outputs for node in graph.nodes)


def _by_columns(matrix: Array) -> Array:
    result = np.empty(matrix.shape, matrix.dtype, "F")
    for start in range(0, len(matrix), _BAND):
        result[start : start + _BAND] = matrix[start : start + _BAND].copy()
    return result

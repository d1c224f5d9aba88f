"""How weights lie in memory. A copy that is made here takes the place of the weight that was read."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable
from functools import cache

import numpy as np

from shapecheck.graph import Operation
from shapecheck.graph.held import HeldWeights
from shapecheck.graph.weights import Array
from shapecheck.passes.dispatch import for_programs, inputs_of, is_own
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel

# OpenBLAS multiplies a vector by a smaller matrix than this on one thread, and oneDNN's set-up outweighs the product.
_SMALL_MATRIX = 460_800
_BAND = 64  # rows that are transposed at a time, to stay in the cache
_SLICE = for_programs("Slice")
_GATES = {
    "swish": for_programs("Swish"),
    "gelu": for_programs("Gelu"),
    "gelu_tanh": for_programs("Gelu", approximate="tanh"),
}
# For each product, the positions of the inputs that have something for each column. A scale may be one for all.
_BY_COLUMN = {"dense": (1, 2), "integer_dense": (1, 2, 5, 7), "packed_dense": (1, 2, 3, 4)}


def join_projections(typed: TypedModel, *, for_steps: bool = False) -> TypedModel:
    """Multiply a tensor by several small matrices, such as those for queries, keys and values, in one product.

    In a decoder's step that pays for larger ones too, and for a gate, whose activation then runs by itself.
    """
    siblings_in = cache(_siblings)
    slices: dict[tuple[Editor, TypedNode], list[str]] = {}

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if not _is_product(node):
            return None
        key = edit, edit.old_node
        siblings = siblings_in(edit, for_steps).get(edit.old_node, [])
        if key not in slices and len(siblings) > 1:
            slices.update(zip([(edit, sibling) for sibling in siblings], _join(edit, node, siblings)))
        if key in slices and (gate := _GATES.get(node.attributes.get("activation", ""))):
            return replaced(node, gate, [edit.add(_SLICE, slices[key], edit.fact(node.outputs[0]))])
        return replaced(node, _SLICE, slices[key]) if key in slices else None

    return rewrite(typed, rule)


def _is_product(node: TypedNode) -> bool:
    return node.operation.op_type in _BY_COLUMN and is_own(node, node.operation.op_type)


def _without_activation(node: TypedNode) -> Operation:
    return for_programs(node.operation.op_type, **{k: v for k, v in node.attributes.items() if k != "activation"})


def _siblings(edit: Editor, for_steps: bool) -> dict[TypedNode, list[TypedNode]]:
    """For each product with a small stored matrix in the old graph, all that differ from it in their columns alone."""
    groups: dict[Hashable, list[TypedNode]] = defaultdict(list)
    for node in filter(_is_product, edit.old.nodes):
        kind, inputs = node.operation.op_type, inputs_of(node)
        stored = {position: edit.new_name(x) for position, x in enumerate(inputs) if x and position in _BY_COLUMN[kind]}
        limit = _SMALL_MATRIX * (4 if for_steps or kind == "integer_dense" else 1)
        is_small, activation = edit.constant(stored[1], most=limit - 1) is not None, node.attributes.get("activation")
        is_gate = for_steps and kind == "dense" and activation in _GATES
        has_ending = (activation and not is_gate) or (kind != "packed_dense" and any(inputs[3:4]))
        if is_small and not has_ending and all(map(edit.is_constant, stored.values())):
            shared = [edit.dtype(stored[position]) if position in stored else x for position, x in enumerate(inputs)]
            groups[kind, *_without_activation(node).attributes.items(), *shared].append(node)
    return {node: group for group in groups.values() for node in group}


def _join(edit: Editor, first: TypedNode, siblings: list[TypedNode]) -> list[list[str]]:
    """Add the one product, and give the inputs of the Slice that takes each sibling's place."""

    def stored(position: int) -> list[Array]:
        return [x for node in siblings if (x := edit.constant(edit.new_name(node.inputs[position]))) is not None]

    widths = [matrix.shape[1] for matrix in stored(1)]
    edges, inputs = list(itertools.accumulate(widths, initial=0)), list(inputs_of(first))
    for position in _BY_COLUMN[first.operation.op_type]:
        if any(inputs[position : position + 1]):
            parts = stored(position)
            array = _side_by_side([x if x.ndim == 2 else np.broadcast_to(x, n) for x, n in zip(parts, widths)])
            for node, part, (start, end) in zip(siblings, parts, itertools.pairwise(edges)):
                if part.ndim == 2 and (holder := edit.holder(name := edit.new_name(node.inputs[position]))):
                    _hold_instead(edit.source.held, part, array[:, start:end])
                    if edit.is_read_once(name):
                        holder.hold(name, array[:, start:end])
            inputs[position] = edit.add_constant(array, "joined_bias" if position == 2 else "joined")
    shape = edit.shape(first.inputs[0])
    fact = Fact(edit.dtype(first.outputs[0]), shape and (*shape[:-1], edges[-1]))
    joined = edit.add(_without_activation(first), inputs, fact)
    axis, *bounds = [edit.add_constant(np.array([n]), "bound") for n in (-1, *edges)]
    return [[joined, start, end, axis] for start, end in itertools.pairwise(bounds)]


def _side_by_side(parts: list[Array]) -> Array:
    """If another program of the model has joined them, they are views of the result."""
    whole, edges = parts[0].base, list(itertools.accumulate([part.shape[-1] for part in parts], initial=0))
    if isinstance(whole, np.ndarray) and whole.shape[-1:] == (edges[-1],):
        views = [whole[..., start:end].__array_interface__ for start, end in itertools.pairwise(edges)]
        if views == [part.__array_interface__ for part in parts]:
            return whole
    return np.concatenate(parts, axis=-1)


def _hold_instead(held: HeldWeights, matrix: Array, equal: Array) -> None:
    """A packed matrix is held transposed, in the shape that it was stored in."""
    if matrix in held:
        held.exchange(matrix, equal)
    elif matrix.base is None:
        for view in [array for array in held.arrays.values() if array.base is matrix and array.size == matrix.size]:
            held.exchange(view, equal.T.reshape(view.shape))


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


def lay_out_for_steps(typed: TypedModel) -> TypedModel:
    """For torch, join more of a decoder's matrices, and lay the tall ones out by columns.

    A vector meets long runs of memory a quarter quicker than short ones.
    """

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if is_own(node, "dense") and (holder := edit.holder(name := node.inputs[1])):
            matrix = edit.constant(name)
            assert matrix is not None
            if matrix in held and matrix.flags.c_contiguous and len(matrix) >= 2 * matrix.shape[1]:
                held.exchange(matrix, matrix := _by_columns(matrix))
            holder.hold(name, matrix)
        return None

    held = typed.source.held
    return rewrite(join_projections(typed, for_steps=True), rule) if _extends_a_cache(typed.graph) else typed


def _extends_a_cache(graph: TypedGraph) -> bool:
    copied = [node.inputs[0] for node in graph.nodes if node.op == "Identity"]
    inputs, outputs = set(graph.inputs).difference(graph.constants), {*graph.outputs, *copied}
    return any(
        (node.op == "Concat" and node.inputs[0] in inputs and node.outputs[0] in outputs)
        or (
            node.op.endswith("Attention")
            and not inputs.isdisjoint(node.inputs)
            and not outputs.isdisjoint(node.outputs[1:])
        )
        for node in graph.nodes
    )


def in_row_order(matrix: Array) -> Array:
    """The matrix itself, or a copy that owns its memory."""
    if matrix.flags.c_contiguous and matrix.flags.aligned:
        return matrix
    result = np.empty(matrix.shape, matrix.dtype)
    _copy_by_bands(matrix.T, result.T)
    return result


def _by_columns(matrix: Array) -> Array:
    result = np.empty(matrix.shape, matrix.dtype, "F")
    _copy_by_bands(matrix, result)
    return result


def _copy_by_bands(matrix: Array, target: Array) -> None:
    for start in range(0, len(matrix), _BAND):
        target[start : start + _BAND] = matrix[start : start + _BAND].copy()

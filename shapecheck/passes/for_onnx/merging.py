"""One node in place of a node and its neighbours, or none."""

from __future__ import annotations

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.passes import absorption
from shapecheck.passes.editor import Editor, Outcome, Rule, first_of, replaced, rewrite
from shapecheck.passes.for_onnx import gemms, slices
from shapecheck.passes.for_onnx.standard_fusion import fuse_hard_swish, fuse_spelling
from shapecheck.passes.opsets import takes_new_nodes
from shapecheck.passes.patterns import Either, Op, matches
from shapecheck.passes.replaceable_weights import SMALL_WEIGHT
from shapecheck.passes.shortcuts import RESHAPES
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_INITIAL_STATES = 5, 6  # among the inputs of a recurrent layer
_MOVING = RESHAPES | {"Expand", "Slice", "Split", "Tile", "Transpose"}
_ORDINARY = dtypes.INTEGERS | {dtypes.BOOL, dtypes.FLOAT16, dtypes.FLOAT, dtypes.DOUBLE}
# The operand that changes nothing, and the positions at which it may stand.
_NEUTRAL = {"Add": (0, [0, 1]), "Sub": (0, [1]), "Mul": (1, [0, 1]), "Div": (1, [1]), "Pow": (1, [1])}
_NEUTRAL |= {"And": (1, [0, 1]), "Or": (0, [0, 1])}
_BROADCASTING = *_NEUTRAL, "Where", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Xor"


def merge_neighbours(typed: TypedModel) -> TypedModel:
    rules: dict[str, list[Rule]] = {
        "Add": [absorption.absorb_affine, gemms.as_gemm],
        "BatchNormalization": [absorption.absorb_affine],
        "Cast": [_merge_casts],
        "Concat": [_merge_concats],
        "Conv": [absorption.absorb_padding],
        "Div": [fuse_spelling, fuse_hard_swish, absorption.absorb_affine],
        "Mul": [fuse_spelling, fuse_hard_swish, absorption.absorb_affine, _divide_once],
        "Not": [_drop_double_negation],
        "Pad": [_drop_empty_padding],
        "Reshape": [gemms.as_batched_product, _repeat_by_gather],
        "Slice": [slices.drop_whole_slice, slices.slices_as_split(), slices.merge_slices],
        "Sub": [fuse_spelling, absorption.absorb_affine],
        "Where": [_decide_where],
    }
    rules |= {op: [_drop_zero_states] for op in ("GRU", "LSTM", "RNN")}
    for op in _BROADCASTING:
        rules.setdefault(op, []).append(_broadcast_in_place_of_expand)
    for op in _NEUTRAL:
        rules[op].insert(0, _drop_neutral)
    return rewrite(typed, first_of(rules)) if takes_new_nodes(typed.source) else typed


def _is_all(edit: Editor, name: str, number: int) -> bool:
    array = edit.constant(name, most=SMALL_WEIGHT)
    return array is not None and edit.dtype(name) in _ORDINARY and bool((array == number).all())


def _drop_neutral(edit: Editor, node: TypedNode) -> Outcome:
    neutral, positions = _NEUTRAL[node.op]
    for position in positions:
        other = node.inputs[1 - position]
        if _is_all(edit, node.inputs[position], neutral) and edit.have_one_shape(other, node.outputs[0]):
            return [other]
    return None


def _drop_double_negation(edit: Editor, node: TypedNode) -> Outcome:
    before = edit.producer(node.inputs[0])
    return before.inputs if before and before.op == "Not" else None


def _drop_empty_padding(edit: Editor, node: TypedNode) -> Outcome:
    pads = absorption.padding_of(edit, node)
    return node.inputs[:1] if pads and not any(pads) else None


def _decide_where(edit: Editor, node: TypedNode) -> Outcome:
    condition, then, otherwise = node.inputs
    for truth, taken in (1, then), (0, otherwise):
        if _is_all(edit, condition, truth) and edit.have_one_shape(taken, node.outputs[0]):
            return [taken]
    negation = edit.sole_producer(condition, "Not")
    return negation and replaced(node, node.operation, [negation.inputs[0], otherwise, then])


def _merge_casts(edit: Editor, node: TypedNode) -> Outcome:
    """Where the first of two loses nothing."""
    before = edit.producer(node.inputs[0])
    if not before or before.op != "Cast":
        return None
    types = [edit.dtype(name) for name in (before.inputs[0], node.inputs[0], node.outputs[0])]
    if not _ORDINARY.issuperset(types):
        return None
    first, middle, last = map(dtypes.to_numpy, types)
    if not (np.can_cast(first, middle) and (first.kind == "b" or (first.kind == "f") == (middle.kind == "f"))):
        return None
    return before.inputs if first == last else replaced(node, node.operation, before.inputs)


def _merge_concats(edit: Editor, node: TypedNode) -> Outcome:
    if not (rank := edit.rank(node.outputs[0])):
        return None
    axis, parts = node.attributes["axis"] % rank, list[str]()
    for name in node.inputs:
        inner = edit.sole_producer(name, "Concat")
        if inner and inner.attributes["axis"] % rank == axis:
            parts += inner.inputs
        elif (edit.shape(name) or ())[axis : axis + 1] != (0,):
            parts.append(name)
    if not parts or tuple(parts) == node.inputs:
        return None
    return parts if len(parts) == 1 else replaced(node, node.operation, parts)


def _broadcast_in_place_of_expand(edit: Editor, node: TypedNode) -> Outcome:
    """Where the other operands give the result its shape anyway."""
    if not (dims := edit.dims(node.outputs[0])):
        return None
    inputs = list(node.inputs)
    for position, name in enumerate(node.inputs):
        if (expand := edit.producer(name)) and expand.op == "Expand":
            trial = [*inputs[:position], expand.inputs[0], *inputs[position + 1 :]]
            shapes = [(edit.shape(x) or ())[::-1] for x in trial]
            if all([any([size in shape[i : i + 1] for shape in shapes]) for i, size in enumerate(dims[::-1])]):
                inputs = trial
    return None if tuple(inputs) == node.inputs else replaced(node, node.operation, inputs)


_TIMES_RECIPROCAL = Op("Mul", "x", Either(Op("Reciprocal", "y", name="inverse"), Op("Div", 1, "y", name="inverse")))


def _divide_once(edit: Editor, node: TypedNode) -> Outcome:
    """By a root, whose reciprocal cannot overflow."""
    for found in matches(edit, _TIMES_RECIPROCAL, node.outputs[0]):
        root = edit.producer(found["y"])
        if root and root.op == "Sqrt" and edit.is_read_once(found["inverse"]):
            return replaced(node, edit.standard("Div"), [found["x"], found["y"]])
    return None


def _repeat_by_gather(edit: Editor, reshape: TypedNode) -> Outcome:
    """A new axis that is expanded, and merged into the one before it: so grouped attention repeats its heads."""
    expand = edit.sole_producer(reshape.inputs[0], "Expand")
    unsqueeze = expand and edit.sole_producer(expand.inputs[0], *RESHAPES)
    if not expand or not unsqueeze:
        return None
    seen = [edit.dims(node.outputs[0]) for node in (unsqueeze, expand, reshape)]
    dims, repeated = edit.dims(unsqueeze.inputs[0]) or (), seen[1] or ()
    for axis, (size, times) in enumerate(zip(dims[:-1], repeated[1:])):  # along the last, a Gather is slow
        if isinstance(size, int) and isinstance(times, int) and 0 < size * times <= SMALL_WEIGHT:
            before, after = dims[:axis], dims[axis + 1 :]
            if seen == [(*before, *middle, *after) for middle in ((size, 1), (size, times), (size * times,))]:
                places = edit.add_integers(np.repeat(np.arange(size), times), "repeats")
                return replaced(reshape, edit.standard("Gather", axis=axis), [unsqueeze.inputs[0], places])
    return None


def _drop_zero_states(edit: Editor, node: TypedNode) -> Outcome:
    inputs = ["" if i in _INITIAL_STATES and _is_zeros(edit, name) else name for i, name in enumerate(node.inputs)]
    if tuple(inputs) == node.inputs:
        return None
    while not inputs[-1]:
        inputs.pop()
    return replaced(node, node.operation, inputs)


def _is_zeros(edit: Editor, name: str) -> bool:
    while (node := edit.producer(name)) and node.op in _MOVING:
        name = node.inputs[0]
    if node and node.op == "ConstantOfShape":
        return "value" not in node.attributes or not edit.source.array(node.attributes["value"]).any()
    return _is_all(edit, name, 0)

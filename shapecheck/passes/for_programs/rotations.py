"""A spelt-out rotary embedding as one node."""

from __future__ import annotations

from functools import cache

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.passes.dispatch import for_programs, inputs_of
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.passes.patterns import Op, has_operator, matches
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_SWAPPED = Op("Concat", Op("Neg", Op("Slice", "x", name="second")), Op("Slice", "x", name="first"), name="swapped")
_ROTATED = Op("Add", Op("Mul", "x", "cos"), Op("Mul", _SWAPPED, "sin"))


def fuse_rotations(typed: TypedModel) -> TypedModel:
    """All layers share the sines, so these take the sign in place of each layer's features."""

    @cache
    def signed(edit: Editor, sin: str, size: int) -> str:
        signs = edit.add_constant(np.repeat(np.array([-1, 1], dtypes.to_numpy(edit.dtype(sin))), size // 2), "signs")
        return edit.add(for_programs("Mul"), [sin, signs], Fact(edit.dtype(sin), edit.shape(sin)))

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        is_candidate = node.op == "Add" and edit.dtype(node.outputs[0]) in (dtypes.FLOAT, dtypes.DOUBLE)
        for found in matches(edit, _ROTATED, node.outputs[0]) if is_candidate else ():
            shape, concat = edit.shape(found["x"]), edit.producer(found["swapped"])
            if not shape or not concat or type(size := shape[-1]) is not int or size % 2 or len(concat.inputs) != 2:
                continue
            halves = [_last_axis_span(edit, found[name], size) for name in ("first", "second")]
            is_last = concat.attributes.get("axis") in (-1, len(shape) - 1)
            has_all_sines = (edit.shape(found["sin"]) or ())[-1:] == (size,)
            if is_last and has_all_sines and halves == [range(size // 2), range(size // 2, size)]:
                operands = [found["x"], found["cos"], signed(edit, found["sin"], size)]
                return replaced(node, for_programs("rotate_halves"), operands)
        return None

    return rewrite(typed, rule) if has_operator(typed, "Neg") else typed


def _last_axis_span(edit: Editor, tensor: str, size: int) -> range | None:
    """What the Slice that gives this tensor takes, if it cuts only the last axis, which has this size."""
    node = edit.producer(tensor)
    assert node
    match [edit.integers(name) for name in inputs_of(node)[1:]]:
        case [[start], [end], [axis]] | [[start], [end], [axis], [1]] if axis in (-1, (edit.rank(tensor) or 0) - 1):
            return range(size)[start:end]
    return None

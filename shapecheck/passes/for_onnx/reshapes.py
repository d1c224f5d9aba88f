"""One node for a run of reshapes, with a constant target where one is right at every size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.passes.folding import has_elements
from shapecheck.passes.opsets import FIRST_WITH_AXES_AS_INPUT, takes_new_nodes
from shapecheck.passes.scope import Scope
from shapecheck.passes.shortcuts import RESHAPES
from shapecheck.symbolic import Dim
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

Shape: TypeAlias = "Sequence[Dim | None]"

_LONGEST_RUN = 16


def merge_reshapes(typed: TypedModel) -> TypedModel:
    return rewrite(typed, _merged) if takes_new_nodes(typed.source) else typed


def _merged(edit: Editor, node: TypedNode) -> Outcome:
    """For the run that ends at this node: nothing, a constant target, a Squeeze or its own target, from far back."""
    if not _keeps_order(edit, node) or has_elements(edit.fact(node.outputs[0])):
        return None
    run = [node]
    while len(run) < _LONGEST_RUN and (before := edit.producer(run[-1].inputs[0])) and _keeps_order(edit, before):
        run.append(before)
    for first in reversed(run):
        if edit.have_one_shape(first.inputs[0], node.outputs[0]):
            return first.inputs[:1]
    if (shape := edit.shape(node.outputs[0])) is None:
        return None
    if node.op != "Reshape" and (len(run) == 1 or not edit.sole_producer(node.inputs[0], run[1].op)):
        return None
    for length in range(len(run), 0, -1):
        source = run[length - 1].inputs[0]
        if length == 1 and (node.op != "Reshape" or edit.is_constant(node.inputs[1])):
            break
        inferred = [inferred_axis(edit, member) for member in run[:length]]
        if (target := constant_target(edit, edit.shape(source) or (), shape, inferred)) is not None:
            return replaced(node, edit.standard("Reshape"), [source, edit.add_integers(target, "shape")])
        if squeezed := _as_squeeze(edit, node, source, shape):
            return squeezed
    for first in reversed(run[1:]) if node.op == "Reshape" else ():
        if _copies_the_same(edit, node, first.inputs[0]):
            return replaced(node, node.operation, [first.inputs[0], node.inputs[1]])
    return None


def _keeps_order(scope: Scope, node: TypedNode) -> bool:
    """Whether its result has its first input's elements in their order."""
    if node.op != "Transpose":
        return node.op in RESHAPES
    shape, perm = scope.shape(node.inputs[0]), node.attributes.get("perm")
    if shape is None or perm is None:
        return False
    moved = [axis for axis in perm if shape[axis] != 1]
    return moved == sorted(moved)


def inferred_axis(scope: Scope, node: TypedNode) -> int | None:
    target = scope.elements(node.inputs[1]) if node.op == "Reshape" else None
    return target.index(-1) if target and -1 in target else None


def constant_target(edit: Editor, source: Shape, shape: Shape, inferred: Sequence[int | None] = ()) -> list[int] | None:
    """Of a Reshape between these shapes. A 0 copies a size, and a -1 fails beside a size that is 0.

    Where the nodes that it replaces have `inferred` an axis, it too has a -1 if it can, to refuse what they did.
    """
    target = [_entry(size, source[axis : axis + 1]) for axis, size in enumerate(shape)]
    axes = [axis for axis, size in enumerate(target) if size == -1]
    if not axes and 0 in target and any([axis is not None for axis in inferred]):
        fixed = [axis for axis, size in enumerate(target) if size] if inferred[0] is None else inferred[:1]
        choices = [axis for axis in fixed if axis is not None and can_infer(edit, shape, axis)]
        return [-1 if axis in choices[-1:] else size for axis, size in enumerate(target)]
    return target if not axes or (len(axes) == 1 and can_infer(edit, shape, axes[0])) else None


def _entry(size: Dim | None, in_source: Shape) -> int:
    """What a constant target says for this size: its number, to copy it, or to infer it."""
    if isinstance(size, int) and size:
        return size
    return 0 if size is not None and size in in_source else -1


def can_infer(edit: Editor, shape: Shape, axis: int) -> bool:
    return all([edit.is_at_least(size, 1) for other, size in enumerate(shape) if other != axis])


def _as_squeeze(edit: Editor, node: TypedNode, source: str, shape: Shape) -> TypedNode | None:
    if (dims := edit.dims(source)) is None or None in shape or len(dims) == len(shape):
        return None
    op, longer, shorter = ("Squeeze", dims, shape) if len(dims) > len(shape) else ("Unsqueeze", shape, dims)
    axes: list[int] = []
    for axis, size in enumerate(longer):
        position = axis - len(axes)
        if size not in shorter[position : position + 1]:
            axes.append(axis)
    if len(axes) != len(longer) - len(shorter) or any([longer[axis] != 1 for axis in axes]):
        return None
    if edit.opset < FIRST_WITH_AXES_AS_INPUT:
        return replaced(node, edit.standard(op, axes=tuple(axes)), [source])
    return replaced(node, edit.standard(op), [source, edit.add_integers(axes, "axes")])


def _copies_the_same(edit: Editor, reshape: TypedNode, source: str) -> bool:
    """Whether its target means the same for this other input."""
    if reshape.attributes.get("allowzero"):
        return True
    target, old, new = edit.elements(reshape.inputs[1]), edit.shape(reshape.inputs[0]) or (), edit.shape(source) or ()
    same = {axis for axis, (a, b) in enumerate(zip(old, new)) if a == b and a is not None}
    return target is not None and all([x == -1 or i in same or edit.is_at_least(x, 1) for i, x in enumerate(target)])

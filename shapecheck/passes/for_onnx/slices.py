"""Slices that take everything, that follow each other, or that together are a Split."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from shapecheck.passes.editor import Editor, Outcome, Rule, replaced
from shapecheck.passes.opsets import FIRST_WITH_SPLIT_AS_INPUT
from shapecheck.passes.scope import Scope
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode


class _Cut(NamedTuple):
    start: int
    end: int
    step: int


def _cuts(scope: Scope, node: TypedNode) -> dict[int, _Cut] | None:
    """By axis, if they are constant."""
    starts, ends, axes, steps = [*node.inputs[1:], "", "", "", ""][:4]
    firsts, lasts, rank = scope.integers(starts), scope.integers(ends), scope.rank(node.inputs[0])
    if not firsts or not lasts or not rank:
        return None
    places = scope.integers(axes) if axes else range(len(firsts))
    strides = scope.integers(steps) if steps else [1] * len(firsts)
    if not places or not strides:
        return None
    return {axis % rank: _Cut(*cut) for axis, *cut in zip(places, firsts, lasts, strides)}


def drop_whole_slice(edit: Editor, node: TypedNode) -> Outcome:
    steps = edit.integers(node.inputs[4]) if any(node.inputs[4:]) else [1]
    goes_forward = steps and min(steps) > 0
    return node.inputs[:1] if goes_forward and edit.have_one_shape(node.inputs[0], node.outputs[0]) else None


def merge_slices(edit: Editor, node: TypedNode) -> Outcome:
    before = edit.sole_producer(node.inputs[0], "Slice")
    if not before or not (first := _cuts(edit, before)) or not (second := _cuts(edit, node)) or first.keys() & second:
        return None
    cuts = first | second
    starts, ends, steps = zip(*cuts.values())
    columns = {"starts": starts, "ends": ends, "axes": tuple(cuts), "steps": steps}
    operands = [edit.add_integers(column, hint) for hint, column in columns.items()]
    return replaced(node, node.operation, [before.inputs[0], *operands])


def slices_as_split() -> Rule:
    """For one sweep. It makes one node of the Slices that divide an axis of a tensor among them."""
    parts: dict[tuple[Editor, TypedNode], str] = {}

    @cache
    def siblings(edit: Editor) -> dict[str, list[TypedNode]]:
        found = defaultdict(list)
        for node in edit.old.nodes:
            if node.op == "Slice" and not node.must_run:
                found[node.inputs[0]].append(node)
        return found

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        old, shape = edit.old_node, edit.shape(node.inputs[0])
        group = siblings(edit).pop(old.inputs[0], [])
        for axis, size in enumerate(shape or ()) if len(group) > 1 else ():
            if isinstance(size, int) and (tiles := _tiles(edit, group, axis, size)):
                pieces = add_split(edit, node.inputs[0], axis, [*tiles.values()])
                parts.update({(edit, tile): piece for tile, piece in zip(tiles, pieces)})
                break
        return [parts[edit, old]] if (edit, old) in parts else None

    return rule


def _tiles(edit: Editor, group: list[TypedNode], axis: int, size: int) -> dict[TypedNode, int] | None:
    """The nodes that cover the axis, in its order and each with its length."""
    by_start: dict[int, tuple[TypedNode, int]] = {}
    for node in group:
        cuts = _cuts(edit, replaced(node, node.operation, map(edit.new_name, node.inputs)))
        if cuts and list(cuts) == [axis] and cuts[axis].step == 1 and (taken := range(size)[slice(*cuts[axis])]):
            by_start[taken.start] = node, len(taken)
    tiles, reached = {}, 0
    while reached in by_start:
        node, tiles[node] = by_start[reached]
        reached += tiles[node]
    return tiles if reached == size and len(tiles) > 1 else None


def add_split(edit: Editor, x: str, axis: int, lengths: Sequence[int]) -> list[str]:
    shape = edit.shape(x) or ()
    facts = [Fact(edit.dtype(x), (*shape[:axis], length, *shape[axis + 1 :])) for length in lengths]
    if edit.opset < FIRST_WITH_SPLIT_AS_INPUT:
        return edit.add_with_outputs(edit.standard("Split", axis=axis, split=tuple(lengths)), [x], facts)
    return edit.add_with_outputs(edit.standard("Split", axis=axis), [x, edit.add_integers(lengths, "split")], facts)

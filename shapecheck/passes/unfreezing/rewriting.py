"""Carrying out a plan."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from shapecheck.passes.editor import Editor, Outcome, rewrite, with_inputs
from shapecheck.passes.unfreezing.building import Builder
from shapecheck.passes.unfreezing.following import Plan
from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.sites import Spread
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel


def rewritten(plan: Plan, input: str, axis: int) -> TypedModel:
    """The batch size is read from this axis of this input. The result's types are stale."""
    plans = {inner.follower.graph: inner for inner in _with_all_inside(plan)}

    @cache
    def builder(edit: Editor) -> Builder:
        return Builder(edit, plan.follower.frozen, input, axis)

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        return _visit(plans[edit.old], builder(edit), node) if edit.old in plans else None

    return rewrite(plan.follower.typed, rule)


def _with_all_inside(plan: Plan) -> Iterator[Plan]:
    yield plan
    for way in plan.ways.values():
        for body in way.step.bodies:
            yield from _with_all_inside(body)


def _visit(plan: Plan, build: Builder, node: TypedNode) -> Outcome:
    old = build.edit.old_node
    way = plan.ways.get(old)
    if old.op == "Identity" and old.outputs[0] in plan.follower.graph.outputs:
        place = plan.outputs[plan.follower.graph.outputs.index(old.outputs[0])]
        return [_placed(plan, build, old.inputs[0], Spread(place)) if place else node.inputs[0]]
    if way is None:
        return _from_true_shape(build, node)
    needs = {i: Spread(way.reads[name]) for i, name in enumerate(old.inputs) if name in way.reads}
    needs.update(way.step.spreads)
    node = with_inputs(node, {i: _placed(plan, build, old.inputs[i], needs[i]) for i in sorted(needs)})
    return way.step.rewrite(build, node) if way.step.rewrite else node


def _placed(plan: Plan, build: Builder, old: str, need: Spread) -> str:
    """A tensor with the batch where a reader needs it."""
    name, place = build.edit.new_name(old), plan.placements.get(old)
    if place == need.placement:
        return name
    dims = plan.follower.dims(old)
    if isinstance(place, Placement):
        return build.moved(name, dims, place, dims, need.placement)
    size = dims[need.placement.axis]
    assert isinstance(size, int)
    return build.spread(name, len(dims), size, need.placement, broadcasts=need.broadcasts)


def _from_true_shape(build: Builder, node: TypedNode) -> Outcome:
    """A size other than the batch's is the same in a shape as it is now."""
    if node.op != "Gather" or node.inputs[0] not in build.true_shapes:
        return None
    (true, position, length), picked = build.true_shapes[node.inputs[0]], build.edit.integers(node.inputs[1])
    if picked is None or position in [index % length for index in picked]:
        return None
    return with_inputs(node, {0: true})

"""Branches and loops that take the same course for all samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice, product

import attrs

from shapecheck.passes.opsets import FIRST_SCAN_WITHOUT_BATCH
from shapecheck.passes.unfreezing.following import Follower, Plan
from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.sites import Mixing, Obstacle, Site, Step, rule
from shapecheck.typed.facts import innermost
from shapecheck.typed.graphs import TypedGraph

_MAX_GUESSES = 16  # at where the batch is in the states that start out shared


def _followed(site: Site, body: TypedGraph, inputs: Mapping[str, Placement], unchanged: Mapping[str, str]) -> Follower:
    """The `unchanged` inputs of the body are these outer tensors in every turn."""
    outer = site.follower
    inner = Follower(outer.typed, body, site.frozen, outer)
    inner.shared.outside.update(unchanged)
    inner.follow({**{name: outer.reading[name] for name in body.captures if name in outer.reading}, **inputs})
    return inner


def _body(site: Site, key: str) -> TypedGraph:
    body = site.node.bodies.get(key)
    if body is None or not body.completes:
        raise Obstacle(f"has a {key} that never runs to its end")
    return body


def _plan(inner: Follower, outputs: Sequence[Placement | None]) -> Plan:
    for name, place in zip(inner.graph.outputs, outputs):
        if place and name not in inner.options:
            inner.shared.require_spreadable(name, place)
        elif name in inner.options and place not in inner.options[name]:
            raise Obstacle(f"mixes samples: it does not keep the batch in one place of {name!r}")
    return inner.plan(outputs)


def _likeliest(inner: Follower, name: str) -> Placement | None:
    return inner.options[name][0] if name in inner.options else None


@rule("If")
def branch(site: Site) -> Step:
    if site.placements[0]:
        raise Obstacle("takes one branch for all samples, but their data chooses it")
    then, otherwise = (_followed(site, _body(site, key), {}, {}) for key in ("then_branch", "else_branch"))
    pairs = zip(then.graph.outputs, otherwise.graph.outputs)
    outputs = tuple([_likeliest(then, first) or _likeliest(otherwise, second) for first, second in pairs])
    return Step(outputs, bodies=[_plan(then, outputs), _plan(otherwise, outputs)])


@attrs.frozen
class _Cycle:
    """A Loop or Scan. Its states are at these `positions` of the node's inputs and of the body's.

    `results` are the body's outputs for the next turn. `feeds` are the body's other inputs that have the batch.
    """

    site: Site
    body: TypedGraph
    positions: range
    results: Sequence[str]
    feeds: Mapping[str, Placement] = attrs.Factory(dict)

    def reached(self) -> set[str]:
        """The tensors that the samples' data reaches in some turn."""
        site, body = self.site, self.body
        reached = {*self.feeds, *[name for name in body.captures if name in site.follower.reading]}
        states = {body.inputs[position] for position in self.positions if site.placements[position]}
        while True:
            reached |= states
            for node in body.nodes:
                if node.op not in ("Shape", "Size", "SequenceLength") and not reached.isdisjoint(node.reads):
                    reached.update(filter(None, node.outputs))
            states = {body.inputs[position] for position, x in zip(self.positions, self.results) if x in reached}
            if states <= reached:
                return reached

    def guesses(self, position: int, reached: set[str]) -> list[Placement | None]:
        """Where the batch may be in a state."""
        site = self.site
        if site.placements[position] or self.body.inputs[position] not in reached:
            return [site.placements[position]]
        final = site.follower.scope.fact(site.node.outputs[position - self.positions.start])
        dims = innermost(final).shape or () if site.is_empty_sequence(position) else site.dims(position)
        return [Placement(axis) for axis, size in enumerate(dims) if size == site.frozen]

    def step(self, stacking_axes: Sequence[int]) -> Step:
        reached, obstacles = self.reached(), []
        for states in islice(product(*[self.guesses(position, reached) for position in self.positions]), _MAX_GUESSES):
            try:
                return self._step(states, stacking_axes)
            except Obstacle as obstacle:
                obstacles.append(obstacle)
        raise obstacles[0] if obstacles else Obstacle("has a state with no axis for the batch")

    def _step(self, states: Sequence[Placement | None], stacking_axes: Sequence[int]) -> Step:
        site, body = self.site, self.body
        starts = {position: place for position, place in zip(self.positions, states) if place}
        spreads = {
            position: site.spread(position, place)
            for position, place in starts.items()
            if not site.placements[position] and not site.is_empty_sequence(position)
        }
        unchanged = {
            body.inputs[position]: site.name(position)
            for position, result in zip(self.positions, self.results)
            if _origin(body, result) == body.inputs[position]
        }
        given = {body.inputs[position]: place for position, place in starts.items()}
        inner = _followed(site, body, {**self.feeds, **given}, unchanged)
        first = len(body.outputs) - len(stacking_axes)
        scanned = [_likeliest(inner, name) for name in body.outputs[first:]]
        stacked = [
            place and Placement(place.axis + (axis % (len(inner.dims(name)) + 1) <= place.axis), place.inner)
            for name, place, axis in zip(body.outputs[first:], scanned, stacking_axes)
        ]
        plan = _plan(inner, [*[None] * (first - len(states)), *states, *scanned])
        return Step((*states, *stacked)[: len(site.node.outputs)], spreads, bodies=[plan])


def _origin(body: TypedGraph, name: str) -> str:
    while name in body.producers and (node := body.nodes[body.producers[name]]).op == "Identity":
        name = node.inputs[0]
    return name


@rule("Loop")
def loop(site: Site) -> Step:
    body = _body(site, "body")
    count = len(body.inputs) - 2
    cycle = _Cycle(site, body, range(2, 2 + count), body.outputs[1 : 1 + count])
    if any(site.placements[:2]) or body.outputs[0] in cycle.reached():
        raise Obstacle("makes the same number of turns for all samples, but their data chooses it")
    return cycle.step([0] * (len(body.outputs) - 1 - count))


@rule("Scan")
def scan(site: Site) -> Step:
    if site.version < FIRST_SCAN_WITHOUT_BATCH:
        raise Obstacle("is of an opset that is too old")
    body, scanned = _body(site, "body"), site.attribute("num_scan_inputs")
    count, feeds = len(body.inputs) - scanned, {}
    for position, axis in enumerate(site.attribute("scan_input_axes", [0] * scanned), count):
        if place := site.placements[position]:
            if place.axis == axis % site.rank(position):
                raise Mixing(site.name(position), place.axis)
            feeds[body.inputs[position]] = Placement(
                place.axis - (axis % site.rank(position) < place.axis), place.inner
            )
    cycle = _Cycle(site, body, range(count), body.outputs[:count], feeds)
    return cycle.step(site.attribute("scan_output_axes", [0] * (len(body.outputs) - count)))

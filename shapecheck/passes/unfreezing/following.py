"""Following the batch through a graph.

At batch 1 a Reshape may leave it in several places. All are followed forward, until a node or an output rules them
out; then one is chosen for each tensor, from the outputs back.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, product
from typing import TypeAlias

import attrs

from shapecheck.graph import Model
from shapecheck.passes.scope import Scope
from shapecheck.passes.unfreezing.placements import Dims, Placement
from shapecheck.passes.unfreezing.shared_tensors import SharedTensors
from shapecheck.passes.unfreezing.sites import RULES, Mixing, Obstacle, Site, Step
from shapecheck.symbolic import Dim
from shapecheck.typed.facts import is_plain
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel

Placements: TypeAlias = tuple[Placement | None, ...]

_MAX_COMBINATIONS = 32  # of the places in a node's operands, besides those in which they agree
_RANDOM = "Bernoulli", "Multinomial", "Random"  # how the names of such operators start


@attrs.frozen
class Way:
    """Through one node, from these places in the tensors that it has as inputs and captures."""

    reads: Mapping[str, Placement]
    step: Step


@attrs.frozen
class Plan:
    """For one graph. `placements` are of the tensors as they are made; `outputs` as the graph has to give them."""

    follower: Follower
    ways: Mapping[TypedNode, Way]
    placements: Mapping[str, Placement]
    outputs: Placements


class Follower:
    """`options` are the places that the batch can have in each tensor that has it, the likeliest first."""

    def __init__(self, typed: TypedModel, graph: TypedGraph, frozen: int, outer: Follower | None = None) -> None:
        self.typed, self.graph, self.frozen, self.outer = typed, graph, frozen, outer
        self.scope: Scope = Scope.of(graph, typed.source, outer.scope if outer else None)
        self._known = graph.known()
        self.shared = SharedTensors(self)
        self.options: dict[str, list[Placement]] = {}
        self._given: Mapping[str, Placement] = {}
        self._ways: dict[TypedNode, list[Way]] = {}
        self.reading: Mapping[str, Placement] = {}  # what the node at hand is given, with its captures

    def dims(self, name: str) -> Dims:
        if (dims := self.scope.dims(name)) is None:
            raise Obstacle(f"has {name!r}, whose shape is not known")
        return dims

    def is_positive(self, size: Dim) -> bool:
        return self._known.decide(size >= 1) is True

    def steps(self, node: TypedNode, placements: Placements) -> list[Step]:
        rule = RULES.get(node.op) if not node.is_call else None
        if rule is None:
            raise Obstacle("is not known to keep samples apart")
        found = rule(Site(self, node, placements))
        return [found] if isinstance(found, Step) else list(found)

    def follow(self, given: Mapping[str, Placement]) -> None:
        """From the inputs and captures that have the batch."""
        self._given = given
        self.options = {name: [placement] for name, placement in given.items()}
        for node in self.graph.nodes:
            if batched := [name for name in dict.fromkeys(node.reads) if name in self.options]:
                self._ways[node] = ways = self._ways_through(node, batched)
                for position, name in enumerate(node.outputs):
                    if name and (found := [place for way in ways if (place := way.step.outputs[position])]):
                        self.options[name] = list(dict.fromkeys(found))
            elif _is_random(node, self.scope, self.typed.source):
                raise Obstacle("would draw the same random numbers for all samples", node)

    def _ways_through(self, node: TypedNode, batched: Sequence[str]) -> list[Way]:
        ways: list[Way] = []
        obstacles: list[Obstacle] = []
        mixing: Obstacle | None = None
        for places in dict.fromkeys(self._combinations([self.options[name] for name in batched])):
            self.reading = reads = dict(zip(batched, places))
            try:
                ways += [Way(reads, step) for step in self.steps(node, tuple(map(reads.get, node.inputs)))]
            except Obstacle as obstacle:
                obstacles.append(obstacle)
                mixing = mixing or (obstacle if isinstance(obstacle, Mixing) and self._are_alone(reads) else None)
        # Tucking the batch into a neighbouring axis must not excuse a sum over the batch.
        if not ways or (mixing and not any([self._are_alone(way.reads) for way in ways])):
            first = mixing or obstacles[0]
            first.node = first.node or node
            raise first
        return ways

    def _combinations(self, options: Sequence[Sequence[Placement]]) -> Iterator[tuple[Placement, ...]]:
        yield from islice(product(*options), _MAX_COMBINATIONS)
        for common in options[0]:
            yield tuple([common if common in own else own[0] for own in options])

    def is_alone(self, name: str, place: Placement) -> bool:
        """Whether the batch has an axis of a tensor to itself. In a sequence it is taken to."""
        return (dims := self.scope.dims(name)) is None or place.is_alone(dims, self.frozen)

    def _are_alone(self, reads: Mapping[str, Placement]) -> bool:
        return all([self.is_alone(name, place) for name, place in reads.items()])

    def plan(self, outputs: Iterable[Placement | None]) -> Plan:
        """With the batch in these places of the graph's outputs."""
        outputs = tuple(outputs)
        wanted = {name: place for name, place in zip(self.graph.outputs, outputs) if place and name in self.options}
        chosen, placements = {}, dict(self._given)
        for node, ways in reversed(self._ways.items()):
            chosen[node] = way = min(ways, key=lambda way: _disagreements(node, way, wanted))
            placements.update({name: place for name, place in zip(node.outputs, way.step.outputs) if name and place})
            for name, place in way.reads.items():
                wanted.setdefault(name, place)
        for node, way in chosen.items():
            for name, place in way.reads.items():
                if place != placements[name] and (node.bodies or not self.can_move(name)):
                    raise Obstacle(f"needs the batch in another place of {name!r} than other nodes do", node)
        for name, output in zip(self.graph.outputs, outputs):
            if placements.get(name, output) != output and not self.can_move(name):
                raise Obstacle(f"is needed with the batch in two places of {name!r}", self.scope.producer(name))
        return Plan(self, chosen, placements, outputs)

    def can_move(self, name: str) -> bool:
        """At batch 1 the whole tensor is the one sample's, so any place is as right as another."""
        dims = self.scope.dims(name)
        return self.frozen == 1 and dims is not None and is_plain(dims) and 0 not in dims


def may_be_training(dropout: TypedNode, scope: Scope) -> bool:
    modes = [scope.constant(name) for name in dropout.inputs[2:] if name]
    return any([mode is None or mode.any() for mode in modes])


def _is_random(node: TypedNode, scope: Scope, source: Model) -> bool:
    if node.op == "Dropout":
        return may_be_training(node, scope)
    inside = [(body, Scope.of(body, source, scope)) for body in node.bodies.values()]
    return node.op.startswith(_RANDOM) or any([_is_random(x, own, source) for body, own in inside for x in body.nodes])


def _disagreements(node: TypedNode, way: Way, wanted: Mapping[str, Placement]) -> tuple[int, int]:
    outputs = [wanted.get(name, place) != place for name, place in zip(node.outputs, way.step.outputs)]
    return sum(outputs), sum([wanted.get(name, place) != place for name, place in way.reads.items()])

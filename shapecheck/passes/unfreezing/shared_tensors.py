"""What is known of the tensors that no sample's data reaches: their elements, and whether each sample has the same."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import attrs

from shapecheck.graph.weights import Array
from shapecheck.passes.folding import fold
from shapecheck.passes.scope import Scope
from shapecheck.passes.unfreezing.building import are_equal_along
from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.sites import Obstacle
from shapecheck.typed.graphs import TypedNode

if TYPE_CHECKING:
    from shapecheck.passes.unfreezing.following import Follower

_MAX_DEPTH = 60  # nodes through which equal slices are traced


class SharedTensors:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self.outside = {name: name for name in follower.graph.captures}  # the names of the same tensors there
        self._arrays: dict[str, Array | None] = {}
        self._depth = 0
        self._repeating: dict[tuple[str, Placement], bool] = {}

    def array(self, name: str) -> Array | None:
        """A tensor's elements, if they are the same in every run."""
        if name not in self._arrays:
            scope = self._follower.scope
            self._arrays[name] = scope.constant(name) if scope.is_constant(name) else self._computed(name)
        return self._arrays[name]

    def _computed(self, name: str) -> Array | None:
        follower, needed, nodes = self._follower, {name}, []
        for node in reversed(follower.graph.nodes):
            if not needed.isdisjoint(node.outputs):
                nodes.append(node)
                needed.update(node.reads)
        holders = {x: holder for x in needed if (holder := follower.scope.holder(x))}
        constants = {x: holder.constants[x] for x, holder in holders.items()}
        if not needed <= {*constants, *[x for node in nodes for x in node.outputs]}:
            return None
        part = attrs.evolve(follower.graph, inputs=(), outputs=(name,), constants=constants, nodes=nodes[::-1])
        folded = fold(attrs.evolve(follower.typed, graph=part))
        return Scope.of(folded.graph, folded.source).constant(name)

    def require_spreadable(self, name: str, placement: Placement) -> None:
        """That the first sample's slice can be given to any number of samples."""
        dims, frozen = self._follower.dims(name), self._follower.frozen
        if placement.axis >= len(dims):
            raise Obstacle(f"needs a slice of {name!r} for each sample, which has no axis for that")
        if not isinstance(dims[placement.axis], int) or not isinstance(placement.outer(dims, frozen), int):
            raise Obstacle(f"needs a slice of {name!r} for each sample, along an axis that is not of a fixed size")
        if not self.repeats(name, placement):
            raise Obstacle(f"may give each sample another slice of {name!r}, so its result depends on its place")

    def repeats(self, name: str, placement: Placement) -> bool:
        """Whether the slices of all samples are known to be equal."""
        if self._follower.frozen == 1:
            return True
        if name in self.outside and self._follower.outer:
            return self._follower.outer.shared.repeats(self.outside[name], placement)
        key = name, placement
        if key not in self._repeating:
            self._repeating[key] = False
            self._depth += 1
            try:
                self._repeating[key] = self._depth <= _MAX_DEPTH and self._repeats(name, placement)
            finally:
                self._depth -= 1
        return self._repeating[key]

    def _repeats(self, name: str, placement: Placement) -> bool:
        follower, axis, inner = self._follower, placement.axis, placement.inner
        node = follower.scope.producer(name)
        if node and (node.op == "ConstantOfShape" or self._is_broadcast(node, axis)):
            return True
        if (array := self.array(name)) is not None and isinstance(inner, int):
            by_sample = (*array.shape[:axis], -1, follower.frozen, inner, *array.shape[axis + 1 :])
            return not array.size or are_equal_along(array.reshape(by_sample), axis + 1)
        if node is None or node.bodies:
            return False
        # What treats all samples alike makes equal slices of equal slices.
        for position, source in self._sources(node, placement):
            placements = tuple([source if other == position else None for other in range(len(node.inputs))])
            if self.repeats(node.inputs[position], source):
                with suppress(Obstacle):
                    steps = follower.steps(node, placements)
                    if any([step.outputs[node.outputs.index(name)] == placement for step in steps]):
                        return True
        return False

    def _is_broadcast(self, node: TypedNode, axis: int) -> bool:
        if node.op not in ("Expand", "Tile"):
            return False
        source, rank = self._follower.dims(node.inputs[0]), len(self._follower.dims(node.outputs[0]))
        return [*[1] * rank, *source][axis - rank] == 1

    def _sources(self, node: TypedNode, placement: Placement) -> Iterator[tuple[int, Placement]]:
        for position, name in enumerate(node.inputs):
            dims = self._follower.scope.dims(name) or ()
            for axis in range(len(dims)):
                for source in dict.fromkeys([Placement(axis), Placement(axis, placement.inner)]):
                    if source.outer(dims, self._follower.frozen) is not None:
                        yield position, source

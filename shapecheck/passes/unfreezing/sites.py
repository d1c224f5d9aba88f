"""A node as a rule sees it, and what a rule answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import attrs

from shapecheck.graph.weights import Array
from shapecheck.passes.editor import Outcome
from shapecheck.passes.unfreezing.building import Builder
from shapecheck.passes.unfreezing.placements import Dims, Placement
from shapecheck.symbolic import Dim
from shapecheck.typed.facts import Fact, SequenceFact
from shapecheck.typed.graphs import TypedNode

if TYPE_CHECKING:
    from shapecheck.passes.unfreezing.following import Follower, Plan


class Obstacle(Exception):
    """Why the batch cannot be followed through a node. The text follows the node's name."""

    def __init__(self, reason: str, node: TypedNode | None = None) -> None:
        super().__init__(reason)
        self.node = node


class Mixing(Obstacle):
    """The node works along the axis that holds the batch."""

    def __init__(self, tensor: str, axis: int) -> None:
        super().__init__(f"mixes samples: it works along axis {axis} of {tensor!r}, which holds the batch")


@attrs.frozen
class Spread:
    """A shared operand has a slice for each sample here. If it `broadcasts`, one slice may do for all."""

    placement: Placement
    broadcasts: bool = False


@attrs.frozen
class Step:
    """One way through a node: where the batch is in its outputs, and what has to change for any batch size."""

    outputs: tuple[Placement | None, ...]
    spreads: Mapping[int, Spread] = attrs.Factory(dict)
    rewrite: Callable[[Builder, TypedNode], Outcome] | None = None
    bodies: Sequence[Plan] = ()


@attrs.frozen
class Site:
    """`placements` are of the node's inputs, and None for a shared one. At least one tensor that it reads is not."""

    follower: Follower
    node: TypedNode
    placements: tuple[Placement | None, ...]

    @property
    def frozen(self) -> int:
        return self.follower.frozen

    @property
    def version(self) -> int:
        return self.node.operation.version or 0

    def attribute(self, name: str, default: object = None) -> Any:
        return self.node.attributes.get(name, default)

    def name(self, position: int) -> str:
        """Empty for an absent input."""
        return self.node.inputs[position] if position < len(self.node.inputs) else ""

    def dims(self, position: int = 0) -> Dims:
        return self.follower.dims(self.name(position))

    def rank(self, position: int = 0) -> int:
        return len(self.dims(position)) if self.name(position) else 0

    def length(self, position: int) -> int:
        """Of an input's last axis."""
        if not isinstance(length := self.dims(position)[-1], int):
            raise Obstacle(f"takes {self.name(position)!r}, whose length is not known")
        return length

    def output_dims(self, position: int = 0) -> Dims:
        return self.follower.dims(self.node.outputs[position])

    def axis(self, default: int, name: str = "axis") -> int:
        """An attribute that counts the axes of the first input."""
        return cast("int", self.attribute(name, default) % self.rank())

    def array(self, position: int) -> Array | None:
        return self.follower.shared.array(self.name(position)) if self.placements[position] is None else None

    def elements(self, position: int) -> Sequence[Dim]:
        """Of a small integer input, as formulas."""
        fact = self.follower.scope.fact(self.name(position))
        if isinstance(fact, Fact) and fact.value is not None and None not in fact.value:
            return fact.value
        if (array := self.array(position)) is None:
            raise Obstacle(f"takes {self.name(position)!r}, whose elements are not known")
        return cast("list[int]", array.ravel().tolist())

    def integers(self, position: int, attribute: str) -> list[int] | None:
        """What is an attribute in old opsets and an input in new ones. None if it is not given."""
        if attribute in self.node.attributes:
            return list(self.attribute(attribute))
        if not self.name(position):
            return None
        numbers = [number for number in self.elements(position) if isinstance(number, int)]
        if len(numbers) < len(self.elements(position)):
            raise Obstacle(f"takes {attribute} that are not constant")
        return numbers

    def is_empty_sequence(self, position: int) -> bool:
        fact = self.follower.scope.fact(self.name(position))
        return isinstance(fact, SequenceFact) and fact.length == 0

    def only_first(self) -> Placement:
        """Of the first input, where all others have to be shared."""
        for name, placement in zip(self.node.inputs[1:], self.placements[1:]):
            if placement:
                raise Obstacle(f"takes one {name!r} for all samples, but that differs from sample to sample")
        return cast("Placement", self.placements[0])

    def spread(self, position: int, placement: Placement, *, broadcasts: bool = False) -> Spread:
        name = self.name(position)
        self.follower.shared.require_spreadable(name, placement)
        return Spread(placement, broadcasts)


Rule: TypeAlias = Callable[[Site], Step | Iterable[Step]]
RULES: dict[str, Rule] = {}


def rule(*operators: str) -> Callable[[Rule], Rule]:
    """Each argument lists operators; `ms.` is short for their domain. A rule gives its likeliest step first."""

    def register(function: Rule) -> Rule:
        names = " ".join(operators).replace("ms.", "com.microsoft.").replace("ml.", "ai.onnx.ml.")
        RULES.update(dict.fromkeys(names.split(), function))
        return function

    return register

"""Which of a report's facts a program may rely on, and under which conditions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shapecheck.symbolic import Condition, Symbol
from shapecheck.symbolic.conditions import Zero
from shapecheck.typed.facts import AnyFact, Fact, innermost, symbols_in

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


class Trust:
    """`bindings` give each input size a tensor and an axis. Types hold while the `premises` on those sizes do."""

    def __init__(self, typed: TypedModel) -> None:
        self._typed = typed
        self.bindings: dict[Symbol, tuple[str, int]] = {}
        for name in typed.inputs:
            for axis, dim in enumerate(getattr(typed.facts[name], "shape", None) or ()):
                if isinstance(dim, Symbol):
                    self.bindings.setdefault(dim, (name, axis))
        origins = typed.symbols.origins
        assumed = [*typed.conditions.assumed, *typed.conditions.stated]
        self.premises: list[Any] = [condition for condition in assumed if self.can_evaluate(condition)]
        self.requirements = [r for r in typed.conditions.requirements if self.can_evaluate(r.formula)]

        # A declaration may be stale, and a size that is only given inside a formula cannot be read off an input.
        shapes = tuple(getattr(typed.facts[name], "shape", None) for name in (*typed.inputs, *typed.given.shapes))
        sizes = {symbol for symbol in symbols_in(shapes) if symbol.is_input}
        self.has_types = not typed.graph.declared and sizes <= self.bindings.keys()

        # What is assumed of a size that the data decides, or equated with it, cannot be tested beforehand.
        equated = [r.formula for r in typed.conditions.required if isinstance(r.formula, Zero)]
        undecided = {
            symbol for condition in (*assumed, *equated) for symbol in condition.symbols
        } - self.bindings.keys()
        self._doubtful = self._downstream({origins[symbol] for symbol in undecided})
        if undecided:
            self.premises += [symbol >= 1 for symbol in self.bindings if (symbol >= 1) not in self.premises]

    def can_evaluate(self, condition: Condition) -> bool:
        return condition.symbols <= self.bindings.keys()

    def _downstream(self, origins: set[Any]) -> set[str]:
        starts = {origin.place.nodes[0].index for origin in origins if origin.place}
        found = {origin.tensor for origin in origins}
        if origins:
            for index, (_, inputs, outputs) in enumerate(self._typed.source.graph.steps):
                if index in starts or not found.isdisjoint(inputs):
                    found.update(filter(None, outputs))
        return found

    def element_type(self, name: str) -> AnyFact:
        """What holds at any size."""
        return Fact(innermost(self._typed.graph.facts.get(name, Fact())).dtype)

    def fact(self, name: str) -> AnyFact:
        """What holds under the premises and requirements."""
        if not self.has_types or name in self._doubtful:
            return self.element_type(name)
        return self._typed.graph.facts.get(name, Fact())

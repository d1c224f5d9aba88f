"""Which of a report's facts a program may rely on, and under which conditions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shapecheck.symbolic import Condition, Symbol
from shapecheck.symbolic.conditions import Zero
from shapecheck.typed.facts import AnyFact, Fact, innermost, symbols_in

if TYPE_CHECKING:
    from shapecheck.report.report import Report


class Trust:
    """`bindings` give each input size a tensor and an axis. Types hold while the `premises` on those sizes do."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.bindings: dict[Symbol, tuple[str, int]] = {}
        for name in report.inputs:
            for axis, dim in enumerate(getattr(report.facts[name], "shape", None) or ()):
                if isinstance(dim, Symbol):
                    self.bindings.setdefault(dim, (name, axis))
        solution = report.solution
        origins = solution.frame.session.symbols.origins
        assumed = [
            c for c in (*solution.frame.knowledge.assumptions, *solution.inputs.conditions) if isinstance(c, Condition)
        ]
        self.premises: list[Any] = [condition for condition in assumed if self.can_evaluate(condition)]
        self.requirements = [r for r in report.requirements if self.can_evaluate(r.formula)]

        # A declaration may be stale, and a size that is only given inside a formula cannot be read off an input.
        shapes = tuple(getattr(report.facts[name], "shape", None) for name in report.inputs)
        sizes = symbols_in(shapes).union(symbols_in(tuple(solution.inputs.wishes.values())))
        self.has_types = not solution.declarations.filled and sizes <= self.bindings.keys()

        # What is assumed of a size that the data decides, or equated with it, cannot be tested beforehand.
        equated = [c for c in solution.frame.knowledge.requirements if isinstance(c, Zero)]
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
            for index, (_, inputs, outputs) in enumerate(self._report.model.graph.steps):
                if index in starts or not found.isdisjoint(inputs):
                    found.update(filter(None, outputs))
        return found

    def element_type(self, name: str) -> AnyFact:
        """What holds at any size."""
        return Fact(innermost(self._report.facts.get(name, Fact())).dtype)

    def fact(self, name: str) -> AnyFact:
        """What holds under the premises and requirements."""
        if not self.has_types or name in self._doubtful:
            return self.element_type(name)
        return self._report.facts.get(name, Fact())

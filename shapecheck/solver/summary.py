"""The requirements and assumptions of a solution, as they are reported."""

from __future__ import annotations

from typing import Any

import attrs

from shapecheck.solver.scopes import Demand
from shapecheck.solver.solving import Solution
from shapecheck.symbolic import Condition, Constraints, Kind, Symbol, Truth, conditions, to_text
from shapecheck.symbolic.reduction import reduce_conditions
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Place

MAX_DATA_CONDITION = 24  # symbols and operations; nobody can act on a longer condition on the data


@attrs.frozen
class Requirement:
    """A condition without which the model fails. `formula` is in the engine's own terms."""

    formula: Condition
    demand: Demand = attrs.field(repr=False)

    @property
    def condition(self) -> str:
        """As a Python expression."""
        return to_text(self.formula)

    @property
    def expression(self) -> Any:
        """As a sympy relation."""
        return self.formula._sympy_()

    @property
    def place(self) -> Place | None:
        return self.demand.place

    @property
    def node(self) -> str | None:
        return self.place.node.name if self.place else None

    @property
    def reason(self) -> str:
        return f"{self.place or 'the model'} {self.demand.phrase}"

    @property
    def on_inputs(self) -> bool:
        """Whether the input sizes alone decide it, not the data."""
        return all([symbol.is_input for symbol in self.formula.symbols])

    def __str__(self) -> str:
        return self.condition


@attrs.frozen
class Assumption:
    """A condition under which the types hold. `formula` is None for one that is not about sizes."""

    formula: Condition | None
    text: str = ""

    @property
    def condition(self) -> str:
        return self.text or to_text(self.formula)

    def __str__(self) -> str:
        return self.condition


def _is_nonzero(condition: Condition) -> bool:
    return len(condition.symbols) == 1 and (min(condition.symbols, key=id) >= 1) is condition


def _beyond(conditions: list[Condition], held: list[Truth]) -> list[Condition]:
    """What these conditions add to those that are held already."""
    if not conditions:
        return []
    holding = Constraints(held)
    simpler = [holding.compact(holding.simplify(condition)) for condition in conditions]
    return [c for c, _ in reduce_conditions([(c, None) for c in simpler if isinstance(c, Condition)], held)]


def conditions_of(solution: Solution, visible: frozenset[Symbol]) -> tuple[list[Requirement], list[Assumption]]:
    """`visible` are the symbols in tensors' shapes; a condition on any other data-dependent size helps nobody."""
    knowledge, origins = solution.frame.knowledge, solution.frame.session.symbols.origins

    def is_shown(condition: Condition) -> bool:
        on_data = [symbol for symbol in condition.symbols if not symbol.is_input]
        if any([(symbol >= 0) is condition and origins[symbol].place for symbol in on_data]):
            return False  # a size is never negative
        is_short = not on_data or condition.size <= MAX_DATA_CONDITION
        return is_short and all([symbol in visible or origins[symbol].place is None for symbol in on_data])

    # Types and requirements rest on these, so no requirement makes one needless.
    nonzero = [condition for condition in knowledge.assumptions if condition not in knowledge.float_limits]
    given = [*filter(_is_nonzero, nonzero), *solution.inputs.conditions]
    required = [item for item in knowledge.requirements.items() if is_shown(item[0])]
    requirements = [Requirement(*item) for item in reduce_conditions(required, given)]
    if not all(map(_is_nonzero, nonzero)):
        nonzero = [condition for condition, _ in reduce_conditions([(c, None) for c in nonzero])]
    nonzero.sort(key=lambda condition: min((symbol.kind, symbol.serial) for symbol in condition.symbols))
    limits = [c for c in knowledge.assumptions if c in knowledge.float_limits and is_shown(c)]
    held = [*given, *[requirement.formula for requirement in requirements]]
    assumptions = [Assumption(condition) for condition in [*nonzero, *_beyond(limits, held)]]
    graph = solution.frame.graph
    defaults = [name for name in graph.inputs if name not in solution.inputs.facts]
    if defaults and solution.frame.session.model.file.proto.ir_version >= 4:
        others_text = f" and {len(defaults) - 1} more inputs keep their defaults"
        assumptions.append(
            Assumption(None, repr(defaults[0]) + (others_text if defaults[1:] else " keeps its default"))
        )
    return requirements, assumptions


def frozen_axes(solution: Solution, requirements: list[Requirement]) -> list[Diagnostic]:
    """A warning for each axis that is declared dynamic but can have only one size."""
    found = []
    for requirement in requirements:
        formula = requirement.formula
        if isinstance(formula, conditions.Zero) and len(formula.symbols) == 1:
            (symbol,) = formula.symbols
            size = symbol - formula.args[0]
            if isinstance(size, int) and symbol.kind <= Kind.ANONYMOUS and not solution.inputs.wishes:
                tensor, axis, _ = solution.frame.session.symbols.origins[symbol]
                message = f"{symbol.label!r} (axis {axis} of {tensor!r}) is declared dynamic, but only {size} works"
                notes = requirement.reason, "export again with this size computed from the input, or declare it fixed"
                found.append(Diagnostic(codes.FROZEN_AXIS, message, requirement.place, (), notes, tensor))
    return found

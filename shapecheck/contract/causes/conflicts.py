"""Errors that are really two requirements at odds: each node could run, but not both."""

from __future__ import annotations

import attrs

from shapecheck.solver.mode import Mode
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Condition, Constraints, all_of, to_text
from shapecheck.symbolic.redundancy import reduce_conditions
from shapecheck.typed import codes
from shapecheck.typed.conditions import Demand
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import TypedModel


def name_conflicts(typed: TypedModel, mode: Mode) -> list[Diagnostic]:
    """Once a requirement is known, a later one that contradicts it looks like a plain clash of sizes.

    Solving again without using requirements shows both.
    """
    relaxed = solve(typed.source, typed.given, attrs.evolve(mode, learns=False))
    failing = {diagnostic.place for diagnostic in relaxed.errors}
    nonempty = Constraints([*relaxed.conditions.assumed, *[symbol >= 1 for symbol in relaxed.nonzero]])
    conditions = [(requirement.formula, requirement.demand) for requirement in relaxed.conditions.required]
    return [
        diagnostic
        if diagnostic.severity != "error" or diagnostic.place in failing
        else _conflict(diagnostic, conditions, nonempty)
        for diagnostic in typed.diagnostics
    ]


def _solved(conditions: list[Condition]) -> str:
    return " and ".join(to_text(c) for c, _ in reduce_conditions([(c, None) for c in conditions]))


def _conflict(error: Diagnostic, conditions: list[tuple[Condition, Demand]], nonempty: Constraints) -> Diagnostic:
    own = [condition for condition, demand in conditions if demand.place == error.place]
    known = nonempty.fork()
    if not own or not known.learn(all_of(own)):
        return error
    for condition, demand in conditions:
        if demand.place != error.place and not known.learn(condition):
            message = f"this node requires {_solved(own)}, but {demand.place} requires {_solved([condition])}"
            notes = f"{demand.place} {demand.phrase}", f"where that holds, {error.message}"
            return attrs.evolve(error, code=codes.CONTRADICTORY_REQUIREMENTS, message=message, notes=notes)
    return error

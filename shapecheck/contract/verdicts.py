"""Solving a model, with its failures put in the user's terms."""

from __future__ import annotations

import attrs

from shapecheck.graph import Model
from shapecheck.solver.mode import Mode
from shapecheck.solver.solving import solve
from shapecheck.typed import codes
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel


def check_model(model: Model, given: Given, name: str = "<model>", mode: Mode | None = None) -> TypedModel:
    typed = solve(model, given, mode or Mode(), name)
    errors = typed.errors
    if not errors or any([error.code == codes.INTERNAL_ERROR for error in errors]):
        return typed
    # Only a failure pays for this.
    from shapecheck.contract import conflicts, refusals

    if typed.conditions.required and not typed.runs:
        typed = attrs.evolve(typed, diagnostics=tuple(conflicts.name_conflicts(typed, mode or Mode())))
    if given.has_sizes:
        typed = attrs.evolve(
            typed, diagnostics=tuple(refusals.restate(typed, solve(model, Given(runtime=given.runtime))))
        )
    return typed

"""Solving a model, with its failures put in the user's terms."""

from __future__ import annotations

import attrs

from shapecheck.graph import Model
from shapecheck.solver.mode import Mode
from shapecheck.solver.solving import solve
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel

_USUAL = Mode()


def check_model(model: Model, given: Given, name: str = "<model>", mode: Mode = _USUAL) -> TypedModel:
    typed = solve(model, given, mode, name)
    errors = typed.errors
    if not errors or any([error.code == codes.INTERNAL_ERROR for error in errors]):
        return typed
    return _in_users_terms(typed, mode)


def first_failure(typed: TypedModel) -> Diagnostic:
    """Of a model that does not run. A false declaration may come before it."""
    return next(error for error in typed.errors if error.code.stage is not codes.Stage.DECLARATION)


def _in_users_terms(typed: TypedModel, mode: Mode) -> TypedModel:
    """Only a failure pays for this, and for its imports."""
    from shapecheck.contract.causes import conflicts, echoes, given_sizes, shared_names, wrong_opset

    if not typed.runs:
        typed = echoes.without_aftermath(typed)
        if typed.conditions.required:
            typed = attrs.evolve(typed, diagnostics=tuple(conflicts.name_conflicts(typed, mode)))
    if typed.given.has_sizes or typed.given.assume:
        typed = given_sizes.restate(typed, solve(typed.source, Given(runtime=typed.given.runtime)))
    typed = attrs.evolve(typed, diagnostics=tuple(wrong_opset.blame_opsets(typed)))
    typed = attrs.evolve(typed, diagnostics=tuple(echoes.fold_repeats(typed.diagnostics)))
    return attrs.evolve(typed, diagnostics=tuple(shared_names.blame_names(typed, mode)))

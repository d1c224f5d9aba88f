"""Holding the rewritten model, as the solver finds it, against what the plan predicts."""

from __future__ import annotations

from collections.abc import Mapping

from shapecheck.errors import CannotUnfreeze
from shapecheck.passes.unfreezing.following import Plan
from shapecheck.symbolic import Constraints, Symbol, exact_quotient, substitute, symbols_of
from shapecheck.typed.facts import Fact
from shapecheck.typed.model import TypedModel
from shapecheck.typed.types import Type


def confirm(plan: Plan, frozen: TypedModel, result: TypedModel, batch: Symbol, names: Mapping[str, str]) -> None:
    """Raises CannotUnfreeze. `names` are those that the plan's outputs have in the result."""
    if not result.runs:
        error = result.errors[0]
        raise CannotUnfreeze(
            f"with any batch there would be an error{f' at {error.place}' if error.place else ''}: {error.message}"
        )
    _confirm_conditions(result, batch, plan.follower.frozen)
    known = {str(condition.place) for condition in frozen.conditions.unchecked}
    for unchecked in result.conditions.unchecked:
        if str(unchecked.place) not in known:
            raise CannotUnfreeze(f"it cannot be checked for any batch that {unchecked.reason}")
    _confirm_types(plan, frozen, result, batch, names)


def _confirm_conditions(result: TypedModel, batch: Symbol, frozen: int) -> None:
    """Whatever works at the frozen batch works at any."""
    required = [requirement for requirement in result.conditions.required if requirement.on_inputs]
    at_frozen = [substitute(requirement.formula, {batch: frozen}) for requirement in required]
    known = Constraints([batch >= 1, *at_frozen])
    for requirement in required:
        if batch in requirement.formula.symbols and not known.entails(requirement.formula):
            raise CannotUnfreeze(f"it would still need {requirement.condition}: {requirement.reason}")


def _confirm_types(plan: Plan, frozen: TypedModel, result: TypedModel, batch: Symbol, names: Mapping[str, str]) -> None:
    graph, size = plan.follower.graph, plan.follower.frozen
    pairs = [(name, plan.placements.get(name)) for name in frozen.graph.computed if name not in frozen.outputs]
    pairs += [(names.get(name, name), place) for name, place in zip(graph.outputs, plan.outputs)]
    for name, place in pairs:
        was, now = frozen.graph.facts[name], result.graph.facts.get(name)
        if not isinstance(was, Fact) or not isinstance(now, Fact) or was.shape is None:
            continue
        agrees = now.dtype == was.dtype and now.shape is not None and len(now.shape) == len(was.shape)
        for axis, (old, new) in enumerate(zip(was.shape, now.shape or ())):
            if old is not None and all([symbol.is_input for symbol in symbols_of(old)]):
                factor = exact_quotient(old, size) if place and place.axis == axis else None
                predicted = old if factor is None else factor * batch
                agrees = agrees and (predicted == new or Type(Fact(0, (predicted,))) == Type(Fact(0, (new,))))
        if not agrees:
            node = frozen.locate(name).place
            raise CannotUnfreeze(f"{node or 'the model'} would give {name!r} the unforeseen type {result.types[name]}")

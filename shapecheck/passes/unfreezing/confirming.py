"""Holding the rewritten model, as the solver finds it, against what the plan predicts."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import attrs

from shapecheck.contract.generality import without_assumptions
from shapecheck.errors import CannotUnfreeze, UsageError
from shapecheck.passes.unfreezing.following import Plan
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Condition, Constraints, Symbol, exact_quotient, negate, substitute, symbols_of, to_text
from shapecheck.symbolic.redundancy import reduce_conditions
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import Fact
from shapecheck.typed.model import TypedModel
from shapecheck.typed.types import Type

_SMALL = 4096  # a greater size is outside an assumption about number types, and not about empty tensors


def confirm(plan: Plan, frozen: TypedModel, result: TypedModel, batch: str, names: Mapping[str, str]) -> None:
    """Raises CannotUnfreeze. `names` are those that the plan's outputs have in the result."""
    _confirm(plan, frozen, result, batch, names)
    for assumed in filter(_may_fail_at_small_sizes, plan.follower.typed.conditions.assumed):
        # The plan was made for sizes that are not 0. Where one is, the original must fail or the plan still hold.
        other_case = to_text(negate(assumed))
        was = _where(frozen, other_case)
        if was is None or not was.runs:
            continue
        now = _where(result, other_case, f"{result.symbols.by_label[batch].name} >= 1")
        with suppress(CannotUnfreeze):
            if now and _requirements(now) <= _requirements(was):
                _confirm(plan, was, now, batch, names)
                continue
        advice = f"to rely on that, add --assume '{to_text(assumed)}'"
        raise CannotUnfreeze(f"it is proved to run as it did only where {to_text(assumed)}; {advice}")


def _confirm(plan: Plan, frozen: TypedModel, result: TypedModel, label: str, names: Mapping[str, str]) -> None:
    if not result.runs:
        error = result.errors[0]
        raise CannotUnfreeze(
            f"with any batch there would be an error{f' at {error.place}' if error.place else ''}: {error.message}"
        )
    batch = result.symbols.by_label[label]
    _confirm_conditions(result, batch, plan.follower.frozen)
    if len(result.conditions.unchecked) > len(frozen.conditions.unchecked):
        known = {condition.node for condition in frozen.conditions.unchecked}
        new = min(result.conditions.unchecked, key=lambda condition: condition.node in known)
        raise CannotUnfreeze(f"it cannot be checked for any batch that {new.reason}", new.node)
    _confirm_types(plan, frozen, result, batch, names)


def _confirm_conditions(result: TypedModel, batch: Symbol, frozen: int) -> None:
    """Whatever works at the frozen batch works at any."""
    required = [requirement for requirement in result.conditions.required if requirement.on_inputs]
    at_frozen = [substitute(requirement.formula, {batch: frozen}) for requirement in required]
    known = Constraints([batch >= 1, *at_frozen])
    for requirement in required:
        if batch in requirement.formula.symbols and not known.entails(requirement.formula):
            raise CannotUnfreeze(f"it would still need {requirement.condition}: {requirement.reason}")


def _may_fail_at_small_sizes(assumed: Condition) -> bool:
    if not all([symbol.is_input for symbol in assumed.symbols]):
        return False
    sizes = find_sizes([negate(assumed)], dict.fromkeys(assumed.symbols, 1), default=1)
    return sizes is not None and max(sizes.values()) <= _SMALL


def _where(typed: TypedModel, *conditions: str) -> TypedModel | None:
    """Without assumptions. None if what the caller has stated rules the conditions out."""
    given = attrs.evolve(typed.given, assume=(*typed.given.assume, *conditions))
    try:
        return without_assumptions(solve(typed.source, given, name=typed.name))
    except UsageError:
        return None


def _requirements(typed: TypedModel) -> set[str]:
    """As text, since each model has its own symbols."""
    listed = typed.conditions
    solved = reduce_conditions([(requirement.formula, None) for requirement in listed.requirements], listed.stated)
    return {to_text(condition) for condition, _ in solved}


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

"""Holding the rewritten model, as the solver finds it, against what the plan predicts."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from shapecheck.contract.refusals import sizes_text
from shapecheck.errors import CannotUnfreeze
from shapecheck.passes.unfreezing.following import Plan
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Constraints, Symbol, exact_quotient, negate, substitute, symbols_of
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import Fact, is_resolved, symbols_in, type_only
from shapecheck.typed.model import TypedModel
from shapecheck.typed.types import Type

_SMALL = 4096  # a greater size is outside an assumption about number types, and not about empty tensors


def confirm(plan: Plan, frozen: TypedModel, result: TypedModel, batch: Symbol, names: Mapping[str, str]) -> None:
    """Raises CannotUnfreeze. `names` are those that the plan's outputs have in the result."""
    if not result.runs:
        error = result.errors[0]
        raise CannotUnfreeze(
            f"with any batch there would be an error{f' at {error.place}' if error.place else ''}: {error.message}"
        )
    _confirm_conditions(result, batch, plan.follower.frozen)
    if len(result.conditions.unchecked) > len(frozen.conditions.unchecked):
        known = {condition.node for condition in frozen.conditions.unchecked}
        new = min(result.conditions.unchecked, key=lambda condition: condition.node in known)
        raise CannotUnfreeze(f"it cannot be checked for any batch that {new.reason}", new.node)
    _confirm_outside_assumptions(plan, frozen, result, batch)
    _confirm_types(plan, frozen, result, batch, names)


def _confirm_conditions(result: TypedModel, batch: Symbol, frozen: int) -> None:
    """Whatever works at the frozen batch works at any."""
    required = [requirement for requirement in result.conditions.required if requirement.on_inputs]
    at_frozen = [substitute(requirement.formula, {batch: frozen}) for requirement in required]
    known = Constraints([batch >= 1, *at_frozen])
    for requirement in required:
        if batch in requirement.formula.symbols and not known.entails(requirement.formula):
            raise CannotUnfreeze(f"it would still need {requirement.condition}: {requirement.reason}")


def _confirm_outside_assumptions(plan: Plan, frozen: TypedModel, result: TypedModel, batch: Symbol) -> None:
    """Where the plan took a size not to be 0 and it is, the result may fail, but must not give other shapes."""
    held = [requirement.formula for requirement in frozen.conditions.requirements if requirement.on_inputs]
    symbols = {symbol for name in frozen.inputs for symbol in symbols_in(type_only(frozen.graph.facts[name]))}
    for assumed in plan.follower.typed.conditions.assumed:
        sizes = find_sizes([*held, negate(assumed)], dict.fromkeys(symbols, 1), default=1)
        if not sizes or not assumed.symbols <= symbols or max(sizes.values()) > _SMALL:
            continue
        dims = {symbol.label: size for symbol, size in sizes.items() if symbol in symbols}
        was, now = _at(frozen, dims), _at(result, dims | {batch.label: plan.follower.frozen})
        known = [name for name in frozen.outputs if is_resolved(was.graph.facts[name])]
        if was.runs and now.runs and any([was.types[name] != now.types[name] for name in known]):
            raise CannotUnfreeze(f"its outputs would have other shapes at {sizes_text(sizes)}")


def _at(typed: TypedModel, dims: Mapping[str, int]) -> TypedModel:
    return solve(typed.source, attrs.evolve(typed.given, dims={**typed.given.dims, **dims}))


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

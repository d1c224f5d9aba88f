"""Passing the conditions of a graph that runs only sometimes to the scope around it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import attrs

from shapecheck.solver.doubts import Doubt
from shapecheck.solver.scopes import ConditionScope
from shapecheck.symbolic import (
    Condition,
    Constraints,
    Symbol,
    Truth,
    all_of,
    any_of,
    implies,
    is_on_inputs,
    negate,
    symbols_of,
)
from shapecheck.typed import codes
from shapecheck.typed.conditions import Demand
from shapecheck.typed.diagnostics import Diagnostic, Phrase
from shapecheck.typed.symbols import Cause

if TYPE_CHECKING:
    from shapecheck.solver.graph_solver import GraphSolver

MAX_PAIRED = 12  # requirements of one branch that are held against those of the other
MAX_EITHER = 40  # symbols and operations in "what this branch needs, or what that one does"


@attrs.frozen
class Turns:
    """How a body that runs many times is seen from outside.

    `instances` gives what a condition says in particular turns, free of symbols that vary, and whether that settles it
    for every turn. `cause` is what decides the number of turns.
    """

    varies: Callable[[Symbol], bool]
    instances: Callable[[Condition], tuple[list[Truth], bool]]
    cause: Cause = Cause.SIZES

    def touch(self, x: Truth) -> bool:
        return any(map(self.varies, symbols_of(x)))


ONCE = Turns(lambda symbol: False, lambda condition: ([condition], True))


def pass_assumptions(inner: ConditionScope, outer: ConditionScope, guard: Truth, turns: Turns = ONCE) -> None:
    inner.is_sealed = True  # later nodes still look into it for the bounds of indices
    for assumption in inner.assumptions:
        parts: list[Truth] = [assumption]
        if turns.touch(assumption):
            instances, is_settled = turns.instances(assumption)
            always = None if is_settled else inner.eliminator.for_all(assumption)
            parts = instances if is_settled else [assumption if always is None or always is False else always]
        for part in parts:
            # One that fails in some turn stays as it is: it cannot be told to hold, so nothing is taken on trust.
            if isinstance(kept := assumption if part is False else part, Condition):
                outer.adopt(kept, guard, is_limit=assumption in inner.limits)


def pass_conditions(inner: ConditionScope, host: GraphSolver, guard: Truth, turns: Turns = ONCE) -> None:
    outer, eliminator = host.scope, host.scope.eliminator
    guard = outer.simplify(guard)
    is_plain = isinstance(guard, bool) or is_on_inputs(guard)
    doubts, settled = list(inner.doubts), set[Condition]()
    for condition, demand in inner.requirements.items():
        if not turns.touch(condition):
            parts: list[Truth] = [condition]
            is_new = is_on_inputs(condition)
        else:
            parts, is_new = turns.instances(condition)
            if is_new := is_new and outer.symbols.cause_of(condition.symbols) is Cause.SIZES:
                settled.add(condition)
        for part in parts:
            if is_new and (part is False or (isinstance(part, Condition) and not (is_plain and is_on_inputs(part)))):
                cause = outer.symbols.cause_of(symbols_of(part) | symbols_of(guard))
                doubts.append(Doubt(demand, cause, part, eliminator.for_all(part)))
            require(host, implies(guard, part), demand)
    # Only now, or they would hide the requirements that they rest on: an index is below a size only if that is not 0.
    for definition in inner.definitions:
        if not turns.touch(definition):
            outer.define(implies(guard, definition))
    for doubt in doubts:
        if not (doubt.text is None and doubt.enough in settled):
            outer.doubts.append(_from_outside(doubt, turns, inner).under(guard, eliminator))


def _from_outside(doubt: Doubt, turns: Turns, inner: ConditionScope) -> Doubt:
    symbols = symbols_of(doubt.enough) | symbols_of(doubt.guard)
    if not any(map(turns.varies, symbols)):
        return doubt
    # If all that we lack is how many turns there are, whatever decides that is the cause.
    origins, counters = inner.symbols.origins, inner.symbols.counters
    is_lost = doubt.text is not None or any([origins[s].is_lost and s not in counters for s in symbols])
    cause = doubt.cause if is_lost else max(doubt.cause, turns.cause)
    enough = False if turns.touch(doubt.enough) else doubt.enough
    text = str(implies(doubt.guard, doubt.enough)) if doubt.text is None else doubt.text
    guard = True if turns.touch(doubt.guard) else doubt.guard
    return attrs.evolve(doubt, cause=cause, enough=enough, text=text, guard=guard, is_tight=False)


def require(host: GraphSolver, condition: Truth, demand: Demand) -> None:
    """Keep a condition of an inner node, whose doubts are on record already."""
    if not host.scope.require(condition, demand, is_accounted=True) and demand.place:
        message = f"{demand.place.node.operation.op_type} {demand.phrase}"
        host.report(Diagnostic(codes.SHAPE_MISMATCH, message, demand.place))


def require_either(host: GraphSolver, first: ConditionScope, second: ConditionScope, guard: Truth) -> None:
    """One of two scopes is entered, so what both need is needed whichever it is."""
    needs = [{c: demand for c, demand in scope.requirements.items() if is_on_inputs(c)} for scope in (first, second)]
    shared = dict(_weaker(*needs)) | dict(_weaker(*reversed(needs)))
    for condition, demand in shared.items():
        require(host, condition, demand)
    left = [[condition for condition in own if host.scope.simplify(condition) is not True] for own in needs]
    if all(left) and isinstance(guard, Condition) and not is_on_inputs(guard):
        either = any_of(map(all_of, left))
        if isinstance(either, Condition) and either.size <= MAX_EITHER:
            require(host, either, needs[0][left[0][0]])


def _weaker(own: dict[Condition, Demand], other: dict[Condition, Demand]) -> Iterator[tuple[Condition, Demand]]:
    """Those of one scope's requirements that follow from the other's."""
    known = Constraints(list(other)[:MAX_PAIRED]) if own and other else None
    for position, (condition, demand) in enumerate(own.items()):
        if condition in other or (known and position < MAX_PAIRED and known.decide(condition)):
            yield condition, demand


def avoid(host: GraphSolver, guard: Truth, error: Diagnostic) -> bool:
    """Require that what always fails is not entered. False if it must be."""
    demand = Demand(error.place, Phrase("fails whenever it is reached: {}", (error.message,)))
    avoided, scope = negate(guard), host.scope
    if not scope.require(avoided, demand, is_accounted=True):
        return False
    if isinstance(avoided, Condition) and not is_on_inputs(avoided):
        cause, safe = scope.symbols.cause_of(avoided.symbols), scope.eliminator.for_all(avoided)
        scope.doubts.append(Doubt(demand, cause, avoided, False if safe is None else safe))
    return True

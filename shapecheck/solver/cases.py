"""Where a rank depends on a condition, the rest of the graph is solved once for each answer.

Mostly one of the two fails a few nodes later, and the other's condition becomes a requirement.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from shapecheck.solver import handover
from shapecheck.solver.model_solver import MAX_SPLITS, UNKNOWN
from shapecheck.solver.scopes import ConditionScope
from shapecheck.solver.tensors import Unknown
from shapecheck.symbolic import Condition, Dim, Kind, Truth, maximum, minimum, negate, select, symbols_of
from shapecheck.symbolic.arithmetic import Select
from shapecheck.symbolic.division import divisors, is_defined
from shapecheck.typed.facts import join
from shapecheck.typed.symbols import Origin

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver
    from shapecheck.solver.graph_solver import GraphSolver

_CHEAP_STEPS = 8  # a case's nodes are mostly looked up, and mostly never reached

Choose = Callable[[Dim, Dim], Dim]


def chooser(scope: ConditionScope, truth: Truth, then: ConditionScope, otherwise: ConditionScope, at: Origin) -> Choose:
    """Gives the size that is one formula where `truth` holds and another where it does not."""
    symbols = scope.symbols

    def agree(pick: Dim, a: Dim, b: Dim) -> bool:
        return then.constraints.are_equal(pick, a) and otherwise.constraints.are_equal(pick, b)

    @cache
    def choose(a: Dim, b: Dim) -> Dim:
        # The greater or less of a conditional and another size is no simpler than one more case, and slow to prove.
        is_conditional = any([isinstance(size, Select) for size in (a, b)])
        shared = {*divisors(a, always=True)} & {*divisors(b, always=True)}  # any other may be 0 in the other case
        for pick in (b, a) if is_conditional else (b, a, maximum(a, b), minimum(a, b)):
            if agree(pick, a, b) and all([is_defined(pick, case.constraints, shared) for case in (then, otherwise)]):
                return pick
        if all(
            [symbol.kind is not Kind.VALUE or symbols.origins[symbol].place is None for symbol in symbols_of(truth)]
        ):
            return select(truth, a, b)
        is_size = then.constraints.decide(a >= 0) and otherwise.constraints.decide(b >= 0)
        cause = symbols.cause_of(symbols_of(truth) | symbols_of(a) | symbols_of(b))
        size = symbols.fresh("if_size", Kind.DATA if is_size else Kind.VALUE, Origin(at.tensor, None, at.place, cause))
        low, high = symbols.ends[size] = minimum(a, b), maximum(a, b)
        scope.define(size >= low)
        scope.define(size <= high)
        return size

    return choose


def size_by_cases(s: Solver, choice: Select, size_for: Callable[[Dim], Dim | Unknown]) -> Dim | Unknown:
    """`size_for` may simplify and assume, but states no condition."""
    truth, *values = choice.args
    outer, found = s.scope, []
    for guard, value in zip((truth, negate(truth)), values):
        if scope := outer.branch(guard):
            s.scope = scope
            try:
                found.append((scope, size_for(scope.simplify(value))))
            finally:
                s.scope = outer
            handover.pass_assumptions(scope, outer, guard)
    (then, a), (otherwise, b) = found[0], found[-1]
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return Unknown()
    a, b = then.constraints.compact(a), otherwise.constraints.compact(b)
    return a if a == b else chooser(outer, truth, then, otherwise, Origin(s.output.name, None, s.place))(a, b)


def can_split(host: GraphSolver, index: int, condition: Condition) -> bool:
    """Never past an error: what is unknown there is mostly its aftermath."""
    shared = host.shared
    if host.failed or host.scope.is_dead:
        return False
    is_allowed = shared.mode.learns and (index, condition) not in host.split_on and shared.splits < MAX_SPLITS
    return is_allowed and shared.afford((len(host.graph.steps) - index) // _CHEAP_STEPS)


def open_question(body: GraphSolver) -> Condition | None:
    """The condition for want of which a body's results have no rank, if it means something outside."""
    condition, origins = body.ranks_depend_on, body.scope.symbols.origins
    if condition is None or not any([getattr(body.fact(name), "shape", ()) is None for name in body.graph.outputs]):
        return None
    places = [origins[symbol].place for symbol in condition.symbols]
    return None if any([place and place.nodes[: len(body.path)] == body.path for place in places]) else condition


def split(host: GraphSolver, index: int, condition: Condition) -> None:
    """Finish the sweep from this step on."""
    host.split_on.add((index, condition))
    host.shared.splits += 1
    host.is_pure = False
    then = _case(host, index, condition)
    if _rule_out(host, then, condition):
        return host.sweep(index)
    otherwise = _case(host, index, negate(condition))
    if then is None or otherwise is None or then.first_error:  # the host finds the error for itself
        host.scope.learn(condition if then else negate(condition))
        return host.sweep(index)
    if _rule_out(host, otherwise, negate(condition)):
        return _continue_as(host, then)
    if otherwise.first_error:
        return _continue_as(host, otherwise)
    return _merge(host, index, condition, then, otherwise)


def _case(host: GraphSolver, index: int, guard: Truth) -> GraphSolver | None:
    scope = host.scope.branch(guard)
    if scope is None:
        return None
    case = host.fork(scope)
    case.is_case = True
    case.sweep(index)
    return case


def _rule_out(host: GraphSolver, case: GraphSolver | None, guard: Truth) -> bool:
    if case is None or (error := case.first_error) is None:
        return False
    handover.pass_assumptions(case.scope, host.scope, guard)
    return handover.avoid(host, guard, error)


def _continue_as(host: GraphSolver, case: GraphSolver) -> None:
    learnt = host.scope.constraints.fork()
    host.scope.absorb(case.scope)
    for assumption in host.scope.assumptions.keys() - host.scope.limits:
        if learnt.decide(assumption):  # such as what the failing case rests on
            host.scope.learn(assumption)
    diagnostics = [*host.diagnostics, *case.diagnostics]
    vars(host).update(vars(case), scope=host.scope, is_case=host.is_case, provenance=host.provenance)
    host.diagnostics = diagnostics
    if case.first_error:  # it stopped there
        host.ids |= dict.fromkeys(host.graph.producers.keys() - host.ids.keys(), UNKNOWN)


def _merge(host: GraphSolver, index: int, condition: Condition, then: GraphSolver, otherwise: GraphSolver) -> None:
    for case, guard in (then, condition), (otherwise, negate(condition)):
        case.propagate()
        case.close()
        handover.pass_assumptions(case.scope, host.scope, guard)
        if (error := case.first_error) and not handover.avoid(host, guard, error):
            host.report(error)
        handover.pass_conditions(case.scope, host, guard)
        host.diagnostics += [d for d in case.diagnostics if d.severity == "warning" and d not in host.diagnostics]
        host.unruled |= case.unruled
    handover.require_either(host, then.scope, otherwise.scope, condition)
    origin = Origin(next(filter(None, host.graph.steps[index][2]), ""), None, host.place(index))
    _join_into(host, then, otherwise, chooser(host.scope, condition, then.scope, otherwise.scope, origin))
    host.ranks_depend_on = condition


def _join_into(host: GraphSolver, a: GraphSolver, b: GraphSolver, choose: Choose) -> None:
    for name in [name for name in a.ids if name not in host.ids]:
        host.ids[name] = host.shared.intern(join(a.current(name), b.current(name), choose))
    for index in (a.bodies.keys() | b.bodies.keys()) - host.bodies.keys():
        first, second = a.bodies.get(index, {}), b.bodies.get(index, {})
        host.bodies[index] = {key: _joined(host, first.get(key), second.get(key), choose) for key in first | second}


def _joined(host: GraphSolver, a: GraphSolver | None, b: GraphSolver | None, choose: Choose) -> GraphSolver:
    """One body as both cases see it."""
    live = [body for body in (a, b) if body and body.completes]
    if len(live) < 2:
        return next(filter(None, [*live, a, b]))
    both = live[0].fork(host.scope.fork())
    both.ids, both.bodies, both.guard = {"": both.ids[""]}, {}, True
    _join_into(both, live[0], live[1], choose)
    return both

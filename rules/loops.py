"""Loop. Its body is solved once for all turns, and where that leaves a doubt, turn by turn if their number is known."""

from __future__ import annotations

from shapecheck.solver import (
    AnyFact,
    Cause,
    Fact,
    Graph,
    OptionalFact,
    Solver,
    Tensor,
    Trial,
    Unknown,
    codes,
    map_terms,
    rule,
    with_sizes,
)
from shapecheck.symbolic import Condition, Dim, Kind, Symbol, Truth, all_of, maximum, minimum, select, symbols_of
from shapecheck.symbolic.conditions import NonNegative, conjuncts
from shapecheck.typed.facts import fill, symbols_in
from shapecheck.typed.graphs import Trips
from shapecheck_rules.branches import truth_of
from shapecheck_rules.loop_peeling import peeled
from shapecheck_rules.loop_state import LoopState
from shapecheck_rules.loop_turns import each_turn, finish_turns, is_short_and_on_numbers, require_condition
from shapecheck_rules.stacking import stack, steady_item

UNLIMITED = 2**31 - 1  # exporters write the greatest int32 or int64 as the trip count of a while loop


@rule("Loop")
def loop_(s: Solver, count: Tensor | None = None, go: Tensor | None = None, *initial: Tensor, body: Graph) -> None:
    fits = len(body.outputs) == 1 + len(s.outputs) and len(s.outputs) >= len(initial)
    s.require(fits, "a body with {} outputs", 1 + max(len(s.outputs), len(initial)), code=codes.BAD_ARITY)
    limit, allowed = _limit(s, count), truth_of(s, go) if go else True
    entered = s.simplify(all_of([allowed, limit is None or limit >= 1]))
    state = LoopState(s, body, entered, limit, initial)
    is_just_run = s.host.is_deep_in_a_turn and is_short_and_on_numbers(state, limit)
    if is_just_run and (turns := each_turn(state, limit, allowed)):
        _going_on(s, go, turns[-1])
        return finish_turns(s, turns, len(initial))
    trial = state.solve_in_general()
    limits, is_exact = _limits(state, trial, _going_on(s, go, trial))
    if limits and trial.scope.doubts and not trial.fails and state.may_solve_again():
        state.limit(minimum(*limits) if limit is None else minimum(*limits, limit))
        trial = state.solve_in_closed_form()
    limits += [] if limit is None else [limit]
    counted = Trips(0) if trial.fails else _trips(s, trial, allowed, entered, limits, is_exact)
    trips = counted.count
    shapes = tuple([getattr(fact, "shape", None) for fact in trial.outputs[1 + len(initial) :]])
    may_gain = (
        trial.is_doubtful
        or state.is_open
        or trial.forget(shapes, state.first) != shapes
        or not isinstance(trips, int)
        or trial.hides_integers(state.unfollowed_outputs)
    )
    may_gain = may_gain and not (trial.fails or is_just_run) and _may_be_counted(s, trips)
    if may_gain and (turns := each_turn(state, limit, allowed, trips if isinstance(trips, int) else None)):
        trial.count_trips(Trips(len(turns)))
        trial.accept_types()
        finish_turns(s, turns, len(initial))
    else:
        trial.count_trips(counted)
        _finish_in_general(s, state, trial, trips, [x for x in (count, go, trial.output(0)) if x])
    return None


def _going_on(s: Solver, go: Tensor | None, trial: Trial) -> Truth | None:
    require_condition(s, trial)
    going_on = (trial.output(0).value or [None])[0]
    if go is None and going_on not in (True, None) and not trial.fails:
        s.warn("a Loop without a condition ignores that of its body by the spec, but ONNX Runtime stops at it")
        return None  # so that the types hold either way
    return going_on


def _limit(s: Solver, count: Tensor | None) -> Dim | None:
    limit = s.scalar(count) if count else None
    if count and isinstance(limit, Unknown):
        return s.symbol("trip_limit", s.cause(count), None, None, Kind.VALUE)
    return None if isinstance(limit, int) and limit >= UNLIMITED else limit


def _limits(state: LoopState, trial: Trial, going_on: Truth | None) -> tuple[list[Dim], bool]:
    """The numbers of turns at which the body's condition ends the loop, and whether nothing else can."""
    if going_on is None or going_on is False:
        return [1] * (going_on is False), going_on is False
    limits, parts = [], [part for part in conjuncts(going_on) if isinstance(part, Condition)]
    for part in parts:
        pace, slack = part.args[0].split(state.counter) if isinstance(part, NonNegative) else (0, 0)
        if isinstance(pace, int) and pace < 0 and trial.forget(slack, state.first) is not None:
            last = state.if_entered(slack // -pace)  # it stops after the first turn that uses up the slack
            limits.append(maximum(last + 2, 1))
    return limits, len(limits) == len(parts)


def _trips(s: Solver, trial: Trial, allowed: Truth, entered: Truth, limits: list[Dim], is_exact: bool) -> Trips:
    symbols, most = s.scope.symbols, maximum(minimum(*limits), 0) if limits else None
    is_runtime = any([x.kind is Kind.VALUE and symbols.origins[x].place for x in symbols_of(allowed)])
    if most is not None and is_exact and not is_runtime:
        return Trips(s.simplify(select(allowed, most, 0)))
    going_on = trial.output(0)
    # A size of the state that we have no formula for does not hide that the data has a say.
    causes = [symbols.origins[x].cause for x in symbols_in((going_on.value, allowed))]
    cause = max([Cause.SIZES, *causes, *([] if going_on.value and None not in going_on.value else [s.cause(going_on)])])
    return Trips(s.symbol("trips", cause, int(entered is True), most), False, most)


def _may_be_counted(s: Solver, trips: Dim) -> bool:
    """Whether going turn by turn may tell where the loop ends."""
    if not isinstance(trips, Symbol):
        return isinstance(trips, int)
    origin = s.scope.symbols.origins[trips]
    return origin.place == s.place and s.host.provenance.is_affordable(origin.cause)


def _finish_in_general(s: Solver, state: LoopState, trial: Trial, trips: Dim, deciders: list[Tensor]) -> None:
    carried, symbols = len(state.initial), s.scope.symbols
    items = [steady_item(s, trial, i, state.first, trips) for i in range(1 + carried, len(trial.outputs))]
    cause = symbols.cause_of(symbols_of(trips))
    if parts := peeled(state, trial):
        parts.accept(trial, trips, cause)
    else:
        trial.accept(state.entered, state.turns(trial, trips, cause))
    if trial.fails and s.decide(state.entered):
        s.give_up()
    final = [x.fact for x in state.initial] if trips == 0 else _final_state(s, state, trial, trips, cause)
    if parts and s.decide(state.entered):
        final = list(map(fill, final, parts.types))
    for position, (output, fact) in enumerate(zip(s.outputs, final), 1):
        if isinstance(fact, OptionalFact) and not isinstance(trial.outputs[position], OptionalFact):
            fact = fact.element  # the body's own type decides
        s.assign(output, fact)
        start, result = state.initial[position - 1], trial.output(position)
        s.pass_on(output, [start] if trips == 0 else [start, result], by=deciders * (trips != 0), same=trips == 0)
    for position, (output, item) in enumerate(zip(s.outputs[carried:], items), 1 + carried):
        stack(s, output, item, trips, 0, s.read_type(state.body.proto.output[position].type))
        s.pass_on(output, [trial.output(position)], by=deciders, same=False)


def _final_state(s: Solver, state: LoopState, trial: Trial, trips: Dim, cause: Cause) -> list[AnyFact]:
    solved, origins = state.after(trips), s.scope.symbols.origins
    final: list[AnyFact] = []
    for fact, result in zip(state.facts, trial.outputs[1:]):
        known = map_terms(with_sizes(fact, solved), lambda x: x if state.is_invariant(x) else None)
        if s.decide(trips >= 1):  # then whatever the state started as is gone
            last = with_sizes(result, {state.counter: trips - 1})
            known = fill(known, trial.forget(last, state.first))
        if isinstance(known, Fact) and isinstance(fact, Fact) and known.shape and fact.shape:
            dims = [
                s.symbol("loop_size", max(cause, origins[before].cause))
                if dim is None and isinstance(before, Symbol)
                else dim
                for dim, before in zip(known.shape, fact.shape)
            ]
            known = known._replace(shape=tuple(dims))
        final.append(known)
    return final

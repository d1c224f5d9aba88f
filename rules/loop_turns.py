"""A Loop solved turn by turn."""

from __future__ import annotations

from shapecheck.solver import AnyFact, OptionalFact, Solver, Tensor, Trial, codes, dtypes
from shapecheck.solver.rule_exits import TooManyTurns
from shapecheck.symbolic import Dim, Truth, all_of
from shapecheck.typed.facts import symbols_in
from shapecheck_rules.loop_state import LoopState, counter_at, first_condition, later_condition
from shapecheck_rules.stacking import common_item, stack

FEW_TURNS = 16  # the most with formulas in the state, which grow with each turn


def require_condition(s: Solver, trial: Trial) -> None:
    if (dtype := trial.output(0).dtype) not in (0, dtypes.BOOL):
        s.fail("its body's condition to be bool, not {}", dtypes.name(dtype), code=codes.DTYPE_MISMATCH)


def is_short_and_on_numbers(loop: LoopState, limit: Dim | None) -> bool:
    """Then its turns cost less than a general solve of the loops inside it."""
    return _is_on_numbers(loop) and (limit is None or (isinstance(limit, int) and limit <= FEW_TURNS))


def _is_on_numbers(loop: LoopState) -> bool:
    return not symbols_in(tuple([x.snapshot(None) for x in (*loop.initial, *loop.s.captures) if x]))


def each_turn(loop: LoopState, limit: Dim | None, allowed: Truth, trips: int | None = None) -> list[Trial] | None:
    """None unless it can be told of each turn whether another follows, and there is room for them all."""
    shared = loop.s.host.shared
    shared.loops_in_turns += 1
    try:
        return _turns(loop, limit, allowed, trips)
    except TooManyTurns:
        if shared.loops_in_turns > 1:
            raise
        return None
    finally:
        shared.loops_in_turns -= 1


def _turns(loop: LoopState, limit: Dim | None, allowed: Truth, trips: int | None) -> list[Trial] | None:
    s, body, initial, on_numbers = loop.s, loop.body, loop.initial, _is_on_numbers(loop)

    def affords(more: int) -> bool:
        if not on_numbers:
            return len(turns) + more <= FEW_TURNS and s.afford_turns(body, more, may_not_end=trips is None)
        has_room = s.afford_turns(body, more, on_numbers=True)
        if not has_room and s.host.is_deep:  # or each turn that is left would solve the loops in it in general
            raise TooManyTurns
        return has_room

    state, going_on, turns = list(initial), allowed, list[Trial]()
    if trips is not None and not affords(trips):
        return None
    while goes_on := s.decide(all_of([going_on, limit is None or len(turns) < limit])):
        if trips is None and not affords(1):
            return None
        condition = later_condition(turns[-1]) if turns else first_condition(body)
        inputs = [counter_at(body, len(turns)), condition, *map(_like_first, state, initial)]
        turns.append(turn := s.subgraph(body, inputs, sources=[None, None, *state], turn=True))
        if turn.fails:
            return turns
        require_condition(s, turn)
        state = [turn.output(1 + position) for position in range(len(state))]
        going_on = s.scalar(turn.output(0))
    return None if goes_on is None else turns


def _like_first(state: Tensor, first: Tensor) -> AnyFact:
    """A state that starts as an optional stays one, though the body may give just its element."""
    is_unwrapped = isinstance(first.fact, OptionalFact) and not isinstance(state.fact, OptionalFact)
    return OptionalFact(state.fact, True) if is_unwrapped else state.fact


def finish_turns(s: Solver, turns: list[Trial], carried: int) -> None:
    for turn in turns:
        turn.accept()
    if turns[-1].fails:
        s.give_up()
    for position, output in enumerate(s.outputs, 1):
        if position <= carried:
            s.assign(output, turns[-1].outputs[position])
            s.pass_on(output, [turns[-1].output(position)])
        else:
            stack(s, output, common_item(s, turns, position), len(turns), 0, None)
            s.pass_on_stacked(output, [turn.output(position) for turn in turns], 0)

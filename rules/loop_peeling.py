"""A Loop whose state has other ranks in the first turn than in all later ones, as where it starts from placeholders."""

from __future__ import annotations

import attrs

from shapecheck.solver import AnyFact, Cause, Fact, Trial, join
from shapecheck.symbolic import Dim, all_of
from shapecheck.typed.facts import type_only
from shapecheck_rules.loop_state import LoopState, counter_at, first_condition, later_condition


@attrs.frozen
class Peeled:
    """The `first` turn, and all `later` ones. `types` has what each leaves of the states that lost their rank."""

    state: LoopState
    first: Trial
    later: Trial
    types: list[AnyFact]

    def accept(self, general: Trial, trips: Dim, cause: Cause) -> None:
        """In place of the body as it was solved for all turns at once, which only keeps its types."""
        state, later = self.state, self.later
        general.accept_types(state.turns(general, trips, cause))
        general.learn_types(self.first, later)
        self.first.accept()
        later.accept(all_of([state.entered, trips >= 2]), state.turns(later, trips, cause, start=1))


def peeled(state: LoopState, general: Trial) -> Peeled | None:
    """None unless a lost rank leaves something unchecked, and the ranks after the first turn are shown to stay."""
    s, body = state.s, state.body
    has_lost = any([isinstance(fact, Fact) and fact.shape is None for fact in (state.condition, *state.facts)])
    is_unchecked = any([doubt.cause is Cause.SIZES for doubt in general.scope.doubts])
    stacks = len(s.outputs) > len(state.initial)
    if general.fails or stacks or not (has_lost and is_unchecked and s.afford_turns(body, 2)):
        return None
    inputs = [counter_at(body, 0), first_condition(body), *[x.fact for x in state.initial]]
    first = s.subgraph(body, inputs, state.entered, sources=[None, None, *state.initial], turn=True)
    if first.fails:
        return None
    types = [
        first.forget(type_only(result)) if isinstance(fact, Fact) and fact.shape is None else Fact()
        for fact, result in zip(state.facts, first.outputs[1:])
    ]
    # Sizes may go on changing, so where the first guess is not kept, what it shares with the outcome is tried.
    for _ in range(2):
        later = state.solve_later_turns(later_condition(first), types)
        if later.fails or later_condition(later) != later_condition(first):
            return None
        kept = [type_only(join(guess, outcome)) for guess, outcome in zip(types, later.outputs[1:])]
        if kept == types:
            return Peeled(state, first, later, types)
        types = kept
    return None

"""What a Loop carries from turn to turn."""

from __future__ import annotations

from shapecheck.solver import (
    AnyFact,
    Cause,
    Fact,
    Graph,
    OptionalFact,
    SequenceFact,
    Solver,
    Tensor,
    Trial,
    Turns,
    dtypes,
    join,
    with_sizes,
)
from shapecheck.symbolic import Condition, Dim, Kind, Symbol, Truth, all_of, eq, implies, select, symbols_of
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.division import is_defined
from shapecheck.symbolic.quantifiers import is_convex
from shapecheck.typed.facts import fill, innermost, symbols_in

MAX_ROUNDS = 12  # each one widens some part of the state for good
MAX_LISTED_TURNS = 64  # up to which a condition is stated for each turn


def _first_shape(body: Graph, position: int) -> tuple[int, ...]:
    """ONNX Runtime makes the counter and the first condition scalars, unless the body declares them as vectors."""
    declared = body.proto.input[position : position + 1]
    return (1,) if declared and declared[0].type.tensor_type.shape.dim else ()


def counter_at(body: Graph, turn: Dim) -> Fact:
    return Fact(dtypes.INT64, _first_shape(body, 0), (turn,))


def first_condition(body: Graph) -> Fact:
    return Fact(dtypes.BOOL, _first_shape(body, 1), (True,))


def later_condition(previous: Trial) -> Fact:
    """From the second turn on, it is the very tensor that the turn before gave, in whatever rank."""
    given = previous.output(0)
    is_single = given.shape.known and given.size == 1
    return Fact(dtypes.BOOL, (1,) * given.rank, (True,)) if is_single else Fact(dtypes.BOOL)


class LoopState:
    """The state is widened until the body keeps it. A size that changes is a variable until it is solved."""

    def __init__(self, s: Solver, body: Graph, entered: Truth, most: Dim | None, initial: tuple[Tensor, ...]) -> None:
        """The loop takes at `most` so many turns."""
        self.s, self.body, self.entered, self.initial = s, body, entered, initial
        self.facts = [x.fact for x in initial]
        self.counter, self.condition = s.counter("iteration"), first_condition(body)
        self.first: dict[Symbol, Dim] = {self.counter: 0}  # each variable's value in the first turn
        self.following: dict[Symbol, Dim] = {}  # and in the one after the current
        self.limit(most)

    def limit(self, most: Dim | None) -> None:
        self._running = all_of([self.entered, most is None or self.counter < most])
        self.s.scope.symbols.ends[self.counter] = 0, None if most is None else most - 1

    def solve_body(self, state: list[AnyFact]) -> Trial:
        return self._solve(self.condition, state, is_later=False)

    def solve_later_turns(self, condition: Fact, types: list[AnyFact]) -> Trial:
        """All but the first, in which the state has these types too."""
        return self._solve(condition, list(map(fill, self._closed_form(), types)), is_later=True)

    def _solve(self, condition: Fact, state: list[AnyFact], *, is_later: bool) -> Trial:
        inputs, when = [counter_at(self.body, self.counter), condition, *state], self._running
        carried = {2 + i: 1 + i for i in range(len(state))}
        sources = [None, None, *self.initial]
        when = all_of([when, self.counter >= 1]) if is_later else when
        return self.s.subgraph(self.body, inputs, when, sources=sources, carried=carried, repeats=True, turn=is_later)

    def widen(self) -> Trial:
        for _ in range(MAX_ROUNDS):
            trial, self.following = self.solve_body(self.facts), {}
            if trial.fails:
                return trial
            wider = [self._merge(old, new, trial) for old, new in zip(self.facts, trial.outputs[1:])]
            condition = self.condition if later_condition(trial) == self.condition else Fact(dtypes.BOOL)
            if (wider, condition) == (self.facts, self.condition):
                return trial
            self.facts, self.condition = wider, condition
        self.facts, self.condition, self.following = [Fact() for _ in self.facts], Fact(dtypes.BOOL), {}
        return self.solve_body(self.facts)

    def solve_body_in_closed_form(self) -> Trial:
        return self.solve_body(self._closed_form())

    def _closed_form(self) -> list[AnyFact]:
        """With each variable that grows by a fixed step as a formula in the counter."""
        steady = {v: x for v, x in self.after(self.counter).items() if not self.is_invariant(self.following[v])}
        return [with_sizes(fact, steady) for fact in self.facts]

    def _merge(self, old: AnyFact, new: AnyFact, trial: Trial) -> AnyFact:
        if isinstance(old, OptionalFact) != isinstance(new, OptionalFact) and Fact() not in (old, new):
            old, new = (x if isinstance(x, OptionalFact) else OptionalFact(x, True) for x in (old, new))
        self.s.same_type(old, new)

        def vary(before: tuple[Dim | None, ...] | None, after: tuple[Dim | None, ...] | None, *, is_size: bool) -> Fact:
            both = join(Fact(shape=before), Fact(shape=after), lambda a, b: self._vary(a, b, trial, is_size=is_size))
            return both if isinstance(both, Fact) else Fact()

        if old == new:
            return old
        if isinstance(old, SequenceFact) and isinstance(new, SequenceFact):
            # A size that varies between turns is not one that all elements share.
            shared = join(old, new._replace(element=trial.forget(new.element, self.first), items=None))
            (length,) = vary((old.length,), (new.length,), is_size=True).shape or (None,)
            return SequenceFact(shared.element if isinstance(shared, SequenceFact) else Fact(), length)
        if not isinstance(old, Fact) or not isinstance(new, Fact):
            return join(old, trial.forget(new, self.first))
        shape = vary(old.shape, new.shape, is_size=True).shape
        has_numbers = old.dtype in dtypes.INTEGERS and old.shape == new.shape
        value = vary(old.value, new.value, is_size=False).shape if has_numbers else None
        return Fact(old.dtype if old.dtype == new.dtype else 0, shape, value)

    def _vary(self, old: Dim, new: Dim, trial: Trial, *, is_size: bool) -> Dim:
        """A number is taken to stay at 0 or above only while each turn is seen to keep it there."""
        s = self.s
        is_natural = is_size or (s.decide(old >= 0) is True and trial.decide(new >= 0) is True)
        if isinstance(old, Symbol) and old in self.first and (is_natural or old.kind is Kind.VALUE):
            if not any(map(trial.is_local, symbols_of(new))):
                self.following[old] = new
            return old
        if old not in self.first and trial.decide(eq(old, new)):
            return old
        cause = s.scope.symbols.cause_of(symbols_of(old) | (symbols_of(new) - self.first.keys()))
        variable = s.symbol("state", cause, None, None, Kind.DATA if is_natural else Kind.VALUE)
        self.first[variable] = self.first[old] if isinstance(old, Symbol) and old in self.first else old
        return variable

    def if_entered(self, x: Dim) -> Dim:
        """A formula of the body, whose divisors may be 0 where the loop takes no turn. There it does not matter."""
        return x if is_defined(x, self.s.scope.constraints) else select(self.entered, x, 0)

    def is_invariant(self, x: object) -> bool:
        return self.first.keys().isdisjoint(symbols_of(x))

    @property
    def is_open(self) -> bool:
        """Whether some size of the state has no formula, or the state has lost a rank or a size altogether."""
        unsolved = self.first.keys() - self.after(0).keys()
        shapes = [innermost(fact).shape for fact in self.facts]
        is_lost = any([shape is None or None in shape for shape in shapes])
        return is_lost or not unsolved.isdisjoint(symbols_in(tuple(self.facts)))

    @property
    def unfollowed_outputs(self) -> list[int]:
        """The positions of the body's outputs whose elements the state does not carry."""
        values = [getattr(fact, "value", None) for fact in self.facts]
        carried = {position for position, value in enumerate(values, 1) if value and None not in value}
        return [position for position in range(1, len(self.body.outputs)) if position not in carried]

    def after(self, trips: Dim) -> dict[Symbol, Dim]:
        """The variables that are solved, after this many turns."""
        solved = {}
        for variable, following in self.following.items():
            if self.is_invariant(following - variable):
                solved[variable] = self.first[variable] + self.if_entered(following - variable) * trips
            elif self.is_invariant(following):
                solved[variable] = select(trips >= 1, following, self.first[variable])
        return solved

    def turns(self, trial: Trial, trips: Dim, cause: Cause, start: int = 0) -> Turns:
        """Of a trial that stands for the turns from this one on."""
        return Turns(
            lambda symbol: symbol in self.first or trial.is_local(symbol),
            lambda condition: self._instances(condition, trial, trips, start),
            cause,
        )

    def _instances(self, condition: Condition, trial: Trial, trips: Dim, start: int) -> tuple[list[Truth], bool]:
        """What a condition says in particular turns, and whether it then holds in all."""
        if any(map(trial.is_local, condition.symbols)):
            return [], False
        found = [] if start else [at(condition, self.first)]
        later = at(condition, {v: x for v, x in self.following.items() if self.is_invariant(x)})
        if not self.first.keys() & symbols_of(later) <= {self.counter}:
            return found, False
        if isinstance(trips, int) and trips <= MAX_LISTED_TURNS:
            return [*found, *[at(later, {self.counter: turn}) for turn in range(1, trips)]], True
        last, needs_second = at(later, {self.counter: trips - 1}), start or later is not condition
        found.append(implies(trips >= 2, all_of([at(later, {self.counter: 1}), last])) if needs_second else last)
        return found, is_convex(later, self.counter, self.s.scope.constraints)

"""What a Loop carries from turn to turn."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from shapecheck.solver import AnyFact, Cause, Fact, Graph, Solver, Tensor, Trial, Turns, dtypes, with_sizes
from shapecheck.symbolic import Condition, Dim, Expr, Kind, Symbol, Truth, all_of, eq, implies, select, symbols_of
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.division import is_defined
from shapecheck.symbolic.quantifiers import is_convex
from shapecheck.typed.facts import describe_dtypes, fill, innermost, symbols_in
from shapecheck.typed.graphs import Widened
from shapecheck_rules.loop_widening import alike_optional, is_added_to, merge, on_inputs_only

MAX_ROUNDS = 12  # each one widens some part of the state for good
MAX_DEGREE = 2  # of an inner loop's step; each loop of a nest adds one, and proofs about higher powers are slow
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
    """The state is widened until the body keeps it. A size that changes is a variable until it is solved.

    A variable is first guessed to go on as it began, by a fixed step. That is proved if the body then adds one more.
    """

    def __init__(self, s: Solver, body: Graph, entered: Truth, most: Dim | None, initial: tuple[Tensor, ...]) -> None:
        """The loop takes at `most` so many turns."""
        self.s, self.body, self.entered, self.initial = s, body, entered, initial
        self.facts = [x.fact for x in initial]
        self.counter, self.condition = s.counter("iteration"), first_condition(body)
        self.first: dict[Symbol, Dim] = {self.counter: 0}  # each variable's value in the first turn
        self.following: dict[Symbol, Dim] = {}  # and in the one after the current
        self._guessed: dict[Symbol, Dim] = {}  # the steps that no solve of the body has refuted
        self.limit(most)

    def limit(self, most: Dim | None) -> None:
        self._running = all_of([self.entered, most is None or self.counter < most])
        self.s.scope.symbols.ends[self.counter] = 0, None if most is None else most - 1

    def solve_in_general(self) -> Trial:
        """The body, on a state that holds in every turn."""
        trial = self._widen()
        is_solved_further = not trial.fails and self._closed_form() != self._as_guessed()
        return self.solve_in_closed_form() if is_solved_further and self.may_solve_again() else trial

    def may_solve_again(self) -> bool:
        """In general, only to be more precise."""
        return not self.s.host.is_deep or self.s.afford_turns(self.body, 1)

    def solve_in_closed_form(self) -> Trial:
        return self._solve(self.condition, self._closed_form())

    def solve_later_turns(self, condition: Fact, types: list[AnyFact]) -> Trial:
        """All but the first, in which the state has these types too."""
        return self._solve(condition, list(map(fill, self._closed_form(), types)), is_later=True)

    def _solve(self, condition: Fact, state: list[AnyFact], *, is_later: bool = False) -> Trial:
        inputs, when = [counter_at(self.body, self.counter), condition, *state], self._running
        carried = {2 + i: 1 + i for i in range(len(state))}
        sources = [None, None, *self.initial]
        when = all_of([when, self.counter >= 1]) if is_later else when
        return self.s.subgraph(self.body, inputs, when, sources=sources, carried=carried, repeats=True, turn=is_later)

    def _closed_form(self) -> list[AnyFact]:
        """With each variable that grows by a fixed step as a formula in the counter."""
        steady = {v: x for v, x in self.after(self.counter).items() if not self.is_invariant(self.following[v])}
        return [with_sizes(fact, steady) for fact in self.facts]

    def _as_guessed(self) -> list[AnyFact]:
        guesses = {variable: self._guess(variable, self.counter) for variable in self._guessed}
        return [with_sizes(fact, guesses) for fact in self.facts] if guesses else self.facts

    def _guess(self, variable: Symbol, turn: Dim) -> Dim:
        return self.first[variable] + self._guessed[variable] * turn

    def _widen(self) -> Trial:
        shared, is_deep = self.s.host.shared, self.s.host.is_deep
        if is_deep and self.body in shared.widened:
            self._resume(shared.widened[self.body])
        else:
            self._guess_counters()
        for _ in range(MAX_ROUNDS):
            trial = self._solve(self.condition, self._as_guessed())
            if trial.fails or self._is_kept_by(trial):
                break
        else:
            self.facts, self.condition = [Fact() for _ in self.facts], Fact(dtypes.BOOL)
            self.following, self._guessed = {}, {}
            trial = self._solve(self.condition, self.facts)
        if is_deep:
            shared.nested_solves += 1
            shared.widened[self.body] = self.condition, self.facts, {v: self._guessed.get(v) for v in self.first}
        return trial

    def _guess_counters(self) -> None:
        """TensorFlow's loops count their turns once more, in the state."""
        for position, fact in enumerate(self.facts):
            start = fact.value[0] if isinstance(fact, Fact) and fact.value and len(fact.value) == 1 else None
            if isinstance(fact, Fact) and type(start) is int and is_added_to(self.body, 2 + position, 1 + position):
                self.facts[position] = Fact(fact.dtype, fact.shape, (self._variable(start, 1, is_natural=start >= 0),))

    def _resume(self, earlier: Widened) -> None:
        """Start as wide as an earlier solve of this body ended, or each level of a nest would multiply the work."""
        condition, facts, steps = earlier

        def vary(start: Dim, then: Dim, *, is_size: bool) -> Dim:
            if not isinstance(then, Symbol) or then not in steps:
                return start
            is_natural = is_size or (then.kind is Kind.DATA and self.s.decide(start >= 0) is True)
            return self._variable(start, on_inputs_only(steps[then]), [then], is_natural=is_natural)

        # Another call of a function may have given it other element types.
        if all([then == Fact() or describe_dtypes(then) == describe_dtypes(x) for x, then in zip(self.facts, facts)]):
            self.facts = [merge(start, then, vary, on_inputs_only) for start, then in zip(self.facts, facts)]
            self.condition = condition

    def _is_kept_by(self, trial: Trial) -> bool:
        """If not, the state is widened to hold the trial's results too."""
        before = self.facts, self.condition, dict(self._guessed)
        self.following = {v: v for v in self.first if v is not self.counter}  # unless seen to change
        vary, forget = partial(self._vary, trial), partial(trial.forget, symbols=self.first)
        for old, new in zip(self.facts, trial.outputs[1:]):
            self.s.same_type(*alike_optional(old, new))
        self.facts = [merge(old, new, vary, forget) for old, new in zip(self.facts, trial.outputs[1:])]
        if later_condition(trial) != self.condition:
            self.condition = Fact(dtypes.BOOL)
        return (self.facts, self.condition, self._guessed) == before

    def _vary(self, trial: Trial, old: Dim, new: Dim, *, is_size: bool) -> Dim:
        """A number is taken to stay at 0 or above only while each turn is seen to keep it there."""
        is_lasting = not any(map(trial.is_local, symbols_of(new)))
        if isinstance(old, Symbol) and old in self._guessed:
            if trial.decide(eq(new, self._guess(old, self.counter + 1))):
                self.following[old] = old + self._guessed[old]
            else:
                del self._guessed[old]
            return old
        is_natural = is_size or (self.s.decide(old >= 0) is True and trial.decide(new >= 0) is True)
        if not isinstance(old, Symbol) or old not in self.first:
            if trial.decide(eq(old, new)):
                return old
            step = new - old if is_lasting and self._is_step(new - old) else None
            return self._variable(old, step, symbols_of(new) - self.first.keys(), is_natural=is_natural)
        del self.following[old]
        if not is_natural and old.kind is not Kind.VALUE:
            return self._variable(
                self.first[old], None, {old} | (symbols_of(new) - self.first.keys()), is_natural=False
            )
        if is_lasting:
            self.following[old] = new
        return old

    def _variable(self, start: Dim, step: Dim | None, inputs: Iterable[Symbol] = (), *, is_natural: bool) -> Symbol:
        """`inputs` go into its later values. A size that shrinks stops at 0, so only growth is guessed to go on."""
        s = self.s
        cause = s.scope.symbols.cause_of([*symbols_of(start), *inputs])
        variable = s.symbol("state", cause, None, None, Kind.DATA if is_natural else Kind.VALUE)
        self.first[variable] = start
        if step is not None and is_defined(step, s.scope.constraints) and s.decide(step >= 0):
            self._guessed[variable] = step
        return variable

    def if_entered(self, x: Dim) -> Dim:
        """A formula of the body, whose divisors may be 0 where the loop takes no turn. There it does not matter."""
        return x if is_defined(x, self.s.scope.constraints) else select(self.entered, x, 0)

    def is_invariant(self, x: object) -> bool:
        return self.first.keys().isdisjoint(symbols_of(x))

    def _is_step(self, change: Dim) -> bool:
        degree = max(map(len, change.terms)) if isinstance(change, Expr) else 0
        return (degree <= MAX_DEGREE or not self.s.host.loop_depth) and self.is_invariant(change)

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
            if self._is_step(following - variable):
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

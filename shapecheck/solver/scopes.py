"""What holds in one graph, or one case of it, and the requirements and assumptions that this rests on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar, overload

from shapecheck.solver.doubts import Doubt
from shapecheck.solver.limits import is_within_reach
from shapecheck.solver.mode import Assuming, Mode
from shapecheck.solver.symbol_maker import SymbolMaker
from shapecheck.solver.tensors import Size, View
from shapecheck.symbolic import (
    Condition,
    Constraints,
    Dim,
    Expr,
    Symbol,
    Term,
    Truth,
    conditions,
    in_order,
    is_on_inputs,
)
from shapecheck.symbolic.quantifiers import Eliminator
from shapecheck.typed.conditions import Demand
from shapecheck.typed.facts import AnyFact, Element, map_terms

if TYPE_CHECKING:
    from shapecheck.solver.graph_solver import GraphSolver

T = TypeVar("T")


class ConditionScope:
    """Every condition that a rule states ends here: proved, among the `requirements`, or among the `doubts`.

    A requirement on anything but the input sizes is a doubt as well.
    """

    def __init__(
        self, constraints: Constraints, symbols: SymbolMaker, presumable: Iterable[Symbol], mode: Mode
    ) -> None:
        self.constraints, self.symbols, self.mode = constraints, symbols, mode
        self.simplify = constraints.simplify
        self.presumable = set(presumable)  # input sizes that may yet be assumed not to be 0
        self.repeats = False  # whether it is inside a loop, where a computed symbol has many values in one run
        self.is_dead = False  # whether it is never entered, so that only what stops a model from loading counts
        self.is_sealed = False  # whether it has handed over its assumptions, so that a new one would never be listed
        self.requirements: dict[Condition, Demand] = {}
        self.doubts: list[Doubt] = []
        self.assumptions: dict[Condition, None] = {}
        self.limits: set[Condition] = set()  # the assumptions that a size fits a type; nothing is derived from them
        self.definitions: list[Condition] = []  # the bounds of symbols that stand for computed numbers
        self.broadcasts: dict[Dim, frozenset[Dim]] = {}  # a broadcast size, and the sizes that went into it
        # Results of rules and of calls, which may rest on anything known here.
        self.memo: dict[object, tuple[int, ...]] = {}
        self.outer_memos: tuple[dict[object, tuple[int, ...]], ...] = ()  # of the scopes that this is a fork of
        self.calls: dict[object, tuple[tuple[int, ...], GraphSolver]] = {}
        self.shaky: set[Symbol] = set()  # under an assumption that may hide a requirement
        self.moot: set[Truth] = set()  # that a size is not 0, which outside the assumption has another formula
        # These hold for as long as nothing new is learnt.
        self.views: dict[int, View] = {}  # of resolved facts, by id
        self.output_sizes: dict[Size, Dim] = {}  # a size that a rule has stated, and its form in a fact
        self._settled: dict[Term, Element] = {}
        self._facts: dict[AnyFact, AnyFact] = {}

    def branch(self, guard: Truth) -> ConditionScope | None:
        """What is known where `guard` holds too; None if it never does."""
        inner = self.fork()
        return inner if inner.constraints.learn(guard) else None

    def fork(self) -> ConditionScope:
        inner = ConditionScope(self.constraints.fork(), self.symbols, self.presumable, self.mode)
        inner.broadcasts, inner.shaky, inner.repeats = self.broadcasts.copy(), self.shaky.copy(), self.repeats
        inner.moot, inner.is_dead, inner.outer_memos = self.moot.copy(), self.is_dead, (*self.outer_memos, self.memo)
        inner.is_sealed = self.is_sealed
        return inner

    def absorb(self, fork: ConditionScope) -> None:
        """Take over all that a fork has found, now that its guard is known to hold."""
        self.requirements |= fork.requirements
        self.doubts += fork.doubts
        self.assumptions |= fork.assumptions
        self.limits |= fork.limits
        self.definitions += fork.definitions
        self.presumable, self.broadcasts, self.shaky = fork.presumable, fork.broadcasts, fork.shaky
        self.moot |= fork.moot
        self._become(fork.constraints.fork())

    def nonempty(self) -> Constraints:
        """A fork of what is known, for inputs that are not empty."""
        known = self.constraints.fork()
        return known.with_positive(in_order(self.presumable)) or known

    @property
    def eliminator(self) -> Eliminator:
        """Of all symbols but the input sizes."""
        return Eliminator(lambda symbol: not symbol.is_input, self.symbols.ends, self.constraints)

    # Simplifying

    def simplify_fact(self, fact: AnyFact) -> AnyFact:
        simple = self._facts.get(fact)
        if simple is None:
            simple = self._facts[fact] = map_terms(fact, self.simplify)
        return simple

    @overload
    def settle(self, x: Truth) -> Truth: ...  # type: ignore[overload-overlap]  # a bool is an int
    @overload
    def settle(self, x: Dim) -> Dim: ...
    @overload
    def settle(self, x: Element) -> Element: ...
    def settle(self, x: Element) -> Element:
        """x simplified, assuming that input sizes are not 0 only where that simplifies it further."""
        if not isinstance(x, Term):
            return x
        found = self._settled.get(x)
        if found is None:
            found = self._settle(self.simplify(x))
            self._settled[x] = found
        return found

    def _settle(self, x: Element) -> Element:
        if not isinstance(x, Term) or self.is_sealed or self.presumable.isdisjoint(x.symbols):
            return x
        if isinstance(x, Expr) and not x.has_cases:
            return x
        needed = in_order(self.presumable & x.symbols)
        trial = self.constraints.with_positive(needed)
        best = trial.simplify(x) if trial else x
        if not trial or best is x:
            return best
        for symbol in needed[::-1]:
            rest = [other for other in needed if other is not symbol]
            if rest and (weaker := self.constraints.with_positive(rest)) and weaker.simplify(x) == best:
                needed, trial = rest, weaker
        self._presume(needed, trial)
        return best

    def _presume(self, symbols: Iterable[Symbol], trial: Constraints) -> None:
        for symbol in list(symbols):
            self.presumable.discard(symbol)
            if isinstance(nonzero := symbol >= 1, Condition) and self.simplify(nonzero) is not True:
                self.assumptions[nonzero] = None
        self._become(trial)

    def _become(self, trial: Constraints) -> None:
        self.constraints.become(trial)
        self.views, self.output_sizes, self._settled, self._facts = {}, {}, {}, {}

    def learn(self, condition: Truth) -> bool:
        """Take a condition as true without listing it. False, and nothing done, if it cannot hold."""
        trial = self.constraints.fork()
        consistent = trial.learn(condition)
        if consistent:
            self._become(trial)
        return consistent

    def define(self, condition: Truth) -> None:
        """Take a condition as true by definition."""
        if isinstance(condition, Condition):
            self.definitions.append(condition)
            self.learn(condition)

    # Assuming

    def assume(self, condition: Truth) -> bool:
        """Take a condition as true, and list it. False, and nothing done, if it cannot hold."""
        simple = self.simplify(condition)
        if not isinstance(simple, Condition) or not isinstance(condition, Condition):
            return simple is not False
        if not self.learn(simple):
            return False
        self.assumptions[condition] = None
        return True

    def assume_nonzero(self, size: Dim, *, is_moot: bool = False) -> bool:
        if is_moot:
            self.moot.add(size >= 1)
        condition = self.settle(size >= 1)
        if not isinstance(condition, Condition):
            return bool(condition)
        # Nobody could tell afterwards whether it held of a size that we lost, or in every turn of a loop.
        origins = self.symbols.origins
        is_elusive = any([origins[s].is_lost or (self.repeats and origins[s].place) for s in condition.symbols])
        kind = Assuming.NONZERO if is_on_inputs(condition) else Assuming.NONZERO | Assuming.OF_DATA
        if is_elusive or self.is_sealed or kind not in self.mode.assuming:
            return False
        self.shaky |= condition.symbols
        return self.assume(condition)

    def assume_within(self, x: Dim, low: int, high: int, kind: Assuming) -> bool:
        """List that x fits a type. Nothing is derived from this, so that no requirement hides behind it."""
        least, most = self.constraints.bounds(x)
        if least > high or most < low:
            return False
        limits = [edge for edge in (most > high and x <= high, least < low and x >= low) if isinstance(edge, Condition)]
        if self.is_sealed or kind not in self.mode.assuming:
            return all([limit in self.limits or self.simplify(limit) is True for limit in limits])
        if not all(map(is_on_inputs, limits)):  # better one that can be tested beforehand
            surer = [self.eliminator.for_all(limit) for limit in limits]
            if any([b is not None and self.nonempty().decide(b) is False for b in surer]):
                return False
            limits = [a if not isinstance(b, Condition) else b for a, b in zip(limits, surer) if b is not True]
            if any([not is_on_inputs(limit) and is_within_reach(limit) for limit in limits]):
                return False  # sizes that break a limit can be solved again; data cannot
        self.limits.update(limits)
        self.assumptions.update(dict.fromkeys(limits))
        return True

    def adopt(self, assumption: Condition, guard: Truth, *, is_limit: bool) -> None:
        """List what a branch has assumed."""
        if is_limit:
            self.limits.add(assumption)
            self.assumptions[assumption] = None
            return
        is_nonempty = any([(symbol >= 1) is assumption for symbol in assumption.symbols & self.presumable])
        if is_nonempty and self.assume(assumption):
            self.presumable -= assumption.symbols
            return
        if isinstance(guard, Condition) and not is_on_inputs(guard) and Assuming.OF_DATA not in self.mode.assuming:
            guard = True
        if isinstance(guarded := self.simplify(conditions.implies(guard, assumption)), Condition):
            self.assumptions[guarded] = None
            self.shaky |= assumption.symbols

    # Requiring

    def is_firm(self, condition: Condition) -> bool:
        """Whether a proof of this condition is sure not to rest on an assumption about a computed size."""
        return self.shaky.isdisjoint(condition.symbols) or condition in self.moot

    def require(self, condition: Truth, demand: Demand, *, is_accounted: bool = False) -> bool:
        """Keep a condition without which the model fails. False if it can never hold.

        One that `is_accounted` for by a doubt already does not raise another.
        """
        simple = self.settle(condition)
        if simple is True and isinstance(condition, Condition) and not self.is_firm(condition):
            self._keep(condition, demand, is_accounted)
        if isinstance(simple, bool):
            return simple
        trial = self.constraints.fork()
        if not trial.learn(simple):
            return False
        if empty := [symbol for symbol in self.presumable & simple.symbols if trial.bounds(symbol)[1] == 0]:
            if nonempty := self.constraints.with_positive(empty):
                self._presume(empty, nonempty)
                return False
            self.presumable.difference_update(empty)
        if trial.version:  # it told us something new
            for part in conditions.conjuncts(simple):
                if isinstance(part, Condition):
                    self._keep(part, demand, is_accounted)
            rooms = [] if is_on_inputs(simple) else self._room_for_data(simple, trial)
            if self.mode.learns:
                self._become(trial)
            for room in rooms:
                self.requirements.setdefault(room, demand)
        return True

    def _keep(self, condition: Condition, demand: Demand, is_accounted: bool) -> None:
        if condition not in self.requirements and not is_accounted and not is_on_inputs(condition):
            cause = self.symbols.cause_of(condition.symbols)
            self.doubts.append(Doubt(demand, cause, condition, self.eliminator.for_all(condition)))
        self.requirements.setdefault(condition, demand)

    def _room_for_data(self, condition: Condition, trial: Constraints) -> list[Condition]:
        """The data can be no more than the inputs allow."""
        ceilings = {symbol: self.symbols.ends.get(symbol, (None, None))[1] for symbol in condition.symbols}
        needs = [(high, trial.bounds(symbol)[0]) for symbol, high in ceilings.items() if isinstance(high, Expr)]
        rooms = [self.simplify(high >= least) for high, least in needs if least > 0]
        return sorted([room for room in rooms if isinstance(room, Condition)], key=lambda room: room.order)

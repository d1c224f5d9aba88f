"""One scope's knowledge of the symbols, and the requirements and assumptions that it rests on."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from shapecheck.symbolic import Condition, Constraints, Dim, Expr, Symbol, Term, Truth, conditions
from shapecheck.symbolic.arithmetic import Extremum, Select
from shapecheck.symbolic.expr import CACHE_SIZE, walk
from shapecheck.symbolic.floats import FLOAT32_EXACT
from shapecheck.typed.diagnostics import Phrase, Place
from shapecheck.typed.facts import AnyFact, map_terms


class Demand(NamedTuple):
    """Why a condition is required."""

    place: Place | None
    phrase: Phrase


@lru_cache(CACHE_SIZE)
def _has_cases(x: Term) -> bool:
    return any(isinstance(term, (Extremum, Select)) for term in walk(x))


class ConditionScope:
    def __init__(self, environment: Constraints, presumable: Iterable[Symbol] = (), *, learns: bool = True) -> None:
        self.environment = environment
        self.simplify = environment.simplify
        self.presumable = set(presumable)  # input sizes that may yet be assumed not to be 0
        self.learns = learns
        self.requirements: dict[Condition, Demand] = {}
        self.assumptions: dict[Condition, None] = {}
        self.float_limits: set[Condition] = set()  # the assumptions from which nothing is derived
        self.definitions: list[Truth] = []  # bounds of data-dependent sizes, and what the caller stated
        self.ceilings: dict[Symbol, Expr] = {}  # the upper bound of a data-dependent size
        self.broadcasts: dict[Dim, frozenset[Dim]] = {}  # a broadcast size, and the sizes that went into it
        self.memo: dict[tuple[Any, ...], Any] = {}  # rule results, which may rest on anything known here
        self._shaky: set[Symbol] = set()  # under an assumption that may hide a requirement
        self._settled: dict[Any, Any] = {}  # these two hold for as long as nothing new is learnt
        self._facts: dict[AnyFact, AnyFact] = {}

    def branch(self, guard: Truth) -> ConditionScope | None:
        """What is known where `guard` holds too; None if it never does."""
        inner = ConditionScope(self.environment.fork(), self.presumable, learns=self.learns)
        inner.broadcasts = self.broadcasts.copy()
        return inner if inner.environment.learn(guard) else None

    def nonempty(self) -> Constraints:
        """A fork of what is known, for inputs that are not empty."""
        known = self.environment.fork()
        all(known.learn(symbol >= 1) for symbol in self.presumable)
        return known

    def simplify_fact(self, fact: AnyFact) -> AnyFact:
        simple = self._facts.get(fact)
        if simple is None:
            simple = self._facts[fact] = map_terms(fact, self.simplify)
        return simple

    def settle(self, x: Any) -> Any:
        """x simplified, assuming that input sizes are not 0 only where that simplifies it further."""
        if not isinstance(x, Term):
            return x
        found = self._settled.get(x)
        if found is None:
            found = self._settle(self.simplify(x))
            self._settled[x] = found
        return found

    def _settle(self, x: Any) -> Any:
        if not isinstance(x, Term) or self.presumable.isdisjoint(x.symbols):
            return x
        if isinstance(x, Expr) and not _has_cases(x):
            return x
        needed = sorted(self.presumable & x.symbols, key=lambda symbol: symbol.serial)
        trial = self.environment.with_positive(needed)
        best = trial.simplify(x) if trial else x
        if not trial or best is x or best is False:
            return best
        for symbol in needed[::-1]:
            rest = [other for other in needed if other is not symbol]
            if rest and (weaker := self.environment.with_positive(rest)) and weaker.simplify(x) == best:
                needed, trial = rest, weaker
        self.presumable.difference_update(needed)
        nonzero = [symbol >= 1 for symbol in needed]
        self.assumptions |= {c: None for c in nonzero if isinstance(c, Condition) and self.simplify(c) is not True}
        self._become(trial)
        return best

    def _become(self, trial: Constraints) -> None:
        self.environment.become(trial)
        self._settled, self._facts = {}, {}

    def assume(self, condition: Truth) -> bool:
        """Take a condition as true, and list it. False, and nothing done, if it cannot hold."""
        simple = self.simplify(condition)
        if not isinstance(simple, Condition) or not isinstance(condition, Condition):
            return simple is not False
        if not self._learn(simple):
            return False
        self.assumptions[condition] = None
        return True

    def assume_nonzero(self, size: Dim) -> bool:
        condition = self.settle(size >= 1)
        if isinstance(condition, Condition):
            self._shaky |= condition.symbols
        return self.assume(condition)

    def assume_exact(self, size: Dim) -> None:
        """List that a size survives float32. Nothing is derived from this, so that no requirement hides behind it."""
        low, high = self.environment.bounds(size)
        if isinstance(size, Expr):
            edges = [high >= FLOAT32_EXACT and size < FLOAT32_EXACT, low <= -FLOAT32_EXACT and size > -FLOAT32_EXACT]
            limits = [edge for edge in edges if isinstance(edge, Condition)]
            self.float_limits.update(limits)
            self.assumptions.update(dict.fromkeys(limits))

    def adopt(self, assumption: Condition, guard: Truth) -> None:
        """List what a branch has assumed."""
        nonzero = [symbol for symbol in assumption.symbols & self.presumable if (symbol >= 1) is assumption]
        if nonzero and self.assume(assumption):
            self.presumable -= assumption.symbols
        elif isinstance(guarded := self.simplify(conditions.implies(guard, assumption)), Condition):
            self.assumptions[guarded] = None

    def define(self, condition: Truth) -> bool:
        """Take a condition as true by definition."""
        self.definitions.append(condition)
        return self._learn(condition)

    def is_firm(self, condition: Condition) -> bool:
        """Whether a proof of this condition is sure not to rest on an assumption about a computed size."""
        return self._shaky.isdisjoint(condition.symbols)

    def require(self, condition: Condition, demand: Demand) -> bool:
        """Keep a condition without which the model fails. False if it can never hold."""
        simple = self.settle(condition)
        if simple is True and not self.is_firm(condition):
            self.requirements.setdefault(condition, demand)
        if isinstance(simple, bool):
            return simple
        trial = self.environment.fork()
        if not trial.learn(simple) or any(trial.bounds(s)[1] == 0 for s in self.presumable & simple.symbols):
            return False
        if trial.version:  # it told us something new
            for part in conditions.conjuncts(simple):
                self.requirements.setdefault(part, demand)  # type: ignore[arg-type]
            for symbol in self.ceilings.keys() & simple.symbols:  # the data can be no more than the inputs allow
                least = trial.bounds(symbol)[0]
                if least > 0 and isinstance(room := self.simplify(self.ceilings[symbol] >= least), Condition):
                    self.requirements.setdefault(room, demand)
            if self.learns:
                self._become(trial)
        return True

    def _learn(self, condition: Truth) -> bool:
        trial = self.environment.fork()
        consistent = trial.learn(condition)
        if consistent:
            self._become(trial)
        return consistent

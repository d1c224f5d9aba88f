"""What is known of the symbols: equalities, bounds and divisibility, and simplification under them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import gcd, inf
from typing import cast, overload

from shapecheck.symbolic import intervals
from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select, exact_quotient
from shapecheck.symbolic.conditions import (
    And,
    Comparison,
    Condition,
    NonNegative,
    NonZero,
    Or,
    Truth,
    Zero,
    all_of,
    eq,
    negate,
)
from shapecheck.symbolic.expr import (
    Atom,
    Dim,
    Expr,
    Kind,
    Operand,
    Symbol,
    Term,
    is_on_inputs,
    substitute,
    symbols_of,
    terms_of,
    walk,
)
from shapecheck.symbolic.integer_sets import POSITIVE, IntegerSet
from shapecheck.symbolic.intervals import EVERYTHING, Interval
from shapecheck.symbolic.monotone import is_chain
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.prover import Prover, not_about, primitive
from shapecheck.symbolic.remainders import Unsolvable
from shapecheck.symbolic.shortening import absorbed, flattened, joined_halves

_ONE_SYMBOL = 3  # the size of `n >= 5`, the commonest condition
REFUTATION_STEPS = 4000
MAX_FACTS = 96  # past this, the oldest about data-dependent sizes is forgotten, so that a proof's cost has a bound


class Constraints:
    """A symbol known to be `r` modulo `m` is held as `m * (x // m) + r`, so that divisions by m are exact.

    `compact` undoes that for display.
    """

    def __init__(self, known: Iterable[Truth] = ()) -> None:
        self.prover = Prover()
        self.facts: dict[Condition, None] = {}
        self.version = 0  # grows with every new fact
        self._equal: dict[Atom, Dim] = {}
        self._mentioned: frozenset[Symbol] = frozenset()  # in `_equal`, other than as a symbol that is replaced
        self._residues: dict[Symbol, tuple[int, int]] = {}
        self._exact: dict[FloorDiv, None] = {}  # divisions without a remainder
        self._simplified: dict[Term, Operand] = {}
        self._positive: dict[tuple[Symbol, ...], Constraints | None] = {}
        for condition in known:
            self.learn(condition)

    def fork(self) -> Constraints:
        """A copy that can learn more without changing this one. Until then the two share their conclusions."""
        copy = object.__new__(Constraints)
        vars(copy).update(vars(self), version=0, prover=self.prover.fork())
        copy.facts, copy._equal = self.facts.copy(), self._equal.copy()
        copy._residues, copy._exact = self._residues.copy(), self._exact.copy()
        return copy

    def become(self, fork: Constraints) -> None:
        """Take over what a fork has learnt."""
        fork.version += self.version
        vars(self).update(vars(fork))

    def with_positive(self, symbols: Iterable[Symbol]) -> Constraints | None:
        """A fork in which these are at least 1, if they can be."""
        key = tuple(symbols)
        if key not in self._positive:
            trial = self.fork()
            self._positive[key] = trial if trial._make_positive(key) else None
        found = self._positive[key]
        return found and found.fork()

    def _make_positive(self, symbols: Sequence[Symbol]) -> bool:
        """Those with no end are narrowed together, so that each fact is learnt again only once."""
        domains = {x: self.prover.domain(x) for x in symbols if x not in self._equal}
        endless = {x: domain & POSITIVE for x, domain in domains.items() if domain.is_interval and domain.high == inf}
        if raised := frozenset([x for x in endless if domains[x].low < 1]):
            self.prover.domains |= endless
            if not self._relearn(raised):
                return False
        return all(x in endless or self.learn(x >= 1) for x in symbols)

    def bounds(self, x: Operand) -> tuple[Operand, Operand]:
        """(low, high) with low <= x <= high: for a formula, each an int or an infinite float."""
        simple: Operand = self.simplify(x)
        return self.prover.bounds(simple)

    def decide(self, condition: Operand) -> bool | None:
        """True, False, or None for "cannot tell"."""
        result = self.simplify(condition)
        return result if isinstance(result, bool) else None

    def are_equal(self, a: Dim, b: Dim) -> bool:
        """Whether `eq(a, b)` is decided to be true. That is long to form of conditionals, and mostly false."""
        a, b = self.simplify(a), self.simplify(b)
        if a == b:
            return True
        symbols, is_less = symbols_of(a) | symbols_of(b), self.prover.is_ever_less
        has_other_facts = any([isinstance(f, (Or, NonZero)) and f.symbols & symbols for f in self.facts])
        return (has_other_facts or not (is_less(a, b) or is_less(b, a))) and self.simplify(eq(a, b)) is True

    @overload
    def simplify(self, x: Truth) -> Truth: ...  # type: ignore[overload-overlap]  # a bool is an int
    @overload
    def simplify(self, x: Dim) -> Dim: ...
    @overload
    def simplify(self, x: Operand) -> Operand: ...
    def simplify(self, x: Operand) -> Operand:
        """A formula or condition equal to x wherever the known facts hold."""
        if not isinstance(x, Term):
            return x
        found = self._simplified.get(x)
        if found is None:
            self.prover.meter.steps += 1
            self._simplified[x] = x  # stops equalities that lead back here
            try:
                found = self._simplified[x] = self._simplify(x)
            except ZeroDivisionError:  # only a path that is never taken can divide by 0
                found = x
        return found

    def _simplify(self, x: Term) -> Operand:
        if x in self._equal:
            return self.simplify(self._equal[x])
        if isinstance(x, Symbol):
            if x not in self._residues:
                return x
            modulus, remainder = self._residues[x]
            quotient = x // modulus
            return modulus * (self.simplify(quotient) if quotient in self._equal else quotient) + remainder
        if len(x.symbols) == 1 and isinstance(x, Expr) and is_chain(x) and self._is_open(*x.symbols):
            return x
        if isinstance(x, Condition) and self.facts and (x in self.facts or negate(x) in self.facts):
            return x in self.facts
        if isinstance(x, Comparison) and x.size <= _ONE_SYMBOL and self._stands_for_itself(*x.symbols):
            return self._compare(x)
        if isinstance(x, Select) and isinstance(taken := self.simplify(x.args[0]), bool):
            return self.simplify(x.args[2 - taken])
        args = x.args
        simpler = [self.simplify(arg) for arg in args]
        if tuple(simpler) != args and (rebuilt := x.rebuild(simpler)) is not x:
            return self.simplify(rebuilt)
        if isinstance(x, Condition):
            return self._compare(x)
        return self._reduce(x) if isinstance(x, Expr) else x

    def _stands_for_itself(self, symbol: Symbol) -> bool:
        return symbol not in self._equal and symbol not in self._residues

    def _is_open(self, symbol: Symbol) -> bool:
        """Whether nothing is known of it that could simplify a formula that rises with it."""
        if not self._stands_for_itself(symbol) or symbol in self._mentioned:
            return False
        return self.prover.domain(symbol).high == inf and self.prover.is_unlimited(symbol)

    def _reduce(self, x: Expr) -> Dim:
        """Simplify a formula whose parts are already simple."""
        if isinstance(x, Extremum):
            if len(kept := self._contenders(x)) < len(x.args):
                return x.rebuild(kept)
            if len(opened := flattened(x)) > len(x.args) and isinstance(flat := x.rebuild(opened), Extremum):
                shorter = flat.rebuild(self._contenders(flat))
                if not isinstance(shorter, Expr) or shorter.size < x.size:
                    return self.simplify(shorter)
        elif x.has_cases and len(x.terms) > 1 and (inside := absorbed(x)) is not x:
            return self.simplify(inside)
        elif len(x.atoms) > 1 and (joined := joined_halves(x)) is not x:
            return self.simplify(joined)
        for division in self._exact:
            if division in x.atoms:
                factor, rest = x.split(division)
                if (times := exact_quotient(factor, division.args[1])) is not None:
                    return self.simplify(times * division.args[0] + rest)
        if type(x) is Expr and self.prover.is_unlimited(x):  # none of its atoms is fixed, so neither is it
            return x
        low, high = self.prover.bounds(x)
        return low if low == high and isinstance(low, int) else x

    def _contenders(self, x: Extremum) -> list[Dim]:
        """Its arguments, without those that another always beats or equals."""
        prover, kept = self.prover, list(x.args)
        # Only bounds tell lone symbols apart, so each meets just the one that is surest to win.
        lone = {arg: None for arg in kept if isinstance(arg, Symbol) and prover.is_unlimited(arg)}
        surest = sorted(lone, key=lambda symbol: -x.sign * prover.bounds(symbol)[x.sign < 0])[:1]
        for_lone = [*surest, *[arg for arg in kept if arg not in lone]]
        for arg in x.args:
            for rival in for_lone if arg in lone else kept:
                if rival is not arg and prover.is_at_least(*(rival, arg)[:: x.sign]) and rival in kept:
                    kept.remove(arg)
                    break
        return kept

    def _compare(self, condition: Condition) -> Truth:
        if isinstance(condition, (And, Or)):
            return condition
        (x,) = condition.args
        low, high = self.prover.bounds(x)
        if low > 0 or high < 0 or (low == 0 and isinstance(condition, NonNegative)):
            return low >= 0 if isinstance(condition, NonNegative) else isinstance(condition, NonZero)
        if isinstance(condition, NonNegative) and self.prover.is_free(x):
            return condition
        if self.prover.is_unlimited(x) and (allowed := self.allows(condition)) is not None:
            return bool(allowed) and (self.prover.domain(*x.symbols) <= allowed or condition)
        is_at_least = self.prover.is_at_least
        if isinstance(condition, NonNegative):
            return True if is_at_least(x, 0) else False if is_at_least(-1, x) else condition
        if is_at_least(x, 1) or is_at_least(-1, x):
            return isinstance(condition, NonZero)
        return isinstance(condition, Zero) if is_at_least(0, x) and is_at_least(x, 0) else condition

    def allows(self, condition: Truth) -> IntegerSet | None:
        """The values left to the only symbol of a condition, if it can be solved."""
        if isinstance(condition, Condition) and len(condition.symbols) == 1:
            with suppress(Unsolvable):
                allowed = self.prover.domain(*condition.symbols) & solutions(condition)
                self.prover.meter.steps += 0 if allowed.is_interval else allowed.run_count // 2
                return allowed
        return None

    def learn(self, condition: Truth) -> bool:
        """Take a condition as true. False if it contradicts what is known; the environment is then of no use."""
        condition = self.simplify(condition)
        if isinstance(condition, bool):
            return condition
        if (allowed := self.allows(condition)) is not None:
            (symbol,) = condition.symbols
            return self._narrow(symbol, allowed)
        if isinstance(condition, And):
            return all(map(self.learn, condition.args))
        if isinstance(condition, Zero) and (solved := _isolate(condition.args[0])):
            return self._identify(*solved)
        if len(self.facts) >= MAX_FACTS:
            self._make_room()
        self.facts[condition] = None
        if isinstance(condition, Comparison):
            return self._limit(condition)
        self._changed()
        return True

    def _make_room(self) -> None:
        """Forget one fact, though not the limits that others put on the same formula."""
        oldest = next((f for f in self.facts if not is_on_inputs(f)), next(iter(self.facts)))
        self._forget(oldest)
        if isinstance(oldest, Comparison):
            part = primitive(oldest.args[0])[0]
            for fact in self.facts:
                if isinstance(fact, (NonNegative, Zero)) and primitive(fact.args[0])[0] is part:
                    self._tighten(fact)

    def _forget(self, fact: Condition) -> None:
        del self.facts[fact]
        if isinstance(fact, Comparison):
            self.prover.limits.pop(primitive(fact.args[0])[0], None)

    def _changed(self, only: frozenset[Symbol] | None = None) -> None:
        """The caches are replaced and never emptied, since forks share them."""
        self.version += 1
        self._simplified, self._positive = not_about(only, self._simplified), {}
        self.prover.forget_conclusions(only)

    def _narrow(self, symbol: Symbol, allowed: IntegerSet) -> bool:
        if not allowed or self.prover.domain(symbol) <= allowed:
            return bool(allowed)
        self.prover.domains[symbol] = allowed
        if allowed.low == allowed.high:
            return self._replace(symbol, int(allowed.low))
        if (residue := allowed.residue())[0] > self._residues.get(symbol, (1, 0))[0]:
            self._residues[symbol] = residue
        return self._relearn(symbol.symbols)

    def _identify(self, atom: Atom, value: Dim) -> bool:
        if isinstance(atom, Symbol):
            inherited = self.prover.domain(atom).conditions(value)
        else:
            low, high = self.prover.bounds(atom)
            inherited = IntegerSet.between(low, high).conditions(value)
        return self._replace(atom, value) and all(map(self.learn, inherited))

    def _replace(self, atom: Atom, value: Dim) -> bool:
        reopened = self._revise_equalities(atom, value) if atom in self._mentioned else []
        self._equal[atom] = value
        self._mentioned |= symbols_of(value) if isinstance(atom, Symbol) else symbols_of(value) | atom.symbols
        return self._relearn(atom.symbols) and all(map(self.learn, reopened))

    def _revise_equalities(self, symbol: Atom, value: Dim) -> list[Truth]:
        """Before a symbol is replaced. Gives back the equalities to learn again: `h // 2 == w` bounds h once w is 3."""
        reopened = []
        for atom, old in list(self._equal.items()):
            if not isinstance(atom, Symbol):
                if symbol in atom.symbols or symbol in symbols_of(old):
                    reopened.append(eq(atom, self._equal.pop(atom)))
            elif isinstance(old, Expr) and (times := old.terms.get((symbol,))):
                self._equal[atom] = old + times * (value - symbol)  # or a long chain of them would overflow the stack
        return reopened

    def _relearn(self, symbols: frozenset[Symbol]) -> bool:
        """Facts about these symbols may now be simpler, or false."""
        stale = [fact for fact in self.facts if not symbols.isdisjoint(fact.symbols)]
        for fact in stale:
            self._forget(fact)
        self._changed(None if stale or not symbols.isdisjoint(self._mentioned) else symbols)
        return all(map(self.learn, stale))

    def _limit(self, comparison: Comparison) -> bool:
        (x,) = comparison.args
        low, high = self.prover.bounds(x)
        if isinstance(comparison, NonZero):
            self._changed()
            return self.learn(x >= 1 if low == 0 else x <= -1 if high == 0 else True)
        part, limit = self._tighten(comparison)
        for atom in x.atoms:
            if isinstance(atom, FloorDiv) and eq(atom.args[0], atom * atom.args[1]) is comparison:
                self._exact[atom] = None
        self._changed()
        if limit[0] == limit[1] and (solved := _isolate(cast(Expr, part - int(limit[0])))):
            return self._identify(*solved)
        return limit[0] <= limit[1]

    def _tighten(self, comparison: Comparison) -> tuple[Expr, Interval]:
        """Enter an inequality or equation among the prover's limits. Gives the formula limited and its limit."""
        (x,) = comparison.args
        part, scale = primitive(x)
        edge = -x.constant * scale  # a comparison in normal form has a scale of 1 or -1
        limit = (edge, edge) if isinstance(comparison, Zero) else (edge, inf) if scale > 0 else (-inf, edge)
        self.prover.limits[part] = intervals.intersect(limit, self.prover.limits.get(part, EVERYTHING))
        return part, self.prover.limits[part]

    def pins(self) -> dict[Symbol, int]:
        """The symbols that have one value left."""
        values = {atom: self.simplify(atom) for atom in self._equal if isinstance(atom, Symbol)}
        return {symbol: value for symbol, value in values.items() if isinstance(value, int)}

    def relations(self) -> list[Truth]:
        """What is known among the symbols that are not replaced, beyond each one's own domain."""
        limits = self.prover.limits.items()
        fixed = [eq(part, low) for part, (low, high) in limits if low == high and isinstance(low, int)]
        equal = [eq(atom, value) for atom, value in self._equal.items() if not isinstance(atom, Symbol)]
        return list(dict.fromkeys([*self.facts, *fixed, *equal]))

    def refutes(self, condition: Truth, depth: int = 2) -> bool:
        """Whether the condition is impossible, trying the cases of known alternatives one by one."""
        return self._refutes(condition, depth, self.prover.meter.steps + REFUTATION_STEPS)

    def _refutes(self, condition: Truth, depth: int, last_step: int) -> bool:
        trial = self.fork()
        if not trial.learn(condition):
            return True
        alternatives = [fact for fact in trial.facts if isinstance(fact, Or)][-4:] if depth else []
        for fact in alternatives:
            rest = trial.fork()
            del rest.facts[fact]
            if all(self.prover.meter.steps < last_step and rest._refutes(x, depth - 1, last_step) for x in fact.args):
                return True
        return False

    def entails(self, condition: Truth) -> bool:
        """Like `decide(condition) is True`, but slower and stronger."""
        condition = self.simplify(condition)
        if isinstance(condition, bool):
            return condition
        if isinstance(condition, Or):
            return self.refutes(all_of(map(negate, condition.args)))
        return self.refutes(negate(condition))

    @overload
    def compact(self, x: Truth) -> Truth: ...  # type: ignore[overload-overlap]
    @overload
    def compact(self, x: Dim) -> Dim: ...
    @overload
    def compact(self, x: Operand) -> Operand: ...
    def compact(self, x: Operand) -> Operand:
        """A simplified formula in its shortest form: `8 * (h // 16)` is `h // 2` where 16 divides h."""
        if not self._residues or not isinstance(x, Term) or isinstance(x, Symbol):
            return x
        if type(x) is not Expr:
            try:
                return x.rebuild([self.compact(arg) for arg in x.args])
            except ZeroDivisionError:  # in a case that is never taken
                return x
        x = substitute(x, {atom: self.compact(atom) for atom in x.atoms})
        for symbol, (modulus, remainder) in self._residues.items():
            quotient = symbol // modulus
            if isinstance(x, Expr) and quotient in x.atoms:
                factor, rest = x.split(quotient)
                share = gcd(modulus, *terms_of(factor).values())
                part = modulus // share  # share * quotient == symbol // part - remainder // part
                x = factor // share * (symbol // part - remainder // part) + rest
        return x


def _isolate(x: Expr) -> tuple[Atom, Dim] | None:
    """Solve x == 0 for the atom that is best replaced."""
    best = None
    latest = max([symbol.kind for symbol in x.symbols])
    for atom in x.atoms:
        sign, rest = x.split(atom)
        if not isinstance(sign, int) or abs(sign) != 1 or isinstance(rest, int) or atom in walk(rest):
            continue
        kind, serial = max([(symbol.kind, symbol.serial) for symbol in atom.symbols])
        if kind < latest >= Kind.DATA:  # an input size is never restated in terms of the data
            continue
        value = cast(Expr, -sign * rest)
        positive = min([c for m, c in value.terms.items() if m]) > 0
        shrinks = isinstance(atom, Symbol) or value.size <= atom.size
        merit = (max(kind, Kind.ANONYMOUS), positive, isinstance(atom, Symbol), kind, serial)
        if shrinks and (best is None or merit > best[0]):
            best = merit, atom, value
    return best and best[1:]

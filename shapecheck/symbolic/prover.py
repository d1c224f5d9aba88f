"""Bounds of formulas, and proofs that one is not negative, from what is known of the symbols."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from math import gcd, inf
from typing import TypeVar, cast

from shapecheck.symbolic import intervals
from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Max, Select
from shapecheck.symbolic.expr import (
    CACHE_SIZE,
    Atom,
    Dim,
    Expr,
    FormulaTooLarge,
    Symbol,
    Term,
    by_order,
    polynomial,
    symbols_of,
)
from shapecheck.symbolic.floats import Floor, Number, Real, round_to_float32
from shapecheck.symbolic.integer_sets import IntegerSet, domain_of
from shapecheck.symbolic.intervals import EVERYTHING, End, Interval
from shapecheck.symbolic.monotone import split_scaling, value_at
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.remainders import Unsolvable
from shapecheck.symbolic.sample_points import WISHES, SamplePoint
from shapecheck.symbolic.staircases import staircase_bounds

PROOF_STEPS = 60
PROOF_DEPTH = 8
_SIZE_PER_STEP = 16  # symbols and operations: a step on a longer formula counts as several
MAX_SIFTED = 256

T = TypeVar("T")


@lru_cache(CACHE_SIZE)
def primitive(x: Expr) -> tuple[Expr, int]:
    """(p, k) with x == k * p + a constant, where p has coprime coefficients and a positive first one."""
    if isinstance(x, Atom):
        return x, 1
    varying = {m: c for m, c in x.terms.items() if m}
    scale = gcd(*varying.values()) * (1 if next(iter(varying.values())) > 0 else -1)
    return cast(Expr, polynomial({m: c // scale for m, c in varying.items()})), scale


def not_about(symbols: frozenset[Symbol] | None, conclusions: dict[Term, T]) -> dict[Term, T]:
    """A new dict of those that are free of the symbols. None of them where sifting would cost more than it saves."""
    if symbols is None or len(conclusions) > MAX_SIFTED:
        return {}
    return {x: found for x, found in conclusions.items() if symbols.isdisjoint(x.symbols)}


def _is_linear(x: Expr) -> bool:
    return x.degree == 1 and all([type(atom) is Symbol for atom in x.atoms])


class Meter:
    """The steps that a prover and all its forks have taken. Budgets are counted in these."""

    steps = 0


class Prover:
    def __init__(self) -> None:
        self.domains: dict[Symbol, IntegerSet] = {}
        self.limits: dict[Expr, Interval] = {}  # of primitive formulas
        self.meter = Meter()
        self._bounds: dict[Term, Interval] = {}
        self._proved: dict[Expr, bool] = {}
        self._samples: dict[int, SamplePoint] = {}  # by wish
        self._fresh_samples = 0  # how many of them have been brought up to date
        self._limited: frozenset[Symbol] | None = None
        self._steps = 0

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_samples": {}, "_fresh_samples": 0}  # they hold functions, and are found again

    def fork(self) -> Prover:
        """The two share their conclusions until one of them learns more."""
        copy = object.__new__(Prover)
        vars(copy).update(vars(self))
        copy.domains, copy.limits, copy._samples = self.domains.copy(), self.limits.copy(), self._samples.copy()
        return copy

    def forget_conclusions(self, about: frozenset[Symbol] | None = None) -> None:
        """All of them, or those `about` symbols that are tied to no other."""
        self._bounds, self._proved = not_about(about, self._bounds), {}
        self._fresh_samples, self._limited = 0, None

    def is_unlimited(self, x: Term) -> bool:
        """Whether all that is known of its symbols is in their domains."""
        if self._limited is None:
            self._limited = frozenset[Symbol]().union(*[part.symbols for part in self.limits])
        return self._limited.isdisjoint(x.symbols)

    def is_free(self, x: Dim) -> bool:
        """Whether it is linear in symbols that nothing ties together, so that no proof improves on its bounds."""
        return isinstance(x, int) or (x.size - 1 <= len(x.symbols) and _is_linear(x) and self.is_unlimited(x))

    def domain(self, symbol: Symbol) -> IntegerSet:
        return domain_of(symbol, self.domains)

    def bounds(self, x: Number) -> Interval:
        """(low, high) with low <= x <= high."""
        if not isinstance(x, Term):
            return x, x
        found = self._bounds.get(x)
        if found is None:
            found = self._estimate(x)
            if self.limits and isinstance(x, Expr):
                part, scale = primitive(x)
                if limit := self.limits.get(part):
                    scaled = intervals.add(intervals.multiply(limit, (scale, scale)), (x.constant, x.constant))
                    found = intervals.intersect(found, scaled)
            self._bounds[x] = found
        return found

    def _estimate(self, x: Expr | Real) -> Interval:
        if type(x) is Expr:
            return self._estimate_sum(x)
        if isinstance(x, Symbol):
            domain = self.domain(x)
            return domain.low, domain.high
        if isinstance(x, FloorDiv):
            top, (least, most) = self.bounds(x.args[0]), self.bounds(x.args[1])
            if least == most > 0:
                return (top[0] // least if top[0] > -inf else -inf), (top[1] // least if top[1] < inf else inf)
            return intervals.floor(intervals.divide(top, (least or 1, most)))  # the divisor is never 0
        if isinstance(x, Extremum):
            lows, highs = zip(*map(self.bounds, x.args))
            return (max(lows), max(highs)) if isinstance(x, Max) else (min(lows), min(highs))
        if isinstance(x, Select):
            lows, highs = zip(*map(self.bounds, x.args[1:]))
            return min(lows), max(highs)
        if isinstance(x, Floor) and (parts := split_scaling(x)):
            operand, scaling = parts
            low, high = (value_at(scaling, end) if isinstance(end, int) else None for end in self.bounds(operand))
            return -inf if low is None else low, inf if high is None else high
        return self._estimate_real(x) if isinstance(x, Real) else intervals.floor(self.bounds(x.args[0]))

    def _estimate_sum(self, x: Expr) -> Interval:
        low: End = x.constant
        high: End = x.constant
        for monomial, coefficient in x.terms.items():
            if monomial:
                ends = self.bounds(monomial[0])
                for atom in monomial[1:]:
                    ends = intervals.multiply(ends, self.bounds(atom))
                least, most = ends if coefficient > 0 else ends[::-1]
                low = -inf if type(low) is float or type(least) is float else low + coefficient * least
                high = inf if type(high) is float or type(most) is float else high + coefficient * most
        if len(x.symbols) == 1 < len(x.atoms):
            domain = self.domain(*x.symbols)
            return intervals.intersect((low, high), staircase_bounds(x, domain.low, domain.high))
        return low, high

    def _estimate_real(self, x: Real) -> Interval:
        operation, a, b = x.args[0], self.bounds(x.args[1]), self.bounds(x.args[-1])
        if operation == "float32":
            low, high = round_to_float32(a[0]), round_to_float32(a[1])
            return (low, high) if low < inf and high > -inf else EVERYTHING
        if operation == "float64":  # rounding keeps it between the integers around it
            return intervals.floor(a)[0], -intervals.floor((-a[1], -a[0]))[0]
        if operation in ("min", "max"):
            pick = min if operation == "min" else max
            return pick(a[0], b[0]), pick(a[1], b[1])
        if operation in "+-":
            return intervals.add(a, b if operation == "+" else (-b[1], -b[0]))
        return (intervals.multiply if operation == "*" else intervals.divide)(a, b)

    def is_at_least(self, a: Dim, b: Dim) -> bool:
        """`nonnegative(a - b)`, which bounds and sample points mostly settle before the difference is formed."""
        (a_low, a_high), (b_low, b_high) = self.bounds(a), self.bounds(b)
        if a_low >= b_high or a_high < b_low:
            return a_low >= b_high
        if self.is_free(a) and self.is_free(b) and symbols_of(a).isdisjoint(symbols_of(b)):
            return False
        if self.is_ever_less(a, b):
            return False
        if isinstance(gap := a - b, Expr) and len(gap.symbols) == 1 and not gap.has_cases:
            with suppress(Unsolvable):
                if (is_sure := self.domain(*gap.symbols) <= solutions(gap >= 0)) or self.is_unlimited(gap):
                    return is_sure
        return self.nonnegative(gap)

    def nonnegative(self, x: Dim) -> bool:
        """True if x >= 0 is proved; False means only that no proof was found."""
        self._steps = PROOF_STEPS
        try:
            return self._prove(x, PROOF_DEPTH)
        except FormulaTooLarge:
            return False

    def _prove(self, x: Dim, depth: int) -> bool:
        if isinstance(x, int):
            return x >= 0
        low, high = self.bounds(x)
        if low >= 0 or high < 0:
            return low >= 0
        if x in self._proved:
            return self._proved[x]
        if self.is_free(x) or self.is_ever_less(x, 0):
            return False
        cost = 1 + x.size // _SIZE_PER_STEP
        self._steps -= cost
        self.meter.steps += 4 * cost
        if depth <= 0 or self._steps < 0:
            return False
        self._proved[x] = False  # a proof may not rest on itself
        proved = self._open_atom(x, depth - 1) or self._use_limits(x, depth - 1) or self._use_extremes(x, depth - 1)
        if proved or self._steps >= 0:
            self._proved[x] = proved
        else:
            del self._proved[x]
        return proved

    def is_ever_less(self, a: Dim, b: Dim) -> bool:
        """Whether a < b at a sample point."""
        for index, wish in enumerate(WISHES):
            if index == self._fresh_samples:
                earlier = self._samples.get(index) or SamplePoint(wish)
                self._samples[index], self._fresh_samples = earlier.within(self.domains, self.limits), index + 1
            if self._samples[index].shows_less(a, b):
                return True
        return False

    def _sign(self, x: Dim) -> int:
        low, high = self.bounds(x)
        return 1 if low >= 0 else -1 if high <= 0 else 0

    def _open_atom(self, x: Expr, depth: int) -> bool:
        """Replace the outermost atom by what bounds it from the harmful side."""
        atom = max(x.atoms, key=by_order)
        if isinstance(atom, (Symbol, Floor)):
            return False
        factor, rest = x.split(atom)
        sign = self._sign(factor)
        if isinstance(atom, FloorDiv):
            top, divisor = atom.args
            if not sign or self.bounds(divisor)[0] < 1:
                return False
            worst = top - divisor + 1 if sign > 0 else top
            return self._prove(factor * worst + divisor * rest + divisor - 1, depth)
        if isinstance(atom, Extremum):
            quantifier = any if sign * atom.sign > 0 else all
            return quantifier(self._prove(factor * arg + rest, depth) for arg in atom.args)
        return all(self._prove(factor * case + rest, depth) for case in atom.args[1:])

    def _use_limits(self, x: Expr, depth: int) -> bool:
        """Cancel a term against a known inequality."""
        for part, (low, high) in self.limits.items():
            if part.terms.keys().isdisjoint(x.terms):
                continue
            shared = next(m for m in part.terms if m in x.terms)
            if len(part.terms) > 1:
                ours, theirs = x.terms[shared], part.terms[shared]
                limit, side = (low, 1) if ours * theirs > 0 else (high, -1)
                if isinstance(limit, int):
                    self._steps -= 1
                    if self._steps < 0:
                        return False
                    slack = (part - limit) * side * abs(ours)
                    if self._prove(x * abs(theirs) - slack, depth - 2):
                        return True
        return False

    def _use_extremes(self, x: Expr, depth: int) -> bool:
        """Set a factor of a product to its worst value, which intervals cannot do where it occurs twice."""
        lead = next(iter(x.terms))
        if len(lead) > 1 and len(x.terms) > 1 + bool(x.constant):
            for atom in dict.fromkeys(lead):
                factor, rest = x.split(atom)
                if sign := self._sign(factor):
                    worst = self.bounds(atom)[sign < 0]
                    if isinstance(worst, int) and self._prove(factor * worst + rest, depth):
                        return True
        return False

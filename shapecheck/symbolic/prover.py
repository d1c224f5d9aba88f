"""Bounds of formulas, and proofs that one is not negative, from what is known of the symbols."""

from __future__ import annotations

from functools import lru_cache
from math import gcd, inf
from typing import cast

from shapecheck.symbolic import intervals
from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Max, Select
from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import (
    CACHE_SIZE,
    Atom,
    Dim,
    Expr,
    FormulaTooLarge,
    Kind,
    Symbol,
    Term,
    by_order,
    polynomial,
)
from shapecheck.symbolic.floats import Floor, Number, Real, round_to_float32
from shapecheck.symbolic.integer_sets import INTEGERS, NATURALS, IntegerSet
from shapecheck.symbolic.intervals import EVERYTHING, Interval
from shapecheck.symbolic.sample_points import sample_points

PROOF_STEPS = 60
PROOF_DEPTH = 8


@lru_cache(CACHE_SIZE)
def primitive(x: Expr) -> tuple[Expr, int]:
    """(p, k) with x == k * p + a constant, where p has coprime coefficients and a positive first one."""
    if isinstance(x, Atom):
        return x, 1
    varying = {m: c for m, c in x.terms.items() if m}
    scale = gcd(*varying.values()) * (1 if next(iter(varying.values())) > 0 else -1)
    return cast(Expr, polynomial({m: c // scale for m, c in varying.items()})), scale


class Prover:
    def __init__(self) -> None:
        self.domains: dict[Symbol, IntegerSet] = {}
        self.limits: dict[Expr, Interval] = {}  # of primitive formulas
        self._bounds: dict[Term, Interval] = {}
        self._proved: dict[Expr, bool] = {}
        self._samples: list[Evaluator] | None = None
        self._steps = 0

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_samples": None}  # they hold functions, and are found again

    def forget_conclusions(self) -> None:
        self._bounds, self._proved, self._samples = {}, {}, None

    def domain(self, symbol: Symbol) -> IntegerSet:
        known = self.domains.get(symbol)
        return known if known is not None else INTEGERS if symbol.kind is Kind.VALUE else NATURALS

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
            total: Interval = (0, 0)
            for monomial, coefficient in x.terms.items():
                term: Interval = (coefficient, coefficient)
                for atom in monomial:
                    term = intervals.multiply(term, self.bounds(atom))
                total = intervals.add(total, term)
            return total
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
        return self._estimate_real(x) if isinstance(x, Real) else intervals.floor(self.bounds(x.args[0]))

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
        bounds_are_exact = x.size <= 2 and not self.limits and isinstance(x.atoms[0], Symbol)
        if bounds_are_exact or self._is_refuted(x):
            return False
        self._steps -= 1
        if depth <= 0 or self._steps < 0:
            return False
        self._proved[x] = False  # a proof may not rest on itself
        proved = self._open_atom(x, depth - 1) or self._use_limits(x, depth - 1) or self._use_extremes(x, depth - 1)
        if proved or self._steps >= 0:
            self._proved[x] = proved
        else:
            del self._proved[x]
        return proved

    def _is_refuted(self, x: Expr) -> bool:
        if self._samples is None:
            self._samples = [sample for sample in sample_points(self.domain) if self._is_possible(sample)]
        return any([(sample(x) or 0) < 0 for sample in self._samples])

    def _is_possible(self, sample: Evaluator) -> bool:
        limits = self.limits.items()
        return all((value := sample(part)) is not None and low <= value <= high for part, (low, high) in limits)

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

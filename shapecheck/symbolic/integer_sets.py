"""Piecewise periodic sets of integers: the exact solutions of conditions in one symbol."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from math import inf, lcm
from typing import NamedTuple, TypeAlias

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select
from shapecheck.symbolic.conditions import And, Junction, NonNegative, NonZero, Truth, all_of, any_of, eq, ne, negate
from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import CACHE_SIZE, Dim, Expr, Kind, Symbol, Term, substitute, walk
from shapecheck.symbolic.floats import Floor, Number, Real

MAX_PERIOD = 2**14
MAX_CASES = 8  # minima, maxima and selections in one comparison; each doubles the work

Edge: TypeAlias = int | float  # a float only for an infinity


class Unsolvable(Exception):
    """The condition is not piecewise linear, or is past the limits above."""


class Piece(NamedTuple):  # the prover builds these for each bound that it learns, a tuple in half the time of attrs
    """From `start` up to the next piece, x is a member where bit `x % period` of `mask` is set."""

    start: Edge
    period: int
    mask: int


def _repeat(piece: Piece, period: int) -> int:
    return piece.mask * (((1 << period) - 1) // ((1 << piece.period) - 1))


def _shortest(piece: Piece) -> Piece:
    start, period, mask = piece
    if period == 1:
        return piece
    bits = f"{mask:0{period}b}"
    shortest = (bits + bits).index(bits, 1)
    return Piece(start, shortest, mask & ((1 << shortest) - 1))


class IntegerSet:
    __slots__ = ("high", "is_interval", "low", "pieces")
    low: Edge
    high: Edge

    def __init__(self, pieces: list[Piece]) -> None:
        self.pieces: list[Piece] = []
        for piece in map(_shortest, pieces):
            if not self.pieces or self.pieces[-1][1:] != piece[1:]:
                self.pieces.append(piece)
        spans = list(self._spans())
        self.low, self.high = (spans[0][0], spans[-1][1]) if spans else (inf, -inf)
        self.is_interval = len(spans) == 1 and spans[0][2].period == 1

    @staticmethod
    @lru_cache(CACHE_SIZE)
    def between(low: Edge, high: Edge, period: int = 1, mask: int = 1) -> IntegerSet:
        if low > high:
            return IntegerSet([Piece(-inf, 1, 0)])
        before = [Piece(-inf, 1, 0)] if low > -inf else []
        after = [Piece(high + 1, 1, 0)] if high < inf else []
        return IntegerSet([*before, Piece(low, period, mask), *after])

    def _spans(self, low: Edge = -inf, high: Edge = inf) -> Iterator[tuple[Edge, Edge, Piece]]:
        """The first and last member of each piece that has one between these bounds."""
        for piece, end in zip(self.pieces, [*[p.start for p in self.pieces[1:]], inf]):
            first, period, mask = piece
            if mask and first <= high and end > low:
                first, last, twice = max(first, low), min(end - 1, high), mask | mask << period
                if isinstance(first, int):
                    ahead = twice >> first % period
                    first += (ahead & -ahead).bit_length() - 1
                if isinstance(last, int):
                    width = last % period + period + 1
                    last -= width - (twice & ((1 << width) - 1)).bit_length()
                if first <= last:
                    yield first, last, piece

    def around(self, x: int) -> tuple[int | None, int | None]:
        """The greatest member that is at most x, and the least that is at least x."""
        below = max([int(last) for _, last, _ in self._spans(high=x)], default=None)
        return below, next((int(first) for first, _, _ in self._spans(low=x)), None)

    def __bool__(self) -> bool:
        return self.low <= self.high

    def __contains__(self, x: int) -> bool:
        if self.is_interval:
            return self.low <= x <= self.high
        piece = next(p for p in reversed(self.pieces) if p.start <= x)
        return bool(piece.mask >> x % piece.period & 1)

    def _combine(self, other: IntegerSet, operation: Callable[[int, int], int]) -> IntegerSet:
        pieces, i, j = [], 0, 0
        for start in sorted({p.start for p in self.pieces + other.pieces}):
            i += i + 1 < len(self.pieces) and self.pieces[i + 1].start <= start
            j += j + 1 < len(other.pieces) and other.pieces[j + 1].start <= start
            a, b = self.pieces[i], other.pieces[j]
            period = lcm(a.period, b.period)
            if period > MAX_PERIOD:
                raise Unsolvable
            pieces.append(Piece(start, period, operation(_repeat(a, period), _repeat(b, period))))
        return IntegerSet(pieces)

    def __and__(self, other: IntegerSet) -> IntegerSet:
        if self.is_interval and other.is_interval:
            return IntegerSet.between(max(self.low, other.low), min(self.high, other.high))
        return (
            other
            if other.low >= self.low and other.high <= self.high and self.is_interval
            else self._combine(other, operator.and_)
        )

    def __or__(self, other: IntegerSet) -> IntegerSet:
        return self._combine(other, operator.or_)

    def __sub__(self, other: IntegerSet) -> IntegerSet:
        return self._combine(other, lambda a, b: a & ~b)

    def __le__(self, other: IntegerSet) -> bool:
        """Whether it is a subset; False also where their periods are too long to tell."""
        if self.low < other.low or self.high > other.high:
            return False
        try:
            return other.is_interval or not self - other
        except Unsolvable:
            return False

    def residue(self) -> tuple[int, int]:
        """(m, r) with every member equal to r modulo m; (1, 0) where the pieces show no such pattern."""
        if self.is_interval:
            return 1, 0
        patterns = {piece[1:] for _, _, piece in self._spans()}
        period, mask = patterns.pop()
        return (period, mask.bit_length() - 1) if not patterns and mask.bit_count() == 1 else (1, 0)

    def conditions(self, x: Dim) -> list[Truth]:
        """Conditions that together say that x is a member, as a person would write them."""
        if self.is_interval:
            return _span_conditions(x, self.low, self.high, 1, 1)
        spans = list(self._spans())
        for period, mask in sorted({piece[1:] for _, _, piece in spans}):
            cover = IntegerSet.between(self.low, self.high, period, mask)
            if cover <= self <= cover:
                return _span_conditions(x, self.low, self.high, period, mask)
        has_one_hole = len(spans) == 2 and spans[0][1] + 2 == spans[1][0] and self.high - self.low > 2
        if has_one_hole and all(piece.period == 1 for _, _, piece in spans):
            return [*_span_conditions(x, self.low, self.high, 1, 1), ne(x, int(spans[0][1]) + 1)]
        return [any_of([all_of(_span_conditions(x, low, high, *piece[1:])) for low, high, piece in spans])]


def _span_conditions(x: Dim, low: Edge, high: Edge, period: int, mask: int) -> list[Truth]:
    if low == high:
        return [eq(x, int(low))]
    found = [x >= low] if isinstance(low, int) else []
    found += [x <= high] if isinstance(high, int) else []
    if period > 1:
        inside = [r for r in range(period) if mask >> r & 1]
        if len(inside) == period - 1 > 1:
            found.append(ne(x % period, sum(range(period)) - sum(inside)))
        else:
            starts = [r for r in inside if not (r and mask >> (r - 1) & 1)]
            ends = [r for r in inside if not mask >> (r + 1) & 1]
            found.append(any_of([_residue_run(x % period, a, b, period) for a, b in zip(starts, ends)]))
    return found


def _residue_run(remainder: Dim, first: int, last: int, period: int) -> Truth:
    if first == last:
        return eq(remainder, first)
    return all_of([first == 0 or remainder >= first, last == period - 1 or remainder <= last])


INTEGERS = IntegerSet.between(-inf, inf)
NATURALS = IntegerSet.between(0, inf)
POSITIVE = IntegerSet.between(1, inf)


@lru_cache(CACHE_SIZE)
def solutions(condition: Truth) -> IntegerSet:
    """The values of its one symbol at which a condition holds."""
    if isinstance(condition, bool):
        return INTEGERS if condition else INTEGERS - INTEGERS
    if isinstance(condition, Junction):
        return reduce(operator.and_ if isinstance(condition, And) else operator.or_, map(solutions, condition.args))
    if isinstance(condition, NonZero):
        return INTEGERS - solutions(negate(condition))
    cases = list(dict.fromkeys([term for term in walk(condition) if isinstance(term, (Extremum, Select))]))
    if len(cases) > MAX_CASES:
        raise Unsolvable
    is_curved = not cases and (condition.args[0].degree > 1 or Floor in map(type, walk(condition)))
    if is_curved and (rising := _rising(condition.args[0])):
        return _solve_monotone(condition.args[0] * rising, rising if isinstance(condition, NonNegative) else 0)
    if not cases:
        return _solve_periodic(condition.args[0], isinstance(condition, NonNegative))
    atom = cases[0]
    if isinstance(atom, Extremum):
        then, otherwise = atom.args[0], atom.rebuild(list(atom.args[1:]))
        guard = (then - otherwise) * atom.sign >= 0
    else:
        guard, then, otherwise = atom.args
    try:
        taken, other = (solutions(substitute(condition, {atom: value})) for value in (then, otherwise))
    except ZeroDivisionError:  # one case is a divisor of 0, which some other condition excludes
        raise Unsolvable from None
    return (taken & solutions(guard)) | (other - solutions(guard))


def _rising(x: Dim) -> int:
    """1 if x never falls as its size grows, -1 if it never rises, else 0."""

    def is_growing_size(atom: Dim) -> bool:
        if isinstance(atom, FloorDiv):
            top, divisor = atom.args
            return isinstance(divisor, int) and isinstance(top, Expr) and _rising(top) > 0 and top.constant >= 0
        if isinstance(atom, Floor):
            return is_scaled_size(atom.args[0])
        return isinstance(atom, Symbol) and atom.kind is not Kind.VALUE

    def is_scaled_size(number: Number) -> bool:
        """Rounding never swaps two numbers."""
        if not isinstance(number, Real):
            return isinstance(number, Expr) and _rising(number) > 0 and number.constant >= 0
        operation, *operands = number.args
        sized = [operand for operand in operands if isinstance(operand, Term) or operand <= 0]
        is_kept = operation in ("float32", "*", "+") or (operation == "/" and sized == operands[:1])
        return is_kept and len(sized) == 1 and is_scaled_size(sized[0])

    signs = (
        {c > 0 for m, c in x.terms.items() if m} if isinstance(x, Expr) and all(map(is_growing_size, x.atoms)) else ()
    )
    return 0 if len(signs) != 1 else 1 if True in signs else -1


def _solve_monotone(x: Expr, side: int) -> IntegerSet:
    """Among sizes, by bisection: where a rising x is at least 0 (side 1), at most 0 (side -1) or both."""
    (symbol,) = x.symbols

    def first_to_reach(goal: int) -> int:
        def reaches(size: int) -> bool:
            value = Evaluator({symbol: size})(x)
            return value is None or value >= goal  # None is past the greatest float32

        low, high = 0, 1
        while not reaches(high):  # it is a sum of products that each grow without bound
            low, high = high, 2 * high
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if reaches(middle) else (middle + 1, high)
        return low

    return IntegerSet.between(first_to_reach(0) if side >= 0 else 0, first_to_reach(1) - 1 if side <= 0 else inf)


def _period(x: Dim) -> tuple[int, int]:
    """(p, step) such that adding p to the symbol adds step to x."""
    if isinstance(x, int):
        return 1, 0
    if isinstance(x, Symbol):
        return 1, 1
    if isinstance(x, FloorDiv) and isinstance(divisor := x.args[1], int):
        period, step = _period(x.args[0])
        repeats = lcm(step, divisor) // abs(step) if step else 1
        return period * repeats, step * repeats // divisor
    if type(x) is not Expr or x.degree > 1:
        raise Unsolvable
    parts = [(coefficient, *_period(monomial[0])) for monomial, coefficient in x.terms.items() if monomial]
    period = lcm(*[p for _, p, _ in parts])
    return period, sum([coefficient * step * period // p for coefficient, p, step in parts])


def _tabulate(x: Dim, count: int) -> list[int]:
    """The linear formula x at 0, 1, ... count - 1."""
    if isinstance(x, int):
        return [x] * count
    if isinstance(x, Symbol):
        return list(range(count))
    if isinstance(x, FloorDiv) and isinstance(divisor := x.args[1], int):
        return [value // divisor for value in _tabulate(x.args[0], count)]
    values = [0] * count
    for monomial, coefficient in x.terms.items():
        values = [a + coefficient * b for a, b in zip(values, _tabulate(monomial[0] if monomial else 1, count))]
    return values


def _solve_periodic(x: Dim, inequality: bool) -> IntegerSet:
    """Solve x >= 0, or x == 0: within each residue class of its period, x is linear."""
    period, step = _period(x)
    if period > MAX_PERIOD:
        raise Unsolvable
    values = _tabulate(x, period)
    if step == 0:
        mask = sum([1 << r for r, value in enumerate(values) if (value >= 0 if inequality else value == 0)])
        return IntegerSet.between(-inf, inf, period, mask)
    if not inequality:
        return _solve_periodic(x, True) - _solve_periodic(x - 1, True)
    if period == 1:
        return (
            IntegerSet.between(-(values[0] // step), inf) if step > 0 else IntegerSet.between(-inf, values[0] // -step)
        )
    if step < 0:
        return INTEGERS - _solve_periodic(-1 - x, True)
    pieces, mask = [Piece(-inf, 1, 0)], 0
    for first in sorted([r - value // step * period for r, value in enumerate(values)]):
        mask |= 1 << first % period
        pieces.append(Piece(first, period, mask))
    return IntegerSet(_solid_runs(pieces))


def _solid_runs(pieces: list[Piece]) -> list[Piece]:
    """Pieces that hold one integer need no period, and so merge with their neighbours."""
    ends = [piece.start for piece in pieces[1:]] + [inf]
    return [Piece(p.start, 1, 1) if end - p.start == 1 else p for p, end in zip(pieces, ends)]

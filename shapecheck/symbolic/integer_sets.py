"""Piecewise periodic sets of integers: what a symbol can be."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from math import inf
from typing import TypeAlias

from shapecheck.symbolic.conditions import Truth, all_of, any_of, eq, ne
from shapecheck.symbolic.expr import CACHE_SIZE, Dim, Kind, Symbol
from shapecheck.symbolic.remainders import EVERY, NONE, Remainders, Unsolvable

Edge: TypeAlias = int | float  # a float only for an infinity
Piece: TypeAlias = tuple[Edge, Remainders]  # the members from here up to the next piece


class IntegerSet:
    __slots__ = ("high", "is_interval", "low", "pieces")
    low: Edge
    high: Edge

    def __init__(self, pieces: Iterable[Piece]) -> None:
        kept: list[Piece] = []
        for piece in pieces:
            if not kept or kept[-1][1] != piece[1]:
                kept.append(piece)
        self.pieces = tuple(kept)
        spans = list(self._spans())
        self.low, self.high = (spans[0][0], spans[-1][1]) if spans else (inf, -inf)
        self.is_interval = len(spans) == 1 and spans[0][2] == EVERY

    @staticmethod
    @lru_cache(CACHE_SIZE)
    def between(low: Edge, high: Edge, members: Remainders = EVERY) -> IntegerSet:
        if low > high:
            return IntegerSet([(-inf, NONE)])
        before = [(-inf, NONE)] if low > -inf else []
        after = [(high + 1, NONE)] if high < inf else []
        return IntegerSet([*before, (low, members), *after])

    def _spans(self, low: Edge = -inf, high: Edge = inf) -> Iterator[tuple[Edge, Edge, Remainders]]:
        """The first and last member of each piece that has one between these bounds."""
        for (start, members), (end, _) in zip(self.pieces, [*self.pieces[1:], (inf, NONE)]):
            if members.edges and start <= high and end > low:
                first, last = max(start, low), min(end - 1, high)
                if members.period > 1:
                    first = members.first_from(first) if isinstance(first, int) else first
                    last = members.last_up_to(last) if isinstance(last, int) else last
                if first <= last:
                    yield first, last, members

    def around(self, x: int) -> tuple[int | None, int | None]:
        """The greatest member that is at most x, and the least that is at least x."""
        below = max([int(last) for _, last, _ in self._spans(high=x)], default=None)
        return below, next((int(first) for first, _, _ in self._spans(low=x)), None)

    @property
    def run_count(self) -> int:
        """How many runs of consecutive members it takes to spell it out."""
        return sum([len(members.edges) for _, members in self.pieces]) // 2

    def __bool__(self) -> bool:
        return self.low <= self.high

    def __contains__(self, x: int) -> bool:
        if self.is_interval:
            return self.low <= x <= self.high
        return next(members for start, members in reversed(self.pieces) if start <= x).has(x)

    def __and__(self, other: IntegerSet) -> IntegerSet:
        if self.is_interval and other.is_interval:
            return IntegerSet.between(max(self.low, other.low), min(self.high, other.high))
        if self.is_interval and self.low <= other.low and other.high <= self.high:
            return other
        if other.is_interval and other.low <= self.low and self.high <= other.high:
            return self
        return _combine(self.pieces, other.pieces, operator.and_)

    def __or__(self, other: IntegerSet) -> IntegerSet:
        return _combine(self.pieces, other.pieces, operator.or_)

    def __sub__(self, other: IntegerSet) -> IntegerSet:
        return _combine(self.pieces, other.pieces, operator.sub)

    def __le__(self, other: IntegerSet) -> bool:
        """Whether it is a subset; False also where they have too many runs to tell."""
        if self.low < other.low or self.high > other.high:
            return False
        try:
            return self is other or other.is_interval or not self - other
        except Unsolvable:
            return False

    def stretched(self, length: int, start: int) -> IntegerSet:
        """Each member x becomes the block of this length from `length * x + start`."""
        return IntegerSet(
            [
                (first * length + start if isinstance(first, int) else first, members.stretched(length, start))
                for first, members in self.pieces
            ]
        )

    def residue(self) -> tuple[int, int]:
        """(m, r) with every member equal to r modulo m; (1, 0) where the pieces show no such pattern."""
        if self.is_interval:
            return 1, 0
        patterns = {members for _, _, members in self._spans()}
        period, edges = patterns.pop()
        return (period, edges[0]) if not patterns and edges[-1] - edges[0] == 1 else (1, 0)

    def conditions(self, x: Dim) -> list[Truth]:
        """Conditions that together say that x is a member, as a person would write them."""
        if self.is_interval:
            return _span_conditions(x, self.low, self.high, EVERY)
        spans = list(self._spans())
        for members in sorted({members for _, _, members in spans}):
            if len(spans) == 1 or self <= IntegerSet.between(self.low, self.high, members) <= self:
                return _span_conditions(x, self.low, self.high, members)
        has_one_hole = len(spans) == 2 and spans[0][1] + 2 == spans[1][0] and self.high - self.low > 2
        if has_one_hole and all(members == EVERY for _, _, members in spans):
            return [*_span_conditions(x, self.low, self.high, EVERY), ne(x, int(spans[0][1]) + 1)]
        return [any_of([all_of(_span_conditions(x, *span)) for span in spans])]


@lru_cache(CACHE_SIZE)
def _combine(
    left: tuple[Piece, ...], right: tuple[Piece, ...], operation: Callable[[Remainders, Remainders], Remainders]
) -> IntegerSet:
    """Remembered by value: a height and a width mostly go through the same sets."""
    ours, theirs, pieces = dict(left), dict(right), []
    a = b = NONE
    for start in sorted(ours | theirs):
        a, b = ours.get(start, a), theirs.get(start, b)
        pieces.append((start, operation(a, b)))
    return IntegerSet(pieces)


def _span_conditions(x: Dim, low: Edge, high: Edge, members: Remainders) -> list[Truth]:
    if low == high:
        return [eq(x, int(low))]
    found = [x >= low] if isinstance(low, int) else []
    found += [x <= high] if isinstance(high, int) else []
    is_one_run = isinstance(low, int) and members.period > 1 and (~members).first_from(low) > high
    if (period := members.period) > 1 and not is_one_run:
        left_out = (~members).edges
        if period > 2 and left_out[-1] - left_out[0] == 1:
            found.append(ne(x % period, left_out[0]))
        else:
            found.append(any_of([_residue_run(x % period, start, end - 1, period) for start, end in members.runs]))
    return found


def _residue_run(remainder: Dim, first: int, last: int, period: int) -> Truth:
    if first == last:
        return eq(remainder, first)
    return all_of([first == 0 or remainder >= first, last == period - 1 or remainder <= last])


INTEGERS = IntegerSet.between(-inf, inf)
NATURALS = IntegerSet.between(0, inf)
POSITIVE = IntegerSet.between(1, inf)


def domain_of(symbol: Symbol, narrowed: Mapping[Symbol, IntegerSet]) -> IntegerSet:
    return narrowed.get(symbol, INTEGERS if symbol.kind is Kind.VALUE else NATURALS)

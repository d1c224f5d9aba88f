"""Periodic sets of integers, held as runs of remainders, so that a long period costs no more than a short one."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from math import gcd, lcm
from typing import NamedTuple

MAX_RUNS = 1024  # in one period


class Unsolvable(Exception):
    """The condition is not piecewise linear, or has too many pieces."""


class Remainders(NamedTuple):  # the prover builds these for what it learns, a tuple in half the time of attrs
    """x is a member where an odd number of the `edges` are at most `x % period`. No shorter period would do."""

    period: int
    edges: tuple[int, ...]

    @staticmethod
    def of(period: int, runs: Iterable[tuple[int, int]]) -> Remainders:
        """Each run is its first remainder and the one past its last. They do not overlap."""
        edges: set[int] = set()
        for run in runs:
            edges.symmetric_difference_update(run)  # where two runs meet there is no edge
        if len(edges) > 2 * MAX_RUNS:
            raise Unsolvable
        return _shortest(period, sorted(edges))

    @property
    def runs(self) -> Iterator[tuple[int, int]]:
        return zip(self.edges[::2], self.edges[1::2])

    def has(self, x: int) -> bool:
        return bisect_right(self.edges, x % self.period) % 2 == 1

    def first_from(self, x: int) -> int:
        """The least member that is at least x; there has to be one."""
        period, edges = self
        at = bisect_right(edges, x % period)
        return x if at % 2 else x - x % period + (edges[at] if at < len(edges) else period + edges[0])

    def last_up_to(self, x: int) -> int:
        period, edges = self
        at = bisect_right(edges, x % period)
        return x if at % 2 else x - x % period + (edges[at - 1] if at else edges[-1] - period) - 1

    def stretched(self, length: int, start: int) -> Remainders:
        """Each member x becomes the block of this length from `length * x + start`."""
        period, runs = self.period * length, []
        for low, high in self.runs:
            first = (low * length + start) % period
            end = first + (high - low) * length
            runs += [(first, end)] if end <= period else [(first, period), (0, end - period)]
        return Remainders.of(period, runs)

    def __invert__(self) -> Remainders:
        return Remainders(self.period, tuple(sorted({0, self.period}.symmetric_difference(self.edges))))

    def __and__(self, other: Remainders) -> Remainders:
        if self == EVERY or not other.edges:
            return other
        if other in (EVERY, self) or not self.edges:
            return self
        period = lcm(self.period, other.period)
        sparse, dense = sorted((self, other), key=lambda side: len(side.edges) * (period // side.period))
        if len(sparse.edges) * (period // sparse.period) > 2 * MAX_RUNS:
            raise Unsolvable
        runs: list[tuple[int, int]] = []
        for offset in range(0, period, sparse.period):
            for start, end in sparse.runs:
                edges = dense._edges_within(offset + start, offset + end)
                runs += zip(edges[::2], edges[1::2])
                if len(runs) > 2 * MAX_RUNS:
                    raise Unsolvable
        return Remainders.of(period, runs)

    def __or__(self, other: Remainders) -> Remainders:
        return ~(~self & ~other)

    def __sub__(self, other: Remainders) -> Remainders:
        return self & ~other

    def _edges_within(self, start: int, end: int) -> list[int]:
        """Those of its runs, cut off at `start` and before `end`."""
        period, edges = self
        count = len(edges)
        first = start // period * count + bisect_right(edges, start % period)
        last = (end - 1) // period * count + bisect_right(edges, (end - 1) % period)
        if last - first > 4 * MAX_RUNS:
            raise Unsolvable
        inner = [at // count * period + edges[at % count] for at in range(first, last)]
        return [start] * (first % 2) + inner + [end] * (last % 2)


NONE, EVERY = Remainders(1, ()), Remainders(1, (0, 1))


def _shortest(period: int, edges: list[int]) -> Remainders:
    wraps = len(edges) > 0 and edges[0] == 0 and edges[-1] == period  # then the first and last run are one
    turns = edges[1:-1] if wraps else edges
    if not turns:
        return EVERY if wraps else NONE
    shared = gcd(len(turns) // 2, period)
    for repeats in [n for n in range(shared, 1, -1) if shared % n == 0]:
        shorter = period // repeats
        if all(b - a == shorter for a, b in zip(turns, turns[len(turns) // repeats :])):
            kept = edges[: bisect_left(edges, shorter)]
            return Remainders(shorter, (*kept, shorter) if len(kept) % 2 else tuple(kept))
    return Remainders(period, tuple(edges))

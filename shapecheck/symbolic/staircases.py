"""Solving for the symbol of a linear formula with divisions by numbers: a straight line plus steps that repeat."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from math import gcd, inf, lcm
from typing import TypeAlias, cast

from shapecheck.symbolic import intervals
from shapecheck.symbolic.arithmetic import FloorDiv
from shapecheck.symbolic.expr import CACHE_SIZE, Dim, Expr, Symbol, substitute, symbols_of
from shapecheck.symbolic.integer_sets import INTEGERS, Edge, IntegerSet, Piece
from shapecheck.symbolic.intervals import EVERYTHING, Interval
from shapecheck.symbolic.remainders import EVERY, MAX_RUNS, NONE, Remainders, Unsolvable

MAX_STAIRS = 1024  # in one period
_SHORT_PERIOD = 64  # its stairs are listed sooner than they are made fewer

Stair: TypeAlias = tuple[int, int, int]  # from its start to before its end, the formula is slope * symbol + this offset


def solve_staircase(x: Dim, *, is_inequality: bool) -> IntegerSet:
    """Where x >= 0, or x == 0."""
    period, gain = _period(x)
    if period > _SHORT_PERIOD and (block := _block(x)):
        (symbol,), (length, start) = symbols_of(x), block
        coarse = solve_staircase(substitute(x, {symbol: length * symbol + start}), is_inequality=is_inequality)
        return coarse.stretched(length, start)
    if gain and not is_inequality:
        return solve_staircase(x, is_inequality=True) - solve_staircase(x - 1, is_inequality=True)
    if gain < 0:
        return INTEGERS - solve_staircase(-1 - x, is_inequality=True)
    slope, stairs = _stairs(x, period)
    if gain:
        return _climb(_level(slope, stairs), period, gain)
    runs = []
    for start, end, offset in stairs:
        start, end = _not_below_zero(start, end, slope, offset)
        if not is_inequality:
            start, end = _not_below_zero(start, end, -slope, -offset)
        if start < end:
            runs.append((start, end))
    return IntegerSet.between(-inf, inf, Remainders.of(period, runs))


def _period(x: Dim) -> tuple[int, int]:
    """(p, gain) such that adding p to the symbol adds the gain to x."""
    if isinstance(x, int):
        return 1, 0
    if isinstance(x, Symbol):
        return 1, 1
    if isinstance(x, FloorDiv) and isinstance(divisor := x.args[1], int):
        period, gain = _period(x.args[0])
        repeats = lcm(gain, divisor) // abs(gain) if gain else 1
        return period * repeats, gain * repeats // divisor
    if type(x) is not Expr or x.degree > 1:
        raise Unsolvable
    parts = [(x.terms[atom,], *_period(atom)) for atom in x.atoms]
    period = lcm(*[p for _, p, _ in parts])
    return period, sum([coefficient * gain * period // p for coefficient, p, gain in parts])


def staircase_bounds(x: Expr, low: Edge, high: Edge) -> Interval:
    """Where its symbol is between these. Intervals alone cannot bound `h - h // 2` or `h % 8`."""
    if (found := _envelope(x)) is None:
        return EVERYTHING
    slope, below, above, scale = found
    least, most = intervals.add(intervals.multiply((slope, slope), (low, high)), (below, above))
    return -(-least // scale) if least > -inf else -inf, most // scale if most < inf else inf


@lru_cache(CACHE_SIZE)
def _envelope(x: Dim) -> tuple[int, int, int, int] | None:
    """(slope, below, above, scale) with `below <= scale * x - slope * symbol <= above`; None if x is no staircase."""
    if isinstance(x, (int, Symbol)):
        return (0, x, x, 1) if isinstance(x, int) else (1, 0, 0, 1)
    if isinstance(x, FloorDiv) and isinstance(divisor := x.args[1], int) and (top := _envelope(x.args[0])):
        slope, below, above, scale = top
        return slope, below - scale * (divisor - 1), above, scale * divisor
    parts = [_envelope(atom) for atom in x.atoms] if type(x) is Expr and x.degree == 1 else [None]
    if None in parts:
        return None
    scale = lcm(*[part[3] for part in filter(None, parts)])
    slope, below, above = 0, scale * x.constant, scale * x.constant
    for atom, (own_slope, least, most, own_scale) in zip(x.atoms, filter(None, parts)):
        factor = x.terms[atom,] * (scale // own_scale)
        slope += factor * own_slope
        below, above = below + min(factor * least, factor * most), above + max(factor * least, factor * most)
    return slope, below, above, scale


def _block(x: Dim) -> tuple[int, int] | None:
    """The length and one start of equal blocks of values that x cannot tell apart: 8 and 0 for `h // 8 % 4`."""
    divisions = list(_innermost_divisions(x))
    first = divisions[0][0]
    length = gcd(*[divisor for _, divisor in divisions], *[offset - first for offset, _ in divisions])
    return (length, -first) if length > 1 else None


def _innermost_divisions(x: Dim) -> Iterator[tuple[int, int]]:
    """(k, d) for each `(symbol + k) // d`, and a d of 1 for any other use of the symbol."""
    for atom in x.atoms if isinstance(x, Expr) else ():
        top, divisor = cast(tuple[Expr, int], atom.args) if isinstance(atom, FloorDiv) else (atom, 1)
        if isinstance(top - top.constant, Symbol):
            yield top.constant, divisor
        else:
            yield from _innermost_divisions(top)


def _stairs(x: Dim, count: int) -> tuple[int, list[Stair]]:
    """The slope of x, and its stairs from 0 to before `count`."""
    if isinstance(x, int):
        return 0, [(0, count, x)]
    if isinstance(x, Symbol):
        return 1, [(0, count, 0)]
    if isinstance(x, FloorDiv) and isinstance(divisor := x.args[1], int):
        return 0, _divided(*_stairs(x.args[0], count), divisor)
    slope, jumps = 0, defaultdict(int, {0: x.constant})
    for atom in x.atoms:
        coefficient, (own_slope, stairs), before = x.terms[atom,], _stairs(atom, count), 0
        slope += coefficient * own_slope
        for start, _, offset in stairs:
            jumps[start] += coefficient * (offset - before)
            before = offset
    starts = sorted(jumps)
    return slope, list(zip(starts, [*starts[1:], count], accumulate([jumps[start] for start in starts])))


def _divided(slope: int, stairs: list[Stair], divisor: int) -> list[Stair]:
    """Level stairs of the quotient."""
    if sum([min(abs(slope), divisor) * (end - start) for start, end, _ in stairs]) > MAX_STAIRS * divisor:
        raise Unsolvable
    found = []
    for start, end, offset in stairs:
        while start < end:
            quotient, remainder = divmod(slope * start + offset, divisor)
            room = divisor - 1 - remainder if slope > 0 else remainder
            following = min(end, start + room // abs(slope) + 1) if slope else end
            found.append((start, following, quotient))
            start = following
    return found


def _level(slope: int, stairs: list[Stair]) -> list[Stair]:
    return _divided(slope, stairs, 1) if slope else stairs


def _not_below_zero(start: int, end: int, slope: int, offset: int) -> tuple[int, int]:
    if slope > 0:
        return max(start, -(offset // slope)), end
    if slope < 0:
        return start, min(end, offset // -slope + 1)
    return start, end if offset >= 0 else start


def _climb(stairs: list[Stair], period: int, gain: int) -> IntegerSet:
    """Each level stair reaches 0 in some period, and stays at or above it in all later ones."""
    arrivals = sorted([(start - value // gain * period, start, end) for start, end, value in stairs])
    pieces: list[Piece] = [(-inf, NONE)]
    edges, spent = set[int](), 0
    for (first, start, end), (following, _, _) in pairwise(arrivals):
        edges ^= {start, end}
        is_solid = following - first == end - start  # then it needs no period, and merges with its neighbours
        spent += 0 if is_solid else len(edges)
        if spent > 8 * MAX_RUNS:
            raise Unsolvable
        ordered = [] if is_solid else sorted(edges)
        pieces.append((first, EVERY if is_solid else Remainders.of(period, zip(ordered[::2], ordered[1::2]))))
    return IntegerSet([*pieces, (arrivals[-1][0], EVERY)])

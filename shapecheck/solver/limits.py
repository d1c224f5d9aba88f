"""Limits: the assumptions that a number fits the type that it passes through.

What follows a limit rests on it, so nothing that follows can make it needless. That is overlooked only for a limit
which is out of the reach of ordinary sizes.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, lru_cache
from math import inf

from shapecheck.symbolic import Condition, Constraints, Dim, Evaluator, Expr, Kind, Symbol, Truth, symbols_of
from shapecheck.symbolic.conditions import NonNegative
from shapecheck.symbolic.expr import CACHE_SIZE
from shapecheck.symbolic.integer_sets import IntegerSet

SMALL, ORDINARY = 2**8, 2**12  # sizes
_TINY = (0, 1, 2, 3, 8, -2)  # the other sizes, while one varies
_FIRST = range(17)  # a limit on a remainder fails at only some


@lru_cache(CACHE_SIZE)
def is_within_reach(limit: Truth, size: int = ORDINARY) -> bool:
    """Whether it fails where one symbol is up to this size, and the others are tiny."""
    return bool(within_reach([limit], size)) if isinstance(limit, Condition) else not limit


def within_reach(limits: Iterable[Condition], size: int = ORDINARY) -> list[Condition]:
    """Those that are. A model's limits mostly build on one another, so they are evaluated together."""
    points = cache(_points)

    @cache
    def least(x: Expr) -> float:
        return min([value for at in points(x.symbols, size) if (value := at(x)) is not None], default=inf)

    def fails(limit: Condition) -> bool:
        if isinstance(limit, NonNegative):  # one formula mostly has a limit for each type that it passes through
            (slack,) = limit.args
            return least(slack - slack.constant) + slack.constant < 0
        return any(at(limit) is False for at in points(limit.symbols, size))

    return [limit for limit in limits if not _is_plainly_met(limit, size) and fails(limit)]


def may_leave(x: Dim, low: int, high: int) -> bool:
    """Whether one of these limits on a formula is within reach."""
    least, most = _up_to(ORDINARY, symbols_of(x)).prover.bounds(x)
    return (least < low and is_within_reach(x >= low)) or (most > high and is_within_reach(x <= high))


def _points(symbols: frozenset[Symbol], size: int) -> list[Evaluator]:
    points = {
        tuple([_allowed(x, value if x is symbol else beside) for x in symbols])
        for symbol in symbols
        for beside in _TINY
        for value in (size, -size, *_FIRST)
    }
    return [Evaluator(dict(zip(symbols, point))) for point in points]


def _allowed(symbol: Symbol, value: int) -> int:
    return value if symbol.kind is Kind.VALUE else max(value, 0)


def _up_to(size: int, symbols: frozenset[Symbol]) -> Constraints:
    known = Constraints()
    known.prover.domains = {x: IntegerSet.between(_allowed(x, -size), size) for x in symbols}
    return known


def _is_plainly_met(limit: Condition, size: int) -> bool:
    known = _up_to(size, limit.symbols)
    if isinstance(limit, NonNegative) and known.prover.bounds(*limit.args)[0] >= 0:
        return True
    if (allowed := known.allows(limit)) is not None:
        return known.prover.domain(*limit.symbols) <= allowed
    return known.decide(limit) is True

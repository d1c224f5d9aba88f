"""Limits: the assumptions that a number fits the type that it passes through.

What follows a limit rests on it, so nothing that follows can make it needless. That is overlooked only for a limit
which is out of the reach of ordinary sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from math import inf

from shapecheck.symbolic import Condition, Constraints, Dim, Evaluator, Kind, Symbol, Truth, symbols_of
from shapecheck.symbolic.conditions import NonNegative
from shapecheck.symbolic.expr import CACHE_SIZE
from shapecheck.symbolic.integer_sets import IntegerSet

SMALL, ORDINARY = 2**8, 2**12  # sizes
_TINY = (0, 1, 2, 3, 8, -2)  # the other sizes, while one varies
_FIRST = range(17)  # a limit on a remainder fails at only some


@lru_cache(CACHE_SIZE)
def is_within_reach(limit: Truth, size: int = ORDINARY) -> bool:
    """Whether it fails where one symbol is up to this size, and the others are tiny."""
    if not isinstance(limit, Condition):
        return not limit
    if _is_plainly_met(limit, size):
        return False
    if isinstance(limit, NonNegative):  # one formula mostly has a limit for each type that it passes through
        (slack,) = limit.args
        return _least_within_reach(slack - slack.constant, size) + slack.constant < 0
    return any(evaluate(limit) is False for evaluate in _points(limit.symbols, size))


@lru_cache(CACHE_SIZE)
def _least_within_reach(x: Dim, size: int) -> float:
    values = [evaluate(x) for evaluate in _points(symbols_of(x), size)]
    return min([value for value in values if value is not None], default=inf)


def _points(symbols: frozenset[Symbol], size: int) -> Iterator[Evaluator]:
    points = {
        tuple([_allowed(x, value if x is symbol else beside) for x in symbols])
        for symbol in symbols
        for beside in _TINY
        for value in (size, -size, *_FIRST)
    }
    return (Evaluator(dict(zip(symbols, point))) for point in points)


def _allowed(symbol: Symbol, value: int) -> int:
    return value if symbol.kind is Kind.VALUE else max(value, 0)


def _is_plainly_met(limit: Condition, size: int) -> bool:
    known = Constraints()
    known.prover.domains = {x: IntegerSet.between(_allowed(x, -size), size) for x in limit.symbols}
    if (allowed := known.allows(limit)) is not None:
        return known.prover.domain(*limit.symbols) <= allowed
    return known.decide(limit) is True

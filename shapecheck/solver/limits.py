"""Limits: the assumptions that a number fits the type that it passes through.

What follows a limit rests on it, so nothing that follows can make it needless. That is overlooked only for a limit
which is out of the reach of ordinary sizes.
"""

from __future__ import annotations

from functools import lru_cache

from shapecheck.symbolic import Condition, Constraints, Evaluator, Kind, Symbol, Truth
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
    return any(
        Evaluator({x: _allowed(x, beside) for x in limit.symbols} | {symbol: _allowed(symbol, value)})(limit) is False
        for symbol in limit.symbols
        for beside in (_TINY if len(limit.symbols) > 1 else (0,))
        for value in (size, -size, *_FIRST)
    )


def _allowed(symbol: Symbol, value: int) -> int:
    return value if symbol.kind is Kind.VALUE else max(value, 0)


def _is_plainly_met(limit: Condition, size: int) -> bool:
    known = Constraints()
    known.prover.domains = {x: IntegerSet.between(_allowed(x, -size), size) for x in limit.symbols}
    return known.decide(limit) is True

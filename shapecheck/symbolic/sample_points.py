"""Sample points. A formula that is negative at a possible point has no proof, which is far cheaper to see."""

from __future__ import annotations

from collections.abc import Callable

from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import Symbol
from shapecheck.symbolic.integer_sets import IntegerSet

# The least sizes, then two sets of large ones that order any two symbols both ways.
# Data-dependent sizes stay small, to be within their bounds.
_WISHES: tuple[Callable[[Symbol], int], ...] = (
    lambda symbol: -1009,
    lambda symbol: 1103 + 389 * symbol.serial if symbol.is_input else 2,
    lambda symbol: 90001 // (2 + symbol.serial) if symbol.is_input else 2 + symbol.serial % 5,
)


class _Point(dict[Symbol, int]):
    """A value for any symbol: the first of its domain from the one wished for, or else the last."""

    def __init__(self, domain: Callable[[Symbol], IntegerSet], wish: Callable[[Symbol], int]) -> None:
        self._domain, self._wish = domain, wish

    def __missing__(self, symbol: Symbol) -> int:
        domain = self._domain(symbol)
        value = int(max(domain.low, min(self._wish(symbol), domain.high)))
        return value if value in domain else domain.around(value)[1] or 0


def sample_points(domain: Callable[[Symbol], IntegerSet]) -> list[Evaluator]:
    return [Evaluator(_Point(domain, wish)) for wish in _WISHES]

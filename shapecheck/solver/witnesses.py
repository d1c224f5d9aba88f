"""A few sizes at which a graph runs. Two formulas are told apart there far sooner than by a proof."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from shapecheck.symbolic import Constraints, Dim, Evaluator, Symbol, Truth, symbols_of
from shapecheck.symbolic.search import find_sizes

# Small and large, odd and even, and with each of two neighbouring symbols ahead of the other.
_WISHES: Sequence[Sequence[int]] = (
    (2, 3, 1, 5, 4),
    (64, 32, 96, 128, 7),
    (37, 150, 11, 58, 223),
    (445, 61, 318, 9, 26),
)
_MAX_TRIES = 200


class Witnesses:
    def __init__(self, conditions: Iterable[Truth], known: Constraints) -> None:
        """Each meets the `conditions`. `known` bounds the symbols that those leave free."""
        self._conditions, self._known = list(conditions), known

    @cached_property
    def _points(self) -> list[tuple[Sequence[int], dict[Symbol, int], Evaluator]]:
        symbols = {symbol for condition in self._conditions for symbol in symbols_of(condition)}
        points = []
        for wishes in _WISHES:
            near = {symbol: wishes[symbol.serial % len(wishes)] for symbol in symbols}
            if (sizes := find_sizes(self._conditions, near, budget=_MAX_TRIES + len(near))) is not None:
                points.append((wishes, sizes, Evaluator(sizes)))
        return points

    def values(self, a: Dim, b: Dim) -> Iterator[tuple[int, int]]:
        """Of two formulas, at each witness where both have one."""
        for wishes, sizes, evaluate in self._points:
            for symbol in (symbols_of(a) | symbols_of(b)) - sizes.keys():
                low, high = self._known.bounds(symbol)
                sizes[symbol] = max(low, min(wishes[symbol.serial % len(wishes)], high))
            x, y = evaluate(a), evaluate(b)
            if x is not None and y is not None:
                yield x, y

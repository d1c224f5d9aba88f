"""Sample points. What is false at a possible point has no proof, which is far cheaper to see."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import Dim, Expr, Kind, Symbol, symbols_of
from shapecheck.symbolic.integer_sets import IntegerSet, domain_of
from shapecheck.symbolic.intervals import Interval

Wish: TypeAlias = Callable[[Symbol], int]

# The least sizes, then two sets of large ones that order any two symbols both ways and leave the data small,
# then sizes past any type's range.
WISHES: tuple[Wish, ...] = (
    lambda symbol: -1009 if symbol.kind is Kind.VALUE else 0,
    lambda symbol: 1103 + 389 * symbol.serial if symbol.is_input else 2,
    lambda symbol: 90001 // (2 + symbol.serial) if symbol.is_input else 2 + symbol.serial % 5,
    lambda symbol: 2**70 + 7 * symbol.serial,
)
_MAX_BITS = 256  # of a value; two symbols that chase each other's squares would double theirs with each move


class _Values(dict[Symbol, int]):
    def __init__(self, wish: Wish, moved: Mapping[Symbol, int]) -> None:
        super().__init__(moved)
        self.wish = wish

    def __missing__(self, symbol: Symbol) -> int:
        return self.wish(symbol)


class SamplePoint:
    """A value for every symbol: the one wished for, unless it had to move to be within its domain or a limit."""

    def __init__(self, wish: Wish, moved: Mapping[Symbol, int] | None = None) -> None:
        self._values = _Values(wish, moved or {})
        self._evaluate = Evaluator(self._values)
        self._domains: dict[Symbol, IntegerSet] = {}
        self._met: dict[Expr, Interval] = {}
        self._spoilt: set[Symbol] = set()  # tied to a limit that it breaks

    def shows_less(self, a: Dim, b: Dim) -> bool:
        """Whether a < b here, and their symbols can have these values."""
        if self._spoilt and not self._spoilt.isdisjoint(symbols_of(a) | symbols_of(b)):
            return False
        x, y = self._evaluate(a), self._evaluate(b)
        return x is not None and y is not None and x < y

    def within(self, domains: dict[Symbol, IntegerSet], limits: Mapping[Expr, Interval]) -> SamplePoint:
        """A point near this one. Only what is new since this one was made costs time."""
        point = SamplePoint(self._values.wish, self._values)
        point._domains, moved = domains.copy(), set[Symbol]()
        for symbol, domain in domains.items() - self._domains.items():
            if (value := self._values[symbol]) not in domain:
                below, above = domain.around(value)
                point._values[symbol] = below or 0 if above is None else above
                moved.add(symbol)
        if not moved:
            point._evaluate = self._evaluate
        met = self._met.get
        point._met = {x: limit for x, limit in limits.items() if met(x) == limit and moved.isdisjoint(x.symbols)}
        if len(point._met) < len(limits):
            point._meet(limits, moved)
        return point

    def _meet(self, limits: Mapping[Expr, Interval], moved: set[Symbol]) -> None:
        """No symbol moves twice, so this ends."""
        pending = [part for part in limits if part not in self._met]
        for part in pending:
            low, high = limits[part]
            if (value := self._evaluate(part)) is None:
                continue
            if low <= value <= high:
                self._met[part] = low, high
            elif low <= high and (symbol := self._move(part, int(low if value < low else high) - value, moved)):
                moved.add(symbol)
                shaken = [other for other in self._met if symbol in other.symbols]
                for other in shaken:
                    del self._met[other]
                pending += [part, *shaken]
        tied = {symbol for part in limits if part not in self._met for symbol in part.symbols}
        while tied != self._spoilt:
            self._spoilt = tied
            tied = tied.union(*[part.symbols for part in limits if not tied.isdisjoint(part.symbols)])

    def _move(self, part: Expr, gap: int, moved: set[Symbol]) -> Symbol | None:
        """Add at least the gap to a formula, by the latest symbol that is a term of its own."""
        movable = [symbol for symbol in part.symbols - moved if (symbol,) in part.terms]
        for symbol in sorted(movable, key=lambda symbol: (-symbol.serial, symbol.name)):
            coefficient = part.terms[symbol,]
            is_upward = gap * coefficient > 0
            goal = self._values[symbol] + (-(-gap // coefficient) if is_upward else gap // coefficient)
            if goal.bit_length() > _MAX_BITS:
                continue
            if (value := domain_of(symbol, self._domains).around(goal)[is_upward]) is not None:
                self._values[symbol] = value
                self._evaluate = Evaluator(self._values)
                return symbol
        return None

"""Which conditions a reader can do without, since the others imply them. The JSON keeps them all."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from shapecheck.symbolic import Condition, Constraints
from shapecheck.symbolic.conditions import Junction, NonNegative, Or

_MOST_COMPARED = 24  # conditions; the cost grows with the square of their number
_LARGEST_COMPARED = 120  # symbols and operations
_HUGE = 10**7


def implied(candidates: Sequence[Condition], others: Iterable[Condition]) -> set[Condition]:
    """The candidates that follow from the `others` and from the candidates that are left; the longest go first."""
    found: set[Condition] = set()
    fixed = [condition for condition in others if condition.size <= _LARGEST_COMPARED]
    compared = [condition for condition in candidates if condition.size <= _LARGEST_COMPARED][:_MOST_COMPARED]
    for condition in sorted(compared, key=lambda condition: (condition.size, compared.index(condition)), reverse=True):
        rest = [*fixed, *[other for other in compared if other is not condition and other not in found]]
        related = [other for other in rest if not other.symbols.isdisjoint(condition.symbols)][:_MOST_COMPARED]
        known = Constraints()
        if condition in related or (related and all(map(known.learn, related)) and known.decide(condition)):
            found.add(condition)
    return found


def huge_bound(condition: Condition) -> int | None:
    """Of `size <= 2147483647` and its like, which only say that a number fits its type."""
    if isinstance(condition, Junction):
        bounds = [bound for part in condition.args if (bound := huge_bound(part))]
        return min(bounds) if bounds and (isinstance(condition, Or) or len(bounds) == len(condition.args)) else None
    room = condition.args[0].constant if isinstance(condition, NonNegative) else 0
    return int(room) if room >= _HUGE else None

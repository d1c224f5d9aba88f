"""Which conditions a reader can do without, since the others imply them. The JSON keeps them all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from shapecheck.symbolic import Condition, Constraints, Expr, Symbol, Truth, substitute
from shapecheck.symbolic.arithmetic import FloorDiv
from shapecheck.symbolic.conditions import Junction, NonNegative, Or
from shapecheck.symbolic.expr import walk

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
        if condition in related or _follows(condition, related) or _follows_by_counts(condition, related):
            found.add(condition)
    return found


def _follows(condition: Truth, premises: Sequence[Condition]) -> bool:
    known = Constraints()
    return bool(premises and all(map(known.learn, premises)) and known.decide(condition))


def _follows_by_counts(condition: Condition, premises: Sequence[Condition]) -> bool:
    """A count of windows may be positive although its bounds do not show it. Its formula then does not matter."""
    limits = [premise for premise in premises if len(premise.symbols) == 1]
    quotients = [x for x in dict.fromkeys(walk(condition)) if isinstance(x, FloorDiv) and len(x.symbols) == 1]
    counts = [x for x in quotients if Constraints().bounds(x)[0] < 1 and _follows(x >= 1, limits)]
    plain = {count: Symbol(f"count_{index}", serial=-1) + 1 for index, count in enumerate(counts)}
    return bool(plain) and _follows(substitute(condition, plain), limits)


def huge_bound(condition: Condition) -> int | None:
    """Of `size <= 2147483647` and its like, which only say that a number fits its type."""
    if isinstance(condition, Junction):
        bounds = [bound for part in condition.args if (bound := huge_bound(part))]
        return min(bounds) if bounds and (isinstance(condition, Or) or len(bounds) == len(condition.args)) else None
    room = condition.args[0].constant if isinstance(condition, NonNegative) else 0
    return int(room) if room >= _HUGE else None


def huge_bounds_text(bounds: Mapping[Condition, int]) -> str:
    """All in one phrase."""
    terms = [monomial for condition in bounds for x in walk(condition) if isinstance(x, Expr) for monomial in x.terms]
    what = "size or product of sizes" if any([monomial[1:] for monomial in terms]) else "size"
    return f"no {what} is over {min(bounds.values()):,}"

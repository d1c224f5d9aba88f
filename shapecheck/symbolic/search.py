"""Finding sizes at which conditions hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from shapecheck.symbolic.conditions import Condition, Truth
from shapecheck.symbolic.constraints import Constraints
from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import Symbol, substitute
from shapecheck.symbolic.integer_sets import IntegerSet
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.remainders import Unsolvable

MAX_TRIES = 4000
_NEIGHBOURS = 12


def _candidates(allowed: IntegerSet, target: int) -> Iterator[int]:
    """Members by distance from the target: the closest few, then ever sparser ones."""
    seen: set[int] = set()
    for step in [*range(_NEIGHBOURS), *(int(1.3**n) for n in range(10, 66))]:
        found = {x for centre in (target - step, target + step) for x in allowed.around(centre) if x is not None}
        yield from sorted(found - seen, key=lambda x: (abs(x - target), -x))
        seen |= found
        if target - step <= allowed.low and allowed.high <= target + step:
            return


def find_sizes(
    conditions: Iterable[Truth], near: Mapping[Symbol, int] | None = None, default: int = 2, budget: int = MAX_TRIES
) -> dict[Symbol, int] | None:
    """Values for every symbol of `conditions` and `near` at which all hold, close to those wished for.

    None means that the search found none, not that there is none.
    """
    wishes, pending = dict(near or {}), list(conditions)
    symbols = {symbol for c in pending if isinstance(c, Condition) for symbol in c.symbols} | wishes.keys()
    known = Constraints()
    if not all(map(known.learn, pending)):
        return None
    order = sorted(symbols, key=lambda symbol: (symbol.kind, symbol.serial, symbol.name))
    tries = iter(range(budget))

    def extend(sizes: dict[Symbol, int], left: list[Truth]) -> dict[Symbol, int] | None:
        """`left` is what the conditions ask of the symbols that `sizes` lacks."""
        if len(sizes) == len(order):
            return sizes if all(map(Evaluator(sizes), pending)) else None
        symbol = order[len(sizes)]
        allowed = known.prover.domain(symbol)
        for condition in left:
            if isinstance(condition, Condition) and condition.symbols == symbol.symbols:
                with suppress(Unsolvable):
                    allowed &= (solved := solutions(condition))
                    list(islice(tries, solved.run_count // 8))  # many runs cost as much as several tries
        matters = any(symbol in c.symbols for c in left if isinstance(c, Condition))
        for value, _ in zip(islice(_candidates(allowed, wishes.get(symbol, default)), None if matters else 1), tries):
            with suppress(ZeroDivisionError):
                rest: list[Truth] = [c for c in (substitute(c, {symbol: value}) for c in left) if c is not True]
                if not any(c is False for c in rest) and (found := extend(sizes | {symbol: value}, rest)):
                    return found
        return None

    return extend({}, pending) if len(order) < 400 else None

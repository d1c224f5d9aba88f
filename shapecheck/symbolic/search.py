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
_DISTANCES = (*range(12), *[int(1.3**n) for n in range(10, 66)])


def _candidates(allowed: IntegerSet, target: int) -> Iterator[int]:
    """Members by distance from the target: the closest few, then ever sparser ones."""
    seen: set[int] = set()
    for step in _DISTANCES:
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
    order = sorted(symbols, key=lambda symbol: (symbol.kind, symbol.serial, symbol.name))
    known = Constraints()
    if not all(map(known.learn, pending)):
        return None
    tries = iter(range(budget))

    def choices(symbol: Symbol, left: list[Condition]) -> Iterator[tuple[int, list[Condition]]]:
        """Its values, each with what the conditions then ask of the later symbols."""
        own, others = [c for c in left if symbol in c.symbols], [c for c in left if symbol not in c.symbols]
        alone, linked = [c for c in own if len(c.symbols) == 1], [c for c in own if len(c.symbols) > 1]
        allowed = known.prover.domain(symbol)
        for condition in alone:
            with suppress(Unsolvable):
                allowed &= (solved := solutions(condition))
                list(islice(tries, solved.run_count // 8))  # many runs cost as much as several tries
        for value, _ in zip(islice(_candidates(allowed, wishes.get(symbol, default)), None if own else 1), tries):
            if not all(map(Evaluator({symbol: value}), alone)):
                continue
            with suppress(ZeroDivisionError):
                rest = [substitute(condition, {symbol: value}) for condition in linked]
                if not any([condition is False for condition in rest]):
                    yield value, [*others, *[condition for condition in rest if isinstance(condition, Condition)]]

    sizes: dict[Symbol, int] = {}
    stack = [choices(order[0], [c for c in pending if isinstance(c, Condition)])] if order else []
    while stack:
        if (choice := next(stack[-1], None)) is None:
            stack.pop()
            continue
        sizes[order[len(stack) - 1]], left = choice
        if len(stack) < len(order):
            stack.append(choices(order[len(stack)], left))
        elif all(map(Evaluator(sizes), pending)):
            return sizes
    return None if order else {}

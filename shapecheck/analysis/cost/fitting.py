"""The largest size at which a model fits in a given amount of memory."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

from shapecheck.analysis.cost import Cost
from shapecheck.errors import LimitExceeded, UsageError, unknown_name
from shapecheck.symbolic import Constraints, Symbol, Truth, eq
from shapecheck.typed.facts import symbols_in

_MAX_SIZE = 2**62
_MAX_RANGES = 5000


class Fit(NamedTuple):
    """`size` is None if none fits. `is_largest_accepted` says that the model, not the memory, sets the limit."""

    size: int | None
    needed: int  # bytes at that size, or else at the smallest
    is_largest_accepted: bool = False

    @property
    def is_unbounded(self) -> bool:
        return self.size == _MAX_SIZE


def _given(cost: Cost, *conditions: Truth) -> Constraints | None:
    known = cost.known.fork()
    return known if all(map(known.learn, conditions)) else None


def needed_bytes(cost: Cost, known: Constraints | None = None) -> int:
    """Weights and peak activations, with each size that depends on the data at its bound."""
    known = (known or cost.known).fork()
    peaks = [formula for formula, _ in cost.peaks]
    free = sorted(symbols_in(tuple(map(known.simplify, peaks))), key=lambda symbol: symbol.serial)
    if unpinned := [symbol.label for symbol in free if symbol.is_input]:
        raise UsageError(f"memory depends on {', '.join(unpinned)} too: add --dim {unpinned[0]}=SIZE")
    for symbol in free:
        if (most := known.bounds(symbol)[1]) == inf:
            raise UsageError(f"memory depends on {symbol.label}, which the data decides and nothing bounds")
        trial = known.fork()
        if trial.learn(eq(symbol, most)):
            known = trial
    return cost.weight_bytes + max(known.bounds(formula)[1] for formula in peaks)


def _least_bytes(cost: Cost, known: Constraints) -> Any:
    """A lower bound that holds even where memory does not grow with the size."""
    return cost.weight_bytes + max(known.bounds(formula)[0] for formula, _ in cost.peaks)


def _symbol(cost: Cost, name: str) -> Symbol:
    inputs = cost.typed
    symbol = inputs.symbols.find(name)
    if symbol is None or not symbol.is_input:
        raise unknown_name("input size", name, [label for label, s in inputs.symbols.by_label.items() if s.is_input])
    if symbol in inputs.pins:
        raise UsageError(f"cannot solve for {name!r}: it is given a size")
    return symbol


def largest_fit(cost: Cost, name: str, budget: int) -> Fit:
    """Among the sizes that the model accepts, by halving ranges from the top."""
    symbol = _symbol(cost, name)
    smallest, largest = cost.known.bounds(symbol)
    has_data = not all(s.is_input for s in symbols_in(tuple([peak for peak, _ in cost.peaks])))
    at_smallest = needed_bytes(cost, _given(cost, eq(symbol, smallest)))
    # Where memory is linear in the size, remainders included, this alone finds the answer.
    within = _given(cost, *[peak <= budget - cost.weight_bytes for peak, _ in cost.peaks if not has_data])
    ranges = [(smallest, min(within.bounds(symbol)[1], _MAX_SIZE))] if within else []
    for _ in range(_MAX_RANGES):
        if not ranges:
            return Fit(None, at_smallest)
        low, high = ranges.pop()
        known = _given(cost, symbol >= low, symbol <= high)
        if known is None or _least_bytes(cost, known) > budget:
            continue
        if low == high or has_data:  # the bounds of data-dependent sizes grow with the inputs
            at_low = _given(cost, eq(symbol, max(low, known.bounds(symbol)[0])))
            if at_low and (needed := needed_bytes(cost, at_low)) > budget:
                continue
            if at_low and low == high:
                return Fit(low, needed, low == min(largest, _MAX_SIZE))
        if low < high:
            ranges += [(low, (low + high) // 2), ((low + high) // 2 + 1, high)]
    raise LimitExceeded(f"found no largest {name} in {_MAX_RANGES:,} steps: bound it with --assume")

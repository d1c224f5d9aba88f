"""The largest size at which a model fits in a given amount of memory."""

from __future__ import annotations

from math import inf

import attrs

from shapecheck.analysis.cost import Cost
from shapecheck.contract.budgets import affordable_solves
from shapecheck.contract.ranges import input_size, prove
from shapecheck.errors import LimitExceeded, ShapecheckError, UsageError
from shapecheck.symbolic import Constraints, Dim, Symbol, Truth, eq, in_order, negate
from shapecheck.symbolic.arithmetic import Select
from shapecheck.symbolic.expr import walk
from shapecheck.typed import codes
from shapecheck.typed.facts import symbols_in
from shapecheck.typed.model import TypedModel

_MAX_SIZE = 2**62
_MAX_RANGES = 5000
_MAX_FLAGS = 6  # conditions in a formula that are taken case by case
_MIN_PROOFS = 50


@attrs.frozen
class Fit:
    """Whether a model fits in a `budget` of bytes. With the `name` of a size, the largest `size` that does."""

    budget: int
    needed: int  # bytes at that size, or at the smallest if none fits
    name: str | None = None
    size: int | None = None
    is_largest_accepted: bool = False  # the model sets the limit, not the memory

    @property
    def fits(self) -> bool:
        return self.needed <= self.budget and (self.name is None or self.size is not None)

    @property
    def is_unbounded(self) -> bool:
        return self.size == _MAX_SIZE


def _given(cost: Cost, *conditions: Truth) -> Constraints | None:
    known = cost.known.fork()
    return known if all(map(known.learn, conditions)) else None


def needed_bytes(cost: Cost, known: Constraints | None = None) -> int:
    """Weights and peak activations, with each size that the data decides at its bound, and each flag at its worst."""
    known = known or cost.known
    peaks = [known.simplify(formula) for formula, _ in cost.peaks]
    if unpinned := [symbol for symbol in _symbols(peaks) if symbol.is_input]:
        names = ", ".join([symbol.label for symbol in unpinned])
        flags = " ".join([f"--dim {symbol.name}={cost.example.get(symbol, 1)}" for symbol in unpinned])
        raise UsageError(f"memory depends on {names} too: give your sizes, as in `{flags}`")
    return cost.weight_bytes + _most(peaks, known.fork(), _MAX_FLAGS)


def _symbols(formulas: list[Dim]) -> list[Symbol]:
    return in_order(symbols_in(tuple(formulas)))


def _most(peaks: list[Dim], known: Constraints, flags_left: int) -> int:
    peaks = [known.simplify(peak) for peak in peaks]
    choices = (x.args[0] for peak in peaks for x in walk(peak) if isinstance(x, Select))
    if flags_left and (choice := next(choices, None)) is not None:
        cases = [case for truth in (choice, negate(choice)) if (case := known.fork()).learn(truth)]
        return max([_most(peaks, case, flags_left - 1) for case in cases], default=0)
    for symbol in _symbols(peaks):
        trial, most = known.fork(), known.bounds(symbol)[1]
        if most < inf and trial.learn(eq(symbol, most)):
            known = trial
    if (most := max([known.bounds(peak)[1] for peak in peaks])) == inf:
        label = next(x for x in _symbols(peaks) if known.bounds(x)[1] == inf or known.bounds(x)[0] == -inf).label
        raise UsageError(f"memory depends on {label}, which the data decides and nothing bounds")
    return int(most)


def _least_bytes(cost: Cost, known: Constraints) -> float:
    """A lower bound that holds even where memory does not grow with the size."""
    least: float = max(known.bounds(formula)[0] for formula, _ in cost.peaks)
    return cost.weight_bytes + least


def _free_size(typed: TypedModel, name: str) -> Symbol:
    symbol = input_size(typed, name)
    if symbol in typed.pins:
        raise UsageError(f"cannot solve for {name!r}: it is given a size")
    return symbol


class _Acceptance:
    """Whether `--supports` proves single sizes. Where something is unchecked, each costs a solve."""

    def __init__(self, typed: TypedModel, symbol: Symbol) -> None:
        self._typed, self._symbol = typed, symbol
        self._proofs_left = max(affordable_solves(typed), _MIN_PROOFS)

    def holds(self, size: int) -> bool:
        name = self._symbol.label
        if not self._proofs_left:
            raise LimitExceeded(
                f"the model refuses every {name} that was tried, down to {size + 1}: bound it with --assume"
            )
        self._proofs_left -= 1
        faults = prove(self._typed, {self._symbol: (size, size)})
        if faults and all([fault.code == codes.UNPROVEN_RANGE for fault in faults]):
            raise ShapecheckError(f"memory allows {name} = {size}, but we {faults[0].message}")
        return not faults


def largest_fit(cost: Cost, name: str, budget: int) -> Fit:
    """Among the sizes that `--supports` would prove, by halving ranges from the top."""
    symbol, safe = _free_size(cost.typed, name), cost.typed.conditions.safe
    if (accepted := _given(cost, *safe)) is None:
        raise ShapecheckError(f"at no {name} does all data meet the model's provisos")
    smallest, largest = accepted.bounds(symbol)
    acceptance = _Acceptance(cost.typed, symbol)
    has_data = not all(s.is_input for s in _symbols([peak for peak, _ in cost.peaks]))
    at_smallest = needed_bytes(cost, _given(cost, eq(symbol, smallest)))
    # Where memory is linear in the size, remainders included, this alone finds the answer.
    within = _given(cost, *safe, *[peak <= budget - cost.weight_bytes for peak, _ in cost.peaks if not has_data])
    ranges = [(smallest, min(within.bounds(symbol)[1], _MAX_SIZE))] if within else []
    for _ in range(_MAX_RANGES):
        if not ranges:
            return Fit(budget, at_smallest, name)
        low, high = ranges.pop()
        known = _given(cost, *safe, symbol >= low, symbol <= high)
        if known is None or _least_bytes(cost, known) > budget:
            continue
        if low == high or has_data:  # the bounds of data-dependent sizes grow with the inputs
            at_low = _given(cost, eq(symbol, max(low, known.bounds(symbol)[0])))
            if at_low and (needed := needed_bytes(cost, at_low)) > budget:
                continue
            if at_low and low == high and acceptance.holds(low):
                return Fit(budget, needed, name, low, low == min(largest, _MAX_SIZE))
        if low < high:
            ranges += [(low, (low + high) // 2), ((low + high) // 2 + 1, high)]
    raise LimitExceeded(f"found no largest {name} in {_MAX_RANGES:,} steps: bound it with --assume")

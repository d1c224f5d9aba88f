"""The least and greatest value of each input size, and its step: what a server's or a compiler's profile asks for."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from math import inf

import attrs

from shapecheck.symbolic import Condition, Constraints, Symbol, in_order
from shapecheck.symbolic.conditions import NonNegative, Zero
from shapecheck.symbolic.integer_sets import IntegerSet
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.remainders import Remainders, Unsolvable
from shapecheck.typed.facts import symbols_in, type_only
from shapecheck.typed.model import TypedModel

_BITS = 40  # of the greatest limit that is looked for


@attrs.frozen
class Limits:
    """Every value that works is `least` plus a multiple of `step`. If `is_exact`, the size need meet nothing else."""

    least: int
    greatest: int | None
    step: int
    is_exact: bool


def size_limits(typed: TypedModel) -> dict[Symbol, Limits]:
    """For the sizes in the inputs' shapes, in a request that is not empty. None has any if the model cannot run."""
    symbols = symbols_in(tuple([type_only(typed.graph.facts[name]) for name in typed.inputs]))
    sizes = in_order([symbol for symbol in symbols if symbol.is_input])
    needs = [*typed.conditions.on_sizes, *typed.conditions.stated]
    needs += [nonzero for size in sizes if size in typed.nonzero and isinstance(nonzero := size >= 1, Condition)]
    known = Constraints()
    if not typed.runs or not all(map(known.learn, needs)):
        return {}
    by_size: dict[Symbol, list[Condition]] = {size: [] for size in sizes}
    for need in needs:
        for size in need.symbols & by_size.keys():
            by_size[size].append(need)
    return {size: _limits(size, own, known, not typed.conditions.unchecked) for size, own in by_size.items()}


def _through_others(size: Symbol, low: int, high: float, known: Constraints) -> tuple[int, float]:
    """Narrower bounds, as `past + seq <= 128` puts one on each of the two."""

    def first(is_reached: Callable[[int], bool]) -> int:
        """The least number from `low` on at which it is true, sought in doubling steps."""
        end = next((low + 2**power for power in range(_BITS) if is_reached(low + 2**power - 1)), low + 2**_BITS)
        return low + bisect_left(range(low, end), True, key=is_reached)

    if known.refutes(size >= int(min(high, 2**_BITS)), 0):
        high = min(high, first(lambda x: known.refutes(size >= x, 0)) - 1)
    return first(lambda x: x >= high or not known.refutes(size <= x, 0)), high


def _limits(size: Symbol, needs: list[Condition], known: Constraints, is_all_checked: bool) -> Limits:
    low, high = known.bounds(size)
    if any([len(need.symbols) > 1 and isinstance(need, (NonNegative, Zero)) for need in needs]):
        low, high = _through_others(size, int(max(low, 0)), high, known)
    allowed, solved = IntegerSet.between(max(low, 0), high), 0
    for need in needs:
        with suppress(Unsolvable):
            if len(need.symbols) == 1:
                allowed &= solutions(need)
                solved += 1
    if isinstance(twin := known.compact(known.simplify(size)), Symbol):  # a size that this one has to equal
        with suppress(Unsolvable):
            allowed &= known.prover.domain(twin)
    step, remainder = allowed.residue()
    each_step = Remainders.of(step, [(remainder, remainder + 1)])
    has_no_gap = IntegerSet.between(allowed.low, allowed.high, each_step) <= allowed
    greatest = None if allowed.high == inf else int(allowed.high)
    return Limits(int(allowed.low), greatest, step, is_all_checked and has_no_gap and solved == len(needs))

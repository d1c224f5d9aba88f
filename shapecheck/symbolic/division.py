"""Where a formula has no value, because it divides by zero. That matters once it leaves the branch that computes it."""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING

from shapecheck.symbolic import floats
from shapecheck.symbolic.arithmetic import FloorDiv, Select
from shapecheck.symbolic.conditions import Junction, Truth, eq
from shapecheck.symbolic.expr import CACHE_SIZE, Operand, Term
from shapecheck.symbolic.prover import Prover

if TYPE_CHECKING:
    from shapecheck.symbolic.constraints import Constraints


@lru_cache(CACHE_SIZE)
def divisors(x: Operand, *, always: bool = False) -> tuple[floats.Number, ...]:
    """Those that may be 0, innermost first. With `always`, only those that no case or alternative passes by."""
    if not isinstance(x, Term) or (always and isinstance(x, Junction)):
        return ()
    args = x.args[:1] if always and isinstance(x, Select) else x.args
    found = [divisor for arg in args for divisor in divisors(arg, always=always)]
    if isinstance(x, FloorDiv) or (isinstance(x, floats.Real) and x.args[0] == "/"):
        low, high = Prover().bounds(x.args[-1])
        found += [x.args[-1]] * (low <= 0 <= high)
    return tuple(dict.fromkeys(found))


def may_be_zero(divisor: floats.Number) -> Truth:
    """A condition that holds at least where it is."""
    return eq(floats.floor(divisor), 0)


def is_defined(x: Operand, known: Constraints, trusted: Collection[floats.Number] = ()) -> bool:
    """Wherever what is `known` holds, and no `trusted` divisor is 0."""
    return all([divisor in trusted or known.refutes(may_be_zero(divisor), 0) for divisor in divisors(x)])

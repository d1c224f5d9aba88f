"""Conditions that are no plain requirement on the input sizes. Each ends as a proviso, or as unchecked."""

from __future__ import annotations

import attrs

from shapecheck.symbolic import Truth, all_of, any_of, implies, is_on_inputs, negate
from shapecheck.symbolic.quantifiers import Eliminator
from shapecheck.typed.conditions import Demand
from shapecheck.typed.symbols import Cause


@attrs.frozen
class Doubt:
    """It matters where `guard` holds, and is sure to hold where `enough` does; `safe` is as a Proviso has it.

    Without a `text`, `enough` is the condition itself.
    """

    demand: Demand
    cause: Cause
    enough: Truth = False
    safe: Truth | None = None
    text: str | None = None
    guard: Truth = True
    masks: tuple[str, ...] = ()  # inputs that `safe` takes to hold only 0 and 1
    is_tight: bool = False  # it has a `text`, but fails wherever `enough` does

    def under(self, guard: Truth, eliminator: Eliminator) -> Doubt:
        """The same doubt, seen from outside a graph that runs only where `guard` holds."""
        if guard is True:
            return self
        safe = self.safe
        if safe is not None and (safe is not False or self.cause is Cause.SIZES):
            avoided = eliminator.for_all(negate(guard))
            safe = safe if avoided is None else any_of([avoided, safe])
        elif self.cause is Cause.SIZES and is_on_inputs(guard):
            safe = implies(guard, False)
        return attrs.evolve(self, safe=safe, guard=all_of([guard, self.guard]))

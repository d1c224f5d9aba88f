"""Checked mode: each tensor of a run against its inferred type."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from shapecheck.backends.errors import TypeMismatch
from shapecheck.backends.ir import numpy_dtype
from shapecheck.backends.runtime import dtype_name
from shapecheck.graph import dtypes
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Symbol, Term, substitute
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, describe
from shapecheck.typed.given import Given

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


class Checker:
    """For one run. A symbol takes its size from the first tensor that shows it alone."""

    def __init__(self, typed: TypedModel, feeds: Mapping[str, Any]) -> None:
        self._start(typed, feeds)
        if self._breaks(typed.conditions.assumed) or not feeds.keys() <= set(typed.inputs):
            shapes = {name: tuple(x.shape) for name, x in feeds.items() if hasattr(x, "shape")}
            self._start(solve(typed.source, Given(shapes)), feeds)

    def _start(self, typed: TypedModel, feeds: Mapping[str, Any]) -> None:
        self._facts = facts = typed.graph.facts.__getitem__
        self._held = [*typed.conditions.assumed, *[requirement.formula for requirement in typed.conditions.required]]
        self._sizes: dict[Symbol, Any] = {}
        for name, given in feeds.items():
            self._fits(facts(name), given)

    def __call__(self, name: str, value: Any) -> None:
        fact = self._facts(name)
        # Types are claimed only of runs that succeed within the assumptions. Any other is left to fail by itself.
        if not self._fits(fact, value) and not self._breaks(self._held):
            sizes = ", ".join(f"{symbol.name} = {size}" for symbol, size in self._sizes.items())
            claimed, found = describe(fact), described(value)
            if isinstance(fact, Fact) and fact.value and self._fits(fact._replace(value=None), value):
                claimed, found = str(list(fact.value)), str(value.reshape(-1).tolist())
            raise TypeMismatch(f"{name!r} is {found}, but was inferred as {claimed}" + (sizes and f" with {sizes}"))

    def _breaks(self, conditions: Iterable[Term]) -> bool:
        return any(self._evaluated(condition) is False for condition in conditions)

    def _evaluated(self, claim: Any) -> Any:
        """None if it cannot be told."""
        if not isinstance(claim, Term):
            return claim
        with suppress(ZeroDivisionError):
            if claim.symbols <= self._sizes.keys():
                return substitute(claim, self._sizes)
        return None

    def _agrees(self, claims: Any, numbers: Any) -> bool:
        if len(claims) != len(numbers):
            return False
        for claim, number in zip(claims, numbers):
            if isinstance(claim, Symbol):
                self._sizes.setdefault(claim, number)
        return all(self._evaluated(claim) in (None, number) for claim, number in zip(claims, numbers))

    def _fits(self, fact: AnyFact, value: Any) -> bool:
        if isinstance(fact, OptionalFact):
            return value is None or self._fits(fact.element, value)
        if isinstance(fact, SequenceFact):
            counted = isinstance(value, list) and self._agrees([fact.length], [len(value)])
            return counted and all(map(self._fits, fact.items or [fact.element] * len(value), value))
        if not isinstance(fact, Fact) or fact == Fact():
            return True
        if not hasattr(value, "shape") or (fact.dtype and dtype_name(value) != str(numpy_dtype(fact.dtype))):
            return False
        if fact.shape is not None and not self._agrees(fact.shape, value.shape):
            return False
        is_exact = isinstance(fact.value, tuple) and (fact.dtype in dtypes.INTEGERS or fact.dtype == dtypes.BOOL)
        return not is_exact or self._agrees(fact.value, value.reshape(-1).tolist())


def described(value: Any) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}" + "".join(f", first {described(item)}" for item in value[:1])
    return f"{dtype_name(value)}{list(value.shape)}" if hasattr(value, "shape") else type(value).__name__

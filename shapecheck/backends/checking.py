"""Checked mode: each tensor of a run against its inferred type."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from shapecheck.backends.errors import TypeMismatch
from shapecheck.backends.runtime import dtype_name
from shapecheck.contract.comparison import Observed, Seen, Witness, claims, is_discrete
from shapecheck.contract.requests import Arrays
from shapecheck.graph import dtypes
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Condition
from shapecheck.typed.facts import describe
from shapecheck.typed.given import Given

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


class Checker:
    """For one run."""

    def __init__(self, typed: TypedModel, feeds: Mapping[str, Any]) -> None:
        self._start(typed, feeds)
        if self._breaks(typed.conditions.assumed) or not feeds.keys() <= set(typed.inputs):
            shapes = {name: tuple(x.shape) for name, x in feeds.items() if hasattr(x, "shape")}
            self._start(solve(typed.source, Given(shapes)), feeds)

    def _start(self, typed: TypedModel, feeds: Mapping[str, Any]) -> None:
        self._facts, self._witness = typed.graph.facts, Witness({})
        self._held = [*typed.conditions.assumed, *[requirement.formula for requirement in typed.conditions.required]]
        for name, given in feeds.items():
            self._witness.bind(claims(self._facts[name], observe(given)))

    def __call__(self, name: str, value: Any) -> None:
        fact = self._facts[name]
        self._witness.bind(listed := list(claims(fact, observe(value))))
        # Types are claimed only of runs that succeed within the assumptions. Any other is left to fail by itself.
        if (fault := self._witness.fault(listed)) and not self._breaks(self._held):
            raise TypeMismatch(f"{name!r} is {described(value)}, but was inferred as {describe(fact)}: {fault}")

    def _breaks(self, conditions: Iterable[Condition]) -> bool:
        return any(self._witness.evaluate(condition) is False for condition in conditions)


def observe(value: Any) -> Seen:
    if isinstance(value, list):
        return list(map(observe, value))
    if not hasattr(value, "shape"):
        return value
    dtype = dtypes.from_numpy(np.dtype(dtype_name(value)))
    return Observed(dtype, tuple(value.shape), Arrays({"": value}).get("") if is_discrete(dtype) else None)


def described(value: Any) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}" + "".join(f", first {described(item)}" for item in value[:1])
    return f"{dtype_name(value)}{list(value.shape)}" if hasattr(value, "shape") else type(value).__name__

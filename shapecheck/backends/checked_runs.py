"""Checked programs: each tensor of a run against its inferred type."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs
import numpy as np

from shapecheck.backends.errors import TypeMismatch
from shapecheck.backends.runtime import dtype_name
from shapecheck.contract.observations import Observed, Seen, Witness, claims, is_discrete
from shapecheck.contract.requests import Arrays
from shapecheck.graph import dtypes
from shapecheck.kernels.arrays import Value
from shapecheck.passes.inlining import inline_calls
from shapecheck.solver.mode import Mode
from shapecheck.solver.solving import solve
from shapecheck.typed.conditions import Conditions
from shapecheck.typed.facts import NOTHING, describe
from shapecheck.typed.given import Given
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import TypedModel


@attrs.frozen
class Checker:
    """For one run of one graph, which is None if it has no types.

    Types are claimed only of runs that succeed within the assumptions. So `faults` wait until the body that has them
    is over and the run has shown the assumptions to hold, and a run that breaks a requirement fails by itself.
    """

    graph: TypedGraph | None
    witness: Witness
    conditions: Conditions
    faults: list[str] = attrs.Factory(list)
    is_main: bool = True

    @staticmethod
    def for_request(typed: TypedModel, feeds: Mapping[str, Value]) -> Checker:
        """`typed` has its calls inlined, as the program has. It is solved again if it does not cover the request."""
        checker = Checker._of(typed, feeds)
        facts, witness = typed.graph.facts, checker.witness
        has_dummies = any([witness.fault(claims(facts[name], observe(feed))) for name, feed in feeds.items()])
        is_outside = False in map(witness.evaluate, typed.conditions.assumed)
        if has_dummies or is_outside or not feeds.keys() <= set(typed.inputs):
            shapes = {name: tuple(x.shape) for name, x in feeds.items() if hasattr(x, "shape")}
            return Checker._of(inline_calls(solve(typed.source, Given(shapes), Mode(shares_names=False))), feeds)
        return checker

    @staticmethod
    def _of(typed: TypedModel, feeds: Mapping[str, Value]) -> Checker:
        witness = Witness({})
        for name, feed in feeds.items():
            witness.bind(claims(typed.graph.facts[name], observe(feed)))
        return Checker(typed.graph if typed.runs else None, witness, typed.conditions)

    def inside(self, index: int, key: str) -> Checker:
        """For one run of a node's body, whose own symbols may be other numbers the next time."""
        body = self.graph.nodes[index].bodies[key] if self.graph else None
        return Checker(body, Witness(self.witness.sizes), self.conditions, self.faults, is_main=False)

    def __call__(self, name: str, value: Value) -> None:
        fact = self.graph.facts.get(name, NOTHING) if self.graph else NOTHING
        self.witness.bind(listed := list(claims(fact, observe(value))))
        if not self.faults and (fault := self.witness.fault(listed)) and False not in self._truths(required=True):
            self.faults.append(f"{name!r} is {described(value)}, but was inferred as {describe(fact)}: {fault}")
        if self.faults and self.is_main and all(self._truths(required=False)):
            raise TypeMismatch(self.faults[0])

    def _truths(self, *, required: bool) -> Iterator[bool | None]:
        """Of what is assumed, and perhaps of what is required."""
        listed = self.conditions
        needs = [requirement.formula for requirement in listed.required] if required else []
        return map(self.witness.evaluate, [*listed.assumed, *listed.stated, *needs])


def observe(value: Value) -> Seen:
    if isinstance(value, list):
        return list(map(observe, value))
    if not hasattr(value, "shape"):
        return None if value is None else dict(value)
    dtype = dtypes.from_numpy(np.dtype(dtype_name(value)))
    return Observed(dtype, tuple(value.shape), Arrays({"": value}).get("") if is_discrete(dtype) else None)


def described(value: Value) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}" + "".join(f", first {described(item)}" for item in value[:1])
    return f"{dtype_name(value)}{list(value.shape)}" if hasattr(value, "shape") else type(value).__name__

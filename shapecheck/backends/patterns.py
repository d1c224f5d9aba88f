"""Matching the steps that produce a value against a pattern.

A pattern is a name, which captures a value; a number, which matches a constant scalar; an `Op`; or `Either` of several.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from shapecheck.backends.ir import Step, Value
from shapecheck.kernels.arrays import is_float

Pattern: TypeAlias = "str | float | Op | Either"
Captures: TypeAlias = dict[str, Value]

_COMMUTATIVE = frozenset({"Add", "Mul"})
# Exporters round constants such as sqrt(2 / pi) to their type; by bytes in an element.
_TOLERANCE = {2: 4e-3, 4: 1e-6, 8: 1e-7}


class Op:
    """A step of this operator whose first inputs match. `name` captures its result."""

    def __init__(self, op: str, *inputs: Pattern, name: str = "") -> None:
        self.op, self.inputs, self.name = op, inputs, name


class Either:
    def __init__(self, *choices: Pattern) -> None:
        self.choices = choices


class Scaled(NamedTuple):
    core: Value
    factor: float


def matches(pattern: Pattern, value: Value | None, captures: Captures) -> Iterator[Captures]:
    """Each way that the value matches, as these captures with more added."""
    if value is None:
        return
    if isinstance(pattern, str):
        if captures.get(pattern, value) is value:
            yield {**captures, pattern: value}
    elif isinstance(pattern, Either):
        for choice in pattern.choices:
            yield from matches(choice, value, captures)
    elif isinstance(pattern, Op):
        step = value.producer
        if not step or step.op != pattern.op or len(step.inputs) < len(pattern.inputs) or not is_plain(step):
            return
        for named in matches(pattern.name, value, captures) if pattern.name else [captures]:
            yield from _all_match(pattern.inputs, step.inputs, named)
            if step.op in _COMMUTATIVE:
                yield from _all_match(pattern.inputs, step.inputs[::-1], named)
    elif _is_about(value, pattern):
        yield captures


def _is_about(value: Value, wanted: float) -> bool:
    if value.constant is None or (number := scalar(value)) is None:
        return False
    if float(wanted * 2).is_integer():  # every type holds 0.5, 1 and 2 exactly, and a power near 2 is no square
        return number == wanted
    return math.isclose(number, wanted, rel_tol=_TOLERANCE.get(value.constant.itemsize, 0))


def _all_match(patterns: Sequence[Pattern], values: Sequence[Value | None], captures: Captures) -> Iterator[Captures]:
    if not patterns:
        yield captures
        return
    for partial in matches(patterns[0], values[0], captures):
        yield from _all_match(patterns[1:], values[1:], partial)


def is_plain(step: Step) -> bool:
    """False where a one-element operand may add axes to the other, or the old rules of broadcasting apply."""
    if step.op not in ("Add", "Sub", "Mul", "Div", "Pow"):
        return True
    ranks = [(value.rank or 0, scalar(value) is None) for value in filter(None, step.inputs)]
    return not step.attributes and not max(ranks)[0] > max((rank for rank, big in ranks if big), default=0)


def scalar(value: Value | None) -> float | None:
    """The number in a numeric constant of one element."""
    if value is None or value.constant is None or value.constant.size != 1 or value.constant.dtype == object:
        return None
    return float(value.constant.item())


def unscaled(value: Value) -> Scaled:
    """The value as a constant factor times another value."""
    step = value.producer
    if step and step.op in ("Mul", "Div") and is_plain(step):
        for other, number in [step.inputs, step.inputs[::-1]][: 2 if step.op == "Mul" else 1]:
            if other and number and (factor := scalar(number)) and is_float(number.constant) and math.isfinite(factor):
                core, inner = unscaled(other)
                return Scaled(core, inner * factor if step.op == "Mul" else inner / factor)
    return Scaled(value, 1.0)


def reduced_axes(value: Value) -> tuple[int, ...] | None:
    """The axes, counted from the end, that the reduction which gives this value keeps with size 1."""
    step = value.producer
    assert step and step.inputs[0]
    axes, rank = step.attributes.get("axes"), step.inputs[0].rank
    if len(step.inputs) > 1 and step.inputs[1] and step.inputs[1].constant is not None:
        axes = step.inputs[1].constant.reshape(-1).tolist()
    if not axes or not step.attributes.get("keepdims", 1) or (rank is None and max(axes) >= 0):
        return None
    return tuple(sorted(axis if axis < 0 else axis - (rank or 0) for axis in axes))

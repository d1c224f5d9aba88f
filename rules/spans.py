"""Arithmetic progressions, such as positions, which are carried forward: a slice of one has exact ends."""

from __future__ import annotations

from itertools import pairwise

from shapecheck.solver import Size, Solver, Span, Tensor, dtypes
from shapecheck.symbolic import Expr, maximum, minimum
from shapecheck_rules import scalars


def span_of(x: Tensor) -> Span | None:
    if x.span or x.dtype not in dtypes.INDICES or not (value := x.value) or None in value:
        return x.span
    steps = {b - a for a, b in pairwise(value)} or {0}
    step = steps.pop() if len(steps) == 1 else None
    return Span(minimum(*value), maximum(*value), step if isinstance(step, int) else None)


def make(first: Size, last: Size, step: int) -> Span | None:
    """Of an arithmetic progression."""
    if not isinstance(first, (int, Expr)) or not isinstance(last, (int, Expr)):
        return None
    return Span(first, last, step) if step >= 0 else Span(last, first, step)


def rearranged(x: Tensor, *, in_order: bool = False) -> Span | None:
    """Of a tensor with the same set of elements."""
    span = span_of(x)
    return span and Span(span.low, span.high, span.step if in_order else None)


def held(s: Solver, span: Span | None, dtype: int) -> Span | None:
    """The same, if an index type holds its ends."""
    ends = (span.low, span.high) if span and dtype in dtypes.INDICES else ()
    return span if ends and all([scalars.fit_integer(s, end, dtype) == end for end in ends]) else None


def shifted_or_scaled(s: Solver, a: Tensor, b: Tensor) -> Span | None:
    """Of a progression and one number, added, subtracted or multiplied."""
    x, other = (a, b) if a.span else (b, a)
    if x.span is None or not other.value or len(other.value) > 1 or (number := other.value[0]) is None:
        return None
    factor, shift = {"Add": (1, number), "Mul": (number, 0), "Sub": (1, -number) if x is a else (-1, number)}[s.op_type]
    if not isinstance(factor, int):
        return None
    low, high = (x.span.low * factor + shift, x.span.high * factor + shift)[:: 1 if factor >= 0 else -1]
    return held(s, Span(low, high, x.span.step and x.span.step * factor), s.output.dtype)

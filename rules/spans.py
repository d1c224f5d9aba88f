"""The least and greatest element of index tensors: how a Gather into a table comes to limit a length."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from shapecheck.solver import Solver, Span, Tensor, codes, dtypes
from shapecheck.symbolic import Expr, Kind, any_of, eq, maximum, minimum, symbols_of


def span_of(x: Tensor) -> Span | None:
    if x.span or x.dtype not in dtypes.INDICES or not (value := x.value) or None in value:
        return x.span
    steps = {b - a for a, b in pairwise(value)} or {0}
    step = steps.pop() if len(steps) == 1 else None
    return Span(minimum(*value), maximum(*value), step if isinstance(step, int) else None)


def make(first: Any, last: Any, step: int) -> Span | None:
    """Of an arithmetic progression."""
    if not isinstance(first, (int, Expr)) or not isinstance(last, (int, Expr)):
        return None
    return Span(first, last, step) if step >= 0 else Span(last, first, step)


def rearranged(x: Tensor, *, in_order: bool = False) -> Span | None:
    """Of a tensor with the same set of elements."""
    span = span_of(x)
    return span and Span(span.low, span.high, span.step if in_order else None)


def through_monotone(s: Solver, x: Tensor, function: Callable[[Any], Any]) -> None:
    if x.span:
        low, high = function(x.span.low), function(x.span.high)
        if isinstance(low, (int, Expr)) and isinstance(high, (int, Expr)):
            s.output.span = Span(low, high, x.span.step if (low, high) == x.span[:2] else None)


def through_elementwise(s: Solver, a: Tensor, b: Tensor | None = None, *others: Tensor) -> None:
    if a.dtype not in dtypes.INDICES or others or s.output.has_value or not (x := span_of(a)):
        return
    if s.op_type == "Neg":
        s.output.span = Span(-x.high, -x.low, x.step and -x.step)
    if b is None or not (y := span_of(b)) or not _independent(a, b):
        return
    if s.op_type == "Sub":
        y = Span(-y.high, -y.low, y.step and -y.step)
    if a.size == 1:
        x, y, a, b = y, x, b, a
    step = x.step if b.size == 1 else None
    if s.op_type in ("Add", "Sub"):
        s.output.span = Span(x.low + y.low, x.high + y.high, step)
    elif s.op_type in ("Max", "Min"):
        pick = maximum if s.op_type == "Max" else minimum
        s.output.span = Span(pick(x.low, y.low), pick(x.high, y.high))
    elif s.op_type == "Mul" and b.size == 1 and s.decide(y.low >= 0):
        s.output.span = Span(x.low * y.low, x.high * y.low, step and step * y.low if isinstance(y.low, int) else None)


def _independent(a: Tensor, b: Tensor) -> bool:
    """Whether broadcasting pairs every element of one with every element of the other."""
    return all([x == 1 or y == 1 for x, y in zip(reversed(a.shape[:]), reversed(b.shape[:]))])


def concatenated(s: Solver, parts: tuple[Tensor, ...], axis: int) -> Span | None:
    if parts[0].dtype not in dtypes.INDICES or None in (found := [span_of(part) for part in parts]):
        return None
    if not all([s.decide(part.shape[axis] >= 1) for part in parts]):
        return None
    spans = [span for span in found if span]
    by_column = axis == parts[0].rank - 1 and all([part.shape[axis] == 1 for part in parts])
    low, high = minimum(*[span.low for span in spans]), maximum(*[span.high for span in spans])
    return Span(low, high, None, tuple(spans) if by_column else None)


def require_inside(s: Solver, indices: Tensor, span: Span | None, size: Any) -> None:
    """Every index falls on an axis of this size, counting from either end. One that is data is not our business."""
    if span is not None and indices.shape.known:
        for fits, index in (span.high < size, span.high), (span.low >= -size, span.low):
            if s.decide(fits) is not True and all([symbol.kind is not Kind.VALUE for symbol in symbols_of(index)]):
                empty = any_of([eq(dim, 0) for dim in indices.shape])
                condition = any_of([empty, fits])
                s.require(
                    condition, "the index {} to fall on an axis of size {}", index, size, code=codes.INDEX_OUT_OF_RANGE
                )

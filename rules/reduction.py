"""Operators that reduce, scan or rank along axes."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate
from math import prod
from operator import add, mul

import numpy as np

from shapecheck.solver import Element, Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.solver.computing import exact_up_to
from shapecheck.symbolic import Expr, all_of
from shapecheck_rules import scalars, spans
from shapecheck_rules.element_formulas import element
from shapecheck_rules.reshaping import axes_of

_COMBINE = {"ReduceSum": "Add", "ReduceProd": "Mul", "ReduceMax": "Max", "ReduceMin": "Min"}
_OTHERS = "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean", "ReduceSumSquare"


def reduced(s: Solver, x: Tensor, axes: list[int], keepdims: int) -> list[Size]:
    """The shape of x without these axes, or with 1 on them."""
    keepdims = keepdims == 1  # ONNX Runtime takes any other number as 0
    if keepdims:
        s.same_rank(x, s.output)
    elif s.output.shape.known and not x.shape.known and (min(axes) >= 0 or max(axes) < 0):
        s.rank(x, s.output.rank + len(set(axes)))
    gone = {s.axis(axis, x.rank) for axis in axes}
    return [1 if axis in gone else dim for axis, dim in enumerate(x.shape) if keepdims or axis not in gone]


@rule(*_COMBINE, *_OTHERS)
def reduce_(
    s: Solver, x: Tensor, axes: Tensor | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> None:
    if axes:
        s.require(axes.rank <= 1, "a list of axes, not {}", axes.shape, code=codes.RANK_MISMATCH)
    listed = axes_of(s, axes)
    if listed is None and keepdims == 1:
        s.equal(s.output.shape, [1 if dim == 1 else Unknown() for dim in x.shape])
    elif listed is None:
        s.rank(s.output, s.min_rank(x, count := len(s.values(axes))) - count)  # type: ignore[arg-type]
    elif listed:
        s.equal(s.output.shape, reduced(s, x, listed, keepdims))
    else:
        s.equal(s.output.shape, x.shape if noop_with_empty_axes else [1] * x.rank if keepdims == 1 else [])
    if x.has_value and s.op_type in _COMBINE and s.output.is_small and listed is not None and x.value:
        s.output.value = [_combined(s, x.dtype, row) for row in _rows(s, x, listed)]
        if None in (s.output.value or ()):
            s.fold()
    elif x.span and s.op_type in ("ReduceMax", "ReduceMin") and s.output.size == 1 and s.simplify(x.size >= 1) is True:
        s.output.value = [x.span.high if s.op_type == "ReduceMax" else x.span.low]
    elif x.has_value:
        s.fold()


def _rows(s: Solver, x: Tensor, axes: list[int]) -> list[list[Element]]:
    """The elements that go into each one of the output."""
    if (count := s.output.concrete_size) == 1:
        return [list(x.value or ())]
    gone = sorted({axis % x.rank for axis in axes})
    rows: list[list[Element]] = np.moveaxis(x.array, gone, range(-len(gone), 0)).reshape(count, -1).tolist()
    return rows


def _combined(s: Solver, dtype: int, row: list[Element]) -> Element:
    """In which order floats are added or multiplied is the runtime's choice, so only whole results are sure."""
    op_type = _COMBINE[s.op_type]
    if op_type in ("Add", "Mul") and dtype in dtypes.INTEGERS and all([isinstance(x, int) for x in row]):
        whole = sum(row) if op_type == "Add" else prod(row)
        return whole if abs(whole) <= exact_up_to(dtype) else None
    total = reduce(lambda a, b: None if a is None or b is None else element(s, op_type, dtype, a, b), row)
    is_sure = dtype not in dtypes.FLOATS or op_type in ("Max", "Min") or len(row) <= 2
    return (
        total
        if is_sure or (isinstance(total, Expr) and all([isinstance(scalars.exact(x), (int, Expr)) for x in row]))
        else None
    )


@rule("ArgMax", "ArgMin")
def arg_extreme(s: Solver, x: Tensor, *, axis: int = 0, keepdims: int = 1) -> None:
    s.equal(s.output.shape, reduced(s, x, [axis], keepdims))
    s.require(x.shape[axis] >= 1, "something to choose from on axis {}", axis)
    if x.has_value:
        s.fold()


@rule("CumSum", "CumProd")
def cumulative(s: Solver, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> None:
    s.equal(s.output.shape, x.shape)
    along = s.scalar(axis)
    s.require(all_of([along >= -x.rank, along < x.rank]), "an axis that {} has, not {}", x.shape, along)
    if x.has_value and x.dtype in dtypes.INTEGERS and x.rank == 1 and not (exclusive or reverse):
        totals = accumulate(s.values(x), add if s.op_type == "CumSum" else mul)
        s.output.value = [None if isinstance(t, Unknown) else scalars.fit_integer(s, t, x.dtype) for t in totals]


@rule("LogCumSumExp")
def log_cum_sum_exp(s: Solver, x: Tensor, *, axis: int = 0) -> None:
    s.equal(s.output.shape, x.shape)
    s.axis(axis, x.rank)


@rule("Softmax", "LogSoftmax", "Hardmax")
def softmax(s: Solver, x: Tensor, *, axis: int | None = None) -> None:
    s.equal(s.output.shape, x.shape)
    s.axis((-1 if s.version >= 13 else 1) if axis is None else axis, x.rank)


@rule("TopK", since=10)
def top_k(s: Solver, x: Tensor, k: Tensor, *, axis: int = -1) -> None:
    s.equal(k.shape, [1], "sizes of k")
    _top_k(s, x, s.scalar(k), axis)


@rule("TopK")
def top_k_by_attribute(s: Solver, x: Tensor, *, k: int, axis: int = -1) -> None:
    _top_k(s, x, k, axis)


def _top_k(s: Solver, x: Tensor, k: Size, axis: int) -> None:
    values, indices = s.outputs
    axis = s.axis(axis, s.same_rank(x, values, indices))
    s.equal(values.shape, indices.shape)
    s.equal_except(axis, x.shape, values.shape)
    s.require(k >= 0, "a k that is not negative, not {}", k)
    s.require(k <= x.shape[axis], "k ({}) to be at most the size of its axis ({})", k, x.shape[axis])
    s.equal(values.shape[axis], k)


@rule("NonZero")
def non_zero(s: Solver, x: Tensor) -> list[Size] | None:
    s.rank(s.output, 2)
    if x.rank == 0:
        s.warn("NonZero of a scalar has 0 rows by the spec, but 1 in ONNX Runtime")
    elif s.fold():
        return None
    elif x.span and s.decide(x.span.low >= 1):  # exporters count from 0 this way, with a vector of ones
        s.output.span = spans.make(0, x.size - 1, 1) if x.rank == 1 else None
        return [x.rank, x.size]
    return [x.rank, s.fresh("nonzero", 0, x.size, of=x)]

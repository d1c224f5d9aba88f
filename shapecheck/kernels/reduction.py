"""Reductions and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    Ints,
    Namespace,
    along,
    astype,
    extreme,
    full,
    is_float,
    namespace,
    normal_axis,
    widened,
)
from shapecheck.kernels.devices import divided
from shapecheck.kernels.registry import kernel

Axes = tuple[int, ...]


def _reduction(op_type: str) -> Callable[[Callable[[Namespace, Array, Axes], Array]], Callable[..., Array]]:
    """Make a kernel of a function that reduces the given axes to size 1."""

    def register(reduce: Callable[[Namespace, Array, Axes], Array]) -> Callable[..., Array]:
        def apply(x: Array, axes: Ints | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
            xp = namespace(x)
            chosen = {normal_axis(axis, x.ndim) for axis in axes or range(0 if noop_with_empty_axes else x.ndim)}
            # With no axis to reduce, the rest of the operator (a square, a log) still applies.
            y = astype(reduce(xp, x, tuple(chosen)) if chosen else reduce(xp, x[None], (0,))[0], x.dtype)
            return y if keepdims else y.reshape([size for axis, size in enumerate(x.shape) if axis not in chosen])

        apply.__name__ = apply.__qualname__ = reduce.__name__
        return kernel(op_type)(widened(apply))

    return register


def _real(xp: Namespace, x: Array) -> Array:
    return x if is_float(x) else astype(x, xp.float64)


def _bound(xp: Namespace, x: Array, axes: Axes, *, highest: bool) -> Array:
    if 0 in x.shape:
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        return full(x, shape, extreme(x, highest=not highest))
    return (xp.max if highest else xp.min)(x, axis=axes, keepdims=True)


@_reduction("ReduceSum")
def reduce_sum(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.sum(x, axis=axes, keepdims=True)


@_reduction("ReduceMean")
def reduce_mean(xp: Namespace, x: Array, axes: Axes) -> Array:
    return divided(xp.sum(_real(xp, x), axis=axes, keepdims=True), math.prod(x.shape[axis] for axis in axes))


@_reduction("ReduceProd")
def reduce_prod(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.prod(x, axis=axes, keepdims=True)


@_reduction("ReduceMax")
def reduce_max(xp: Namespace, x: Array, axes: Axes) -> Array:
    return _bound(xp, x, axes, highest=True)


@_reduction("ReduceMin")
def reduce_min(xp: Namespace, x: Array, axes: Axes) -> Array:
    return _bound(xp, x, axes, highest=False)


@_reduction("ReduceL1")
def reduce_l1(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.sum(xp.abs(x), axis=axes, keepdims=True)


@_reduction("ReduceL2")
def reduce_l2(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.sqrt(xp.sum(xp.square(_real(xp, x)), axis=axes, keepdims=True))


@_reduction("ReduceSumSquare")
def reduce_sum_square(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.sum(x * x, axis=axes, keepdims=True)


@_reduction("ReduceLogSum")
def reduce_log_sum(xp: Namespace, x: Array, axes: Axes) -> Array:
    return xp.log(xp.sum(_real(xp, x), axis=axes, keepdims=True))


@_reduction("ReduceLogSumExp")
def reduce_log_sum_exp(xp: Namespace, x: Array, axes: Axes) -> Array:
    x = _real(xp, x)
    peak = _bound(xp, x, axes, highest=True)
    peak = xp.where(xp.isfinite(peak), peak, 0.0)
    return xp.log(xp.sum(xp.exp(x - peak), axis=axes, keepdims=True)) + peak


def _position(find: Callable[..., Array], x: Array, axis: int, keepdims: int, last: int) -> Array:
    xp = namespace(x)
    found = astype(find(xp.flip(x, axis=axis) if last else x, axis=axis, keepdims=bool(keepdims)), xp.int64)
    return x.shape[axis] - 1 - found if last else found


@kernel("ArgMax")
def arg_max(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
    return _position(namespace(x).argmax, x, axis, keepdims, select_last_index)


@kernel("ArgMin")
def arg_min(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
    return _position(namespace(x).argmin, x, axis, keepdims, select_last_index)


def _running(total: Callable[..., Array], x: Array, axis: int, exclusive: int, reverse: int) -> Array:
    xp, axis = namespace(x), normal_axis(axis, x.ndim)
    y = total(xp.flip(x, axis=axis) if reverse else x, axis=axis, dtype=x.dtype, include_initial=bool(exclusive))
    y = y[along(axis, slice(x.shape[axis]))]
    return xp.flip(y, axis=axis) if reverse else y


@kernel("CumSum")
@widened
def cum_sum(x: Array, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Array:
    return _running(namespace(x).cumulative_sum, x, axis, exclusive, reverse)


@kernel("CumProd")
@widened
def cum_prod(x: Array, axis: int, *, exclusive: int = 0, reverse: int = 0) -> Array:
    return _running(namespace(x).cumulative_prod, x, axis, exclusive, reverse)


@kernel("LogCumSumExp", host=True)
@widened
def log_cum_sum_exp(x: Array, *, axis: int = 0) -> Array:
    return np.logaddexp.accumulate(x, axis=axis)

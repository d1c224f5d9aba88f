"""Pools: a reduction over each window."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Literal

from shapecheck.kernels.arrays import (
    Array,
    Ints,
    Results,
    along,
    arange,
    extreme,
    full,
    namespace,
    padded,
    specialisable,
    widened,
)
from shapecheck.kernels.devices import divided
from shapecheck.kernels.movement import transpose
from shapecheck.kernels.reduction import reduce_max, reduce_mean, reduce_sum
from shapecheck.kernels.registry import kernel
from shapecheck.kernels.scatter import scatter_elements
from shapecheck.kernels.windows import AutoPad, Window, from_first_window, slide


def _combine(combine: Callable[[Array, Array], Array], source: Array, window: Window) -> Array:
    """An axis at a time: a window of 13x13 takes 26 steps, not 169."""
    for axis, taps in enumerate(window.taps_by_axis(), source.ndim - len(window.kernel)):
        source = functools.reduce(combine, [source[along(axis, tap)] for tap in taps])
    return source


@specialisable
def window_maxima(x: Array, window: Window) -> Array:
    return _combine(namespace(x).maximum, window.pad(x, extreme(x, highest=False)), window)


@specialisable
def window_sums(x: Array, window: Window) -> Array:
    return _combine(operator.add, window.pad(x), window)


@kernel("MaxPool")
def max_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    storage_order: Literal[0, 1] = 0,
    strides: Ints | None = None,
    outputs: int = 1,
) -> Results:
    window = slide(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode, is_pool=True)
    window = window.within_reach()
    y = window_maxima(x, window)
    return y if outputs == 1 else (y, _winners(x, y, window, storage_order))


def _winners(x: Array, maxima: Array, window: Window, column_major: int) -> Array:
    """The flat position in x of each window's first maximum, or its first NaN."""
    positions = arange(x, math.prod(x.shape))
    if column_major:
        positions = transpose(
            positions.reshape((*x.shape[:2], *x.shape[:1:-1])), perm=(0, 1, *range(x.ndim - 1, 1, -1))
        )
    source, positions = window.pad(x), window.pad(positions.reshape(x.shape), -1)
    winners = full(positions, maxima.shape, -1)
    for tap in window.taps():
        is_top = (source[tap] == maxima) | (source[tap] != source[tap])
        winners = namespace(x).where((winners < 0) & is_top, positions[tap], winners)
    return winners


@kernel("AveragePool", since=19)
@widened
def average_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    x = from_first_window(x, kernel_shape, strides, dilations, auto_pad)
    window = slide(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode, is_pool=True)
    if not any((*window.before, *window.after, *window.overhang)):
        return divided(window_sums(x, window), math.prod(kernel_shape))
    window = window.within_reach()
    counted = padded(full(x, x.shape[2:], 1), window.before, window.after, int(count_include_pad != 0))
    counted = padded(counted, [0] * counted.ndim, window.overhang)
    return window_sums(x, window) / _combine(operator.add, counted, window)


@kernel("AveragePool")
def early_average_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    """In these opsets, ONNX Runtime counts as padding the part of a window that is larger than the input."""
    if count_include_pad and not ceil_mode and not auto_pad.startswith("SAME"):
        window = slide(x.shape[2:], kernel_shape, strides, None, pads, auto_pad, is_pool=True)
        pads, auto_pad = (*window.before, *map(operator.add, window.after, window.overhang)), "NOTSET"
    return average_pool(
        x,
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )


@kernel("LpPool")
@widened
def lp_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints | None = None,
    p: float = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    x = from_first_window(x, kernel_shape, strides, dilations, auto_pad)
    window = slide(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode, is_pool=True)
    return window_sums(abs(x) ** p, window.within_reach()) ** (1 / p)


@kernel("GlobalAveragePool")
def global_average_pool(x: Array) -> Array:
    return reduce_mean(x, range(2, x.ndim), noop_with_empty_axes=1)


@kernel("GlobalMaxPool")
def global_max_pool(x: Array) -> Array:
    return reduce_max(x, range(2, x.ndim), noop_with_empty_axes=1)


@kernel("GlobalLpPool")
@widened
def global_lp_pool(x: Array, *, p: float = 2) -> Array:
    return reduce_sum(abs(x) ** p, range(2, x.ndim), noop_with_empty_axes=1) ** (1 / p)


@kernel("MaxUnpool")
def max_unpool(
    x: Array,
    indices: Array,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    if output_shape is None:
        rank = x.ndim - 2
        pads, strides = pads or (0, 0) * rank, strides or (1,) * rank
        sizes = ((x.shape[2 + i] - 1) * strides[i] + kernel_shape[i] - pads[i] - pads[i + rank] for i in range(rank))
        output_shape = (*x.shape[:2], *sizes)
    zeros = full(x, [math.prod(output_shape)], 0)
    return scatter_elements(zeros, indices.reshape(-1), x.reshape(-1)).reshape(output_shape)

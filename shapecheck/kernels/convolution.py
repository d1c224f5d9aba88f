"""Convolutions, as matrix products over the windows' elements."""

from __future__ import annotations

import math

from shapecheck.kernels.arrays import (
    Array,
    Ints,
    device,
    full,
    namespace,
    on_axis,
    specialisable,
    transposed,
    widened,
)
from shapecheck.kernels.devices import product
from shapecheck.kernels.linear import finish
from shapecheck.kernels.movement import pad
from shapecheck.kernels.registry import kernel
from shapecheck.kernels.windows import AutoPad, Window, from_first_window, slide, split_padding


@kernel("Conv")
@product
@specialisable
def conv(
    x: Array,
    weight: Array,
    bias: Array = None,
    residual: Array = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
    activation: str = "",
) -> Array:
    """Beyond ONNX's operator, this can add a tensor of the result's shape and then apply an activation."""
    x, window = windowed(x, weight, auto_pad=auto_pad, dilations=dilations, pads=pads, strides=strides)
    return convolve(x, weight, bias, residual, window, group, activation)


def windowed(
    x: Array,
    weight: Array,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> tuple[Array, Window]:
    """The part of x that a convolution reads, and its window there."""
    _require_one_padding(auto_pad, pads)
    x = from_first_window(x, weight.shape[2:], strides, dilations, auto_pad, slack=1)
    return x, slide(x.shape[2:], weight.shape[2:], strides, dilations, pads, auto_pad)


def _require_one_padding(auto_pad: AutoPad, pads: Ints | None) -> None:
    if auto_pad not in ("NOTSET", "") and pads and any(pads):
        raise ValueError(f"pads {list(pads)} cannot be used with auto_pad {auto_pad}")


@specialisable
def convolve(
    x: Array, weight: Array, bias: Array, residual: Array, window: Window, group: int, activation: str
) -> Array:
    y = filter_columns(columns_of(x, window), weight, bias, window.counts, group)
    return finish(y, None, residual, activation)


def columns_of(x: Array, window: Window) -> Array:
    """The elements of each window, as `filter_columns` takes them."""
    source, taps = window.pad(x), list(window.taps())
    if len(taps) == 1:
        return source[taps[0]]
    columns = namespace(x).empty((*x.shape[:2], len(taps), *window.counts), dtype=x.dtype, device=device(x))
    for index, tap in enumerate(taps):
        columns[:, :, index] = source[tap]
    return columns


def filter_columns(columns: Array, weight: Array, bias: Array, counts: Ints, group: int) -> Array:
    """Apply filters to windows that are laid out as [batch, channel, tap, *counts]."""
    batch, filters, depth = columns.shape[0], weight.shape[0], math.prod(weight.shape[1:])
    y = weight.reshape((group, filters // group, depth)) @ columns.reshape((batch, group, depth, math.prod(counts)))
    y = y.reshape((batch, filters, *counts))
    if bias is not None:
        y += on_axis(bias, 1, y.ndim)
    return y


def _overlap_add(columns: Array, window: Window, sizes: Ints) -> Array:
    """Add windows, laid out as [batch, channel, tap, *counts], into an image of these sizes."""
    image = full(columns, (*columns.shape[:2], *sizes), 0)
    for index, tap in enumerate(window.taps()):
        image[tap] += columns[:, :, index]
    return image


def _unpadded(image: Array, before: Ints, after: Ints) -> Array:
    return pad(image, [-amount for amount in (*before, *after)], None, range(2, image.ndim))


@kernel("ConvTranspose")
@widened
def conv_transpose(
    x: Array,
    weight: Array,
    bias: Array = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    _require_one_padding(auto_pad, pads)
    rank = x.ndim - 2
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    image = spread(x, weight, strides, dilations, group)
    if output_shape is None and auto_pad.startswith("SAME"):
        output_shape = [size * stride for size, stride in zip(x.shape[2:], strides)]
    margins = []
    for axis, extra in enumerate(output_padding or (0,) * rank):
        before, after = (pads[axis], pads[axis + rank]) if pads else (0, 0)
        if output_shape is not None:
            excess = image.shape[axis + 2] + extra - output_shape[axis - rank]
            before, after = split_padding(excess, auto_pad) if excess > 0 else (0, excess)
        margins.append((before, after - extra))
    y = _unpadded(image, *zip(*margins))
    return y if bias is None else y + on_axis(bias, 1, y.ndim)


@specialisable
def spread(x: Array, weight: Array, strides: Ints, dilations: Ints, group: int) -> Array:
    """A transposed convolution without padding."""
    batch, channels, *counts = x.shape
    taps = math.prod(weight.shape[2:])
    sizes = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(counts, strides, weight.shape[2:], dilations)]
    filters = transposed(weight.reshape((group, channels // group, weight.shape[1] * taps)))
    columns = filters @ x.reshape((batch, group, channels // group, math.prod(counts)))
    columns = columns.reshape((batch, group * weight.shape[1], taps, *counts))
    return _overlap_add(columns, slide(sizes, weight.shape[2:], strides, dilations), sizes)


@kernel("Col2Im")
def col2im(
    x: Array,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    window, taps = slide(image_shape, block_shape, strides, dilations, pads), math.prod(block_shape)
    columns = x.reshape((x.shape[0], x.shape[1] // taps, taps, *window.counts))
    sizes = [sum(parts) for parts in zip(window.before, image_shape, window.after)]
    return _unpadded(_overlap_add(columns, window, sizes), window.before, window.after)

"""Operators that read an image between its pixels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    Floats,
    Ints,
    Setting,
    arange,
    as_float32,
    as_index,
    astype,
    beside,
    full,
    is_float,
    namespace,
    specialisable,
    widened,
)
from shapecheck.kernels.convolution import filter_columns
from shapecheck.kernels.elementwise import clip
from shapecheck.kernels.registry import kernel
from shapecheck.kernels.resize import cubic_weight
from shapecheck.kernels.windows import slide

Tap = tuple[Array, Array]  # pixels along one axis, and their weights

_BEYOND_REACH = 3  # pixels; from so far outside an image, no tap falls in it


def _taps(position: Array, mode: str) -> list[Tap]:
    """The whole-numbered positions around each position, with their weights."""
    xp = namespace(position)
    if mode == "nearest":
        return [(xp.round(position), xp.ones_like(position))]
    below = xp.floor(position)
    if mode.endswith("cubic"):
        return [(below + step, cubic_weight(abs(below + step - position))) for step in range(-1, 3)]
    return [(below, below + 1 - position), (below + 1, position - below)]


def _inside(taps: list[Tap], size: int) -> list[Tap]:
    """Taps as indices, with no weight outside the image."""
    return [(clip(as_index(pixel), 0, size - 1), weight * ((pixel >= 0) & (pixel < size))) for pixel, weight in taps]


def _sample(x: Array, taps: Sequence[list[Tap]]) -> Array:
    """Read [batch, channel, *image] with, for each image axis, taps of shape [batch, *points]."""
    xp = namespace(x)
    pixels = xp.moveaxis(x, 1, -1)
    batch = arange(x, x.shape[0]).reshape((-1, *[1] * (taps[0][0][0].ndim - 1)))

    def term(corner: tuple[Tap, ...]) -> Array:
        weight: Array = math.prod(weight[..., None] for _, weight in corner)
        # A tap outside the image reads its edge, and must not bring a NaN from there.
        return xp.where(weight == 0, 0.0, pixels[(batch, *(index for index, _ in corner))] * weight)

    return xp.moveaxis(sum(map(term, itertools.product(*taps))), -1, 1)


def _reflect(position: Array, low: float, high: float) -> Array:
    if low == high:
        return position * 0 + low
    return high - abs((position - low) % (2 * (high - low)) - (high - low))


@kernel("GridSample")
@widened
@specialisable
def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Array:
    grid = astype(grid, x.dtype) if is_float(x) else as_float32(grid)
    taps = []
    for axis, size in enumerate(x.shape[2:]):
        low, high = (0.0, size - 1.0) if align_corners else (-0.5, size - 0.5)
        position = low + (grid[..., -1 - axis] + 1) / 2 * (high - low)
        if padding_mode != "reflection":  # further out nothing changes, until the taps are lost in rounding
            position = clip(position, -_BEYOND_REACH, size + _BEYOND_REACH)
        if padding_mode == "reflection":
            found = [(_reflect(pixel, low, high), w) for pixel, w in _taps(_reflect(position, low, high), mode)]
        elif padding_mode == "border":
            found = [(clip(pixel, 0, size - 1), weight) for pixel, weight in _taps(position, mode)]
        else:
            found = _taps(position, mode)
        taps.append(_inside(found, size))
    return astype(_sample(x, taps), x.dtype)


@kernel("DeformConv")
@widened
def deform_conv(
    x: Array,
    weight: Array,
    offset: Array,
    bias: Array = None,
    mask: Array = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    batch, channels, *sizes = x.shape
    window = slide(sizes, weight.shape[2:], strides, dilations, pads)
    rank, images = len(sizes), batch * offset_group
    points = (math.prod(window.kernel), *window.counts)
    offset = offset.reshape((images, points[0], rank, *window.counts))
    steps = np.indices((*window.kernel, *window.counts)).reshape((2, rank, *points))
    taps = []
    for axis, size in enumerate(sizes):
        regular = steps[0, axis] * window.dilations[axis] + steps[1, axis] * window.strides[axis] - window.before[axis]
        taps.append(_inside(_taps(beside(x, regular, x.dtype) + offset[:, :, axis], "linear"), size))
    columns = _sample(x.reshape((images, channels // offset_group, *sizes)), taps)
    if mask is not None:
        columns = columns * mask.reshape((images, 1, *points))
    return filter_columns(columns.reshape((batch, channels, *points)), weight, bias, window.counts, group)


@kernel("RoiAlign", since=16)
@widened
@specialisable
def roi_align(
    x: Array,
    regions: Floats,
    images: Ints,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    xp, bins = namespace(x), (output_height, output_width)
    starts, extents = region_bounds(regions, spatial_scale, coordinate_transformation_mode)
    y = full(x, (len(images), x.shape[1], *bins), 0)
    for region, (image, start, extent) in enumerate(zip(images, starts, extents)):
        axes = (bin_taps(x, *axis, sampling_ratio) for axis in zip(start, extent, bins, x.shape[2:]))
        (rows, near_rows), (columns, near_columns) = axes
        # Each is [channel, row of bins, sample, column of bins, sample].
        terms = [
            x[image][:, row[:, :, None, None], column] * (row_weight[:, :, None, None] * column_weight)
            for (row, row_weight), (column, column_weight) in itertools.product(rows, columns)
        ]
        if not (near := near_rows[:, :, None, None] & near_columns).all():
            terms = [xp.where(beside(x, near), term, 0.0) for term in terms]
        if 0 not in terms[0].shape:
            y[region] = xp.max(xp.stack(terms), axis=(0, 3, 5)) if mode == "max" else xp.mean(sum(terms), axis=(2, 4))
    return y


@kernel("RoiAlign", passes_to=roi_align)
def roi_align_10(x: Array, regions: Floats, images: Ints, **attributes: Setting) -> Array:
    return roi_align(x, regions, images, coordinate_transformation_mode="output_half_pixel", **attributes)


def region_bounds(regions: Floats, scale: float, coordinates: str) -> tuple[Array, Array]:
    """Where each region starts, and how far it extends, in rows and columns."""
    centered = coordinates == "half_pixel"
    corners = np.array(regions, np.float32).reshape(-1, 2, 2)[..., ::-1] * np.float32(scale) - np.float32(centered / 2)
    extents = corners[:, 1] - corners[:, 0]
    return corners[:, 0], extents if centered else np.maximum(extents, 1)


def bin_taps(like: Array, start: Array, extent: Array, bins: int, size: int, samples: int) -> tuple[list[Tap], Array]:
    """Taps of shape [bin, sample] along one axis of a region, and which count: up to a pixel outside the image."""
    samples = samples or max(math.ceil(extent / bins), 0)
    positions = start + extent / bins * (np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / max(samples, 1))
    near = (positions >= -1) & (positions <= size)
    taps = _inside(_taps(positions.clip(0, size - 1), "linear"), size)
    return [(beside(like, pixel), beside(like, weight, like.dtype)) for pixel, weight in taps], near

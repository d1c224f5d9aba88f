"""Joining, pooling and sampling images on torch. On a CPU their channels stay last in memory, as convolutions want."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch.nn import functional

from shapecheck.kernels import movement, pooling, resize, sampling
from shapecheck.kernels.arrays import Array, Floats, Ints, Setting, beside, extreme, specialises
from shapecheck.kernels.on_torch.accelerators import is_accelerated
from shapecheck.kernels.on_torch.repacking import is_at_hand, is_traced
from shapecheck.kernels.windows import Window

_LANES = 8
_FARTHEST = 1 << 10  # images' widths, to which torch is trusted to find a pixel
_MOST_TERMS = 1 << 22  # of RoiAlign's sums at a time
# The ways to pick the nearest pixel that, at a whole scale, repeat each pixel.
_REPEATING = {
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}
_MAX_POOLS = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}


@specialises(movement.concat, "torch")
def concat(*inputs: Array, axis: int = 1) -> Array:
    """Channels stay last in memory if some are. torch would keep them so only if all were, and by every stride."""
    filled = [x for x in inputs if x.numel()] or inputs
    joins_channels = axis == 1 and filled[0].ndim > 2 and is_at_hand(filled[0])
    if joins_channels and any([x.stride(1) == 1 and x.shape[1] >= _LANES for x in filled]):
        return torch.cat([x.movedim(1, -1) for x in filled], -1).movedim(-1, 1)
    return torch.cat(filled, axis)


@specialises(pooling.window_maxima, "torch")
def window_maxima(x: Array, window: Window) -> Array:
    if x.ndim - 2 not in _MAX_POOLS or not x.is_floating_point() or 0 in (*x.shape, *window.counts):
        return NotImplemented
    pads = window.before
    if pads != window.after or any(window.overhang) or any(2 * pad > size for pad, size in zip(pads, window.kernel)):
        x, pads = window.pad(x, extreme(x, highest=False)), (0,) * len(pads)
    return _MAX_POOLS[x.ndim - 2](_channels_last(x), window.kernel, window.strides, pads, window.dilations)


def _channels_last(x: Array) -> Array:
    """torch works on several channels at once only where its strides say that they lie side by side."""
    return x.to(memory_format=torch.channels_last) if x.ndim == 4 and x.shape[1] >= _LANES else x


@specialises(pooling.window_sums, "torch")
def window_sums(x: Array, window: Window) -> Array:
    if x.ndim not in (3, 4) or math.prod(window.dilations) > 1 or 0 in (*x.shape, *window.counts):
        return NotImplemented
    if x.ndim == 3:
        return window.pad(x).unfold(2, *window.kernel, *window.strides).sum(3)
    return functional.avg_pool2d(window.pad(_channels_last(x)), window.kernel, window.strides, divisor_override=1)


@specialises(resize.interpolate, "torch")
def interpolate(x: Array, stretches: list[resize.Stretch], method: resize.Method) -> Array:
    """The usual ways to resize an image, where the scale is exactly the ratio of the sizes."""
    plain = all(s.axis >= 2 and s.new > 1 and s.old > 0 and s.scale == s.new / s.old for s in stretches)
    if not plain or x.ndim != 4 or method.antialias or not x.is_floating_point() or 0 in x.shape:
        return NotImplemented
    sizes = list(x.shape[2:])
    for stretch in stretches:
        sizes[stretch.axis - 2] = stretch.new
    if method.mode == "linear" and method.coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners"):
        if not x.is_meta and not is_traced(x) and not math.isfinite(x.sum()):
            return NotImplemented  # at an edge, torch reads one more pixel with a weight of 0, and so spreads NaN
        corners = method.coordinates == "align_corners"
        return functional.interpolate(_channels_last(x), sizes, mode="bilinear", align_corners=corners)
    picking = (method.coordinates, method.nearest_mode) if method.mode == "nearest" else None
    if picking in _REPEATING and all(s.new in (2 * s.old, 4 * s.old, 8 * s.old) for s in stretches):
        return functional.interpolate(_channels_last(x), sizes)  # there is no rounding in 1 / scale
    if picking != ("asymmetric", "floor"):
        return NotImplemented
    for s in stretches:
        x = x.index_select(s.axis, torch.arange(s.new, device=x.device) * s.old // s.new)
    return x


@specialises(sampling.grid_sample, "torch")
def grid_sample(
    x: Array, grid: Array, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Array:
    """torch spreads a NaN or an infinity otherwise."""
    is_plain = x.ndim == 4 and mode.endswith("linear") and padding_mode != "reflection" and x.dtype == grid.dtype
    if not is_plain or not is_at_hand(x) or not is_at_hand(grid) or not grid.abs().max() < _FARTHEST:
        return NotImplemented
    y = functional.grid_sample(x, grid, "bilinear", padding_mode, bool(align_corners))
    return y if math.isfinite(y.sum()) else NotImplemented


@specialises(sampling.roi_align, "torch")
def roi_align(x: Array, regions: Floats, images: Ints, **attributes: Setting) -> Array:
    if not (is_at_hand(x) or is_accelerated(x)) or not x.numel():
        return NotImplemented
    y = _averaged_regions(x, regions, images, **attributes)
    if y is None or not math.isfinite(y.sum()):  # NumPy runs the general kernel several times as fast
        return beside(x, sampling.roi_align(x.numpy(force=True), regions, images, **attributes))
    return y


def _averaged_regions(
    x: Array,
    regions: Floats,
    images: Ints,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    """Each bin is a weighted sum of whole pixels, which is what embedding_bag computes. None for unusual regions."""
    (batch, channels, *sizes), bins = x.shape, (output_height, output_width)
    starts, extents = sampling.region_bounds(regions, spatial_scale, coordinate_transformation_mode)
    is_usual = len(images) == len(starts) > 0 and 0 <= min(images) <= max(images) < batch and min(bins) > 0
    if mode != "avg" or not is_usual or not np.isfinite([starts, extents]).all() or extents.min() <= 0:
        return None
    samples = (
        np.full(extents.shape, sampling_ratio) if sampling_ratio else np.ceil(extents / np.array(bins, np.float32))
    )
    pixels, y = x.permute(0, 2, 3, 1).contiguous().view(-1, channels), x.new_empty(len(images), *bins, channels)
    for counts in np.unique(samples, axis=0).astype(int).tolist():
        alike, terms = np.flatnonzero((samples == counts).all(1)), 4 * math.prod(counts)
        for some in np.array_split(alike, min(-(-len(alike) * terms * math.prod(bins) // _MOST_TERMS), len(alike))):
            axes = zip(starts[some].T[..., None, None], extents[some].T[..., None, None], bins, sizes, counts)
            (rows, row_shares), (columns, column_shares) = [_bin_terms(x, *axis) for axis in axes]
            rows += beside(x, np.array(images)[some, None, None]) * sizes[0]
            places = rows[:, :, None, :, None] * sizes[1] + columns[:, None, :, None, :]
            shares = row_shares[:, :, None, :, None] * column_shares[:, None, :, None, :]
            sums = functional.embedding_bag(
                places.view(-1, terms), pixels, mode="sum", per_sample_weights=shares.view(-1, terms)
            )
            y[some] = sums.view(len(some), *bins, channels)
    return y.permute(0, 3, 1, 2)


def _bin_terms(x: Array, start: Array, extent: Array, bins: int, size: int, samples: int) -> tuple[Array, Array]:
    """Along one axis, the pixels of [region, bin, term] and their shares of the average."""
    taps, near = sampling.bin_taps(x, start, extent, bins, size, samples)
    shares = [weight * beside(x, near) / samples for _, weight in taps]
    return torch.cat([pixel for pixel, _ in taps], -1), torch.cat(shares, -1)

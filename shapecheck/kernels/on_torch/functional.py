"""Kernels that torch has as one call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import torch
from torch.nn import functional

from shapecheck.kernels import (
    activation,
    arrays,
    elementwise,
    indexing,
    movement,
    normalization,
    ordering,
    pooling,
    resize,
    sampling,
    scatter,
)
from shapecheck.kernels.arrays import Array, Ints, Results, Scalar, Setting, as_index, extreme, specialises
from shapecheck.kernels.on_torch.accelerators import require_inside
from shapecheck.kernels.on_torch.repacking import is_at_hand, is_traced, scalar
from shapecheck.kernels.windows import Window

specialises(elementwise.erf, "torch")(torch.erf)
specialises(activation.relu, "torch")(torch.relu)
specialises(activation.sigmoid, "torch")(torch.sigmoid)
specialises(activation.gelu, "torch")(functional.gelu)
specialises(activation.hard_swish, "torch")(functional.hardswish)

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
_LARGEST_FLOAT32 = torch.finfo(torch.float32).max
_LANES = 8
# The ways to pick the nearest pixel that, at a whole scale, repeat each pixel.
_REPEATING = {
    ("asymmetric", "floor"),
    ("tf_half_pixel_for_nn", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}
_MAX_POOLS = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}


@specialises(elementwise.clip, "torch")
def clip(x: Array, min: Array = None, max: Array = None) -> Array:
    bounds = [bound for bound in (min, max) if bound is not None]
    if not bounds or x.dtype is not torch.float32 or not is_at_hand(x):
        return NotImplemented
    if not all([abs(float(bound)) <= _LARGEST_FLOAT32 for bound in bounds]):
        return NotImplemented
    return x.clamp(*[bound if bound is None else float(bound) for bound in (min, max)])


@specialises(movement.concat, "torch")
def concat(*inputs: Array, axis: int = 1) -> Array:
    """Channels stay last in memory if some are. torch would keep them so only if all were, and by every stride."""
    filled = [x for x in inputs if x.numel()] or inputs
    joins_channels = axis == 1 and filled[0].ndim > 2 and is_at_hand(filled[0])
    if joins_channels and any([x.stride(1) == 1 and x.shape[1] >= _LANES for x in filled]):
        return torch.cat([x.movedim(1, -1) for x in filled], -1).movedim(-1, 1)
    return torch.cat(filled, axis)


@specialises(arrays.padded, "torch")
def padded(x: Array, before: Ints, after: Ints, value: Scalar = 0) -> Array:
    """It keeps the channels last in memory if they are."""
    if is_traced(x) or not any((*before, *after)):
        return NotImplemented
    return torch.constant_pad_nd(x, [amount for pair in zip(before[::-1], after[::-1]) for amount in pair], value)


@specialises(activation.leaky_relu, "torch")
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return functional.leaky_relu(x, alpha)


@specialises(activation.swish, "torch")
def swish(x: Array, *, alpha: float = 1.0) -> Array:
    return functional.silu(x) if alpha == 1 else x * torch.sigmoid(x * alpha)


@specialises(activation.softmax, "torch")
def softmax(x: Array, *, axis: int = -1) -> Array:
    return torch.softmax(x, axis)


@specialises(indexing.gather, "torch")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    """Whole rows, as from an embedding table, are copied quicker than they are indexed."""
    if not indices.ndim and is_traced(x):  # as a subscript, it would have to be read
        return indexing.gather(x, indices[None], axis=axis).squeeze(axis)
    if axis or x.ndim < 2 or not indices.ndim:
        return NotImplemented
    rows = indices.reshape(-1)
    require_inside(x, (rows,))
    return x.index_select(0, torch.where(rows < 0, rows + x.shape[0], rows)).reshape((*indices.shape, *x.shape[1:]))


@specialises(indexing.gather_elements, "torch")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    if not is_at_hand(indices) or indices.amin() < 0:
        return NotImplemented
    return x.gather(axis, as_index(indices))


@specialises(scatter.accumulate, "torch")
def accumulate(x: Array, subscript: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    positions = torch.arange(x.numel(), device=x.device).reshape(x.shape)[subscript]
    x.view(-1).scatter_reduce_(0, positions.reshape(-1), updates.reshape(-1), _REDUCTIONS[reduction])
    return x


@specialises(normalization.standardize, "torch")
def standardize(x: Array, scale: Array, bias: Array, axis: int, epsilon: float) -> Array:
    shape = x.shape[axis:]
    if all(p is None or (p.shape == shape and p.dtype == x.dtype) for p in (scale, bias)):
        return torch.layer_norm(x, shape, scale, bias, epsilon)
    return normalization.affine(torch.layer_norm(x, shape, None, None, epsilon), scale, bias)


@specialises(normalization.unit_power, "torch")
def unit_power(x: Array, axis: int, epsilon: float) -> Array:
    if not x.is_cpu or is_traced(x):
        return torch.rms_norm(x, x.shape[axis:], None, epsilon)
    # On a CPU that call is a longer run of steps than this.
    norm = torch.linalg.vector_norm(x, dim=tuple(range(axis, x.ndim)), keepdim=True)
    return x * torch.addcmul(scalar(epsilon, x.dtype), norm, norm, value=1 / (math.prod(x.shape[axis:]) or 1)).rsqrt_()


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


def _on_numpy(kernel: Callable[..., Results], x: Array, *inputs: Setting, **attributes: Setting) -> Results:
    """For kernels that NumPy runs several times as fast. Only their first input is a tensor."""
    if not is_at_hand(x):
        return NotImplemented
    results = kernel(x.numpy(force=True), *inputs, **attributes)
    return tuple(map(torch.from_numpy, results)) if isinstance(results, tuple) else torch.from_numpy(results)


for _kernel in (ordering.top_k, sampling.roi_align):
    specialises(_kernel, "torch")(functools.partial(_on_numpy, _kernel))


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

"""Kernels that torch has as one call."""

from __future__ import annotations

import functools
import math

import torch
from torch.nn import functional

from shapecheck.kernels import activation, attention, elementwise, indexing, normalization, pooling, resize, scatter
from shapecheck.kernels.arrays import Array, DType, extreme, specialises
from shapecheck.kernels.windows import Window

specialises(elementwise.erf, "torch")(torch.erf)
specialises(activation.relu, "torch")(torch.relu)
specialises(activation.sigmoid, "torch")(torch.sigmoid)
specialises(activation.gelu, "torch")(functional.gelu)

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
_MAX_POOLS = {1: functional.max_pool1d, 2: functional.max_pool2d, 3: functional.max_pool3d}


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
    if axis or x.ndim < 2 or not indices.ndim:
        return NotImplemented
    rows = indices.reshape(-1)
    return x.index_select(0, torch.where(rows < 0, rows + x.shape[0], rows)).reshape((*indices.shape, *x.shape[1:]))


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
    if not x.is_cpu:
        return torch.rms_norm(x, x.shape[axis:], None, epsilon)
    # On a CPU that call is a longer run of steps than this.
    norm = torch.linalg.vector_norm(x, dim=tuple(range(axis, x.ndim)), keepdim=True)
    return x * torch.addcmul(_scalar(epsilon, x.dtype), norm, norm, value=1 / (math.prod(x.shape[axis:]) or 1)).rsqrt_()


@functools.lru_cache(maxsize=64)
def _scalar(number: float, dtype: DType) -> Array:
    return torch.tensor(number, dtype=dtype, device="cpu")


@specialises(attention.attend, "torch")
def attend(
    query: Array,
    key: Array,
    value: Array,
    bias: Array = None,
    *,
    scale: float = 1.0,
    groups: int = 1,
    zeroed: attention.Zeroed = "unattended",
) -> Array:
    if not attention.is_regular(query, key, value, bias, groups):
        return NotImplemented
    if bias is not None and bias.ndim < 4:
        bias = bias[(None,) * (4 - bias.ndim)]
    y = functional.scaled_dot_product_attention(query, key, value, bias, scale=scale, enable_gqa=groups > 1)
    if y.is_meta:
        return y
    # torch gives a row of zeros to a query whose keys are all masked and, without a mask, to one whose scores are NaN.
    lengths = torch.linalg.vector_norm(y, dim=-1)
    if math.isfinite(lengths.log().sum()):
        return y
    zeros_are_due = zeroed != "none" and bias is not None
    return y if zeros_are_due and math.isfinite(lengths.sum() + value.sum()) else NotImplemented


@specialises(pooling.window_maxima, "torch")
def window_maxima(x: Array, window: Window) -> Array:
    if x.ndim - 2 not in _MAX_POOLS or not x.is_floating_point() or 0 in (*x.shape, *window.counts):
        return NotImplemented
    pads = window.before
    if pads != window.after or any(window.overhang) or any(2 * pad > size for pad, size in zip(pads, window.kernel)):
        x, pads = window.pad(x, extreme(x, highest=False)), (0,) * len(pads)
    return _MAX_POOLS[x.ndim - 2](x, window.kernel, window.strides, pads, window.dilations)


@specialises(pooling.window_sums, "torch")
def window_sums(x: Array, window: Window) -> Array:
    if x.ndim != 4 or math.prod(window.dilations) > 1 or 0 in (*x.shape, *window.counts):
        return NotImplemented
    return functional.avg_pool2d(window.pad(x), window.kernel, window.strides, divisor_override=1)


@specialises(resize.interpolate, "torch")
def interpolate(x: Array, stretches: list[resize.Stretch], method: resize.Method) -> Array:
    """The usual ways to resize an image, where the scale is exactly the ratio of the sizes."""
    plain = all(s.axis >= 2 and s.new > 1 and s.old * s.scale == s.new for s in stretches)
    if not plain or x.ndim != 4 or method.antialias or not x.is_floating_point() or 0 in x.shape:
        return NotImplemented
    sizes = list(x.shape[2:])
    for stretch in stretches:
        sizes[stretch.axis - 2] = stretch.new
    if method.mode == "linear" and method.coordinates in ("half_pixel", "pytorch_half_pixel", "align_corners"):
        if not x.is_meta and not math.isfinite(x.sum()):
            return NotImplemented  # at an edge, torch reads one more pixel with a weight of 0, and so spreads NaN
        return functional.interpolate(x, sizes, mode="bilinear", align_corners=method.coordinates == "align_corners")
    doubling = all(stretch.scale in (2, 4, 8) for stretch in stretches)  # no rounding in 1 / scale
    if doubling and (method.mode, method.coordinates, method.nearest_mode) == ("nearest", "asymmetric", "floor"):
        return functional.interpolate(x, sizes)
    return NotImplemented

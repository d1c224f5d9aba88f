"""8-bit products on a CPU, where the weights are a model's own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import torch

from shapecheck.kernels import integer_products, quantization
from shapecheck.kernels.arrays import EXACT_IN_FLOAT32, Array, Setting, specialises
from shapecheck.kernels.on_torch import bags, onednn_int8
from shapecheck.kernels.on_torch.convolutions import windowed
from shapecheck.kernels.on_torch.onednn import POST_OPS, PostOp, finished
from shapecheck.kernels.on_torch.onednn_int8 import Ending
from shapecheck.kernels.on_torch.quantizers import BYTES, extremes, is_for_all, zero_of
from shapecheck.kernels.on_torch.repacking import is_at_hand, planned, repacked, scalar

_CHUNK = 1024  # filters that are summed at a time

Product: TypeAlias = Callable[[Array, int, Ending], Array]  # of uint8 and their zero point
Plan: TypeAlias = Callable[..., Product | None]


def _prepared(
    plan: Plan, x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array, window: dict[str, Setting]
) -> tuple[Product, Array, int] | None:
    """The product, and x as it takes it."""
    if not onednn_int8.IS_USABLE or x.dtype not in BYTES or not is_at_hand(x) or not is_for_all(x_zero_point):
        return None
    zero = zero_of(x_zero_point) + 128 * (x.dtype is torch.int8)
    if not (product := planned(plan, x, (weight, w_zero_point), zero != 0, window)):
        return None
    return product, x if x.dtype is torch.uint8 else x.view(torch.uint8) ^ scalar(128, torch.uint8), zero


def _suits_matrix(x: Array, weight: Array) -> bool:
    return weight.dtype in BYTES and is_at_hand(weight) and weight.ndim == 2 and x.shape[-1] == len(weight)


def _plan_matrix(x: Array, weight: Array, w_zero_point: Array, has_zero: bool, window: object) -> Product | None:
    weights = repacked(onednn_int8.pack_matrix, (weight, w_zero_point), has_zero) if _suits_matrix(x, weight) else None
    return weights.multiply if weights else None


def _plan_convolution(
    x: Array, weight: Array, w_zero_point: Array, has_zero: bool, settings: dict[str, Setting]
) -> Product | None:
    group = settings.get("group", 1)
    is_regular = x.ndim in (3, 4) and x.shape[1] == weight.shape[1] * group
    if not is_regular or weight.dtype not in BYTES or not is_at_hand(weight):
        return None
    seen, window = windowed(x, weight, settings)
    if 0 in window.counts:
        return None
    read, flat = (..., *[slice(-size, None) for size in seen.shape[2:]]), 4 - x.ndim
    is_direct = window.before == window.after and seen.shape == x.shape
    pads, shape = (window.before, x.shape) if is_direct else ((0,) * len(window.before), window.pad(seen).shape)
    geometry = (1,) * flat + window.strides, (0,) * flat + pads, (1,) * flat + window.dilations, group
    filters = repacked(onednn_int8.Filters, (weight, w_zero_point), geometry, has_zero)
    if not (weights := filters and filters.for_image(shape)):
        return None
    convolve = weights.convolve
    return convolve if is_direct else lambda x, zero, end: convolve(window.pad(x[read], zero), zero, end)


def _bounds(weight: Array, zero_point: Array, axis: int) -> tuple[int, int]:
    """For each step of x, what a filter's sum can reach, and what x's zero point can shift it by."""
    filters = onednn_int8.less_zero_points(weight, zero_point, axis).movedim(axis, 0)
    pieces = filters.reshape(*filters.shape[:2], -1).split(_CHUNK)
    reach = max([int(some.abs().sum((1, 2)).max()) for some in pieces])
    return reach, max([int(some.sum(1).abs().sum(1).max()) for some in pieces])


def _as_floats(bias: Array) -> tuple[Array, float]:
    """And its greatest magnitude."""
    floats = bias.to(torch.float32, memory_format=torch.contiguous_format)
    return floats, floats.abs().max().item()


def _sums(
    plan: Plan, x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array, bias: Array, **window: Setting
) -> Array:
    """oneDNN gives float32, and takes x's zero point off in that. Sums that it may have rounded are left alone."""
    prepared, axis = _prepared(plan, x, weight, x_zero_point, w_zero_point, window), int(plan is _plan_matrix)
    if not prepared or not (bounds := repacked(_bounds, (weight, w_zero_point), axis)):
        return NotImplemented
    (product, x, zero), (reach, drift) = prepared, bounds
    bias, peak = (None, 0) if bias is None else repacked(_as_floats, (bias,)) or _as_floats(bias)
    if bias is None or bias.shape == (weight.shape[axis],):
        y = product(x, zero, Ending(bias=bias))
    else:  # QGemm's may have any shape
        y = product(x, zero, Ending()).add_(bias)
    room = EXACT_IN_FLOAT32 - peak
    is_exact = 255 * reach < room or max(map(abs, extremes(y))) + zero * drift < room / 2
    return y if is_exact else NotImplemented


@specialises(quantization.matmul_sums, "torch")
def matmul_sums(a: Array, b: Array, a_zero_point: Array, b_zero_point: Array, bias: Array = None) -> Array:
    return _sums(_plan_matrix, a, b, a_zero_point, b_zero_point, bias)


@specialises(quantization.conv_sums, "torch")
def conv_sums(
    x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array, bias: Array = None, **window: Setting
) -> Array:
    return _sums(_plan_convolution, x, weight, x_zero_point, w_zero_point, bias, **window)


def _table_for_a_row(x: Array, weight: Array, w_scale: Array, w_zero_point: Array) -> bags.Table | None:
    """For a decoder's step, where oneDNN's set-up takes as long as its product."""
    if not bags.HAS_BAGS or x.dtype not in BYTES or x.numel() != x.shape[-1] or not _suits_matrix(x, weight):
        return None
    return repacked(_as_table, (weight, w_scale, w_zero_point))


def _as_table(weight: Array, scale: Array, zero_point: Array) -> bags.Table:
    if zero_point is None and weight.dtype == torch.uint8:  # the table would take it for mid-range
        zero_point = weight.new_zeros(())
    return bags.as_table(weight, scale, zero_point, len(weight), 8)


def _fused(plan: Plan) -> Callable[..., Array]:
    def apply(
        x: Array,
        weight: Array,
        bias: Array,
        residual: Array,
        x_scale: Array,
        w_scale: Array,
        x_zero_point: Array = None,
        w_zero_point: Array = None,
        y_scale: Array = None,
        y_zero_point: Array = None,
        *,
        activation: str = "",
        **window: Setting,
    ) -> Array:
        if not is_at_hand(x) or not math.isfinite(scale := x_scale.item()):
            return NotImplemented
        if plan is _plan_matrix and (table := planned(_table_for_a_row, x, (weight, w_scale, w_zero_point))):
            y = table.times(x.float().contiguous().sub_(scalar(zero_of(x_zero_point))))
            y = y.mul_(scale) if bias is None else torch.add(bias, y, alpha=scale)
            y = finished(y, residual, activation)
            return integer_products.requantized(y, y_scale, y_zero_point)
        if not (prepared := _prepared(plan, x, weight, x_zero_point, w_zero_point, window)):
            return NotImplemented
        product, x, x_zero = prepared
        gains = scale, w_scale.contiguous(), None if bias is None else bias.contiguous()
        post_op = None if residual is not None else _post_op(activation, plan is _plan_matrix, y_scale is not None)
        zero, dtype = zero_of(y_zero_point), torch.uint8 if y_zero_point is None else y_zero_point.dtype
        if post_op is None:
            y = finished(product(x, x_zero, Ending(*gains)), residual, activation)
        elif y_scale is None or zero % 2 or not onednn_int8.gives(dtype):  # an odd zero point would move its ties
            y = product(x, x_zero, Ending(*gains, post_op))
        else:
            return product(x, x_zero, Ending(*gains, post_op, y_scale.item(), zero, dtype))
        return integer_products.requantized(y, y_scale, y_zero_point)

    return apply


def _post_op(activation: str, is_matrix: bool, is_quantized: bool) -> PostOp | None:
    """oneDNN's Relu turns NaN into 0, so it is for results that are quantized. Only its matrix product has Gelu."""
    if activation == "relu" and is_quantized:
        return "relu", [], ""
    if activation in ("gelu", "gelu_tanh") and is_matrix and not onednn_int8.saturates():
        return POST_OPS[activation]
    return None if activation else POST_OPS[""]


specialises(integer_products.integer_dense, "torch")(_fused(_plan_matrix))
specialises(integer_products.integer_conv, "torch")(_fused(_plan_convolution))

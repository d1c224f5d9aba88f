"""8-bit products by oneDNN, where the weights are a model's own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from shapecheck.kernels import integer_products, linear, quantization
from shapecheck.kernels.arrays import EXACT_IN_FLOAT32, Array, Setting, on_axis, specialises
from shapecheck.kernels.convolution import windowed
from shapecheck.kernels.on_torch import onednn_int8
from shapecheck.kernels.on_torch.onednn_int8 import NO_POST_OP, Ending, PostOp, Weights
from shapecheck.kernels.on_torch.quantizers import BYTES, is_for_all, zero_of
from shapecheck.kernels.on_torch.repacking import is_at_hand, repacked

# oneDNN's Relu turns NaN into 0, so it is for results that are quantized. Only its matrix product has Gelu.
_RELU: dict[str, PostOp] = {"relu": ("relu", [], "")}
_GELUS: dict[str, PostOp] = {"gelu": ("gelu", [], "none"), "gelu_tanh": ("gelu", [], "tanh")}
_CHUNK = 1024  # filters that are summed at a time


class _Product(NamedTuple):
    """One that oneDNN can compute."""

    x: Array
    zero: int
    weights: Weights
    is_convolution: bool

    def ended(self, end: Ending) -> Array:
        return (self.weights.convolve if self.is_convolution else self.weights.multiply)(self.x, self.zero, end)


def _suits(x: Array, weight: Array, x_zero_point: Array) -> bool:
    are_bytes = x.dtype in BYTES and weight.dtype in BYTES
    return onednn_int8.IS_USABLE and are_bytes and is_at_hand(x) and is_at_hand(weight) and is_for_all(x_zero_point)


def _unsigned(x: Array, zero_point: Array) -> tuple[Array, int]:
    zero = zero_of(zero_point)
    return (x, zero) if x.dtype == torch.uint8 else (x.view(torch.uint8) ^ 128, zero + 128)


def _matrix_product(x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array) -> _Product | None:
    if weight.ndim != 2 or not _suits(x, weight, x_zero_point) or x.shape[-1] != weight.shape[0]:
        return None
    x, zero = _unsigned(x, x_zero_point)
    weights = repacked(onednn_int8.pack_matrix, (weight, w_zero_point), zero != 0)
    return _Product(x, zero, weights, False) if weights else None


def _convolution(
    x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array, *, group: int = 1, **settings: Setting
) -> _Product | None:
    if x.ndim not in (3, 4) or not _suits(x, weight, x_zero_point) or x.shape[1] != weight.shape[1] * group:
        return None
    x, window = windowed(x, weight, **settings)
    if 0 in window.counts:
        return None
    (x, zero), pads, flat = _unsigned(x, x_zero_point), window.before, 4 - x.ndim
    if pads != window.after:
        x, pads = window.pad(x, zero), (0,) * len(pads)
    geometry = (1,) * flat + window.strides, (0,) * flat + pads, (1,) * flat + window.dilations, group
    filters = repacked(onednn_int8.Filters, (weight, w_zero_point), geometry, zero != 0)
    weights = filters.for_image(x.shape) if filters else None
    return _Product(x, zero, weights, True) if weights else None


def _bounds(weight: Array, zero_point: Array, axis: int) -> tuple[int, int]:
    """For each step of x, what a filter's sum can reach, and what x's zero point can shift it by."""
    filters = onednn_int8.less_zero_points(weight, zero_point, axis).movedim(axis, 0)
    pieces = filters.reshape(*filters.shape[:2], -1).split(_CHUNK)
    reach = max([int(some.abs().sum((1, 2)).max()) for some in pieces])
    return reach, max([int(some.sum(1).abs().sum(1).max()) for some in pieces])


def _sums(product: _Product | None, weight: Array, w_zero_point: Array, bias: Array) -> Array:
    """oneDNN gives float32, and takes x's zero point off in that. Sums that it may have rounded are left alone."""
    if not product or not (bounds := repacked(_bounds, (weight, w_zero_point), int(not product.is_convolution))):
        return NotImplemented
    y, (reach, drift), room = product.ended(Ending()), bounds, EXACT_IN_FLOAT32
    if bias is not None:
        shifts = bias.float()
        y += on_axis(shifts, 1, y.ndim) if product.is_convolution else shifts
        room -= shifts.abs_().max().item()
    is_exact = 255 * reach < room or max(-y.amin(), y.amax()) + product.zero * drift < room / 2
    return y if is_exact else NotImplemented


@specialises(quantization.matmul_sums, "torch")
def matmul_sums(a: Array, b: Array, a_zero_point: Array, b_zero_point: Array, bias: Array = None) -> Array:
    return _sums(_matrix_product(a, b, a_zero_point, b_zero_point), b, b_zero_point, bias)


@specialises(quantization.conv_sums, "torch")
def conv_sums(
    x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array, bias: Array = None, **window: Setting
) -> Array:
    return _sums(_convolution(x, weight, x_zero_point, w_zero_point, **window), weight, w_zero_point, bias)


def _fused(prepare: Callable[..., _Product | None]) -> Callable[..., Array]:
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
        product = prepare(x, weight, x_zero_point, w_zero_point, **window)
        if not product or not math.isfinite(scale := x_scale.item()):
            return NotImplemented
        gains = scale, w_scale.contiguous(), None if bias is None else bias.contiguous()
        inside = {"": NO_POST_OP, **({} if y_scale is None else _RELU), **({} if product.weights.geometry else _GELUS)}
        if residual is not None or activation not in inside:
            y = linear.finish(product.ended(Ending(*gains)), None, residual, activation)
        elif y_scale is None or (zero := zero_of(y_zero_point)) % 2:  # it adds that before it rounds, which moves ties
            y = product.ended(Ending(*gains, inside[activation]))
        else:
            dtype = torch.uint8 if y_zero_point is None else y_zero_point.dtype
            return product.ended(Ending(*gains, inside[activation], y_scale.item(), zero, dtype))
        return integer_products.requantized(y, y_scale, y_zero_point)

    return apply


specialises(integer_products.integer_dense, "torch")(_fused(_matrix_product))
specialises(integer_products.integer_conv, "torch")(_fused(_convolution))

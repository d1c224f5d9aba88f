"""8-bit products on x86, by oneDNN, which sums in int32.

It multiplies unsigned by signed bytes that have no zero point. Without VNNI it also adds each two neighbouring products
in 16 bits, and saturates. So input channels whose weights are too large for either are repeated, each copy with a
share of the weights. That keeps the sums exact, and most models have few such channels.
"""

from __future__ import annotations

import functools
import math
from typing import Any, TypeAlias

import attrs
import torch
from torch.nn import functional

from shapecheck.kernels import integer_products, linear, quantization
from shapecheck.kernels.arrays import Array, DType, Setting, on_axis, padded, specialises
from shapecheck.kernels.convolution import windowed
from shapecheck.kernels.on_torch.quantizers import BYTES, is_for_all, zero_of
from shapecheck.kernels.on_torch.repacking import HAS_X86_VECTORS, is_at_hand, repacked
from shapecheck.kernels.windows import Sizes

Geometry: TypeAlias = tuple[Sizes, Sizes, Sizes, int]  # strides, pads, dilations and groups
PostOp: TypeAlias = tuple[str, list[float], str]  # an activation's name, parameters and algorithm

_ONEDNN: Any = torch.ops.onednn
# Elsewhere oneDNN may have nothing but its slow reference code.
_IS_USABLE = torch.backends.mkldnn.is_available() and HAS_X86_VECTORS and hasattr(_ONEDNN, "qconv2d_pointwise")
_QUAD = 4  # channels that oneDNN multiplies in one step
_LARGEST_PAIR = 2**15 // 255  # of two weights' sum, at which their products with any bytes fit in an int16
_CHUNK = 256  # filters that are summed at a time
_POINTWISE: Geometry = ((1, 1), (0, 0), (1, 1), 1)
_NO_POST_OP: PostOp = ("none", [], "")
# Its Relu turns NaN into 0, so it is for results that are quantized. Only its matrix product has Gelu.
_RELU: dict[str, PostOp] = {"relu": ("relu", [], "")}
_GELUS: dict[str, PostOp] = {"gelu": ("gelu", [], "none"), "gelu_tanh": ("gelu", [], "tanh")}
_ONE, _ZERO = torch.ones(1, dtype=torch.float32, device="cpu"), torch.zeros(1, dtype=torch.int64, device="cpu")


@attrs.frozen
class _Bounds:
    """For each step of x, what a filter's sum can reach, and what x's zero point can shift it by."""

    reach: int = 0
    drift: int = 0


@attrs.frozen(eq=False)
class _Filters:
    """Weights as oneDNN takes them."""

    packed: Array
    geometry: Geometry | None  # None for a matrix product
    quads: Array  # which quads of x's channels they go with, or None for each once
    bounds: _Bounds


@attrs.frozen(eq=False)
class _Ending:
    """What oneDNN does to the sums."""

    x_scale: float = 1.0
    w_scale: Array = _ONE
    bias: Array = None
    post_op: PostOp = _NO_POST_OP
    y_scale: float = 1.0
    y_zero: int = 0
    dtype: DType = torch.float32


_SUMS = _Ending()


@functools.cache
def saturates() -> bool:
    """It is tried, because oneDNN can be held to fewer instructions than the processor has."""
    x, weight = (torch.full((64, 64), n, dtype=t, device="cpu") for n, t in ((255, torch.uint8), (127, torch.int8)))
    trials = (_Filters(_prepacked(weight, None, 1), None, None, _Bounds()), _as_pointwise(weight, None, _Bounds()))
    return any([(_multiplied(x, 1, filters, _SUMS) != 64 * 254 * 127).any() for filters in trials])


def _overflowing(quads: Array, *, in_pairs: bool) -> Array:
    """Which quads of channels, in weights of [filter, quad, 4, tap], oneDNN cannot take."""
    is_over = (quads.amax((0, 2, 3)) > 127) | (quads.amin((0, 2, 3)) < -128)
    if in_pairs:
        is_over |= (quads[:, :, ::2] + quads[:, :, 1::2]).abs_().amax((0, 2, 3)) > _LARGEST_PAIR
    return is_over


def _shared_out(steps: Array, *, in_pairs: bool) -> tuple[Array, Array]:
    """Weights of [filter, channel, ...] as int8 that oneDNN can take, and the quads of channels that they go with."""
    count, channels, *taps = steps.shape
    quads = padded(steps.reshape((count, channels, -1)), [0, 0], [-channels % _QUAD, 0]).unflatten(1, (-1, _QUAD))
    sources = torch.arange(quads.shape[1], device="cpu")
    while len(over := _overflowing(quads, in_pairs=in_pairs).nonzero()[:, 0]):
        halves = quads.index_select(1, over) >> 1
        quads, sources = torch.cat([quads.index_add_(1, over, -halves), halves], 1), torch.cat([sources, sources[over]])
    return quads.to(torch.int8).reshape((count, -1, *taps)), None if len(sources) * _QUAD == channels else sources


def _prepacked(weight: Array, geometry: Geometry | None, x_zero: int) -> Array:
    if geometry is None:
        return _ONEDNN.qlinear_prepack(weight.contiguous(), None)
    return _ONEDNN.qconv_prepack(weight.contiguous(), _ONE, 1.0, x_zero, *geometry, None)


def _as_pointwise(weight: Array, quads: Array, bounds: _Bounds) -> _Filters:
    return _Filters(_prepacked(weight[:, :, None, None], _POINTWISE, 1), _POINTWISE, quads, bounds)


def _steps(weight: Array, zero_point: Array) -> tuple[Array, _Bounds]:
    """Weights of [filter, channel, ...] less their zero points."""
    steps = weight.to(torch.int16, memory_format=torch.contiguous_format)
    if zero_point is not None:
        steps -= on_axis(zero_point, 0, steps.ndim)
    pieces = steps.reshape((*steps.shape[:2], -1)).split(_CHUNK)
    reach = max([int(some.abs().sum((1, 2), dtype=torch.int32).max()) for some in pieces])
    return steps, _Bounds(reach, max([int(some.sum(1, dtype=torch.int32).abs().sum(1).max()) for some in pieces]))


def _pack_matrix(weight: Array, zero_point: Array) -> _Filters:
    steps, bounds = _steps(weight.T, zero_point)
    shares, quads = _shared_out(steps, in_pairs=saturates())
    if saturates():  # its matrix product may cut the channels anywhere, and so pair them otherwise
        return _as_pointwise(shares, quads, bounds)
    return _Filters(_prepacked(shares, None, 1), None, quads, bounds)


def _pack_filters(weight: Array, zero_point: Array, geometry: Geometry, has_x_zero: bool) -> _Filters | None:
    steps, bounds = _steps(weight if weight.ndim == 4 else weight[:, :, None], zero_point)
    groups = geometry[-1]
    is_depthwise = groups > 1 and steps.shape[:2] == (groups, 1)  # which it multiplies in 32 bits
    shares, quads = _shared_out(
        steps.flatten(1)[:, None] if is_depthwise else steps, in_pairs=saturates() > is_depthwise
    )
    if is_depthwise and len(quads) == 1:
        shares, quads = steps.to(torch.int8), None
    elif groups > 1 and (quads is not None or len(steps) // groups % _QUAD):
        return None
    return _Filters(_prepacked(shares, geometry, has_x_zero), geometry, quads, bounds)


def _unsigned(x: Array, zero_point: Array) -> tuple[Array, int]:
    zero = zero_of(zero_point)
    return (x, zero) if x.dtype == torch.uint8 else (x.view(torch.uint8) ^ 128, zero + 128)


def _with_quads(x: Array, quads: Array) -> Array:
    """The channels are x's last axis. They are moved as floats, for which alone torch has a quick loop."""
    if quads is None:
        return x
    if x.shape[-1] % _QUAD or x.storage_offset() % _QUAD:
        x = functional.pad(x, (0, -x.shape[-1] % _QUAD))
    floats = x.contiguous().view(-1).view(torch.float32).view((-1, x.shape[-1] // _QUAD))
    return floats.index_select(1, quads).view(torch.uint8).view((*x.shape[:-1], -1))


def _called(x: Array, zero: int, filters: _Filters, end: _Ending) -> Array:
    call = _ONEDNN.qconv2d_pointwise.default if filters.geometry else _ONEDNN.qlinear_pointwise.default
    operands = (x, end.x_scale, zero, filters.packed, end.w_scale, _ZERO, end.bias)
    return call(*operands, *filters.geometry or (), end.y_scale, end.y_zero, end.dtype, *end.post_op)


def _multiplied(x: Array, zero: int, filters: _Filters, end: _Ending) -> Array:
    rows = _with_quads(x, filters.quads).contiguous()
    if filters.geometry is None:
        return _called(rows.view((-1, rows.shape[-1])), zero, filters, end).view((*x.shape[:-1], -1))
    image = rows.view((1, 1, -1, rows.shape[-1])).permute(0, 3, 1, 2)
    return _called(image, zero, filters, end).permute(0, 2, 3, 1).reshape((*x.shape[:-1], -1))


def _convolved(x: Array, zero: int, filters: _Filters, end: _Ending) -> Array:
    """The result keeps its channels last in memory."""
    if x.ndim == 3:
        return _convolved(x[:, :, None], zero, filters, end)[:, :, 0]
    if filters.quads is not None:
        x = _with_quads(x.permute(0, 2, 3, 1), filters.quads).permute(0, 3, 1, 2)
    return _called(x.contiguous(memory_format=torch.channels_last), zero, filters, end)


@attrs.frozen(eq=False)
class _Product:
    """One that oneDNN can compute."""

    x: Array
    zero: int
    filters: _Filters
    axis: int  # of the result, along which the filters lie: -1, or 1 in a convolution

    def ended(self, end: _Ending) -> Array:
        return (_multiplied if self.axis < 0 else _convolved)(self.x, self.zero, self.filters, end)


def _suits(x: Array, weight: Array, x_zero_point: Array) -> bool:
    are_bytes = x.dtype in BYTES and weight.dtype in BYTES
    return _IS_USABLE and are_bytes and is_at_hand(x) and is_at_hand(weight) and is_for_all(x_zero_point)


def _matrix_product(x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array) -> _Product | None:
    if weight.ndim != 2 or not _suits(x, weight, x_zero_point) or x.shape[-1] != weight.shape[0]:
        return None
    filters = repacked(_pack_matrix, (weight, w_zero_point))
    return _Product(*_unsigned(x, x_zero_point), filters, -1) if filters else None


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
    filters = repacked(_pack_filters, (weight, w_zero_point), geometry, zero != 0)
    return _Product(x, zero, filters, 1) if filters else None


def _sums(product: _Product | None, bias: Array) -> Array:
    """oneDNN gives float32, and takes x's zero point off in that. Sums that it may have rounded are left alone."""
    if product is None:
        return NotImplemented
    y, bounds = product.ended(_SUMS), product.filters.bounds
    room = quantization.EXACT_IN_FLOAT32
    if bias is not None:
        shifts = bias.float()
        y += shifts if product.axis < 0 else on_axis(shifts, 1, y.ndim)
        room -= shifts.abs_().max().item()
    if 255 * bounds.reach < room:
        return y
    return y if max(-y.amin(), y.amax()) + product.zero * bounds.drift < room / 2 else NotImplemented


def _finished(product: _Product | None, operands: tuple[Array, ...], activation: str) -> Array:
    bias, residual, x_scale, w_scale, y_scale, y_zero_point = operands
    if product is None or not math.isfinite(scale := x_scale.item()):
        return NotImplemented
    gains = scale, w_scale.contiguous(), None if bias is None else bias.contiguous()
    inside = {"": _NO_POST_OP, **({} if y_scale is None else _RELU), **({} if product.filters.geometry else _GELUS)}
    if residual is not None or activation not in inside:
        y = linear.finish(product.ended(_Ending(*gains)), None, residual, activation)
    elif y_scale is None or (zero := zero_of(y_zero_point)) % 2:  # it adds that before it rounds, which moves ties
        y = product.ended(_Ending(*gains, inside[activation]))
    else:
        dtype = torch.uint8 if y_zero_point is None else y_zero_point.dtype
        return product.ended(_Ending(*gains, inside[activation], y_scale.item(), zero, dtype))
    return integer_products.requantized(y, y_scale, y_zero_point)


@specialises(quantization.matmul_sums, "torch")
def matmul_sums(a: Array, b: Array, a_zero_point: Array, b_zero_point: Array, bias: Array = None) -> Array:
    return _sums(_matrix_product(a, b, a_zero_point, b_zero_point), bias)


@specialises(quantization.conv_sums, "torch")
def conv_sums(
    x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array, bias: Array = None, **window: Setting
) -> Array:
    return _sums(_convolution(x, weight, x_zero_point, w_zero_point, **window), bias)


def _fused(prepare: Any) -> Any:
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
        return _finished(product, (bias, residual, x_scale, w_scale, y_scale, y_zero_point), activation)

    return apply


specialises(integer_products.integer_dense, "torch")(_fused(_matrix_product))
specialises(integer_products.integer_conv, "torch")(_fused(_convolution))

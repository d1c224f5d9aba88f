"""Linear quantization, and products of quantized tensors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import ml_dtypes
import numpy as np

from shapecheck.graph import dtypes
from shapecheck.kernels.arrays import (
    EXACT_IN_FLOAT32,
    Array,
    DType,
    Setting,
    arange,
    as_float32,
    astype,
    beside,
    full,
    is_float,
    is_numpy,
    namespace,
    on_axis,
    specialisable,
)
from shapecheck.kernels.casting import cast, dtype_for
from shapecheck.kernels.convolution import columns_of, conv, windowed
from shapecheck.kernels.devices import divided, is_on_cpu
from shapecheck.kernels.elementwise import clip
from shapecheck.kernels.indexing import gather
from shapecheck.kernels.linear import matmul
from shapecheck.kernels.registry import MICROSOFT, kernel

_BAND = 2048  # columns of a matrix that are floats at one time


def is_single(parameter: Array) -> bool:
    return math.prod(parameter.shape) == 1


def per_element(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or zero point, given for the tensor, an axis or blocks, shaped to broadcast against x."""
    if is_single(parameter):
        return parameter.reshape(())
    if block_size:
        return gather(parameter, arange(x, x.shape[axis]) // block_size, axis=axis)
    return on_axis(parameter, axis, x.ndim) if parameter.ndim == 1 else parameter


def centered(x: Array, zero_point: Array, axis: int, block_size: int = 0) -> Array:
    wide = as_float32(x)
    if zero_point is None:
        return wide
    offsets = as_float32(per_element(zero_point, x, axis, block_size))
    if wide is x or offsets.ndim:
        return wide - offsets
    wide -= offsets
    return wide


@specialisable
def saturated(steps: Array, zero_point: Array, dtype: DType) -> Array:
    """Round to even, shift by the zero point and clamp to an integer type. It may write to `steps`."""
    xp = namespace(steps)
    limits = (ml_dtypes if is_numpy(steps) else xp).iinfo(dtype)  # NumPy's own does not know the 2- and 4-bit types
    steps = xp.round(steps)
    if zero_point is not None:
        steps += astype(zero_point, steps.dtype)
    return astype(steps.clip(limits.min, limits.max), dtype)


@kernel("QuantizeLinear", domain=MICROSOFT)
@kernel("QuantizeLinear")
@specialisable
def quantize(
    x: Array,
    scale: Array,
    zero_point: Array = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    xp = namespace(x)
    dtype = dtype_for(x, output_dtype) if output_dtype else xp.uint8 if zero_point is None else zero_point.dtype
    division = dtype_for(x, precision) if precision else scale.dtype if scale.dtype.itemsize == 2 else xp.float32
    steps = as_float32(astype(x, division) / astype(per_element(scale, x, axis, block_size), division))
    if zero_point is not None:
        zero_point = per_element(zero_point, x, axis, block_size)
    if not is_float(beside(x, 0, dtype)):
        return saturated(steps, zero_point, dtype)
    if zero_point is not None:
        steps = steps + as_float32(zero_point)
    return cast(steps, to=dtypes.from_numpy(np.dtype(dtype)), saturate=saturate)


@kernel("DequantizeLinear", domain=MICROSOFT)
@kernel("DequantizeLinear")
@specialisable
def dequantize(
    x: Array, scale: Array, zero_point: Array = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Array:
    y = centered(x, zero_point, axis, block_size) * as_float32(per_element(scale, x, axis, block_size))
    return astype(y, dtype_for(x, output_dtype) if output_dtype else scale.dtype)


@kernel("DynamicQuantizeLinear")
@specialisable
def dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    xp = namespace(x)
    seen = full(x, [1], 0) if 0 in x.shape else x
    low, high = clip(xp.min(seen), None, 0), clip(xp.max(seen), 0)
    scale = as_float32(xp.where(high == low, 1.0, divided(high - low, 255)))
    zero_point = saturated(-low / scale, None, xp.uint8)
    return saturated(x / scale, zero_point, xp.uint8), scale, zero_point


def _exact_terms(weight: Array, zero_point: Array) -> int:
    """How many products of centered bytes float32 sums exactly. Only floats have fast matrix products in NumPy."""
    is_symmetric = zero_point is None and weight.dtype == namespace(weight).int8
    return EXACT_IN_FLOAT32 // (255 * (128 if is_symmetric else 255))


def _spans(length: int, most: int) -> list[slice]:
    """The fewest even pieces, and one even of nothing."""
    count = max(-(-length // most), 1)
    return [slice(length * index // count, length * (index + 1) // count) for index in range(count)]


def _total(parts: Iterator[Array], bias: Array) -> Array:
    """Of whole numbers: in int32, unless there is nothing to add."""
    total = next(parts)
    for part in itertools.chain(parts, [] if bias is None else [bias]):
        total = astype(total, namespace(part).int32) + astype(part, namespace(part).int32)
    return total


@specialisable
def matmul_sums(a: Array, b: Array, a_zero_point: Array, b_zero_point: Array, bias: Array = None) -> Array:
    """The exact product plus an integer bias, as new int32s or as floats. b is made floats a piece at a time."""
    if b.ndim == 1:
        return matmul_sums(a, b[:, None], a_zero_point, b_zero_point, bias)[..., 0]
    xp, a = namespace(a), centered(a, a_zero_point, -2)
    depths, bands = _spans(b.shape[-2], _exact_terms(b, b_zero_point)), []
    for columns in _spans(b.shape[-1], _BAND):
        zero = b_zero_point if b_zero_point is None or is_single(b_zero_point) else b_zero_point[..., columns]
        bands.append(_total((matmul(a[..., k], centered(b[..., k, columns], zero, -1)) for k in depths), None))
    return _total(iter([xp.concat(bands, axis=-1) if bands[1:] else bands[0]]), bias)


@specialisable
def conv_sums(
    x: Array, weight: Array, x_zero_point: Array, w_zero_point: Array, bias: Array = None, **window: Setting
) -> Array:
    """The exact convolution plus an integer bias for each filter, as new int32s or as floats."""
    terms, bias = _exact_terms(weight, w_zero_point), None if bias is None else on_axis(bias, 1, x.ndim)
    x, weight = centered(x, x_zero_point, 1), centered(weight, w_zero_point, 0)
    return _total((_by_channels if is_on_cpu(x) else _by_products)(x, weight, terms, **window), bias)


def _by_channels(x: Array, weight: Array, terms: int, **window: Setting) -> Iterator[Array]:
    """Parts of a convolution, each of so many terms at most."""
    xp, channels = namespace(x), terms // max(math.prod(weight.shape[2:]), 1)
    if channels >= weight.shape[1]:
        operands = [(x, weight)]
    elif channels and window.get("group", 1) == 1:
        operands = [(x[:, some], weight[:, some]) for some in _spans(weight.shape[1], channels)]
    else:
        operands = [(astype(x, xp.float64), astype(weight, xp.float64))]
    parts = (conv(*pair, **window) for pair in operands)
    return parts if is_numpy(x) else map(xp.round, parts)  # torch may use a transform, which leaves small errors


def _by_products(x: Array, weight: Array, terms: int, *, group: int = 1, **settings: Setting) -> Iterator[Array]:
    """The same as matrix products. cuDNN chooses among transforms, and not all are exact to a whole step."""
    x, window = windowed(x, weight, **settings)
    (batch, count), depth = (x.shape[0], weight.shape[0]), math.prod(weight.shape[1:])
    filters = weight.reshape((group, count // group, depth))
    columns = columns_of(x, window).reshape((batch, group, depth, math.prod(window.counts)))
    for some in _spans(depth, terms):
        yield (filters[..., some] @ columns[:, :, some]).reshape((batch, count, *window.counts))


@kernel("MatMulInteger")
def matmul_integer(a: Array, b: Array, a_zero_point: Array = None, b_zero_point: Array = None) -> Array:
    return astype(matmul_sums(a, b, a_zero_point, b_zero_point), namespace(a).int32)


@kernel("ConvInteger", passes_to=conv)
def conv_integer(
    x: Array, weight: Array, x_zero_point: Array = None, w_zero_point: Array = None, **window: Setting
) -> Array:
    return astype(conv_sums(x, weight, x_zero_point, w_zero_point, **window), namespace(x).int32)


@kernel("QLinearMatMul")
def qlinear_matmul(
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
) -> Array:
    if is_float(a) or is_float(b):
        total = matmul(centered(a, a_zero_point, -2), centered(b, b_zero_point, -1))
    else:
        total = as_float32(matmul_sums(a, b, a_zero_point, b_zero_point))
    gain = as_float32(per_element(a_scale, a, -2)) * as_float32(per_element(b_scale, b, -1)) / as_float32(y_scale)
    return quantize(total * gain, full(total, (), 1), y_zero_point, axis=-2)


@kernel("QLinearConv", passes_to=conv)
def qlinear_conv(
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    weight: Array,
    w_scale: Array,
    w_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    bias: Array = None,
    **window: Setting,
) -> Array:
    steps = as_float32(conv_sums(x, weight, x_zero_point, w_zero_point, bias, **window))
    steps *= per_element(x_scale * w_scale / y_scale, steps, 1)
    return saturated(steps, y_zero_point, y_zero_point.dtype)

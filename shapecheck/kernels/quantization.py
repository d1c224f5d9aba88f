"""Linear quantization, and products of quantized tensors."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from shapecheck.graph import dtypes
from shapecheck.kernels.arrays import (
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
)
from shapecheck.kernels.casting import cast, dtype_for
from shapecheck.kernels.convolution import conv
from shapecheck.kernels.elementwise import clip
from shapecheck.kernels.indexing import gather
from shapecheck.kernels.linear import matmul
from shapecheck.kernels.registry import MICROSOFT, kernel

# float32 holds every sum of this many products of two 8-bit differences exactly.
_EXACT_FLOAT32_TERMS = 2**24 // 255**2


def _per_element(parameter: Array, x: Array, axis: int, block_size: int = 0) -> Array:
    """A scale or zero point, given for the tensor, an axis or blocks, shaped to broadcast against x."""
    if all(size == 1 for size in parameter.shape):
        return parameter.reshape(())
    if block_size:
        return gather(parameter, arange(x, x.shape[axis]) // block_size, axis=axis)
    return on_axis(parameter, axis, x.ndim) if parameter.ndim == 1 else parameter


def _centered(x: Array, zero_point: Array, axis: int, block_size: int = 0) -> Array:
    wide = as_float32(x)
    return wide if zero_point is None else wide - as_float32(_per_element(zero_point, x, axis, block_size))


def saturated(steps: Array, zero_point: Array, dtype: DType) -> Array:
    """Round to even, shift by the zero point and clamp to an integer type."""
    xp = namespace(steps)
    limits = (ml_dtypes if is_numpy(steps) else xp).iinfo(dtype)  # NumPy's own does not know the 2- and 4-bit types
    steps = xp.round(steps)
    if zero_point is not None:
        steps = steps + astype(zero_point, steps.dtype)
    return astype(clip(steps, limits.min, limits.max), dtype)


@kernel("QuantizeLinear", domain=MICROSOFT)
@kernel("QuantizeLinear")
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
    steps = as_float32(astype(x, division) / astype(_per_element(scale, x, axis, block_size), division))
    if zero_point is not None:
        zero_point = _per_element(zero_point, x, axis, block_size)
    if not is_float(beside(x, 0, dtype)):
        return saturated(steps, zero_point, dtype)
    if zero_point is not None:
        steps = steps + as_float32(zero_point)
    return cast(steps, to=dtypes.from_numpy(np.dtype(dtype)), saturate=saturate)


@kernel("DequantizeLinear", domain=MICROSOFT)
@kernel("DequantizeLinear")
def dequantize(
    x: Array, scale: Array, zero_point: Array = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Array:
    y = _centered(x, zero_point, axis, block_size) * as_float32(_per_element(scale, x, axis, block_size))
    return astype(y, dtype_for(x, output_dtype) if output_dtype else scale.dtype)


@kernel("DynamicQuantizeLinear")
def dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    xp = namespace(x)
    seen = full(x, [1], 0) if 0 in x.shape else x
    low, high = clip(xp.min(seen), None, 0), clip(xp.max(seen), 0)
    scale = as_float32(xp.where(high == low, 1.0, (high - low) / 255))
    zero_point = saturated(-low / scale, None, xp.uint8)
    return saturated(x / scale, zero_point, xp.uint8), scale, zero_point


def _exactly(terms: int, *operands: Array) -> list[Array]:
    """Whole numbers in a float type that sums their products exactly: only floats have fast matrix products."""
    return [x if terms <= _EXACT_FLOAT32_TERMS else astype(x, namespace(x).float64) for x in operands]


@kernel("MatMulInteger")
def matmul_integer(a: Array, b: Array, a_zero_point: Array = None, b_zero_point: Array = None) -> Array:
    operands = _exactly(a.shape[-1], _centered(a, a_zero_point, -2), _centered(b, b_zero_point, -1))
    return astype(matmul(*operands), namespace(a).int32)


@kernel("ConvInteger", passes_to=conv)
def conv_integer(
    x: Array, weight: Array, x_zero_point: Array = None, w_zero_point: Array = None, **window: Setting
) -> Array:
    terms = int(np.prod(weight.shape[1:]))
    operands = _exactly(terms, _centered(x, x_zero_point, 1), _centered(weight, w_zero_point, 0))
    return astype(namespace(x).round(conv(*operands, **window)), namespace(x).int32)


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
        total = matmul(_centered(a, a_zero_point, -2), _centered(b, b_zero_point, -1))
    else:
        total = as_float32(matmul_integer(a, b, a_zero_point, b_zero_point))
    gain = as_float32(_per_element(a_scale, a, -2)) * as_float32(_per_element(b_scale, b, -1)) / as_float32(y_scale)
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
    total = conv_integer(x, weight, x_zero_point, w_zero_point, **window)
    if bias is not None:
        total = total + on_axis(bias, 1, x.ndim)
    gain = _per_element(x_scale * w_scale / y_scale, total, 1)
    return saturated(as_float32(total) * gain, y_zero_point, y_zero_point.dtype)

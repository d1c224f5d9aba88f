"""Products of 8-bit tensors with all that surrounds them, as programs fuse them.

Each takes the operands, a float32 bias and residual, and the scales and zero points of x, the weight and the result.
The weight's may be one for each column or filter. Without a scale, the result is float32.
"""

from __future__ import annotations

from shapecheck.kernels.arrays import Array, Setting, as_float32, on_axis, specialisable
from shapecheck.kernels.convolution import conv
from shapecheck.kernels.linear import finish
from shapecheck.kernels.quantization import centered, matmul_sums, per_element, quantize


@specialisable
def integer_dense(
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
) -> Array:
    y = as_float32(matmul_sums(x, weight, x_zero_point, w_zero_point))
    y *= per_element(x_scale * w_scale, y, -1)
    return requantized(finish(y, bias, residual, activation), y_scale, y_zero_point)


@specialisable
def integer_conv(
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
    y = conv(centered(x, x_zero_point, 1), centered(weight, w_zero_point, 0), **window)
    y *= per_element(x_scale * w_scale, y, 1)
    bias = None if bias is None else on_axis(bias, 1, y.ndim)
    return requantized(finish(y, bias, residual, activation), y_scale, y_zero_point)


def requantized(y: Array, scale: Array, zero_point: Array) -> Array:
    return y if scale is None else quantize(y, scale, zero_point)

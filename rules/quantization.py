"""Linear quantization, and the convolutions and products of quantized tensors."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck.symbolic import all_of, any_of, ceil_divide, eq
from shapecheck_rules.convolution import conv
from shapecheck_rules.linear import matmul


def per_tensor(s: Solver, *parameters: Tensor | None) -> None:
    """Each scale or zero point is one number."""
    for parameter in parameters:
        if parameter and parameter.shape.known:
            s.require(parameter.rank <= 1, "{} to be a scalar, not {}", repr(parameter.name), parameter.shape)
            s.require(eq(parameter.size, 1), "{} to be a scalar, not {}", repr(parameter.name), parameter.shape)


def per_channel(s: Solver, channels: Size, *parameters: Tensor | None) -> None:
    """Each scale or zero point is one number, or one for each channel."""
    for parameter in parameters:
        if parameter and parameter.shape.known and parameter.rank > 0:
            (count,) = s.rank(parameter, 1)
            fits = any_of([eq(count, 1), eq(count, channels)])
            s.require(fits, "{} to hold 1 or {} numbers, not {}", repr(parameter.name), channels, count)


def _granularity(s: Solver, x: Tensor, scale: Tensor, zero_point: Tensor | None) -> None:
    """One scale for the tensor, one for each position on an axis, or one for each block along it."""
    s.equal(s.output.shape, x.shape)
    axis, block_size = s.attributes.get("axis", 1), s.attributes.get("block_size", 0)
    s.valid(block_size >= 0, "a block_size that is not negative, not {}", block_size)
    if s.version < 13 or (scale.size == 1 and scale.rank <= 1 and not block_size):
        return per_tensor(s, scale, zero_point)
    if zero_point:
        s.equal(zero_point.shape, scale.shape, "sizes of its scale and zero point")
    if block_size:
        axis = s.axis(axis, s.same_rank(x, scale))
        s.equal_except(axis, scale.shape, x.shape, "sizes of its scale and input")
        s.equal(scale.shape[axis], ceil_divide(x.shape[axis], block_size), "counts of scales and blocks")
    elif -x.rank <= axis < x.rank or isinstance(scale.size, int):
        per_channel(s, x.shape[s.axis(axis, x.rank)], scale)
    else:
        per_tensor(s, scale)


@rule("QuantizeLinear")
def quantize(s: Solver, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, output_dtype: int = 0) -> None:
    if output_dtype or not zero_point:
        s.dtype(s.output, output_dtype or dtypes.UINT8)
    _granularity(s, x, scale, zero_point)


@rule("DequantizeLinear")
def dequantize(s: Solver, x: Tensor, scale: Tensor, zero_point: Tensor | None = None, *, output_dtype: int = 0) -> None:
    if output_dtype:
        s.dtype(s.output, output_dtype)
    else:
        s.same_dtype(scale, s.output)
    _granularity(s, x, scale, zero_point)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(s: Solver, x: Tensor) -> None:
    y, scale, zero_point = s.outputs
    s.equal(y.shape, x.shape)
    s.rank(scale, 0)
    s.rank(zero_point, 0)


@rule("ConvInteger")
def conv_integer(s: Solver, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None) -> None:
    s.equal(s.output.shape, conv(s, x, w))
    per_tensor(s, x_zero)
    per_channel(s, w.shape[0], w_zero)


@rule("QLinearConv")
def qlinear_conv(s: Solver, x: Tensor, x_scale: Tensor, x_zero: Tensor, w: Tensor, *rest: Tensor) -> None:
    w_scale, w_zero, y_scale, y_zero, *bias = rest
    s.equal(s.output.shape, conv(s, x, w, *bias))
    per_tensor(s, x_scale, x_zero, y_scale, y_zero)
    per_channel(s, w.shape[0], w_scale, w_zero)


def _per_line(s: Solver, matrix: Tensor, inner: int, *parameters: Tensor | None) -> None:
    """One number, or one for each row or column of a factor whose axis `inner` is summed over."""
    lines = [1 if axis == inner else matrix.shape[axis] for axis in range(-matrix.rank, 0)]
    for parameter in filter(None, parameters):
        if parameter.rank > 1:
            s.broadcast_to(parameter.shape, lines)
        else:
            per_channel(s, lines[-3 - inner] if matrix.rank > 1 else 1, parameter)


def _one_in_runtime(s: Solver, *parameters: Tensor | None) -> None:
    for parameter in filter(None, parameters):
        is_one = parameter.rank <= 1 and eq(parameter.size, 1)
        s.runtime_refuses("{} of shape {}, not one number", repr(parameter.name), parameter.shape, unless=is_one)


def columns_in_runtime(s: Solver, b: Tensor, *parameters: Tensor | None) -> None:
    """ONNX Runtime does not broadcast them over a batch of matrices."""
    whole = [*b.shape[:-2], 1, *b.shape[-1:]]
    for parameter in filter(None, parameters):
        if parameter.rank <= 1:
            fits = b.rank == 2 or eq(parameter.size, 1)
        else:
            fits = parameter.rank == b.rank and all_of([eq(*pair) for pair in zip(parameter.shape, whole)])
        s.runtime_refuses("{} of shape {}, not {}", repr(parameter.name), parameter.shape, whole, unless=fits)


@rule("MatMulInteger")
def matmul_integer(s: Solver, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> None:
    s.equal(s.output.shape, matmul(s, a, b))
    _per_line(s, a, -1, a_zero)
    _one_in_runtime(s, a_zero)
    columns_in_runtime(s, b, b_zero)
    _per_line(s, b, -2, b_zero)


@rule("QLinearMatMul")
def qlinear_matmul(s: Solver, a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, *rest: Tensor) -> None:
    b_scale, b_zero, y_scale, y_zero = rest
    s.equal(s.output.shape, matmul(s, a, b))
    _per_line(s, a, -1, a_scale, a_zero)
    _per_line(s, b, -2, b_scale, b_zero)
    for scale, zero in (a_scale, a_zero), (b_scale, b_zero), (y_scale, y_zero):
        s.equal(scale.size, zero.size, "counts of scales and zero points")
    columns_in_runtime(s, b, b_scale, b_zero)
    _one_in_runtime(s, a_scale, a_zero, y_scale, y_zero)

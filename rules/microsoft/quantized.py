"""Quantization, and operators on 8-bit tensors that each come with a scale and a zero point."""

from __future__ import annotations

from shapecheck.solver import Fact, Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck_rules.microsoft.common import BYTES, DOMAIN, floats, one_of, same_shape, shaped, shaped_as_any, typed
from shapecheck_rules.movement import concat
from shapecheck_rules.quantization import per_channel, per_tensor
from shapecheck_rules.recurrent import recurrent
from shapecheck_rules.reduction import reduced

_QUANTIZED = (*BYTES, dtypes.INT16, dtypes.UINT16, dtypes.BY_NAME["int4"], dtypes.BY_NAME["uint4"])
_TAKE_NO_VECTORS = ("QLinearAdd", "QLinearMul", "QLinearAveragePool")  # of one element, in place of a scalar


def quantized(s: Solver, *operands: tuple[Tensor | None, Tensor | None, Tensor | None]) -> None:
    """Each operand is a tensor, its scale and its zero point. They share one 8-bit type."""
    one_of(s, BYTES, *[tensor for x, _, zero in operands for tensor in (x, zero)])
    for _, scale, zero in operands:
        s.dtype(scale, dtypes.FLOAT)
        per_tensor(s, scale, zero)
        if s.op_type in _TAKE_NO_VECTORS:
            shaped(s, scale)
            shaped(s, zero)


def _along(s: Solver, x: Tensor, scale: Tensor, zero: Tensor | None, axis: int) -> None:
    same_shape(s, x, s.output)
    if scale.size == 1:
        return per_tensor(s, scale, zero)
    same_shape(s, scale, zero)
    if isinstance(scale.size, int) or -x.rank <= axis < x.rank:
        return per_channel(s, x.shape[s.axis(axis, x.rank)], scale)
    return per_tensor(s, scale)


@rule("QuantizeLinear", domain=DOMAIN)
def quantize(s: Solver, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> None:
    floats(s, x, scale)
    one_of(s, _QUANTIZED if zero else [dtypes.UINT8], zero, s.output)
    _along(s, x, scale, zero, axis)


@rule("DequantizeLinear", domain=DOMAIN)
def dequantize(s: Solver, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> None:
    floats(s, scale, s.output)
    one_of(s, (*_QUANTIZED, dtypes.INT32), x, zero)
    _along(s, x, scale, zero, axis)


@rule("QLinearLeakyRelu", "QLinearSigmoid", domain=DOMAIN)
def activation(
    s: Solver, x: Tensor, x_scale: Tensor, x_zero: Tensor | None, scale: Tensor, zero: Tensor | None = None
) -> None:
    quantized(s, (x, x_scale, x_zero), (s.output, scale, zero))
    same_shape(s, x, s.output)


@rule("QLinearSoftmax", domain=DOMAIN)
def softmax(
    s: Solver,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor,
    *,
    opset: int,
    axis: int = -1,
) -> None:
    activation(s, x, x_scale, x_zero, scale, zero)
    s.axis(axis, x.rank)


@rule("QLinearAdd", "QLinearMul", domain=DOMAIN)
def arithmetic(
    s: Solver,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> list[Size]:
    quantized(s, (a, a_scale, a_zero), (b, b_scale, b_zero), (s.output, scale, zero))
    return s.broadcast(a.shape, b.shape)


@rule("QLinearWhere", domain=DOMAIN)
def where(
    s: Solver,
    condition: Tensor,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> list[Size]:
    s.dtype(condition, dtypes.BOOL)
    return s.broadcast(arithmetic(s, a, a_scale, a_zero, b, b_scale, b_zero, scale, zero), condition.shape)


@rule("QLinearConcat", domain=DOMAIN)
def concatenate(s: Solver, scale: Tensor, zero: Tensor, *parts: Tensor, axis: int) -> None:
    in_threes = len(parts) >= 3 and len(parts) % 3 == 0 and all(parts)
    s.require(in_threes, "a scale and a zero point after each tensor", code=codes.BAD_ARITY)
    quantized(s, (s.output, scale, zero), *zip(parts[::3], parts[1::3], parts[2::3]))
    concat(s, *parts[::3], axis=axis)
    s.output.value = None  # the parts are quantized anew


@rule("QLinearReduceMean", domain=DOMAIN)
def reduce_mean(
    s: Solver,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axes: tuple[int, ...],
    keepdims: int,
) -> list[Size]:
    quantized(s, (x, x_scale, x_zero), (s.output, scale, zero))
    return reduced(s, x, list(axes or range(x.rank)), keepdims)


@rule("ReduceSumInteger", domain=DOMAIN)
def reduce_sum_integer(s: Solver, x: Tensor, *, axes: tuple[int, ...], keepdims: int) -> list[Size]:
    s.dtype(x, *BYTES)
    if x.dtype:
        s.dtype(s.output, dtypes.UINT32 if x.dtype == dtypes.UINT8 else dtypes.INT32)
    return reduced(s, x, list(axes or range(x.rank)), keepdims)


@rule("MulInteger", domain=DOMAIN)
def mul_integer(s: Solver, a: Tensor, a_zero: Tensor | None, b: Tensor, b_zero: Tensor | None = None) -> list[Size]:
    quantized(s, (a, None, a_zero), (b, None, b_zero))
    s.dtype(s.output, dtypes.INT32)
    return s.broadcast(a.shape, b.shape)


def _transposed(s: Solver, weight: Tensor) -> Tensor:
    directions, rows, columns = [None if isinstance(dim, Unknown) else dim for dim in s.rank(weight, 3)]
    return Tensor(weight.name, Fact(weight.dtype, (directions, columns, rows)))


@rule("DynamicQuantizeLSTM", domain=DOMAIN)
def dynamic_quantize_lstm(
    s: Solver,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    *,
    direction: str = "forward",
    hidden_size: int | None = None,
) -> None:
    typed(s, dtypes.FLOAT, x, bias, initial_h, initial_c, peepholes, w_scale, r_scale, *s.outputs)
    s.dtype(lengths, dtypes.INT32)
    one_of(s, BYTES, w, w_zero, r, r_zero)
    operands = x, _transposed(s, w), _transposed(s, r), bias, lengths, initial_h, initial_c, peepholes
    recurrent(s, *operands, direction=direction, hidden_size=hidden_size)
    for parameter in w_scale, w_zero, r_scale, r_zero:
        shaped_as_any(s, parameter, w.shape[:1], w.shape[::2])

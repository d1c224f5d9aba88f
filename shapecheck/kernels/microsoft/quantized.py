"""Quantized operators. Most are a float operator between a dequantization and a quantization."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from shapecheck.kernels import activation, elementwise, pooling
from shapecheck.kernels.arrays import (
    Array,
    Results,
    Setting,
    arange,
    as_float32,
    as_index,
    as_ints,
    astype,
    full,
    is_float,
    namespace,
    normal_axis,
    on_axis,
    padded,
    transposed,
)
from shapecheck.kernels.indexing import gather
from shapecheck.kernels.linear import dense
from shapecheck.kernels.movement import concat
from shapecheck.kernels.packed_products import INT8_ACCURACY, fields, packed_dense, rounded_by_blocks
from shapecheck.kernels.quantization import dequantize, dynamic_quantize, matmul_sums, quantize
from shapecheck.kernels.recurrent import lstm
from shapecheck.kernels.registry import MICROSOFT, kernel


def _requantize(y: Array, scale: Array, zero_point: Array, like: Array) -> Array:
    return quantize(y, scale, full(like, (), 0) if zero_point is None else zero_point)


def _unary(op_type: str, name: str, function: Callable[..., Array]) -> Callable[..., Array]:
    def apply(
        x: Array,
        x_scale: Array,
        x_zero_point: Array,
        y_scale: Array,
        y_zero_point: Array = None,
        *,
        channels_last: int = 0,
        **attributes: Setting,
    ) -> Array:
        xp, real = namespace(x), dequantize(x, x_scale, x_zero_point)
        y = function(xp.moveaxis(real, -1, 1) if channels_last else real, **attributes)
        return _requantize(xp.moveaxis(y, 1, -1) if channels_last else y, y_scale, y_zero_point, x)

    apply.__name__ = apply.__qualname__ = name
    return kernel(op_type, domain=MICROSOFT, passes_to=function)(apply)


def _binary(op_type: str, name: str, function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def apply(
        a: Array,
        a_scale: Array,
        a_zero_point: Array,
        b: Array,
        b_scale: Array,
        b_zero_point: Array,
        y_scale: Array,
        y_zero_point: Array = None,
    ) -> Array:
        y = function(dequantize(a, a_scale, a_zero_point), dequantize(b, b_scale, b_zero_point))
        return _requantize(y, y_scale, y_zero_point, a)

    apply.__name__ = apply.__qualname__ = name
    return kernel(op_type, domain=MICROSOFT)(apply)


def _softmax(x: Array, *, opset: int, axis: int = -1) -> Array:
    return (activation.softmax if opset >= 13 else activation.flat_softmax)(x, axis=axis)


qlinear_add = _binary("QLinearAdd", "qlinear_add", elementwise.add)
qlinear_mul = _binary("QLinearMul", "qlinear_mul", elementwise.mul)
qlinear_sigmoid = _unary("QLinearSigmoid", "qlinear_sigmoid", activation.sigmoid)
qlinear_leaky_relu = _unary("QLinearLeakyRelu", "qlinear_leaky_relu", activation.leaky_relu)
qlinear_softmax = _unary("QLinearSoftmax", "qlinear_softmax", _softmax)
qlinear_average_pool = _unary("QLinearAveragePool", "qlinear_average_pool", pooling.average_pool)
qlinear_global_pool = _unary("QLinearGlobalAveragePool", "qlinear_global_pool", pooling.global_average_pool)


@kernel("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(y_scale: Array, y_zero_point: Array, *triples: Array, axis: int) -> Array:
    parts = (dequantize(*triples[start : start + 3]) for start in range(0, len(triples), 3))
    return quantize(concat(*parts, axis=axis), y_scale, y_zero_point)


@kernel("QLinearWhere", domain=MICROSOFT)
def qlinear_where(condition: Array, *operands: Array) -> Array:
    return quantize(elementwise.where(condition, dequantize(*operands[:3]), dequantize(*operands[3:6])), *operands[6:])


@kernel("QGemm", domain=MICROSOFT)
def qgemm(
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    c: Array = None,
    y_scale: Array = None,
    y_zero_point: Array = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    total = matmul_sums(transposed(a) if transA else a, transposed(b) if transB else b, a_zero_point, b_zero_point, c)
    y = as_float32(total) * (alpha * a_scale * b_scale)
    return y if y_scale is None else _requantize(y, y_scale, y_zero_point, a)


@kernel("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero_point: Array = None,
    b_zero_point: Array = None,
    bias: Array = None,
) -> Array:
    y = as_float32(matmul_sums(a, b, a_zero_point, b_zero_point)) * (as_float32(a_scale) * as_float32(b_scale))
    return astype(y if bias is None else y + bias, a_scale.dtype)


@kernel("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    a: Array, b: Array, b_scale: Array, b_zero_point: Array = None, bias: Array = None
) -> Array:
    a, a_scale, a_zero_point = dynamic_quantize(a)
    return matmul_integer_to_float(a, b, a_scale, b_scale, a_zero_point, b_zero_point, bias)


def _through_bytes(x: Array) -> Array:
    return dequantize(*dynamic_quantize(x))


def _gate_weights(steps: Array, scale: Array, zero_point: Array) -> Array:
    """[direction, input, gate] as LSTM takes it. The scale is for each direction, or each of its gates."""
    scale, zero_point = (part.reshape((steps.shape[0], 1, -1)) for part in (scale, zero_point))
    return transposed(dequantize(steps, scale, zero_point))


@kernel("DynamicQuantizeLSTM", domain=MICROSOFT, passes_to=lstm)
def dynamic_quantize_lstm(
    x: Array,
    weight: Array,
    recurrence: Array,
    bias: Array,
    lengths: Array,
    hidden: Array,
    memory: Array,
    peepholes: Array,
    weight_scale: Array,
    weight_zero_point: Array,
    recurrence_scale: Array,
    recurrence_zero_point: Array,
    **attributes: Setting,
) -> Results:
    """The input is quantized as a whole, and the hidden state at each step."""
    weight = _gate_weights(weight, weight_scale, weight_zero_point)
    recurrence = _gate_weights(recurrence, recurrence_scale, recurrence_zero_point)
    steps = x.shape[0] if lengths is None else max(as_ints(lengths), default=0)
    x = padded(_through_bytes(x[:steps]), [0, 0, 0], [x.shape[0] - steps, 0, 0])
    return lstm(x, weight, recurrence, bias, lengths, hidden, memory, peepholes, recall=_through_bytes, **attributes)


def _unpacked(rows: Array, bits: int) -> Array:
    """The numbers packed in each row of bytes, low bits first."""
    parts = list(fields(rows, bits))
    return namespace(rows).stack(parts, axis=-1).reshape((*rows.shape[:-1], rows.shape[-1] * len(parts)))


def by_columns(packed: Array, scales: Array, zero_points: Array, width: int, bits: int) -> tuple[Array, Array, Array]:
    """MatMulNBits' stored inputs as `packed_dense` takes them."""
    packed, scales = (x.reshape((width, math.prod(x.shape) // max(width, 1))) for x in (packed, scales))
    if zero_points is not None:
        zero_points = zero_points.reshape((width, math.prod(zero_points.shape) // max(width, 1)))
        zero_points = zero_points if is_float(zero_points) else _unpacked(zero_points, bits)[:, : scales.shape[1]]
    return transposed(packed), transposed(scales), None if zero_points is None else transposed(zero_points)


def _nbits_weight(
    packed: Array, scales: Array, zero_points: Array, blocks: Array, depth: int, width: int, bits: int
) -> Array:
    """MatMulNBits' right operand, as a [depth, width] matrix of floats. `blocks` says which each row is in."""
    blocks = blocks[:depth]
    packed, scales, zero_points = by_columns(packed, scales, zero_points, width, bits)
    offsets = 2 ** (bits - 1) if zero_points is None else gather(as_float32(zero_points), blocks)
    steps = as_float32(transposed(_unpacked(transposed(packed), bits))[:depth]) - offsets
    return astype(steps * gather(as_float32(scales), blocks), scales.dtype)


@kernel("MatMulNBits", domain=MICROSOFT, only={"weight_prepacked": 0})
def matmul_nbits(
    a: Array,
    packed: Array,
    scales: Array,
    zero_points: Array = None,
    blocks: Array = None,
    bias: Array = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: Literal[2, 4, 8] = 4,
) -> Array:
    if blocks is not None:  # the rows of a block lie anywhere
        a = rounded_by_blocks(a, block_size) if accuracy_level == INT8_ACCURACY else a
        return dense(a, _nbits_weight(packed, scales, zero_points, blocks, K, N, bits), bias)
    weight, scales, zero_points = by_columns(packed, scales, zero_points, N, bits)
    return packed_dense(
        a, weight, bias, scales, zero_points, bits=bits, block_size=block_size, accuracy_level=accuracy_level
    )


@kernel("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantized(
    table: Array,
    indices: Array,
    scales: Array,
    zero_points: Array = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Array:
    """Only the rows that are asked for are expanded. One that is out of range is zeros."""
    xp, is_packed = namespace(table), table.dtype == namespace(table).uint8
    gathered, blocked = normal_axis(gather_axis, table.ndim), normal_axis(quantize_axis, table.ndim)
    count = table.shape[gathered]
    rows = as_index(indices).reshape(-1)
    inside, rows = (rows >= -count) & (rows < count), rows % count
    block_size = block_size or table.shape[blocked]

    def expanded(x: Array, rows: Array) -> Array:
        x = gather(x, rows % x.shape[gathered], axis=gathered)
        return as_float32(_unpacked(x, bits) if is_packed and x.dtype == table.dtype else x)

    def by_element(x: Array) -> Array:
        if gathered == blocked:
            return expanded(x, rows // block_size)
        return gather(expanded(x, rows), arange(x, steps.shape[blocked]) // block_size, axis=blocked)

    steps = expanded(table, rows)
    offsets = by_element(zero_points) if zero_points is not None else 2 ** (bits - 1) * is_packed
    y = xp.where(on_axis(inside, gathered, table.ndim), (steps - offsets) * by_element(scales), 0.0)
    return astype(y, scales.dtype).reshape((*y.shape[:gathered], *indices.shape, *y.shape[gathered + 1 :]))

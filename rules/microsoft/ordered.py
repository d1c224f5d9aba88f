"""int8 operators for cuBLASLt. Their `order` attributes lay out memory, and leave shapes as they are."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, codes, dtypes, rule
from shapecheck_rules.linear import CODE, product_shape
from shapecheck_rules.microsoft.common import DOMAIN, divided, floats, holds, same_shape, shaped, typed
from shapecheck_rules.quantization import per_channel, per_tensor


def _scales(s: Solver, *scales: Tensor | None) -> None:
    typed(s, dtypes.FLOAT, *scales)
    per_tensor(s, *scales)


@rule("QuantizeWithOrder", domain=DOMAIN)
def quantize(s: Solver, x: Tensor, scale: Tensor) -> None:
    floats(s, x)
    s.dtype(s.output, dtypes.INT8)
    _scales(s, scale)
    same_shape(s, x, s.output)


@rule("DequantizeWithOrder", domain=DOMAIN)
def dequantize(s: Solver, x: Tensor, scale: Tensor, *, to: int) -> None:
    s.dtype(x, dtypes.INT8)
    s.dtype(s.output, to)
    _scales(s, scale)
    same_shape(s, x, s.output)


@rule("QOrderedGelu", domain=DOMAIN)
def gelu(s: Solver, x: Tensor, x_scale: Tensor, scale: Tensor) -> None:
    typed(s, dtypes.INT8, x, s.output)
    _scales(s, x_scale, scale)
    same_shape(s, x, s.output)


@rule("QOrderedLayerNormalization", domain=DOMAIN)
def layer_normalization(
    s: Solver, x: Tensor, x_scale: Tensor, gamma: Tensor, beta: Tensor | None, scale: Tensor, *, axis: int = -1
) -> None:
    gelu(s, x, x_scale, scale)
    floats(s, gamma, beta)
    same_shape(s, gamma, beta)
    s.broadcast_to(gamma.shape, x.shape[s.axis(axis, x.rank) :])


@rule("QOrderedMatMul", domain=DOMAIN)
def matmul(
    s: Solver,
    a: Tensor,
    a_scale: Tensor,
    b: Tensor,
    b_scale: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    c: Tensor | None = None,
    c_scale: Tensor | None = None,
) -> None:
    typed(s, dtypes.INT8, a, b, c, s.output)
    typed(s, dtypes.FLOAT, b_scale, bias)
    _scales(s, a_scale, scale, c_scale)
    s.min_rank(b, 2)
    s.equal(s.output.shape, product_shape(s, a.shape[:], b.shape[:]))
    per_channel(s, b.shape[-1], b_scale)
    holds(s, bias, b.shape[-1])
    if c:
        s.broadcast_to(c.shape, s.output.shape)


@rule("QOrderedAttention", domain=DOMAIN)
def attention(s: Solver, x: Tensor, *others: Tensor | None, num_heads: int) -> list[Size]:
    """After four scales come the weights of queries, keys and values, their scales, and their biases."""
    weights, scales, biases = others[4:7], others[7:10], others[10:13]
    s.require(16 <= len(others) <= 19 and all(weights), "17 to 20 inputs, with three weights", code=codes.BAD_ARITY)
    typed(s, dtypes.INT8, x, *weights, s.output)
    typed(s, dtypes.FLOAT, *scales, *biases)
    _scales(s, *others[:4], *others[13:16])
    batch, length, width = s.rank(x, 3)
    for weight, scale, bias in zip(filter(None, weights), scales, biases):
        rows, hidden = s.rank(weight, 2)
        s.equal(width, rows, "inner sizes", CODE)
        divided(s, hidden, num_heads, "heads")
        per_channel(s, hidden, scale)
        shaped(s, bias, hidden)
    return [batch, length, hidden]  # that of the values

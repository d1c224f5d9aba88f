"""Matrix products: fused with a transpose or an activation, or of integers."""

from __future__ import annotations

from math import prod

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck_rules.linear import gemm, product_shape
from shapecheck_rules.microsoft.common import BYTES, DOMAIN, floats, holds, one_of, same_shape, shaped, typed
from shapecheck_rules.quantization import columns_in_runtime, per_channel, per_tensor


def _transposed(x: Tensor, matrix: int, batch: int) -> list[Size]:
    """With `batch`, the first axis is a row or column, and moves behind the batch axes."""
    dims = [*x.shape[1:-1], x.shape[0], x.shape[-1]] if batch else x.shape[:]
    return [*dims[:-2], *dims[-2:][:: -1 if matrix else 1]]


@rule("FusedMatMul", "FusedMatMulActivation", domain=DOMAIN)
def fused_matmul(
    s: Solver, a: Tensor, b: Tensor, *, transA: int = 0, transB: int = 0, transBatchA: int = 0, transBatchB: int = 0
) -> list[Size]:
    floats(s, a, b, s.output)
    if transBatchA or transBatchB:
        s.same_rank(a, b)
        s.min_rank(a, 3)
    return product_shape(s, _transposed(a, transA, transBatchA), _transposed(b, transB, transBatchB))


@rule("TransposeMatMul", domain=DOMAIN)
def transpose_matmul(s: Solver, a: Tensor, b: Tensor, *, transA: int = 0, transB: int = 0) -> list[Size]:
    return fused_matmul(s, a, b, transA=transA, transB=transB)


@rule("FusedGemm", domain=DOMAIN)
def fused_gemm(s: Solver, a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0) -> None:
    s.same_dtype(a, b, c, s.output)
    gemm(s, a, b, transA=transA, transB=transB)
    _added(s, c)


def _added(s: Solver, c: Tensor | None) -> None:
    if c:
        s.broadcast_to(c.shape, s.output.shape)


@rule("GemmFloat8", domain=DOMAIN)
def gemm_float8(
    s: Solver,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *scales: Tensor | None,
    dtype: int = dtypes.FLOAT,
    transA: int = 0,
    transB: int = 0,
) -> None:
    s.dtype(s.output, dtype)
    typed(s, dtypes.FLOAT, *scales)
    gemm(s, a, b, transA=transA, transB=transB)
    _added(s, c)


@rule("GemmFastGelu", domain=DOMAIN)
def gemm_fast_gelu(s: Solver, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> list[Size]:
    floats(s, x, weight, bias, s.output)
    shaped(s, bias, s.rank(weight, 2)[1])
    return product_shape(s, x.shape[:], weight.shape[:])


@rule("CDist", domain=DOMAIN)
def pairwise_distance(s: Solver, a: Tensor, b: Tensor) -> list[Size]:
    one_of(s, (dtypes.FLOAT, dtypes.DOUBLE), a, b, s.output)
    return product_shape(s, s.rank(a, 2), s.rank(b, 2)[::-1])


@rule("MatMulInteger16", domain=DOMAIN)
def matmul_integer16(s: Solver, a: Tensor, b: Tensor) -> list[Size]:
    for operand in a, b:
        s.dtype(operand, dtypes.INT16, dtypes.UINT16)
    if a.dtype and b.dtype:
        s.dtype(s.output, dtypes.UINT32 if a.dtype == b.dtype == dtypes.UINT16 else dtypes.INT32)
    return product_shape(s, a.shape[:], b.shape[:])


@rule("DynamicQuantizeMatMul", domain=DOMAIN)
def dynamic_quantize_matmul(
    s: Solver, a: Tensor, b: Tensor, scale: Tensor, zero: Tensor | None = None, bias: Tensor | None = None
) -> None:
    typed(s, dtypes.FLOAT, a, scale, bias, s.output)
    _by_quantized(s, a, b, zero, bias, scale)


@rule("MatMulIntegerToFloat", domain=DOMAIN)
def matmul_integer_to_float(
    s: Solver,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> None:
    one_of(s, BYTES, a, a_zero)
    floats(s, a_scale, b_scale, bias, s.output)
    per_tensor(s, a_zero)
    _by_quantized(s, a, b, b_zero, bias, a_scale, b_scale)


def _by_quantized(s: Solver, a: Tensor, b: Tensor, zero: Tensor | None, bias: Tensor | None, *scales: Tensor) -> None:
    one_of(s, BYTES, b, zero)
    s.equal(s.output.shape, product_shape(s, a.shape[:], b.shape[:]))
    if b.rank >= 2:
        holds(s, zero, 1, b.shape[-1] * prod(b.shape[:-2]))
        holds(s, bias, b.shape[-1])
        columns_in_runtime(s, b, zero)
    for scale in scales:
        if scale.size != 1 and a.rank > 1:
            s.broadcast_to(scale.shape, s.output.shape)


@rule("QGemm", domain=DOMAIN)
def quantized_gemm(
    s: Solver,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    transA: int = 0,
    transB: int = 0,
) -> None:
    one_of(s, BYTES, a, a_zero)
    one_of(s, BYTES, b, b_zero)
    one_of(s, BYTES if zero else [dtypes.FLOAT], zero, s.output)
    typed(s, dtypes.FLOAT, a_scale, b_scale, scale)
    s.dtype(c, dtypes.INT32)
    gemm(s, a, b, transA=transA, transB=transB)
    per_tensor(s, a_scale, a_zero, scale, zero)
    per_channel(s, s.output.shape[1], b_scale, b_zero)
    same_shape(s, b_scale, b_zero)
    _added(s, c)

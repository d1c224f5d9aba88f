"""Weights in the packed formats of other libraries: small floats, bitsandbytes and opaque rows of bytes."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck.symbolic import ceil_divide
from shapecheck_rules.linear import product_shape
from shapecheck_rules.microsoft.block_quantized import block_count
from shapecheck_rules.microsoft.common import DOMAIN, floats, holds, positive, shaped, typed


@rule("MatMulBnb4", domain=DOMAIN)
def matmul_bnb4(
    s: Solver,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    transB: int = 1,
) -> list[Size]:
    positive(s, K=K, N=N)
    floats(s, a, scales, s.output)
    s.dtype(b, dtypes.UINT8)
    for tensor, count in (b, ceil_divide(K * N, 2)), (scales, block_count(s, K * N, block_size)):
        if tensor.shape.known:
            s.require(tensor.size >= count, "{} elements in {}, not {}", count, repr(tensor.name), tensor.size)
    return product_shape(s, a.shape[:], [K, N] if transB else [N, K])


@rule("MatMulFpQ4", domain=DOMAIN)
def matmul_fp_q4(s: Solver, a: Tensor, blob: Tensor, weight_shape: Tensor) -> list[Size]:
    typed(s, dtypes.FLOAT, a, s.output)
    s.dtype(blob, dtypes.UINT8)
    s.dtype(weight_shape, dtypes.INT64)
    s.rank(blob, 1)
    shaped(s, weight_shape, 2)
    return product_shape(s, a.shape[:], s.values(weight_shape))


def _by_small_floats(
    s: Solver, a: Tensor, b: Tensor, scales: Tensor, bias: Tensor | None, per_byte: int, block: int
) -> list[Size]:
    positive(s, block_size=block)
    floats(s, a, bias, s.output)
    columns, stored = s.rank(b, 2)
    shaped(s, scales, columns, ceil_divide(stored * per_byte, block))
    shaped(s, bias, columns)
    return product_shape(s, a.shape[:], [stored * per_byte, columns])


@rule("MatMulBlockQuantizedFp8Weight", domain=DOMAIN)
def matmul_fp8(
    s: Solver,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    a_scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    block_size: int = 128,
) -> list[Size]:
    s.dtype(b, dtypes.BY_NAME["float8e4m3fn"])
    typed(s, dtypes.FLOAT, scales, a_scale)
    return _by_small_floats(s, a, b, scales, bias, 1, block_size)


@rule("MatMulBlockQuantizedFp4Weight", domain=DOMAIN)
def matmul_fp4(
    s: Solver,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    global_scale: Tensor,
    a_scale: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    block_size: int = 16,
) -> list[Size]:
    typed(s, dtypes.UINT8, b, scales)
    typed(s, dtypes.FLOAT, global_scale, a_scale)
    holds(s, global_scale, 1)
    return _by_small_floats(s, a, b, scales, bias, 2, block_size)


@rule("MatMulPacked", domain=DOMAIN)
def matmul_packed(s: Solver, a: Tensor, rows: Tensor, scale: Tensor | None = None, *, K: int, N: int) -> list[Size]:
    floats(s, a, s.output)
    s.dtype(rows, dtypes.UINT8)
    s.dtype(scale, dtypes.FLOAT)
    s.equal(s.rank(rows, 2)[0], N, "numbers of columns in its weight and N")
    return product_shape(s, a.shape[:], [K, N])


@rule("GatherPacked", domain=DOMAIN)
def gather_packed(
    s: Solver, rows: Tensor, indices: Tensor, *, K: int, output_dtype: int = dtypes.BFLOAT16
) -> list[Size]:
    s.dtype(rows, dtypes.UINT8)
    s.dtype(indices, dtypes.INT32, dtypes.INT64)
    s.dtype(s.output, output_dtype)
    s.rank(rows, 2)
    return [*indices.shape, K]

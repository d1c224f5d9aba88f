"""Weights that are quantized in blocks, each block with its own scale."""

from __future__ import annotations

from collections.abc import Sequence

from shapecheck.solver import Size, Solver, Tensor, codes, dtypes, rule
from shapecheck.symbolic import ceil_divide
from shapecheck_rules.linear import product_shape
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    floats,
    one_of,
    outputs,
    positive,
    same_shape,
    shaped,
    shaped_as_any,
    typed,
)

_SMALL_FLOATS = [dtype for name, dtype in dtypes.BY_NAME.items() if name.startswith(("float8", "float4"))]
_GATHERED = (dtypes.UINT8, dtypes.BY_NAME["int4"], dtypes.BY_NAME["uint4"], *_SMALL_FLOATS)


def block_count(s: Solver, size: Size, block_size: int) -> Size:
    is_power = block_size >= 16 and block_size.bit_count() == 1
    s.valid(is_power, "a block_size that is a power of 2 from 16 on, not {}", block_size)
    return ceil_divide(size, block_size)


def _projected(
    s: Solver, a: Tensor, weight: Sequence[Tensor | None], K: int, N: int, block: int, bits: int
) -> list[Size]:
    """The shape of `a` times a weight, given as its packed values, its scales and its bias."""
    packed, scales, bias = weight
    s.valid(2 <= bits <= 8, "from 2 to 8 bits, not {}", bits)
    positive(s, K=K, N=N)
    floats(s, a, scales, bias, *s.outputs)
    s.dtype(packed, dtypes.UINT8)
    blocks = block_count(s, K, block)
    if _is_stored_plainly(s, packed):
        shaped(s, packed, N, blocks, block * bits // 8)
        shaped_as_any(s, scales, [N, blocks], [N * blocks])
    shaped(s, bias, N)
    return product_shape(s, a.shape[:], [K, N])


def _is_stored_plainly(s: Solver, packed: Tensor | None) -> bool:
    """An empty weight stands for a projection that is left out, and a prepacked one has a device's own layout."""
    if packed is None or not packed.shape.known or s.attributes.get("weight_prepacked"):
        return False
    return s.decide(packed.size >= 1) is not False


@rule("MatMulNBits", domain=DOMAIN)
def matmul_n_bits(
    s: Solver,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
) -> None:
    s.dtype(groups, dtypes.INT32)
    s.equal(s.output.shape, _projected(s, a, (b, scales, bias), K, N, block_size, bits))
    if zeros and zeros.dtype and _is_stored_plainly(s, b):
        per_row = b.shape[1]
        if zeros.dtype == dtypes.UINT8:
            per_row = ceil_divide(per_row * bits, 8)
        else:
            floats(s, a, zeros)
        shaped_as_any(s, zeros, [N, per_row], [N * per_row])
    if groups:
        blocks = block_count(s, K, block_size)
        shaped_as_any(s, groups, [K], [blocks * block_size])
        s.require_indices(groups, blocks, from_end=False)
        if bits == 8:
            s.runtime_refuses("a g_idx beside 8 bits")


def _normalized(s: Solver, a: Tensor, skip: Tensor | None, scale: Tensor | None, total: Tensor, K: int) -> None:
    floats(s, a, skip, scale)
    same_shape(s, a, skip, total)
    shaped(s, scale, K)


@rule("MatMulNBitsMlp", domain=DOMAIN)
def gated_projections(
    s: Solver,
    a: Tensor,
    skip: Tensor | None,
    norm_scale: Tensor | None,
    *weights: Tensor | None,
    K: int,
    N: int,
    block_size: int,
    activation: str,
    bits: int = 4,
) -> None:
    """`weights` are the packed values, scales and bias of the gate, then those of the up projection."""
    s.require(len(weights) in (5, 6), "8 or 9 inputs, not {}", len(s.inputs), code=codes.BAD_ARITY)
    output, total = outputs(s, 2)
    _normalized(s, a, skip, norm_scale, total, K)
    for start in 0, 3:
        s.equal(output.shape, _projected(s, a, [*weights, None][start : start + 3], K, N, block_size, bits))


@rule("MatMulNBitsQkv", domain=DOMAIN)
def query_key_value_projections(
    s: Solver,
    a: Tensor,
    skip: Tensor | None,
    norm_scale: Tensor,
    *weights: Tensor | None,
    K: int,
    Nq: int,
    Nkv: int,
    block_size: int,
    bits: int = 4,
) -> None:
    """`weights` are the packed values, scales and bias of each projection in turn."""
    s.require(len(weights) in (8, 9), "11 or 12 inputs, not {}", len(s.inputs), code=codes.BAD_ARITY)
    *projections, total = outputs(s, 4)
    _normalized(s, a, skip, norm_scale, total, K)
    for output, start, N in zip(projections, (0, 3, 6), (Nq, Nkv, Nkv)):
        s.equal(output.shape, _projected(s, a, [*weights, None][start : start + 3], K, N, block_size, bits))


@rule("MatMulNBitsQLoRA", domain=DOMAIN)
def matmul_with_adapter(
    s: Solver,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    down: Tensor,
    down_scales: Tensor,
    up: Tensor,
    up_scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int = 32,
    bits: int = 4,
) -> list[Size]:
    floats(s, a, down_scales, up_scales)
    typed(s, dtypes.UINT8, down, up)
    s.rank(down, 3)
    s.equal(s.rank(up, 3)[0], N, "numbers of columns in its weight and adapter")
    return _projected(s, a, (b, scales, None), K, N, block_size, bits)


@rule("GatherBlockQuantized", domain=DOMAIN)
def gather_block_quantized(
    s: Solver,
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> list[Size] | None:
    """An index out of range gives zeros. uint8 data holds several values a byte on its last axis."""
    floats(s, scales, s.output)
    one_of(s, _GATHERED, data, zeros)
    s.dtype(indices, dtypes.INT32, dtypes.INT64)
    rank = s.same_rank(data, scales, *[zeros] if zeros else [])
    axis, quantized, dims = s.axis(gather_axis, rank), s.axis(quantize_axis, rank), data.shape[:]
    if not data.dtype:
        return None
    s.valid(block_size != 0 or data.dtype in _SMALL_FLOATS, "a block_size other than 0 for integers")
    per_byte = 1
    if data.dtype == dtypes.UINT8:
        s.valid(bits in (2, 4, 8) and axis == 0, "2, 4 or 8 bits and a gather_axis of 0 for uint8 data")
        per_byte = 8 // bits
    dims[-1] *= per_byte
    blocks = block_count(s, dims[quantized], block_size) if block_size else 1
    s.equal(scales.shape[quantized], blocks, "numbers of scales and blocks")
    if data.dtype in _SMALL_FLOATS:
        s.broadcast_to(scales.shape, [*dims[:quantized], blocks, *dims[quantized + 1 :]])
    else:
        shaped(s, scales, *dims[:quantized], blocks, *dims[quantized + 1 :])
        shaped(s, zeros, *dims[:quantized], ceil_divide(blocks, per_byte), *dims[quantized + 1 :])
    return [*dims[:axis], *indices.shape, *dims[axis + 1 :]]

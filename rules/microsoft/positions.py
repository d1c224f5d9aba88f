"""Rotary embeddings and relative position biases."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    divided,
    floats,
    holds,
    outputs,
    rank_among,
    same_shape,
    shaped,
    shaped_as_any,
    typed,
)


def _rotate(s: Solver, x: Tensor, ids: Tensor, cos: Tensor, sin: Tensor, heads: int, rotated: int) -> tuple[Size, Size]:
    """Gives the batch size and the length."""
    floats(s, x, cos, sin, s.output)
    s.dtype(ids, dtypes.INT64)
    s.valid(not rotated or heads >= 1, "num_heads with its rotary_embedding_dim")
    same_shape(s, x, s.output)
    rows, half = s.rank(cos, 2)
    same_shape(s, cos, sin)
    rank, size = rank_among(s, x, 3, 4), x.shape[-1]
    if rank == 3:
        size = divided(s, size, heads or divided(s, size, 2 * half, "values of a head"), "heads")
    s.equal(2 * half, rotated or size, "numbers of rotated values in its caches and its heads")
    s.require(rotated <= size, "to rotate ({}) no more than a head ({})", rotated, size)
    s.require_indices(ids, rows, from_end=False)
    if not s.attributes.get("is_packed_batching"):
        s.require(x.shape[-2] <= rows, "{} positions in a rotary cache of {}", x.shape[-2], rows)
    return x.shape[0], x.shape[-2]


@rule("RotaryEmbedding", domain=DOMAIN)
def rotary_embedding(
    s: Solver,
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> None:
    batch, length = _rotate(s, x, position_ids, cos, sin, num_heads, rotary_embedding_dim)
    shaped_as_any(s, position_ids, [], [1], [batch, length])
    if position_ids.rank < 2:  # the first position
        end = s.scalar(position_ids) + length
        s.require(end <= cos.shape[0], "{} positions in a rotary cache of {}", end, cos.shape[0])


@rule("MRotaryEmbedding", domain=DOMAIN)
def multimodal_rotary_embedding(
    s: Solver,
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    mrope_section: tuple[int, ...],
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> None:
    s.valid(len(mrope_section) == 3, "3 sizes in mrope_section, not {}", mrope_section)
    shaped(s, position_ids, 3, *_rotate(s, x, position_ids, cos, sin, num_heads, rotary_embedding_dim))
    s.equal(sum(mrope_section), cos.shape[1], "numbers of rotated pairs in mrope_section and its caches")


@rule("RMSNormRotary", domain=DOMAIN)
def rms_norm_rotary(
    s: Solver,
    x: Tensor,
    scale: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    prefill: Tensor | None = None,
    *,
    rotary_embedding_dim: int,
    input_start: int = 0,
    input_width: int = 0,
    flatten_batch: int = 0,
    output_fp16: int = 0,
) -> None:
    output, normalized = outputs(s, 2)
    s.dtype(output, dtypes.FLOAT16 if output_fp16 else dtypes.BFLOAT16)
    typed(s, dtypes.FLOAT, scale, normalized)
    floats(s, x)
    floats(s, cos, sin)
    batch, length, heads, stride = s.rank(x, 4)
    width = input_width or stride
    s.require(input_start + width <= stride, "its slice to fit in a head of {}", stride)
    shaped(s, output, *([1, batch * length] if flatten_batch else [batch, length]), heads * width)
    shaped(s, normalized, batch, length, heads, width)
    shaped(s, scale, width)
    holds(s, position_ids, 1, batch * length)
    s.equal(2 * s.rank(cos, 2)[1], rotary_embedding_dim, "numbers of rotated values in its caches and its heads")
    same_shape(s, cos, sin)
    s.require_indices(position_ids, cos.shape[0], from_end=False)


@rule("GemmaRotaryEmbedding", domain=DOMAIN)
def gemma_rotary_embedding(
    s: Solver, angles: Tensor, query: Tensor, query_rotated: Tensor, key: Tensor, key_rotated: Tensor
) -> None:
    tensors = query, query_rotated, key, key_rotated, *outputs(s, 2)
    s.dtype(angles, dtypes.FLOAT)
    typed(s, dtypes.FLOAT16, *tensors)
    batch, _, length, size = s.rank(query, 4)
    shaped(s, angles, batch, length, size)
    same_shape(s, *tensors)


@rule("RelativePositionBias", domain=DOMAIN)
def relative_position_bias(s: Solver, table: Tensor, queries: Tensor, keys: Tensor, *, max_distance: int) -> list[Size]:
    floats(s, table, s.output)
    typed(s, dtypes.INT64, queries, keys)
    length = s.scalar(queries)
    s.equal(length, s.scalar(keys), "numbers of queries and keys")
    return [1, s.rank(table, 2)[1], length, length]


@rule("GatedRelativePositionBias", domain=DOMAIN)
def gated_relative_position_bias(
    s: Solver,
    query: Tensor,
    query_bias: Tensor,
    position_bias: Tensor,
    weight: Tensor,
    bias: Tensor,
    gate_scale: Tensor,
    offsets: Tensor | None = None,
    *,
    num_heads: int,
) -> list[Size]:
    floats(s, query, query_bias, position_bias, weight, bias, gate_scale, s.output)
    s.dtype(offsets, dtypes.INT32)
    hidden = s.rank(query, 2 if offsets else 3)[-1]
    batch, length = s.rank(offsets, 2) if offsets else query.shape[:2]
    shaped(s, query_bias, hidden)
    shaped(s, position_bias, 1, num_heads, length, length)
    shaped(s, weight, divided(s, hidden, num_heads, "heads"), s.rank(bias, 1)[0])
    shaped(s, gate_scale, 1, num_heads, 1, 1)
    return [batch, num_heads, length, length]

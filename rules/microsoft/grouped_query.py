"""Attention in which groups of query heads share a key head, over a dense, sparse or paged cache."""

from __future__ import annotations

import numpy as np

from shapecheck.graph.weights import Array
from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import any_of, ceil_divide, eq, maximum, minimum, select
from shapecheck_rules.elements import require_data
from shapecheck_rules.microsoft.attention_operands import score_bias
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    divided,
    floats,
    holds,
    outputs,
    positive,
    same_shape,
    shaped,
    together,
    typed,
)
from shapecheck_rules.microsoft.unpadded import require_rising_ends


def _head_size(s: Solver, query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, key_heads: int) -> Size:
    """Without keys, the query holds all three side by side."""
    positive(s, num_heads=heads, kv_num_heads=key_heads)
    s.valid(heads % key_heads == 0, "num_heads ({}) to be a multiple of kv_num_heads ({})", heads, key_heads)
    size = divided(s, query.shape[-1], heads if key else heads + 2 * key_heads, "heads")
    s.require(eq(size % 8, 0), "a head size ({}) that is a multiple of 8", size)
    shaped(s, key, query.shape[0], *[Unknown()] * (query.rank - 2), key_heads * size)
    together(s, "keys and values", key, value)
    same_shape(s, key, value)
    return size


def _rotary(s: Solver, cos: Tensor | None, sin: Tensor | None, size: Size, total: Size | None) -> None:
    together(s, "cos_cache and sin_cache", cos, sin)
    s.require(bool(cos) or not s.attributes.get("do_rotary"), "rotary caches for do_rotary", code=codes.BAD_ARITY)
    if cos:
        rows, half = s.rank(cos, 2)
        same_shape(s, cos, sin)
        s.require(eq(size % 16, 0), "a head size ({}) that is a multiple of 16, beside rotary caches", size)
        s.require(eq(half % 8, 0), "rotary caches whose width ({}) is a multiple of 8", half)
        s.require(2 * half <= size, "to rotate ({}) no more than a head ({})", 2 * half, size)
        if total is not None:
            s.require(total <= rows, "{} positions in a rotary cache of {}", total, rows)


def _position_ids(s: Solver, ids: Tensor, batch: Size, length: Size, total: Size, rows: Size | None) -> None:
    given, width = s.rank(ids, 2)
    s.equal(given, batch, "batch sizes")
    s.require(width >= length, "position_ids ({}) for each of its {} tokens", width, length)
    if rows is not None and ids.span and ids.span.step == 1 and width == length:
        s.require_indices(ids, rows, from_end=False)
    elif rows is not None:
        what = "position_ids within its rotary caches"
        require_data(s, what, _are_cached, ids, length, total, rows, code=codes.INDEX_OUT_OF_RANGE)


def _are_cached(ids: Array, length: int, total: int, rows: int) -> bool:
    """A first prompt counts on from its first id."""
    read = ids.flat[0] + np.arange(length) if length == total else ids.ravel()[: len(ids) * length]
    return bool(((read >= 0) & (read < rows)).all())


def _one_prompt(s: Solver, batch: Size, length: Size, total: Size) -> None:
    s.require(total >= length, "a total length ({}) that includes the {} new tokens", total, length)
    alone = any_of([eq(batch, 1), eq(length, 1), eq(length, total)])
    s.require(alone, "a batch ({}) of 1 when several tokens ({}) follow a past", batch, length)


@rule("GroupQueryAttention", domain=DOMAIN)
def group_query_attention(
    s: Solver,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    key_scale: Tensor | None = None,
    value_scale: Tensor | None = None,
    query_norm: Tensor | None = None,
    key_norm: Tensor | None = None,
    query_lengths: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    kv_cache_bit_width: int = 0,
    sliding_window_cache: int = 0,
) -> None:
    """The cache comes back as long as it was if it has room (a shared buffer), and grows to the total otherwise."""
    output, present_key, present_value, scores = outputs(s, 4)
    s.valid(bool(scores.name) == bool(s.attributes.get("qk_output")), "qk_output and its fourth output together")
    s.valid(s.attributes.get("causal", 1) or s.attributes.get("local_window_size", -1) == -1, "causal for a window")
    floats(s, query, key, value, cos, sin, attention_bias, head_sink, query_norm, key_norm, output, scores)
    s.same_dtype(*[] if key_scale else [query], past_key, past_value, present_key, present_value)
    typed(s, dtypes.INT32, last_positions, total_length, query_lengths)
    typed(s, dtypes.FLOAT, key_scale, value_scale)
    s.dtype(position_ids, dtypes.INT64)
    (batch, length, _), total = s.rank(query, 3), s.scalar(total_length)
    size = _head_size(s, query, key, value, num_heads, kv_num_heads)
    cached, width = s.rank(past_key, 4)[2] if past_key else 0, ceil_divide(size, 2 if kv_cache_bit_width == 4 else 1)
    kept = cached if sliding_window_cache else maximum(cached, total)
    together(s, "past keys and values", past_key, past_value)
    for past, present in (past_key, present_key), (past_value, present_value):
        shaped(s, past, batch, kv_num_heads, cached, width)
        shaped(s, present, batch, kv_num_heads, kept, width)
    shaped(s, output, batch, length, num_heads * size)
    shaped(s, scores, batch, num_heads, length, total)
    for vector, count in (last_positions, batch), (query_norm, size), (key_norm, size):
        holds(s, vector, count)
    shaped(s, head_sink, num_heads)
    _rotary(s, cos, sin, size, total)
    score_bias(s, attention_bias, batch, num_heads, length, total)
    if not query_lengths and not sliding_window_cache:
        _one_prompt(s, batch, length, total)
        new = key.shape[1] if key else length
        fits = any_of([eq(total, cached + new), total <= cached])
        s.require(fits, "a total length ({}) that its cache ({}) grows to or has room for", total, cached)
        if past_key:
            s.require(
                any_of([eq(new, length), eq(new, 0)]), "a key ({}) for each of its {} tokens, or none", new, length
            )
    rows = cos.shape[0] if cos and s.attributes.get("do_rotary") else None
    if position_ids:
        _position_ids(s, position_ids, batch, length, total, rows)
    if not query_lengths and not sliding_window_cache:
        least, room = (
            select(eq(length, total), 0, length - 1),
            kept if rows is None or position_ids else minimum(kept, rows),
        )
        s.require_within(last_positions, least, room, "each sequence's last position {} to be among its {} cached ones")


@rule("SparseAttention", domain=DOMAIN)
def sparse_attention(
    s: Solver,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor,
    past_value: Tensor,
    block_rows: Tensor,
    block_columns: Tensor,
    total_length: Tensor,
    key_lengths: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
) -> None:
    output, present_key, present_value = outputs(s, 3)
    floats(s, query, key, value, past_key, past_value, cos, sin, output, present_key, present_value)
    typed(s, dtypes.INT32, block_rows, block_columns, total_length, key_lengths)
    positive(s, sparse_block_size=sparse_block_size)
    (batch, length, _), total = s.rank(query, 3), s.scalar(total_length)
    size = _head_size(s, query, key, value, num_heads, kv_num_heads)
    shaped(s, past_key, batch, kv_num_heads, Unknown(), size)
    same_shape(s, past_key, past_value, present_key, present_value)
    s.require(total <= past_key.shape[2], "room for {} positions in a cache of {}", total, past_key.shape[2])
    s.equal(s.rank(block_rows, 2)[0], s.rank(block_columns, 2)[0], "numbers of layouts")
    divided(s, num_heads, block_rows.shape[0], "layouts")
    holds(s, key_lengths, batch)
    _rotary(s, cos, sin, size, None)
    shaped(s, output, batch, length, num_heads * size)
    s.require_within(key_lengths, 1, total + 1, "each sequence's length {} to be below {}")
    s.doubt("a block layout within its cache", of=[block_rows, block_columns])


@rule("PagedAttention", domain=DOMAIN)
def paged_attention(
    s: Solver,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    key_cache: Tensor,
    value_cache: Tensor | None,
    cumulative_lengths: Tensor,
    past_lengths: Tensor,
    block_table: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    *options: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    kv_cache_layout: str = "SEPARATE",
    v_head_size: int = 0,
) -> None:
    """In the layout LATENT, the values are the first part of the keys."""
    output, new_keys, new_values = outputs(s, 3)
    floats(s, query, key, value, cos, sin, output)
    typed(s, dtypes.INT32, cumulative_lengths, past_lengths, block_table)
    tokens, batch = s.rank(query, 2)[0], s.rank(block_table, 2)[0]
    size = _head_size(s, query, key, key if kv_cache_layout == "LATENT" else value, num_heads, kv_num_heads)
    for cache, updated in (key_cache, new_keys), (value_cache, new_values):
        s.same_dtype(cache, updated)
        shaped(s, cache, Unknown(), Unknown(), kv_num_heads, Unknown())
        same_shape(s, cache, updated)
    shaped(s, cumulative_lengths, batch + 1)
    shaped(s, past_lengths, batch)
    _rotary(s, cos, sin, size, None)
    shaped(s, output, tokens, num_heads * (v_head_size or size))
    require_rising_ends(s, cumulative_lengths, tokens)
    s.doubt("blocks of its cache for each sequence's past and new tokens", of=[past_lengths, block_table])

"""Attention over queries, keys and values that are already projected, with as many key heads as query heads."""

from __future__ import annotations

import attrs

from shapecheck.solver import Size, Solver, Tensor, Unknown, dtypes, rule
from shapecheck_rules.microsoft.attention_operands import beams, buffered, score_bias
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    divided,
    floats,
    outputs,
    positive,
    rank_among,
    same_shape,
    shaped,
    shaped_as_any,
    together,
    typed,
)
from shapecheck_rules.microsoft.unpadded import check_unpadded_batch
from shapecheck_rules.quantization import per_tensor


@attrs.frozen
class Heads:
    count: int
    batch: Size
    queries: Size
    keys: Size
    size: Size
    value_size: Size


def _heads(s: Solver, query: Tensor, key: Tensor | None, value: Tensor | None, count: int) -> Heads:
    """The sizes, from whichever layout the operands have."""
    positive(s, num_heads=count)
    if key is None:
        together(s, "keys and values", key, value)
        packed = rank_among(s, query, 3, 5) == 5
        batch, length = query.shape[:2]
        size = query.shape[4] if packed else divided(s, query.shape[2], 3 * count, "heads")
        shaped(s, query, batch, length, *([count, 3, size] if packed else [3 * count * size]))
        return Heads(count, batch, length, length, size, size)
    batch, length, hidden = s.rank(query, 3)
    size = divided(s, hidden, count, "heads")
    if value is None:
        shaped(s, key, batch, Unknown(), count, 2, size)
        return Heads(count, batch, length, key.shape[1], size, size)
    s.same_rank(key, value)
    if rank_among(s, key, 3, 4) == 4:  # the cache of a cross attention
        shaped(s, key, batch, count, key.shape[2], size)
        same_shape(s, key, value)
        return Heads(count, batch, length, key.shape[2], size, size)
    shaped(s, key, batch, key.shape[1], hidden)
    shaped(s, value, batch, key.shape[1], value.shape[2])
    return Heads(count, batch, length, key.shape[1], size, divided(s, value.shape[2], count, "heads"))


def _attend(s: Solver, heads: Heads, past_key: Tensor | None, past_value: Tensor | None, used: Tensor | None) -> Size:
    """States the outputs, and gives the number of keys. With `used`, the cache is a buffer filled that far."""
    output, present_key, present_value, scores = outputs(s, 4)
    count, batch, queries, keys = heads.count, heads.batch, heads.queries, heads.keys
    size, value_size = heads.size, heads.value_size
    together(s, "past keys and values", past_key, past_value)
    shaped(s, output, batch, queries, count * value_size)
    cached = s.rank(past_key, 4)[2] if past_key else 0
    total = buffered(s, used, keys, cached) if past_key and used else keys + cached
    for past, present, width in (past_key, present_key, size), (past_value, present_value, value_size):
        shaped(s, past, batch, count, cached, width)
        shaped(s, present, batch, count, cached if past and used else total, width)
    shaped(s, scores, batch, count, queries, total)
    return total


@rule("MultiHeadAttention", domain=DOMAIN)
def multi_head_attention(
    s: Solver,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
) -> None:
    floats(s, query, key, value, bias, attention_bias, past_key, past_value, *s.outputs)
    typed(s, dtypes.INT32, mask, past_length, cache_indirection)
    heads = _heads(s, query, key, value, num_heads)
    batch, length, total = heads.batch, heads.queries, _attend(s, heads, past_key, past_value, past_length)
    shaped(s, bias, num_heads * (2 * heads.size + heads.value_size))
    shaped_as_any(s, mask, [batch], [3 * batch + 2], [batch, total], [batch, length, total])
    score_bias(s, attention_bias, batch, num_heads, length, total)
    beams(s, None, cache_indirection)


@rule("DecoderMaskedMultiHeadAttention", domain=DOMAIN)
def decoder_masked_multi_head_attention(
    s: Solver,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    beam_width: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    num_heads: int,
) -> None:
    floats(s, query, key, value, bias, attention_bias, past_key, past_value, *s.outputs)
    typed(s, dtypes.INT32, mask, past_length, beam_width, cache_indirection)
    per_tensor(s, past_length, beam_width)
    s.valid(not past_key or bool(s.attributes.get("past_present_share_buffer")), "past_present_share_buffer for a past")
    heads = _heads(s, query, key, value, num_heads)
    s.equal(heads.queries, 1, "numbers of new tokens")
    total = _attend(s, heads, past_key, past_value, past_length)
    shaped(s, bias, num_heads * (2 * heads.size + heads.value_size))
    shaped(s, mask, heads.batch, total)
    score_bias(s, attention_bias, heads.batch, num_heads, 1, total)
    beams(s, beam_width, cache_indirection)


@rule("PackedMultiHeadAttention", domain=DOMAIN)
def packed_multi_head_attention(
    s: Solver,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    bias: Tensor | None,
    offsets: Tensor,
    cumulative_lengths: Tensor,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
) -> list[Size]:
    floats(s, query, key, value, bias, attention_bias, s.output)
    together(s, "keys and values", key, value)
    check_unpadded_batch(s, query, offsets, cumulative_lengths, attention_bias, num_heads)
    if value:
        (tokens, hidden), value_hidden = s.rank(query, 2), s.rank(value, 2)[1]
        same_shape(s, query, key)
        shaped(s, value, tokens, value_hidden)
    else:
        tokens, _, _, size = s.rank(query, 4)
        shaped(s, query, tokens, num_heads, 3, size)
        hidden = value_hidden = num_heads * size
    shaped(s, bias, 2 * hidden + value_hidden)
    return [tokens, value_hidden]

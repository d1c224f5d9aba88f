"""Attention that projects its own input to queries, keys and values."""

from __future__ import annotations

from collections.abc import Sequence

from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import eq
from shapecheck_rules.elements import require_data
from shapecheck_rules.linear import CODE
from shapecheck_rules.microsoft.attention_operands import beams, buffered, score_bias
from shapecheck_rules.microsoft.common import (
    BYTES,
    DOMAIN,
    divided,
    floats,
    one_of,
    outputs,
    positive,
    same_shape,
    shaped,
    shaped_as_any,
    typed,
)
from shapecheck_rules.microsoft.unpadded import check_unpadded_batch
from shapecheck_rules.quantization import per_channel, per_tensor


def _project(s: Solver, width: Size, weights: Tensor, bias: Tensor | None, heads: int, sizes: Sequence[int]) -> Size:
    """The hidden size of the values."""
    rows, columns = s.rank(weights, 2)
    s.equal(width, rows, "inner sizes", CODE)
    shaped(s, bias, columns)
    s.valid(len(sizes) in (0, 3), "3 qkv_hidden_sizes, not {}", sizes)
    widths: Sequence[Size] = sizes if sizes else [divided(s, columns, 3, "projections")] * 3
    query, key, value = widths
    s.equal(query, key, "hidden sizes of queries and keys")
    s.equal(query + key + value, columns, "sizes in qkv_hidden_sizes and its weights")
    for hidden in query, value:
        divided(s, hidden, heads, "heads")
    return value


def _mask(s: Solver, mask: Tensor, batch: Size, length: Size, total: Size) -> None:
    if mask.rank == 4:  # a causal mask for the longest sequence
        shaped(s, mask, batch, 1, mask.shape[3], mask.shape[3])
        s.require(mask.shape[3] >= total, "a mask ({}) that covers {} positions", mask.shape[3], total)
    else:
        lengths, constants = ([batch], [2 * batch], [3 * batch + 2]), ([batch, 1], [1, 1])
        shaped_as_any(s, mask, *lengths, [batch, total], *constants, [batch, length, total])
    if mask.rank == 1 and not s.decide(s.extent(mask).low >= 0):
        require_data(s, "a mask_index that is not negative", lambda ends: ends.min() >= 0, mask)


def _attend(
    s: Solver,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    past: Tensor | None,
    heads: int,
    sizes: Sequence[int],
    used: Tensor | None = None,
) -> Size:
    """States both outputs, and gives the number of keys."""
    output, present = outputs(s, 2)
    batch, length, width = s.rank(x, 3)
    hidden = _project(s, width, weights, bias, heads, sizes)
    cached = s.rank(past, 5)[3] if past else 0
    shared = past and s.attributes.get("past_present_share_buffer")
    shaped(s, output, batch, length, hidden)
    shaped(s, past, 2, batch, heads, cached, hidden // heads)
    shaped(s, present, 2, batch, heads, cached if shared else cached + length, hidden // heads)
    if past:
        s.equal(weights.shape[1], 3 * hidden, "hidden sizes of keys and values, which share a cache")
    if not shared:
        return cached + length
    if used is None:
        s.fail("a past_sequence_length beside past_present_share_buffer", code=codes.BAD_ARITY)
    return buffered(s, used, length, cached)


@rule("Attention", domain=DOMAIN)
def attention(
    s: Solver,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
) -> None:
    floats(s, x, weights, bias, past, attention_bias, *s.outputs)
    typed(s, dtypes.INT32, mask, past_length)
    total = _attend(s, x, weights, bias, past, num_heads, qkv_hidden_sizes, past_length)
    per_tensor(s, past_length)
    score_bias(s, attention_bias, x.shape[0], num_heads, x.shape[1], total)
    if mask:
        _mask(s, mask, x.shape[0], x.shape[1], total)


@rule("QAttention", domain=DOMAIN)
def quantized_attention(
    s: Solver,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
) -> None:
    one_of(s, BYTES, x, x_zero)
    one_of(s, BYTES, weights, weight_zero)
    floats(s, bias, x_scale, weight_scale, past, *s.outputs)
    s.dtype(mask, dtypes.INT32)
    total = _attend(s, x, weights, bias, past, num_heads, ())
    per_tensor(s, x_scale, x_zero)
    per_channel(s, weights.shape[1], weight_scale, weight_zero)
    if mask:
        _mask(s, mask, x.shape[0], x.shape[1], total)


@rule("DecoderMaskedSelfAttention", domain=DOMAIN)
def decoder_masked_self_attention(
    s: Solver,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    mask: Tensor | None,
    past: Tensor,
    attention_bias: Tensor | None,
    past_length: Tensor,
    beam_width: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
) -> None:
    beams(s, beam_width, cache_indirection)
    s.equal(s.rank(x, 3)[1], 1, "numbers of new tokens")
    attention(s, x, weights, bias, mask, past, attention_bias, past_length, num_heads=num_heads)


@rule("PackedAttention", domain=DOMAIN)
def packed_attention(
    s: Solver,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    offsets: Tensor,
    cumulative_lengths: Tensor,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
) -> list[Size]:
    floats(s, x, weights, bias, attention_bias, s.output)
    check_unpadded_batch(s, x, offsets, cumulative_lengths, attention_bias, num_heads)
    tokens, width = s.rank(x, 2)
    return [tokens, _project(s, width, weights, bias, num_heads, qkv_hidden_sizes)]


@rule("LongformerAttention", domain=DOMAIN)
def longformer_attention(
    s: Solver,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    mask: Tensor,
    global_weights: Tensor,
    global_bias: Tensor,
    is_global: Tensor,
    *,
    num_heads: int,
    window: int,
) -> list[Size]:
    floats(s, x, weights, bias, mask, global_weights, global_bias, s.output)
    s.dtype(is_global, dtypes.INT32)
    positive(s, window=window)
    batch, length, hidden = s.rank(x, 3)
    divided(s, hidden, num_heads, "heads")
    s.require(eq(length % (2 * window), 0), "a length ({}) that is a multiple of twice its window ({})", length, window)
    for matrix in weights, global_weights:
        shaped_as_any(s, matrix, [hidden, 3 * hidden], [3, hidden, hidden])
    for flags in mask, is_global:
        shaped(s, flags, batch, length)
    return [batch, length, hidden]


@rule("DecoderAttention", domain=DOMAIN)
def decoder_attention(
    s: Solver,
    query: Tensor,
    key: Tensor,
    query_weights: Tensor,
    key_value_weights: Tensor,
    bias: Tensor,
    mask: Tensor | None,
    key_cache: Tensor | None,
    value_cache: Tensor | None,
    *flags: Tensor,
    num_heads: int,
) -> None:
    """Its four flags say, at run time, what goes into the new cache."""
    s.require(len(flags) == 4, "12 inputs, not {}", len(s.inputs), code=codes.BAD_ARITY)
    output, new_keys, new_values = outputs(s, 3)
    floats(s, query, key, query_weights, key_value_weights, bias, key_cache, value_cache, *s.outputs)
    typed(s, dtypes.BOOL, mask, *flags)
    length, batch, hidden = s.rank(query, 3)
    shaped(s, output, length, batch, hidden)
    shaped(s, key, Unknown(), batch, hidden)
    shaped(s, query_weights, hidden, hidden)
    shaped(s, key_value_weights, hidden, 2 * hidden)
    shaped(s, bias, 3 * hidden)
    for keys, values in (key_cache, value_cache), (new_keys, new_values):
        shaped(s, keys, batch, num_heads, Unknown(), divided(s, hidden, num_heads, "heads"))
        same_shape(s, keys, values)

"""ONNX Runtime's attention operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from shapecheck.kernels.arrays import (
    Array,
    Ints,
    Results,
    arange,
    as_float32,
    as_index,
    astype,
    first,
    full,
    namespace,
    padded,
    specialisable,
    specialises,
    widened,
)
from shapecheck.kernels.attention import (
    attend,
    attention_stages,
    key_distances,
    masked,
    merge_heads,
    rotary_embedding,
    rotate,
    shared_heads,
    split_heads,
)
from shapecheck.kernels.indexing import gather
from shapecheck.kernels.integer_products import integer_dense
from shapecheck.kernels.linear import dense
from shapecheck.kernels.microsoft.decoding import plain_step
from shapecheck.kernels.movement import pieces
from shapecheck.kernels.normalization import rms_norm
from shapecheck.kernels.registry import MICROSOFT, kernel
from shapecheck.kernels.scatter import tensor_scatter

_MASKED_SCORE = -10000.0


def _unmasked_keys(mask: Array, query: Array, key: Array) -> Array:
    """Which keys each query may see, from any of the forms that a mask takes."""
    batch, queries, keys = query.shape[0], query.shape[2], key.shape[2]
    if mask.ndim == 1:  # where each sequence ends, perhaps followed by where each starts
        positions = arange(key, keys)
        starts = mask[batch:, None] if mask.shape[0] == 2 * batch else 0
        return ((positions >= starts) & (positions < mask[:batch, None]))[:, None, None]
    if mask.ndim == 4:
        return mask[:, :, keys - queries : keys, :keys] > 0
    return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0


def _attend_with_past(
    heads: list[Array], past: Sequence[Array] | None, mask: Array, bias: Array, scale: float, fill: float, causal: int
) -> tuple[Array, Array, Array]:
    """The result, and the keys and values with the past ones before them."""
    query, key, value = heads
    offset = 0 if past is None else past[0].shape[2]
    if past is not None:
        key, value = (namespace(query).concat(parts, axis=2) for parts in zip(past, (key, value)))
    if mask is not None:
        bias = masked(bias, _unmasked_keys(mask, query, key), query, fill)
    if causal and query.shape[2] > 1:
        # ONNX Runtime hides no key from the last query, even where there are more keys than queries.
        is_last = arange(query, query.shape[2])[:, None] == query.shape[2] - 1
        bias = masked(bias, (key_distances(query, key, offset) <= 0) | is_last, query)
    y = attend(query, key, value, bias, scale=scale or query.shape[3] ** -0.5, zeroed="none")
    return merge_heads(y), key, value


@kernel("Attention", domain=MICROSOFT, only={"do_rotary": 0, "past_present_share_buffer": 0, "rotary_embedding_dim": 0})
@widened
def projected_attention(
    x: Array,
    weight: Array,
    bias: Array = None,
    mask: Array = None,
    past: Array = None,
    attention_bias: Array = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED_SCORE,
    qkv_hidden_sizes: Ints = (),
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int = 1,
) -> Results:
    parts = pieces(dense(x, weight, bias), qkv_hidden_sizes or [weight.shape[1] // 3] * 3, -1)
    heads = [split_heads(part, num_heads) for part in parts]
    results = _attend_with_past(heads, past, mask, attention_bias, scale, mask_filter_value, unidirectional)
    return _with_stacked_cache(outputs, *results)


def _with_stacked_cache(outputs: int, y: Array, key: Array, value: Array) -> Results:
    return y if outputs == 1 else (y, namespace(y).stack([key, value]))


@kernel("QAttention", domain=MICROSOFT, only={"do_rotary": 0, "past_present_share_buffer": 0})
def quantized_attention(
    x: Array,
    weight: Array,
    bias: Array,
    x_scale: Array,
    w_scale: Array,
    mask: Array = None,
    x_zero_point: Array = None,
    w_zero_point: Array = None,
    past: Array = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED_SCORE,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: int = 1,
) -> Results:
    scales = as_float32(x_scale), as_float32(w_scale).reshape(-1)
    projected = integer_dense(x, weight, as_float32(bias), None, *scales, x_zero_point, w_zero_point)
    parts = pieces(astype(projected, bias.dtype), [weight.shape[1] // 3] * 3, -1)
    heads = [split_heads(part, num_heads) for part in parts]
    results = _attend_with_past(heads, past, mask, None, scale, mask_filter_value, unidirectional)
    return _with_stacked_cache(outputs, *results)


@kernel("MultiHeadAttention", domain=MICROSOFT)
@widened
def multi_head_attention(
    query: Array,
    key: Array = None,
    value: Array = None,
    bias: Array = None,
    mask: Array = None,
    attention_bias: Array = None,
    past_key: Array = None,
    past_value: Array = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED_SCORE,
    scale: float = 0.0,
    unidirectional: int = 0,
    outputs: Literal[1, 2, 3] = 1,
) -> Results:
    parts: list[Array] = []
    for given in (query, key, value):
        if given is not None and given.ndim == 5:  # [batch, length, heads, parts, size]
            parts += [given[:, :, :, part].reshape((*given.shape[:2], -1)) for part in range(given.shape[3])]
        elif given is not None:
            parts.append(given)
    if bias is not None:  # keys and values that are already split into heads have had theirs
        size = parts[0].shape[2]
        shifts = pieces(bias, [size, size, bias.shape[0] - 2 * size], 0)
        parts = [part + shift if part.ndim == 3 else part for part, shift in zip(parts, shifts)]
    heads = [split_heads(part, num_heads) if part.ndim == 3 else part for part in parts]
    past = None if past_key is None else (past_key, past_value)
    return first(
        outputs, *_attend_with_past(heads, past, mask, attention_bias, scale, mask_filter_value, unidirectional)
    )


@kernel(
    "GroupQueryAttention",
    domain=MICROSOFT,
    only={
        "k_quant_type": "NONE",
        "v_quant_type": "NONE",
        "kv_cache_bit_width": 0,
        "qk_output": 0,
        "sliding_window_cache": 0,
    },
)
@widened
@specialisable
def group_query_attention(
    query: Array,
    key: Array,
    value: Array,
    past_key: Array,
    past_value: Array,
    last_positions: Array,
    total_length: int,
    cos: Array = None,
    sin: Array = None,
    positions: Array = None,
    attention_bias: Array = None,
    head_sink: Array = None,
    key_scale: None = None,  # this and the next go with a quantized cache
    value_scale: None = None,
    query_gain: Array = None,
    key_gain: Array = None,
    *,
    kv_num_heads: int,
    num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float = 0.0,
    local_window_size: int = -1,
    q_norm_epsilon: float = 0.0,
    qk_norm_epsilon: float = 1e-6,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    outputs: Literal[1, 2, 3] = 1,
) -> Results:
    if key is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        query, key, value = pieces(packed, [num_heads, kv_num_heads, kv_num_heads], 1)
    else:
        query, key, value = split_heads(query, num_heads), *(split_heads(x, kv_num_heads) for x in (key, value))
    if query_gain is not None:
        query = rms_norm(query, query_gain, epsilon=q_norm_epsilon or qk_norm_epsilon)
        key = rms_norm(key, key_gain, epsilon=k_norm_epsilon or qk_norm_epsilon)
    length = query.shape[2]
    counts = as_index(last_positions.reshape(-1)) + 1
    starts = counts * 0 if length == total_length else counts - length  # a first prompt may be padded at its end
    if do_rotary:
        if positions is None:
            positions = starts[:, None] + arange(query, length)
        elif length == total_length:  # a first prompt counts on from the very first id
            positions = positions[:1, :1] + arange(query, length)
        cos, sin = gather(cos, positions[:, :length]), gather(sin, positions[:, :length])
        query, key = (rotate(x, cos, sin, rotary_interleaved) for x in (query, key))
    key, value = _cache(past_key, key, starts, total_length), _cache(past_value, value, starts, total_length)

    keys, values = key[:, :, :total_length], value[:, :, :total_length]
    distances = key_distances(query, keys, starts.reshape((-1, 1, 1, 1)))
    allowed = arange(keys, total_length) < counts.reshape((-1, 1, 1, 1))
    if causal:
        allowed = allowed & (distances <= 0)
    if local_window_size >= 0:
        allowed = allowed & (distances > -local_window_size)
    bias = masked(None if attention_bias is None else attention_bias[..., :total_length], allowed, query)
    if head_sink is not None or smooth_softmax == 1:
        keys, values, bias = _with_sink(keys, values, bias, head_sink, num_heads)
    scale = scale or query.shape[3] ** -0.5
    if softcap:
        weights = attention_stages(query, shared_heads(keys, num_heads), bias, scale, softcap)[-1]
        y = weights @ shared_heads(values, num_heads)
    else:
        y = attend(query, keys, values, bias, scale=scale, groups=num_heads // kv_num_heads)
    return first(outputs, merge_heads(y), key, value)


specialises(group_query_attention, "numpy")(plain_step)


def _cache(past: Array, new: Array, starts: Array, total_length: int) -> Array:
    """Each sequence's past, its new entries, then zeros. It grows only if it is too short."""
    if past is None:
        return new
    cache = tensor_scatter(padded(past, [0, 0], [max(total_length - past.shape[2], 0), 0]), new, starts)
    if cache.shape[0] == 1 and cache.shape[2] == total_length:
        return cache
    filled = arange(cache, cache.shape[2]) < starts[:, None] + new.shape[2]
    return namespace(cache).where(filled[:, None, :, None], cache, 0.0)


def _with_sink(keys: Array, values: Array, bias: Array, sink: Array, heads: int) -> tuple[Array, Array, Array]:
    """Add a key that takes a share of the attention and has no value."""
    xp = namespace(keys)
    shape = (bias.shape[0], heads, bias.shape[2])
    score = full(bias, (), 0) if sink is None else sink[:, None, None]
    bias = xp.concat([xp.broadcast_to(bias, (*shape, bias.shape[3])), xp.broadcast_to(score, (*shape, 1))], axis=3)
    return padded(keys, [0, 0], [1, 0]), padded(values, [0, 0], [1, 0]), bias


@kernel("RotaryEmbedding", domain=MICROSOFT, only={"scale": 1.0})
def positioned_rotary_embedding(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Array:
    if positions.ndim < 2:  # only the first position
        positions = positions.reshape((1, 1)) + arange(x, x.shape[-2])
    heads = num_heads or x.shape[-1] // (2 * cos.shape[1])
    turned = rotary_embedding_dim or 2 * cos.shape[1]
    return rotary_embedding(
        x, cos, sin, positions, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=turned
    )

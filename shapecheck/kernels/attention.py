"""Scaled dot-product attention and rotary embeddings."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Literal, TypeAlias

import numpy as np

from shapecheck.kernels.activation import softmax
from shapecheck.kernels.arrays import (
    Array,
    DType,
    Ints,
    Results,
    arange,
    astype,
    beside,
    first,
    is_bool,
    is_half,
    namespace,
    padded,
    specialisable,
    specialises,
    transposed,
    widened,
)
from shapecheck.kernels.casting import dtype_for
from shapecheck.kernels.indexing import gather
from shapecheck.kernels.movement import transpose
from shapecheck.kernels.registry import kernel

_CACHED_SCORES = 1 << 17  # as many float32 scores as stay in a core's own cache

# Which weights of a softmax become 0: those of a query whose keys are all masked, every NaN, or none.
Zeroed: TypeAlias = Literal["unattended", "nan", "none"]


def split_heads(x: Array, heads: int) -> Array:
    """[batch, length, heads * size] as [batch, heads, length, size]."""
    return transpose(x.reshape((*x.shape[:2], heads, x.shape[2] // heads)), perm=(0, 2, 1, 3))


def merge_heads(x: Array) -> Array:
    batch, heads, length, size = x.shape
    return transpose(x, perm=(0, 2, 1, 3)).reshape((batch, length, heads * size))


def shared_heads(x: Array, heads: int) -> Array:
    """Keys or values with each head repeated for the group of query heads that shares it."""
    return x if x.shape[1] == heads else namespace(x).repeat(x, heads // x.shape[1], axis=1)


def masked(bias: Array, allowed: Array, like: Array, fill: float = -math.inf) -> Array:
    """A bias (None for no bias) that also adds `fill` to the scores that are not allowed."""
    mask = namespace(like).where(allowed, beside(like, 0, like.dtype), beside(like, fill, like.dtype))
    return mask if bias is None else bias + mask


def key_distances(query: Array, key: Array, offset: Array | int) -> Array:
    """How far each key lies ahead of each query, when the first query is at `offset`."""
    return arange(key, key.shape[-2]) - (arange(query, query.shape[-2])[:, None] + offset)


@widened
@specialisable
def attend(
    query: Array,
    key: Array,
    value: Array,
    bias: Array = None,
    *,
    scale: float = 1.0,
    groups: int = 1,
    zeroed: Zeroed = "unattended",
) -> Array:
    """softmax(query @ key.T * scale + bias) @ value. Each head of the keys and values serves `groups` query heads.

    The faster versions leave to this one whatever has a NaN or an infinity, which they would spread differently.
    """
    if groups > 1:
        key, value = shared_heads(key, query.shape[1]), shared_heads(value, query.shape[1])
    return attention_stages(query, key, bias, scale, zeroed=zeroed)[-1] @ value


def is_regular(query: Array, key: Array, value: Array, bias: Array, groups: int) -> bool:
    """Is this attention over [batch, heads, length, size], not empty, with nothing but the bias broadcast?"""
    return _are_regular(query.shape, key.shape, value.shape, () if bias is None else bias.shape, groups)


@functools.lru_cache(maxsize=16)  # all layers ask the same
def _are_regular(query: Ints, key: Ints, value: Ints, bias: Ints, groups: int) -> bool:
    if len(query) != 4 or len(key) != 4 or key[:-1] != value[:-1] or 0 in query or 0 in key:
        return False
    scores = (key[2], query[2], key[1] * groups, key[0])
    fits = len(bias) <= 4 and all([n in (1, m) for n, m in zip(reversed(bias), scores)])
    return fits and (query[1], query[0]) == scores[2:]


@specialises(attend, "numpy")
def _attend_in_pieces(
    query: Array,
    key: Array,
    value: Array,
    bias: Array = None,
    *,
    scale: float = 1.0,
    groups: int = 1,
    zeroed: Zeroed = "unattended",
) -> Array:
    """Work on as many heads at a time as fit in the cache."""
    if not is_regular(query, key, value, bias, groups):
        return NotImplemented
    (batch, heads, length, _), (shared, keys) = query.shape, key.shape[1:3]
    step = max(_CACHED_SCORES // (groups * length * keys), 1)
    if batch * shared <= step:
        y = _attend_in_place(query * scale, key, value, bias, zeroed)
    else:
        y = np.empty((batch, length, heads, value.shape[3]), query.dtype).swapaxes(1, 2)  # ready to merge its heads
        bias = None if bias is None or not bias.any() else np.broadcast_to(bias, (batch, heads, length, keys))
        items = max(step // shared, 1)
        for item, head in itertools.product(range(0, batch, items), range(0, shared, step)):
            some = (slice(item, item + items), slice(head, head + step))
            served = (some[0], slice(head * groups, (head + step) * groups))
            y[served] = _attend_in_place(
                query[served] * scale, key[some], value[some], None if bias is None else bias[served], zeroed
            )
    return y if math.isfinite(y.sum()) else NotImplemented


def _attend_in_place(query: Array, key: Array, value: Array, bias: Array, zeroed: Zeroed) -> Array:
    # The heads that share a key are more rows for it. Normalizing the result is cheaper than the scores.
    rows, heads, keys = (*key.shape[:2], -1), query.shape[:3], key.shape[2]
    scores = query.reshape((*rows, query.shape[3])) @ transposed(key)
    if bias is not None:
        scores = scores.reshape((*heads, keys))  # this may be a copy, so only its result is used from here on
        scores += bias
        scores = scores.reshape((*rows, keys))
    scores -= scores.max(axis=-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    np.exp(scores, out=scores)
    y, totals = scores @ value, scores @ np.ones((keys, 1), scores.dtype)
    y /= totals if zeroed == "none" else np.maximum(totals, 1)  # the top term is 1 unless all are masked
    return y.reshape((*heads, value.shape[3]))


def attention_stages(
    query: Array,
    key: Array,
    bias: Array,
    scale: float,
    softcap: float = 0.0,
    zeroed: Zeroed = "unattended",
    precision: DType = None,
) -> list[Array]:
    """The scores: as multiplied, capped, biased and normalized. `precision` is the dtype that Softmax works in."""
    xp = namespace(query)
    product = (query * scale) @ transposed(key)
    capped = softcap * xp.tanh(product / softcap) if softcap else product
    biased = capped if bias is None else capped + bias
    logits = biased if precision is None else astype(biased, precision)
    weights = astype(softmax(logits), biased.dtype)
    if zeroed == "nan":
        weights = xp.where(xp.isnan(weights), 0.0, weights)
    elif zeroed == "unattended":
        weights = xp.where(xp.all(logits == -math.inf, axis=-1, keepdims=True), 0.0, weights)
    return [product, capped, biased, weights]


@kernel("Attention")
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array = None,
    past_key: Array = None,
    past_value: Array = None,
    key_counts: Array = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Literal[0, 1, 10, 11, 16] = 0,
    outputs: int = 1,
) -> Results:
    xp, merged = namespace(query), query.ndim == 3
    if merged:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    offset = 0
    if past_key is not None:
        offset = past_key.shape[2]
        key, value = xp.concat([past_key, key], axis=2), xp.concat([past_value, value], axis=2)
    present, dtype, bias = (key, value), query.dtype, None  # the values may have a type of their own
    query, key, value = [astype(x, xp.float32 if is_half(query) else dtype) for x in (query, key, value)]
    if mask is not None:
        bias = masked(None, mask, query) if is_bool(mask) else astype(mask, query.dtype)
        bias = padded(bias, [0], [key.shape[2] - bias.shape[-1]], -math.inf) if bias.ndim else bias
    if key_counts is not None:
        key_counts = key_counts.reshape((-1, 1, 1, 1))
        offset = offset if past_key is not None else key_counts - query.shape[2]
        bias = masked(bias, arange(key, key.shape[2]) < key_counts, query)
    if is_causal or right_window_size >= 0:
        bias = masked(bias, key_distances(query, key, offset) <= (0 if is_causal else right_window_size), query)
    if left_window_size >= 0:
        bias = masked(bias, key_distances(query, key, offset) >= -left_window_size, query)

    scale = query.shape[3] ** -0.5 if scale is None else scale
    precision = dtype_for(query, softmax_precision) if softmax_precision else query.dtype
    if softcap or outputs == 4 or precision != query.dtype:
        stages = attention_stages(query, shared_heads(key, query.shape[1]), bias, scale, softcap, precision=precision)
        y = stages[-1] @ shared_heads(value, query.shape[1])
        scores = astype(stages[qk_matmul_output_mode], dtype)
    else:
        y, scores = attend(query, key, value, bias, scale=scale, groups=query.shape[1] // key.shape[1]), None
    return first(outputs, astype(merge_heads(y) if merged else y, dtype), *present, scores)


@specialisable
def rotate_halves(x: Array, cos: Array, signed_sin: Array) -> Array:
    """A rotary embedding as exporters spell it out. The sines of the first half of the features come negated."""
    half = x.shape[-1] // 2
    return x * cos + namespace(x).concat([x[..., half:], x[..., :half]], axis=-1) * signed_sin


def rotate(x: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    """Turn pairs of features of [batch, heads, length, size] by angles of shape [batch, length, pairs]."""
    xp, pairs = namespace(x), cos.shape[-1]
    cos, sin, turned = cos[..., None, :, :], sin[..., None, :, :], x[..., : 2 * pairs]
    a, b = (turned[..., 0::2], turned[..., 1::2]) if interleaved else (turned[..., :pairs], turned[..., pairs:])
    y = xp.stack([a * cos - b * sin, a * sin + b * cos], axis=-1 if interleaved else -2).reshape(turned.shape)
    return y if 2 * pairs == x.shape[-1] else xp.concat([y, x[..., 2 * pairs :]], axis=-1)


@kernel("RotaryEmbedding")
@widened
def rotary_embedding(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    heads = split_heads(x, num_heads) if x.ndim == 3 else x
    if positions is not None:
        cos, sin = gather(cos, positions), gather(sin, positions)
    pairs = (rotary_embedding_dim or heads.shape[-1]) // 2
    y = rotate(heads, cos[..., :pairs], sin[..., :pairs], interleaved)
    return merge_heads(y) if x.ndim == 3 else y

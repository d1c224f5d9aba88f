"""Scaled dot-product attention and rotary embeddings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from shapecheck.kernels.activation import softmax
from shapecheck.kernels.arrays import (
    Array,
    arange,
    as_index,
    astype,
    beside,
    first,
    is_bool,
    namespace,
    padded,
    specialisable,
    specialises,
    widened,
)
from shapecheck.kernels.movement import transpose
from shapecheck.kernels.registry import kernel

_CACHED_SCORES = 1 << 17  # as many float32 scores as stay in a core's own cache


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


def key_distances(query: Array, key: Array, offset: Any) -> Array:
    """How far each key lies ahead of each query, when the first query is at `offset`."""
    return arange(key, key.shape[-2]) - (arange(query, query.shape[-2])[:, None] + offset)


@widened
@specialisable
def attend(query: Array, key: Array, value: Array, bias: Array = None, *, scale: float = 1.0) -> Array:
    """softmax(query @ key.T * scale + bias) @ value. A query with no key to attend to gives zeros."""
    return attention_stages(query, key, bias, scale)[-1] @ value


@specialises(attend, "numpy")
def _attend_in_place(query: Array, key: Array, value: Array, bias: Array = None, *, scale: float = 1.0) -> Array:
    """Work on a few heads at a time, and normalize the result, which is smaller than the scores."""
    if 0 in query.shape or 0 in key.shape or not query.shape[:-2] == key.shape[:-2] == value.shape[:-2]:
        return NotImplemented
    shape = (*query.shape[:-1], key.shape[-2])
    if query.ndim > 2 and shape[0] > 1 and math.prod(shape) > _CACHED_SCORES:
        step = max(_CACHED_SCORES // math.prod(shape[1:]), 1)
        y = np.empty((*shape[:-1], value.shape[-1]), query.dtype)
        bias = None if bias is None else np.broadcast_to(bias, shape)
        for start in range(0, shape[0], step):
            part = start if step == 1 else slice(start, start + step)
            y[part] = attend(query[part], key[part], value[part], None if bias is None else bias[part], scale=scale)
        return y
    scores = (query * scale) @ key.mT
    if bias is not None:
        scores += bias
    scores -= np.maximum(scores.max(axis=-1, keepdims=True), np.finfo(scores.dtype).min)
    np.exp(scores, out=scores)
    totals = scores @ np.ones((shape[-1], 1), scores.dtype)
    y = scores @ value
    y /= np.maximum(totals, 1)  # the largest term is 1, unless every key is masked
    return y


def attention_stages(query: Array, key: Array, bias: Array, scale: float, softcap: float = 0.0) -> list[Array]:
    """The scores: as multiplied, capped, biased and normalized."""
    xp = namespace(query)
    product = (query * scale) @ key.mT
    capped = softcap * xp.tanh(product / softcap) if softcap else product
    biased = capped if bias is None else capped + bias
    unattended = xp.all(biased == -math.inf, axis=-1, keepdims=True)
    return [product, capped, biased, xp.where(unattended, 0.0, softmax(biased))]


@kernel("Attention")
@widened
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
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    outputs: int = 1,
) -> Any:
    xp, merged = namespace(query), query.ndim == 3
    if merged:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    offset = 0
    if past_key is not None:
        offset = past_key.shape[2]
        key, value = xp.concat([past_key, key], axis=2), xp.concat([past_value, value], axis=2)
    bias = None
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
    keys, values = shared_heads(key, query.shape[1]), shared_heads(value, query.shape[1])
    if softcap or outputs == 4:
        stages = attention_stages(query, keys, bias, scale, softcap)
        y, scores = stages[-1] @ values, stages[qk_matmul_output_mode]
    else:
        y, scores = attend(query, keys, values, bias, scale=scale), None
    return first(outputs, merge_heads(y) if merged else y, key, value, scores)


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
        cos, sin = cos[as_index(positions)], sin[as_index(positions)]
    pairs = (rotary_embedding_dim or heads.shape[-1]) // 2
    y = rotate(heads, cos[..., :pairs], sin[..., :pairs], interleaved)
    return merge_heads(y) if x.ndim == 3 else y

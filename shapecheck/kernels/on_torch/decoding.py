"""GroupQueryAttention for one new token on a CPU, where each call of torch costs more than its arithmetic."""

from __future__ import annotations

import math

import torch

from shapecheck.kernels import attention
from shapecheck.kernels.arrays import Array, Results, Setting, first, specialises
from shapecheck.kernels.microsoft.attention import group_query_attention
from shapecheck.kernels.on_torch.repacking import is_at_hand, repacked


@specialises(group_query_attention, "torch")
def next_token(
    query: Array,
    key: Array,
    value: Array,
    past_key: Array,
    past_value: Array,
    last_positions: Array,
    total_length: int,
    cos: Array = None,
    sin: Array = None,
    *extras: Array,
    kv_num_heads: int,
    num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    outputs: int = 1,
    **others: Setting,
) -> Results:
    """It takes sequences without padding, whose caches are full and all in sight."""
    if extras or softcap or smooth_softmax == 1 or past_key is None or not is_at_hand(query):
        return NotImplemented
    (batch, length, _), (_, _, position, size) = query.shape, past_key.shape
    if length != 1 or position != total_length - 1 or 0 <= local_window_size <= position:
        return NotImplemented
    if query.dtype != torch.float32 or last_positions.tolist() != [position] * batch:
        return NotImplemented
    heads = (query if key is None else torch.cat([query, key, value], 2)).reshape(batch, -1, 1, size)
    if do_rotary and (rotation := _rotation(cos, sin, position, size, rotary_interleaved)) is None:
        return NotImplemented
    query, key, _ = (heads @ rotation if do_rotary else heads).split_with_sizes(
        (num_heads, kv_num_heads, kv_num_heads), 1
    )
    key = torch.cat([past_key, key], 2)
    value = torch.cat([past_value, heads.narrow(1, num_heads + kv_num_heads, kv_num_heads)], 2)
    # The heads that share a key are rows of one product with it.
    count = batch * kv_num_heads
    scores = torch.bmm(query.reshape(count, -1, size), key.view(count, -1, size).mT).mul_(scale or size**-0.5)
    y = torch.bmm(scores.softmax(-1), value.view(count, -1, size)).view(batch, 1, -1)
    # A product spreads an infinity further than the rotation does.
    return first(outputs, y, key, value) if math.isfinite(y.sum()) else NotImplemented


def _rotation(cos: Array, sin: Array, position: int, size: int, interleaved: int) -> Array:
    """As a matrix, which is kept for the next layer. None unless the tables are weights."""
    latest = repacked(_nothing_yet, (cos, sin), size, interleaved)
    if latest is None:
        return None
    if (matrix := latest.get(position)) is None:
        identity = torch.eye(size, dtype=cos.dtype, device="cpu")[:, None, None]
        matrix = attention.rotate(identity, cos[None, position], sin[None, position], interleaved).view(size, size)
        latest.clear()
        latest[position] = matrix
    return matrix


def _nothing_yet(*settings: object) -> dict[int, Array]:
    return {}

"""One new token, where each call of torch costs more than its arithmetic."""

from __future__ import annotations

import math

import torch

from shapecheck.kernels import attention, normalization
from shapecheck.kernels.arrays import Array, Results, Setting, specialises
from shapecheck.kernels.microsoft import decoding
from shapecheck.kernels.microsoft.attention import group_query_attention
from shapecheck.kernels.on_torch.accelerators import is_accelerated
from shapecheck.kernels.on_torch.repacking import is_at_hand, repacked, scalar


@specialises(normalization.rms_norm, "torch")
def rms_norm(
    x: Array, scale: Array = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1, outputs: int = 1
) -> Array:
    """The factor of a single row is a Python number."""
    if (axis, stash_type, outputs) != (-1, 1, 1) or scale is None or not is_at_hand(x) or x.numel() != x.shape[-1]:
        return NotImplemented
    if x.dtype is not torch.float32 or scale.dtype is not torch.float32:
        return NotImplemented
    power = torch.linalg.vector_norm(x).item() ** 2 / x.numel() + epsilon
    return torch.addcmul(scalar(0.0), x, scale, value=power**-0.5) if 1e-30 < power < 1e30 else NotImplemented


@specialises(group_query_attention, "torch")
def plain_step(query: Array, *inputs: Array, **attributes: Setting) -> Results:
    has_elements = is_at_hand(query) or is_accelerated(query)
    return decoding.plain_step(query, *inputs, **attributes) if has_elements else NotImplemented


@specialises(decoding.next_token, "torch")
def next_token(
    heads: Array, past_key: Array, past_value: Array, angles: tuple[Array, Array, int] | None, count: int, scale: float
) -> Results:
    batch, shared, position, size = past_key.shape
    if not heads.is_cpu or (angles and (rotation := _rotation(*angles, position, size)) is None):
        return NotImplemented
    query, key, _ = (heads @ rotation if angles else heads).split_with_sizes((count, shared, shared), 1)
    key, value = torch.cat([past_key, key], 2), torch.cat([past_value, heads.narrow(1, count + shared, shared)], 2)
    # The heads that share a key are rows of one product with it.
    rows = query.reshape(batch * shared, -1, size)
    scores = torch.baddbmm(scalar(0.0, key.dtype), rows, key.flatten(0, 1).mT, beta=0, alpha=scale)
    y = torch.bmm(scores.softmax(-1), value.flatten(0, 1)).view(batch, 1, -1)
    # As a product, the rotation spreads an infinity further.
    return (y, key, value) if math.isfinite(y.sum()) else NotImplemented


def _rotation(cos: Array, sin: Array, interleaved: int, position: int, size: int) -> Array:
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

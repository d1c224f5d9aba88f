"""Attention and rotary embeddings on torch."""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from shapecheck.kernels import attention
from shapecheck.kernels.arrays import Array, specialises
from shapecheck.kernels.on_torch.accelerators import aligned, is_accelerated
from shapecheck.kernels.on_torch.repacking import is_at_hand, is_traced, scalar

# Up to these, plain products are quicker on a CPU than torch's attention and the tests of its result.
_SCORES_OF_A_HEAD, _CACHED_SCORES = 1 << 14, 1 << 19
_FEW_SCORES_FOR_A_GPU = 1 << 24  # it makes so many sooner than the host could test a fused result


@specialises(attention.attend, "torch")
def attend(
    query: Array,
    key: Array,
    value: Array,
    bias: Array = None,
    *,
    scale: float = 1.0,
    groups: int = 1,
    zeroed: attention.Zeroed = "unattended",
) -> Array:
    if is_traced(query) or not attention.is_regular(query, key, value, bias, groups):
        return NotImplemented
    (batch, heads, length, _), keys = query.shape, key.shape[2]
    scores = batch * heads * length * keys
    if query.is_cpu and (length == 1 or (length * keys <= _SCORES_OF_A_HEAD and scores <= _CACHED_SCORES)):
        return _by_products(query, key, value, bias, scale, zeroed)
    if is_accelerated(query):
        if scores <= _FEW_SCORES_FOR_A_GPU:
            return NotImplemented
        query, key, value, bias = [x if x is None else aligned(x) for x in (query, key, value, bias)]
    if bias is not None and bias.ndim < 4:
        bias = bias[(None,) * (4 - bias.ndim)]
    if bias is not None and is_at_hand(bias) and not bias.any():
        bias = None  # a mask that hides nothing still costs up to a fifth
    y = functional.scaled_dot_product_attention(query, key, value, bias, scale=scale, enable_gqa=groups > 1)
    if y.is_meta:
        return y
    # torch gives a row of zeros to a query whose keys are all masked and, without a mask, to one whose scores are NaN.
    if not math.isfinite(y.sum()):
        return NotImplemented
    if y.select(-1, 0).all() or y.any(-1).all():
        return y
    zeros_are_due = zeroed != "none" and bias is not None and y.is_cpu  # a GPU takes the least float for -inf
    return y if zeros_are_due and math.isfinite(value.sum()) else NotImplemented


def _by_products(query: Array, key: Array, value: Array, bias: Array, scale: float, zeroed: attention.Zeroed) -> Array:
    """The heads that share a key are rows of one product with it."""
    (batch, heads, length, size), (_, shared, keys, width) = query.shape, value.shape
    count = batch * shared
    operands = query.reshape(count, -1, size), key.reshape(count, keys, size).mT
    if bias is not None and bias.numel() == keys and bias.shape[-1:] == (keys,):
        scores = torch.baddbmm(bias.reshape(keys), *operands, alpha=scale)
    else:
        scores = torch.baddbmm(scalar(0.0, query.dtype), *operands, beta=0, alpha=scale)
        if bias is not None:
            scores.view(batch, heads, length, keys).add_(bias)
    weights = scores.softmax(-1)
    if zeroed == "nan":
        weights.nan_to_num_()
    y = torch.bmm(weights, value.reshape(count, keys, width)).view(batch, heads, length, width)
    return y if zeroed != "unattended" or math.isfinite(y.sum()) else NotImplemented


@specialises(attention.rotate_halves, "torch")
def rotate_halves(x: Array, cos: Array, signed_sin: Array) -> Array:
    return torch.addcmul(x * cos, x.roll(x.shape[-1] // 2, -1), signed_sin)

"""Normalizations fused with what comes before or after them."""

from __future__ import annotations

from typing import Literal

from shapecheck.kernels.activation import swish
from shapecheck.kernels.arrays import Array, Results, arange, astype, first, full, namespace, widened
from shapecheck.kernels.indexing import gather
from shapecheck.kernels.normalization import group_norm, layer_norm, rms_norm
from shapecheck.kernels.quantization import dequantize
from shapecheck.kernels.registry import MICROSOFT, kernel


def _total(x: Array, skip: Array, bias: Array) -> Array:
    return x + skip if bias is None else x + skip + bias


@kernel("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    x: Array,
    skip: Array,
    scale: Array,
    shift: Array = None,
    bias: Array = None,
    *,
    epsilon: float = 1e-12,
    outputs: int = 1,
) -> Results:
    total = _total(x, skip, bias)
    results = layer_norm(total, scale, shift, epsilon=epsilon, outputs=outputs)
    return (*results, total) if outputs == 4 else results


@kernel("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_norm(
    x: Array, skip: Array, scale: Array, bias: Array = None, *, epsilon: float = 1e-12, outputs: int = 1
) -> Results:
    total = _total(x, skip, bias)
    if outputs == 1:
        return rms_norm(total, scale, epsilon=epsilon)
    y, inverse = rms_norm(total, scale, epsilon=epsilon, outputs=2)
    return first(outputs, y, namespace(x).zeros_like(inverse), inverse, total)


@kernel("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(
    tokens: Array,
    segments: Array,
    word_table: Array,
    position_table: Array,
    segment_table: Array,
    scale: Array,
    shift: Array,
    mask: Array = None,
    positions: Array = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
    outputs: int = 1,
) -> Results:
    xp = namespace(tokens)
    positions = arange(tokens, tokens.shape[1]) if positions is None else positions
    total = gather(word_table, tokens) + gather(position_table, positions)
    if segments is not None:
        total += gather(segment_table, segments)
    lengths = full(tokens, tokens.shape[:1], 0) if mask is None else xp.sum(mask == 1, axis=1)
    return first(outputs, layer_norm(total, scale, shift, epsilon=epsilon), astype(lengths, xp.int32), total)


@kernel("QEmbedLayerNormalization", domain=MICROSOFT)
def quantized_embed_layer_norm(
    tokens: Array,
    segments: Array,
    word_table: Array,
    position_table: Array,
    segment_table: Array,
    scale: Array,
    shift: Array,
    mask: Array,
    *parameters: Array,
    epsilon: float = 1e-12,
    outputs: int = 1,
) -> Results:
    """`parameters` are a scale for each of the five weights, then their zero points."""
    words = tokens.reshape(-1)
    steps = (gather(word_table, words), position_table[: tokens.shape[1]], segment_table, scale, shift)
    word_table, position_table, segment_table, scale, shift = (
        None if x is None else dequantize(x, *parameters[index::5]) for index, x in enumerate(steps)
    )
    rows = astype(arange(words, words.shape[0]), tokens.dtype).reshape(tokens.shape)
    return embed_layer_norm(
        rows, segments, word_table, position_table, segment_table, scale, shift, mask, epsilon=epsilon, outputs=outputs
    )


@kernel("GroupNorm", domain=MICROSOFT)
@widened
def fused_group_norm(
    x: Array,
    scale: Array,
    shift: Array,
    *,
    activation: Literal[0, 1],
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Array:
    xp, channels = namespace(x), -1 if channels_last else 1
    y = group_norm(xp.moveaxis(x, channels, 1), scale, shift, num_groups=groups, epsilon=epsilon)
    return xp.moveaxis(swish(y) if activation else y, 1, channels)

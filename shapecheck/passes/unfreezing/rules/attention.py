"""Recurrent layers, attention, and the layers that are fused around it."""

from __future__ import annotations

from shapecheck.passes.unfreezing.rules.labels import Labels, along, batch_first, from_right
from shapecheck.passes.unfreezing.sites import Mixing, Obstacle, Site, Step, rule


@rule("RNN GRU LSTM")
def recurrent(site: Site) -> Step:
    if site.attribute("layout"):
        return batch_first(site, 0, 4, 5, 6)
    second: Labels = None, "n"
    return along(site, {0: second, 4: "n", 5: second, 6: second}, [(None, None, "n"), second, second])


@rule("Attention")
def attention(site: Site) -> Step:
    has_batched_mask = site.rank(3) == 4
    if site.placements[3:4] not in ((), (None,)) and not has_batched_mask:
        raise Mixing(site.name(3), 0)
    return batch_first(site, 0, 1, 2, 4, 5, 6, broadcasting=[3] * has_batched_mask)


@rule("RotaryEmbedding")
def rotary_embedding(site: Site) -> Step:
    return batch_first(site, 0, 3) if site.name(3) else batch_first(site, 0, 1, 2)


@rule("ms.RotaryEmbedding")
def microsoft_rotary_embedding(site: Site) -> Step:
    """A single position is that of the first token in every sample."""
    if site.rank(1) == 2:
        return batch_first(site, 0, 1)
    return batch_first(site, 0)


def _require_mask_by_sample(site: Site, position: int) -> None:
    """A vector longer than the batch holds several vectors, one after the other."""
    if site.rank(position) == 1 and site.dims(position)[0] != site.dims()[0]:
        raise Obstacle(f"takes {site.name(position)!r}, which has its samples in several runs")


@rule("ms.Attention")
def fused_attention(site: Site) -> Step:
    _require_mask_by_sample(site, 3)
    stacked: Labels = None, "n"
    return along(site, {0: "n", 3: "n", 4: stacked, 5: "n"}, ["n", stacked], broadcasting=[5])


@rule("ms.QAttention")
def quantized_attention(site: Site) -> Step:
    _require_mask_by_sample(site, 5)
    stacked: Labels = None, "n"
    return along(site, {0: "n", 5: "n", 8: stacked}, ["n", stacked])


@rule("TensorScatter")
def update_cache(site: Site) -> Step:
    return batch_first(site, 0, 1, 2)


@rule("ms.MultiHeadAttention")
def multi_head_attention(site: Site) -> Step:
    _require_mask_by_sample(site, 4)
    if site.name(9):
        raise Obstacle("reads the caches of other beams")
    return batch_first(site, 0, 1, 2, 4, 6, 7, broadcasting=[5])


@rule("ms.GroupQueryAttention")
def group_query_attention(site: Site) -> Step:
    return batch_first(site, 0, 1, 2, 3, 4, 5, 9, 16, broadcasting=[10])


@rule("ms.EmbedLayerNormalization")
def embed_layer_normalization(site: Site) -> Step:
    return batch_first(site, 0, 1, 7, broadcasting=[8])


@rule("ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization")
def skip_layer_normalization(site: Site) -> Step:
    labels = [*from_right(site.rank())[:-1], None]
    is_first = site.rank() == 3 and any([place and place.axis == 0 for place in site.placements])
    inputs = {0: labels, 1: labels[len(labels) - site.rank(1) :]}
    return along(site, inputs, [labels] * len(site.node.outputs), broadcasting=[1] * is_first)

"""Normalizations fused with what comes before them."""

from __future__ import annotations

from shapecheck.solver import Solver, Tensor, dtypes
from shapecheck_rules import spans
from shapecheck_rules.microsoft.common import floats, microsoft, outputs, shaped, shaped_as_any, typed


@microsoft("SkipLayerNormalization")
def skip_layer_normalization(
    s: Solver, x: Tensor, skip: Tensor, gamma: Tensor, beta: Tensor | None = None, bias: Tensor | None = None
) -> None:
    output, mean, inverse_deviation, total = outputs(s, 4)
    floats(s, x, skip, gamma, beta, bias, output, total)
    typed(s, dtypes.FLOAT, mean, inverse_deviation)
    s.require(s.same_rank(x, output, total) in (2, 3), "an input of rank 2 or 3, not {}", x.rank, code="rank-mismatch")
    for vector in gamma, beta, bias:
        shaped(s, vector, x.shape[-1])
    for tensor in output, total:
        s.equal(tensor.shape, x.shape)
    for statistic in mean, inverse_deviation:
        s.equal(statistic.shape, [*x.shape[:-1], 1])
    s.equal(skip.shape[-2:], x.shape[-2:], "sizes in its input and skip")
    s.broadcast_to(skip.shape, x.shape)


@microsoft("EmbedLayerNormalization")
def embed_layer_normalization(
    s: Solver,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
) -> None:
    output, mask_index, total = outputs(s, 3)
    floats(s, words, positions, segments, gamma, beta, output, total)
    typed(s, dtypes.INT32, ids, segment_ids, mask, position_ids, mask_index)
    (batch, length), hidden = s.rank(ids, 2), s.rank(words, 2)[1]
    for table, indices in (words, ids), (positions, position_ids), (segments, segment_ids):
        if table:
            s.equal(s.rank(table, 2)[1], hidden, "hidden sizes in its tables")
        if table and indices:
            spans.require_inside(s, indices, spans.span_of(indices), table.shape[0])
    for tensor, shape in (segment_ids, ids.shape), (mask, ids.shape), (gamma, [hidden]), (beta, [hidden]):
        shaped(s, tensor, *shape)
    shaped_as_any(s, position_ids, [batch, length], [1, length])
    if not position_ids:
        spans.require_inside(s, ids, spans.make(0, length - 1, 1), positions.shape[0])
    shaped(s, mask_index, batch)
    for tensor in output, total:
        shaped(s, tensor, batch, length, hidden)

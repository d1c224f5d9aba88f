"""Embedding look-ups."""

from __future__ import annotations

from collections.abc import Sequence

from shapecheck.solver import Size, Solver, Tensor, codes, dtypes, rule
from shapecheck_rules.microsoft.common import (
    BYTES,
    DOMAIN,
    check_epsilon,
    floats,
    one_of,
    outputs,
    same_shape,
    shaped,
    shaped_as_any,
    together,
    typed,
)
from shapecheck_rules.quantization import per_tensor


def _embed(s: Solver, inputs: Sequence[Tensor | None], position_ids: Tensor | None) -> None:
    """What follows from the first eight inputs, which the float and the quantized operator share."""
    ids, segment_ids, words, positions, segments, gamma, beta = inputs[:7]
    assert ids and words  # both schemas require them
    mask = inputs[7] if inputs[7:] else None
    check_epsilon(s)
    output, mask_index, total = outputs(s, 3)
    typed(s, dtypes.INT32, ids, segment_ids, mask, position_ids, mask_index)
    (batch, length), hidden = s.rank(ids, 2), s.rank(words, 2)[1]
    shaped(s, output, batch, length, hidden)
    shaped(s, mask_index, batch)
    same_shape(s, output, total)
    same_shape(s, ids, segment_ids, mask)
    shaped_as_any(s, position_ids, [batch, length], [1, length])
    together(s, "segment ids and their table", segment_ids, segments)
    for vector in gamma, beta:
        shaped(s, vector, hidden)
    for table, indices in (words, ids), (positions, position_ids), (segments, segment_ids):
        if table:
            s.equal(s.rank(table, 2)[1], hidden, "hidden sizes in its tables")
            if indices:
                s.require_indices(indices, table.shape[0], from_end=False)
            else:
                s.require(
                    length <= table.shape[0],
                    "a row for each position ({}) in its table ({})",
                    length,
                    table.shape[0],
                    code=codes.INDEX_OUT_OF_RANGE,
                )


@rule("EmbedLayerNormalization", domain=DOMAIN)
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
    output, _, total = outputs(s, 3)
    floats(s, words, positions, segments, gamma, beta, output, total)
    _embed(s, s.inputs, position_ids)


@rule("QEmbedLayerNormalization", domain=DOMAIN)
def quantized_embed_layer_normalization(s: Solver, *inputs: Tensor | None) -> None:
    """After EmbedLayerNormalization's eight inputs come a scale for each of the five weights, then the zero points."""
    one_of(s, BYTES, *inputs[2:7], *inputs[13:])
    typed(s, dtypes.FLOAT, *inputs[8:13], outputs(s, 2)[0])
    per_tensor(s, *inputs[8:])
    _embed(s, inputs, None)


@rule("TorchEmbedding", domain=DOMAIN)
def torch_embedding(
    s: Solver, table: Tensor, indices: Tensor, padding: Tensor | None = None, scale_gradient: Tensor | None = None
) -> list[Size]:
    s.same_dtype(table, s.output)
    typed(s, dtypes.INT64, indices, padding)
    s.dtype(scale_gradient, dtypes.BOOL)
    rows, width = s.rank(table, 2)
    s.require_indices(indices, rows)
    return [*indices.shape, width]

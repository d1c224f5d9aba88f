"""Whole decoding loops. ONNX Runtime calls their subgraphs by a convention of its own; they are not checked."""

from __future__ import annotations

from shapecheck.solver import Cause, Size, Solver, Tensor, Unknown, dtypes, rule
from shapecheck_rules.microsoft.common import DOMAIN, floats, outputs, positive, same_shape, shaped, typed


def _generate(s: Solver, max_length: Tensor) -> Size:
    """The length of the sequences."""
    s.doubt("its subgraphs, which are not checked, to run at each length", cause=Cause.SIZES)
    length: Size = s.scalar(max_length)
    s.require(length >= 1, "a max_length of 1 or more, not {}", length)
    return length


def _vocabulary(size: int) -> Size:
    return size if size > 0 else Unknown()


@rule("GreedySearch", "Sampling", domain=DOMAIN)
def greedy_search(s: Solver, ids: Tensor, max_length: Tensor, *options: Tensor | None, vocab_size: int = -1) -> None:
    sequences, logits = outputs(s, 2)
    typed(s, dtypes.INT32, ids, max_length, sequences)
    s.dtype(logits, dtypes.FLOAT)
    batch = s.rank(ids, 2)[0]
    shaped(s, sequences, batch, _generate(s, max_length))
    shaped(s, logits, batch, _vocabulary(vocab_size))


@rule("BeamSearch", "WhisperBeamSearch", domain=DOMAIN)
def beam_search(
    s: Solver,
    prompt: Tensor,
    max_length: Tensor,
    min_length: Tensor | None,
    beams: Tensor,
    returned: Tensor,
    length_penalty: Tensor | None = None,
    *options: Tensor | None,
    vocab_size: int = -1,
) -> None:
    sequences, sequence_scores, scores, cross_attention, no_speech = outputs(s, 5)
    typed(s, dtypes.INT32, max_length, min_length, beams, returned, sequences)
    floats(s, length_penalty, sequence_scores, scores, no_speech)
    s.dtype(cross_attention, dtypes.FLOAT)
    s.min_rank(prompt, 2)
    batch, width, count = prompt.shape[0], s.scalar(beams), s.scalar(returned)
    s.require(count <= width, "to return ({}) no more sequences than it has beams ({})", count, width)
    shaped(s, sequences, batch, count, _generate(s, max_length))
    shaped(s, sequence_scores, batch, count)
    shaped(s, scores, Unknown(), batch, width, _vocabulary(vocab_size))
    shaped(s, no_speech, batch)


@rule("NGramRepeatBlock", domain=DOMAIN)
def ngram_repeat_block(s: Solver, ids: Tensor, scores: Tensor, *, ngram_size: int) -> None:
    positive(s, ngram_size=ngram_size)
    s.dtype(ids, dtypes.INT64)
    typed(s, dtypes.FLOAT, scores, s.output)
    s.equal(s.rank(ids, 2)[0], s.rank(scores, 2)[0], "batch sizes")
    same_shape(s, scores, s.output)
    s.doubt("the ids that it blocks to be in its vocabulary", of=[ids])

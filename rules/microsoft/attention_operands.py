"""The operands that several kinds of attention take: biases, caches of fixed length and beams."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor


def score_bias(s: Solver, bias: Tensor | None, batch: Size, heads: int, length: Size, total: Size) -> None:
    """What is added to the scores may be shared by the batch and by the heads."""
    if bias:
        s.broadcast_to(s.rank(bias, 4)[:2], [batch, heads])
        s.equal(bias.shape[2:], [length, total], "lengths in its attention bias and its scores")


def buffered(s: Solver, used: Tensor, new: Size, room: Size) -> Size:
    """How far a cache of fixed length is filled, once the new tokens follow those that it has `used`."""
    count = s.scalar(used)
    s.require_within(used, 0, room - new + 1, "its past length {} to be below {}, so that its cache has room")
    filled: Size = count + new
    return filled


def beams(s: Solver, width: Tensor | None, sources: Tensor | None) -> None:
    """In a beam search, `sources` has the beam from which each position of each beam's cache is read."""
    if sources:
        count = s.rank(sources, 3)[1]
        s.require_indices(sources, s.scalar(width) if width else count, from_end=False)

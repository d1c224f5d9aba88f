"""Batches whose padding is removed, so that their sequences lie end to end."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck_rules.elements import require_data
from shapecheck_rules.microsoft.attention_operands import score_bias
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    floats,
    outputs,
    shaped,
    typed,
)


def require_rising_ends(s: Solver, ends: Tensor | None, tokens: Size) -> None:
    """The tensor, if it is given, says where each of several sequences that lie end to end starts and stops."""
    if ends:
        what = f"{ends.name!r} to rise from 0 to its number of tokens"
        require_data(s, what, lambda x, last: x[0] == 0 and x[-1] == last and (x[1:] >= x[:-1]).all(), ends, tokens)


def check_unpadded_batch(
    s: Solver, x: Tensor, offsets: Tensor, cumulative_lengths: Tensor, bias: Tensor | None, heads: int
) -> None:
    """The inputs that describe a batch whose padding was removed."""
    typed(s, dtypes.INT32, offsets, cumulative_lengths)
    batch, length = s.rank(offsets, 2)
    shaped(s, cumulative_lengths, batch + 1)
    score_bias(s, bias, batch, heads, length, length)
    if x.shape.known and s.min_rank(x, 2):
        require_rising_ends(s, cumulative_lengths, x.shape[0])
        s.require_indices(offsets, batch * length, from_end=False)


@rule("RemovePadding", domain=DOMAIN)
def remove_padding(s: Solver, x: Tensor, lengths: Tensor) -> None:
    output, offsets, cumulative_lengths, longest = outputs(s, 4)
    floats(s, x, output)
    typed(s, dtypes.INT32, lengths, offsets, cumulative_lengths, longest)
    batch, length, hidden = s.rank(x, 3)
    shaped(s, lengths, batch)
    shaped(s, output, s.fresh("tokens", 0, batch * length, by=[lengths]), hidden)
    shaped(s, offsets, batch, length)
    shaped(s, cumulative_lengths, batch + 1)
    shaped(s, longest, 1)
    s.require_within(lengths, 0, length + 1, "the count of tokens {} to be below {}")


@rule("RestorePadding", domain=DOMAIN)
def restore_padding(s: Solver, x: Tensor, offsets: Tensor) -> None:
    floats(s, x, s.output)
    s.dtype(offsets, dtypes.INT32)
    shaped(s, s.output, *s.rank(offsets, 2), s.rank(x, 2)[1])
    s.require(x.shape[0] <= offsets.size, "no more tokens ({}) than places ({})", x.shape[0], offsets.size)
    s.require_indices(offsets, offsets.size, from_end=False)

"""Attention."""

from __future__ import annotations

from shapecheck.solver import Solver, Tensor, dtypes
from shapecheck_rules.microsoft.common import divided, floats, microsoft, outputs, shaped, typed


@microsoft("Attention")
def attention(
    s: Solver,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
    past_present_share_buffer: int = 0,
) -> None:
    output, present = outputs(s, 2)
    floats(s, x, weights, bias, past, attention_bias, output, present)
    typed(s, dtypes.INT32, mask, past_length)
    (batch, length, width), (rows, columns) = s.rank(x, 3), s.rank(weights, 2)
    s.equal(width, rows, "inner sizes", "matmul-mismatch")
    shaped(s, bias, columns)
    hidden = qkv_hidden_sizes[-1] if qkv_hidden_sizes else divided(s, columns, 3, "projections")
    shaped(s, output, batch, length, hidden)
    total = (s.rank(past, 5)[3] if past else 0) + (0 if past_present_share_buffer else length)
    shaped(s, present, 2, batch, num_heads, total, divided(s, hidden, num_heads, "heads"))

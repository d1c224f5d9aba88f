"""Activations, and what is fused with them."""

from __future__ import annotations

from shapecheck.solver import Solver, Tensor
from shapecheck_rules.microsoft.common import floats, microsoft, shaped


@microsoft("BiasGelu")
def bias_gelu(s: Solver, x: Tensor, bias: Tensor) -> None:
    floats(s, x, bias, s.output)
    s.equal(s.output.shape, x.shape)
    s.min_rank(x, 1)
    shaped(s, bias, x.shape[-1])

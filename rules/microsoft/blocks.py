"""Weights that are quantized in blocks."""

from __future__ import annotations

from typing import Any

from shapecheck.solver import Solver, Tensor
from shapecheck_rules.linear import product_shape
from shapecheck_rules.microsoft.common import floats, microsoft


@microsoft("MatMulNBits")
def matmul_n_bits(s: Solver, a: Tensor, b: Tensor, scales: Tensor, *rest: Tensor | None, K: int, N: int) -> list[Any]:
    floats(s, a, scales, s.output)
    return product_shape(s, a.shape[:], [K, N])

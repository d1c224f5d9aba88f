"""Operators on 8-bit tensors."""

from __future__ import annotations

from typing import Any

from shapecheck.solver import Solver, Tensor, dtypes
from shapecheck_rules.microsoft.common import BYTES, microsoft, one_of, per_tensor, typed


@microsoft("QLinearAdd", "QLinearMul")
def arithmetic(
    s: Solver,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> list[Any]:
    one_of(s, BYTES, a, a_zero, b, b_zero, zero, s.output)
    typed(s, dtypes.FLOAT, a_scale, b_scale, scale)
    per_tensor(s, a_scale, a_zero, b_scale, b_zero, scale, zero)
    return s.broadcast(a.shape, b.shape)

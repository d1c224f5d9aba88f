"""Operators on the matrices in a tensor's last two axes."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, rule
from shapecheck_rules.randomness import random_like


@rule("Trilu")
def trilu(s: Solver, x: Tensor, k: Tensor | None = None) -> None:
    s.equal(s.output.shape, x.shape)
    if k:
        s.scalar(k)
    s.min_rank(x, 2)
    if x.has_value:
        s.fold()


@rule("EyeLike")
def eye_like(s: Solver, x: Tensor, *, dtype: int | None = None) -> None:
    s.rank(x, 2)
    random_like(s, x, dtype=dtype)


@rule("Det")
def determinant(s: Solver, x: Tensor) -> list[Size]:
    if s.output.shape.known:
        s.rank(x, s.output.rank + 2)
    s.min_rank(x, 2)
    s.equal(x.shape[-2], x.shape[-1], "counts of rows and columns")
    return [*x.shape[:-2]]

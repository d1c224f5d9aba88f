"""Operators that draw random numbers."""

from __future__ import annotations

from typing import Any

from shapecheck.solver import Solver, Tensor, dtypes, rule


@rule("RandomNormal", "RandomUniform")
def random(s: Solver, *, shape: tuple[int, ...], dtype: int = dtypes.FLOAT) -> list[Any]:
    s.dtype(s.output, dtype)
    return list(shape)


@rule("Bernoulli", "RandomNormalLike", "RandomUniformLike")
def random_like(s: Solver, x: Tensor, *, dtype: int | None = None) -> None:
    if dtype is None:
        s.same_dtype(x, s.output)
    else:
        s.dtype(s.output, dtype)
    s.equal(s.output.shape, x.shape)


@rule("Multinomial")
def multinomial(s: Solver, x: Tensor, *, dtype: int = dtypes.INT32, sample_size: int = 1) -> list[Any]:
    s.dtype(s.output, dtype)
    s.valid(sample_size >= 1, "a sample_size of 1 or more, not {}", sample_size)
    batch, classes = s.rank(x, 2)
    s.require(classes >= 1, "a class to draw")
    return [batch, sample_size]

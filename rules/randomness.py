"""Operators that draw random numbers."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule


def _check_spread(s: Solver) -> None:
    given = s.attributes
    if given.get("scale", 1) <= 0 or given.get("low", 0) > given.get("high", 1):
        s.runtime_refuses("a scale that is not above 0, or a low above its high, and may abort")


@rule("RandomNormal", "RandomUniform")
def random(s: Solver, *, shape: tuple[int, ...], dtype: int = dtypes.FLOAT) -> list[Size]:
    _check_spread(s)
    s.dtype(s.output, dtype)
    return list(shape)


@rule("Bernoulli", "RandomNormalLike", "RandomUniformLike")
def random_like(s: Solver, x: Tensor, *, dtype: int | None = None) -> None:
    _check_spread(s)
    if dtype is None:
        s.same_dtype(x, s.output)
    else:
        s.dtype(s.output, dtype)
    s.equal(s.output.shape, x.shape)


@rule("Multinomial")
def multinomial(s: Solver, x: Tensor, *, dtype: int = dtypes.INT32, sample_size: int = 1) -> list[Size]:
    s.dtype(s.output, dtype)
    s.valid(sample_size >= 1, "a sample_size of 1 or more, not {}", sample_size)
    batch, classes = s.rank(x, 2)
    s.require(classes >= 1, "a class to draw")
    return [batch, sample_size]

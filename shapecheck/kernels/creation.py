"""Operators that make a tensor from a few numbers."""

from __future__ import annotations

import math

import numpy as np

from shapecheck.kernels.arrays import Array, Floats, Ints, arange, astype, beside, is_float, namespace, widened
from shapecheck.kernels.casting import dtype_for
from shapecheck.kernels.registry import kernel


@kernel("Constant", host=True)
def constant(
    *,
    value: Array = None,
    sparse_value: Array = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    value_string: str | None = None,
    value_strings: tuple[str, ...] | None = None,
) -> Array:
    choices = (
        (value, sparse_value, None),
        (value_float, value_floats, np.float32),
        (value_int, value_ints, np.int64),
        (value_string, value_strings, object),
    )
    for one, other, dtype in choices:
        if one is not None or other is not None:
            return np.asarray(other if one is None else one, dtype)
    raise ValueError("a Constant needs a value")


@kernel("ConstantOfShape", host=True)
def constant_of_shape(shape: Ints, *, value: Array = None) -> Array:
    return np.zeros(shape, np.float32) if value is None else np.full(shape, value.reshape(()), value.dtype)


@kernel("Range", host=True)
@widened
def number_range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, last, step = start.item(), limit.item(), delta.item()
    if not is_float(start):
        return np.arange(first, last, step, dtype=start.dtype)
    count = max(math.ceil((last - first) / step), 0)
    return (first + np.arange(count) * step).astype(start.dtype)


def counted_range(start: Array, delta: Array, count: int) -> Array:
    """A Range whose length is known, on any device."""
    wide = namespace(start).float64 if is_float(start) else namespace(start).int64
    steps = astype(arange(start, count), wide) * astype(delta, wide).reshape(())
    return astype(steps + astype(start, wide).reshape(()), start.dtype)


@kernel("EyeLike")
def eye_like(x: Array, *, dtype: int = 0, k: int = 0) -> Array:
    rows, columns = x.shape
    return astype(arange(x, columns) - arange(x, rows)[:, None] == k, dtype_for(x, dtype) if dtype else x.dtype)


@kernel("AffineGrid")
@widened
def affine_grid(theta: Array, size: Ints, *, align_corners: int = 0) -> Array:
    spatial = size[2:]
    steps = [np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in spatial]
    points = np.stack([*reversed(np.meshgrid(*steps, indexing="ij")), np.ones(spatial)], axis=-1)
    moved = beside(theta, points.reshape(-1, len(spatial) + 1), theta.dtype) @ namespace(theta).matrix_transpose(theta)
    return moved.reshape((size[0], *spatial, len(spatial)))

"""Random tensors. With a seed, a node gives the same numbers at each run, on every backend."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from shapecheck.graph import dtypes
from shapecheck.kernels.activation import softmax
from shapecheck.kernels.arrays import Array, Ints, Results, astype, beside, first, namespace
from shapecheck.kernels.registry import kernel


def _generator(seed: float | None) -> np.random.RandomState:
    return np.random.RandomState(None if seed is None else int(seed) % 2**32)


def _typed(values: Array, dtype: int, like: Array = None) -> Array:
    return np.asarray(values).astype(dtypes.to_numpy(dtype) if dtype else like.dtype)


@kernel("RandomNormal", host=True, foldable=False)
def random_normal(
    *, shape: Ints, dtype: int = TensorProto.FLOAT, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Array:
    return _typed(_generator(seed).normal(mean, scale, shape), dtype)


@kernel("RandomNormalLike", host=True, foldable=False)
def random_normal_like(
    x: Array, *, dtype: int = 0, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Array:
    return _typed(_generator(seed).normal(mean, scale, x.shape), dtype, x)


@kernel("RandomUniform", host=True, foldable=False)
def random_uniform(
    *, shape: Ints, dtype: int = TensorProto.FLOAT, high: float = 1.0, low: float = 0.0, seed: float | None = None
) -> Array:
    return _typed(_generator(seed).uniform(low, high, shape), dtype)


@kernel("RandomUniformLike", host=True, foldable=False)
def random_uniform_like(
    x: Array, *, dtype: int = 0, high: float = 1.0, low: float = 0.0, seed: float | None = None
) -> Array:
    return _typed(_generator(seed).uniform(low, high, x.shape), dtype, x)


@kernel("Bernoulli", host=True, foldable=False)
def bernoulli(x: Array, *, dtype: int = 0, seed: float | None = None) -> Array:
    return _typed(_generator(seed).uniform(0, 1, x.shape) < x, dtype, x)


@kernel("Multinomial", host=True, foldable=False)
def multinomial(x: Array, *, dtype: int = TensorProto.INT32, sample_size: int = 1, seed: float | None = None) -> Array:
    generator = _generator(seed)
    draws = [generator.choice(len(row), sample_size, p=row) for row in softmax(x.astype(np.float64))]
    return _typed(draws, dtype).reshape(len(x), sample_size)


@kernel("Dropout", since=7, foldable=False)
def dropout(
    x: Array,
    ratio: float | None = None,
    training_mode: int | None = None,
    *,
    seed: int | None = None,
    is_test: int = 0,
    outputs: int = 1,
) -> Results:
    xp = namespace(x)
    if is_test or not training_mode:
        return x if outputs == 1 else (x, xp.ones_like(x, dtype=xp.bool))
    ratio = 0.5 if ratio is None else ratio
    kept = beside(x, _generator(seed).uniform(0, 1, tuple(x.shape)) >= ratio)
    return first(outputs, astype(x * astype(kept, x.dtype) / (1 - ratio), x.dtype), kept)


@kernel("Dropout", foldable=False)
def legacy_dropout(x: Array, *, ratio: float = 0.5, is_test: int = 0, outputs: int = 1) -> Results:
    """Before opset 7, a node was in training unless it said otherwise."""
    return dropout(x, ratio, training_mode=1, is_test=is_test, outputs=outputs)

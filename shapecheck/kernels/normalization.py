"""Normalizations."""

from __future__ import annotations

import math
from typing import Literal

from onnx import TensorProto

from shapecheck.kernels.arrays import (
    Array,
    Ints,
    Results,
    Setting,
    as_float32,
    astype,
    first,
    is_half,
    namespace,
    normal_axis,
    on_axis,
    specialisable,
    widened,
)
from shapecheck.kernels.casting import dtype_for
from shapecheck.kernels.movement import flatten, pad
from shapecheck.kernels.reduction import reduce_l1, reduce_l2, reduce_mean
from shapecheck.kernels.registry import kernel


def moments(x: Array, axes: Ints) -> tuple[Array, Array]:
    mean = reduce_mean(x, axes)
    return mean, reduce_mean(namespace(x).square(x - mean), axes)


def _stashed(x: Array, stash_type: int) -> Array:
    """x in a type that is as precise as `stash_type` asks. The kernels work in float32 at least."""
    return astype(x, namespace(x).float64) if stash_type == TensorProto.DOUBLE else x


def affine(y: Array, scale: Array, bias: Array) -> Array:
    """Scale and shift, in place, an array that the caller made."""
    if scale is not None:
        y *= scale
    if bias is not None:
        y += bias
    return y


def _root_mean_square(rows: Array, epsilon: float) -> Array:
    xp = namespace(rows)
    return xp.sqrt(xp.vecdot(rows, rows) / rows.shape[-1] + epsilon)[..., None]


@widened
@specialisable
def standardize(x: Array, scale: Array, bias: Array, axis: int, epsilon: float) -> Array:
    """Give the axes from `axis` on a mean of 0 and a variance of 1, then scale and shift."""
    rows = flatten(x, axis=axis)
    rows = rows - rows.sum(1)[:, None] / rows.shape[1]
    rows /= _root_mean_square(rows, epsilon)
    return affine(rows.reshape(x.shape), scale, bias)


@widened
@specialisable
def unit_power(x: Array, axis: int, epsilon: float) -> Array:
    """Give the axes from `axis` on a mean square of 1."""
    if axis == x.ndim - 1:
        return x / _root_mean_square(x, epsilon)
    rows = flatten(x, axis=axis)
    return (rows / _root_mean_square(rows, epsilon)).reshape(x.shape)


@kernel("LayerNormalization")
def layer_norm(
    x: Array,
    scale: Array = None,
    bias: Array = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int = 1,
) -> Results:
    axis = normal_axis(axis, x.ndim)
    y = astype(standardize(_stashed(x, stash_type), scale, bias, axis, epsilon), x.dtype)
    if outputs == 1:
        return y
    mean, variance = moments(as_float32(x), range(axis, x.ndim))
    statistics = (astype(part, dtype_for(x, stash_type)) for part in (mean, (variance + epsilon) ** -0.5))
    return first(outputs, y, *statistics)


@kernel("RMSNormalization", "SimplifiedLayerNormalization")
@specialisable
def rms_norm(
    x: Array, scale: Array = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1, outputs: int = 1
) -> Results:
    axis = normal_axis(axis, x.ndim)
    y = astype(unit_power(_stashed(x, stash_type), axis, epsilon), x.dtype)
    if scale is not None:
        y = affine(astype(y, scale.dtype), scale, None)
    if outputs == 1:
        return y
    return y, astype((reduce_mean(as_float32(x) ** 2, range(axis, x.ndim)) + epsilon) ** -0.5, dtype_for(x, stash_type))


@kernel("InstanceNormalization")
@widened
def instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return standardize(x, on_axis(scale, 1, x.ndim), on_axis(bias, 1, x.ndim), 2, epsilon)


@kernel("GroupNormalization")
@widened
def group_norm(
    x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Array:
    """There is a scale and a bias for each channel or, before opset 21, for each group."""
    batch, size = x.shape[0], math.prod(x.shape[1:])
    y = standardize(_stashed(x, stash_type).reshape((batch, num_groups, size // num_groups)), None, None, 2, epsilon)
    y = astype(y, x.dtype).reshape((batch, scale.shape[0], size // scale.shape[0]))
    return affine(y, scale[:, None], bias[:, None]).reshape(x.shape)


@kernel("BatchNormalization", since=7)
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: int = 0,
    outputs: int = 1,
) -> Results:
    wide = as_float32(x) if is_half(x) else x
    scale, bias, center, spread = (astype(p, wide.dtype) for p in (scale, bias, mean, variance))
    statistics: tuple[Array, ...] = ()
    if not is_test and (training_mode or outputs > 1):
        seen = [m.reshape(mean.shape) for m in moments(wide, [0, *range(1 + mean.ndim, x.ndim)])]
        running = (old * momentum + new * (1 - momentum) for old, new in zip((center, spread), seen))
        statistics = tuple(astype(statistic, mean.dtype) for statistic in (*running, *seen))
        center, spread = seen
    gain = scale / namespace(x).sqrt(spread + epsilon)
    shape = (*gain.shape, *[1] * (x.ndim - 1 - gain.ndim))
    y = affine(wide - center.reshape(shape), gain.reshape(shape), bias.reshape(shape))
    return first(outputs, astype(y, x.dtype), *statistics)


@kernel("BatchNormalization", passes_to=batch_norm)
def legacy_batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, **attributes: Setting
) -> Results:
    """Before opset 7, a node was in training unless `is_test` said otherwise."""
    return batch_norm(x, scale, bias, mean, variance, training_mode=1, **attributes)


@kernel("MeanVarianceNormalization")
@widened
def mean_variance_norm(x: Array, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9) -> Array:
    mean, variance = moments(x, axes)
    return (x - mean) / (namespace(x).sqrt(variance) + epsilon)


@kernel("LpNormalization")
@widened
def lp_norm(x: Array, *, axis: int = -1, p: Literal[1, 2] = 2) -> Array:
    norm = (reduce_l1 if p == 1 else reduce_l2)(x, [axis])
    return x / namespace(x).where(norm == 0, 1.0, norm)


@kernel("LRN")
@widened
def local_response_norm(x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Array:
    squares = pad(x * x, [(size - 1) // 2, size // 2], None, [1])
    total = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return x / (bias + alpha / size * total) ** beta

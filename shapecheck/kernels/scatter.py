"""Operators that write elements by position."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    arange,
    as_index,
    astype,
    copy,
    full,
    is_bool,
    is_float,
    is_numpy,
    namespace,
    normal_axis,
    specialisable,
)
from shapecheck.kernels.devices import require_inside
from shapecheck.kernels.indexing import element_subscript, tuple_subscript
from shapecheck.kernels.registry import kernel

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min"]  # "mean" came with opset 29

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@specialisable
def accumulate(x: Array, subscript: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    """Combine updates into x, in place, once for each time that a position is named. The array API has no such call."""
    _COMBINE[reduction].at(x, subscript, updates)
    return x


def _scatter(x: Array, subscript: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    require_inside(x, subscript)
    if reduction == "none":
        result = copy(x)
        result[subscript] = updates
        return result
    if is_bool(x):  # a GPU combines only numbers
        wide = namespace(x).int32
        return _scatter(astype(x, wide), subscript, astype(updates, wide), reduction) != 0
    if reduction != "mean":
        return accumulate(copy(x), subscript, updates, reduction)
    xp = namespace(x)
    # Wide enough that no sum overflows before it is divided.
    wide = xp.float64 if is_float(x) else object if is_numpy(x) else xp.int64
    totals = _scatter(astype(x, wide), subscript, astype(updates, wide), "add")
    counts = accumulate(full(totals, x.shape, 1), subscript, full(totals, updates.shape, 1), "add")
    return astype(totals / counts if is_float(x) else totals // counts, x.dtype)


@kernel("ScatterElements", since=29)
def scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: Literal[Reduction, "mean"] = "none"
) -> Array:
    return _scatter(x, element_subscript(indices, axis), updates, reduction)


@kernel("Scatter", "ScatterElements")
def scatter_elements_11(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: Reduction = "none"
) -> Array:
    return scatter_elements(x, indices, updates, axis=axis, reduction=reduction)


@kernel("ScatterND", since=29)
def scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: Literal[Reduction, "mean"] = "none") -> Array:
    if indices.shape[-1] == 0:  # each empty tuple names the whole tensor
        zeros = full(indices, indices.shape[:-1], 0)
        return _scatter(x[None], (as_index(zeros),), updates, reduction)[0]
    return _scatter(x, tuple_subscript(indices), updates, reduction)


@kernel("ScatterND")
def scatter_nd_11(x: Array, indices: Array, updates: Array, *, reduction: Reduction = "none") -> Array:
    return scatter_nd(x, indices, updates, reduction=reduction)


@kernel("TensorScatter")
def tensor_scatter(
    cache: Array, update: Array, starts: Array = None, *, axis: int = -2, mode: Literal["linear", "circular"] = "linear"
) -> Array:
    xp, axis = namespace(cache), normal_axis(axis, cache.ndim)
    positions = arange(cache, update.shape[axis])[None, :] + (0 if starts is None else starts[:, None])
    if mode == "circular":
        positions = positions % cache.shape[axis]
    subscript = (arange(cache, cache.shape[0])[:, None], positions)
    result = _scatter(xp.moveaxis(cache, axis, 1), subscript, xp.moveaxis(update, axis, 1), "none")
    return xp.moveaxis(result, 1, axis)

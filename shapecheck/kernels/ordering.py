"""Operators that rank or filter by value."""

from __future__ import annotations

from typing import Literal

import numpy as np

from shapecheck.kernels.arrays import Array, Results, along, as_index, first, namespace, normal_axis, widened
from shapecheck.kernels.indexing import gather_elements
from shapecheck.kernels.registry import kernel


@kernel("TopK")
@widened
def top_k(x: Array, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    """Ties go to the lower index, and NaN is above every number. The result is sorted, which `sorted=0` allows."""
    axis = normal_axis(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"cannot take the top {k} of {x.shape[axis]}")
    xp = namespace(x)
    if largest:  # the ascending order of the mirror image, read backward
        order = x.shape[axis] - 1 - xp.flip(xp.argsort(xp.flip(x, axis=axis), axis=axis, stable=True), axis=axis)
    else:
        order = xp.argsort(x, axis=axis, stable=True)
    indices = as_index(order[along(axis, slice(k))])
    return gather_elements(x, indices, axis=axis), indices


@kernel("NonZero")
def non_zero(x: Array) -> Array:
    xp = namespace(x)
    positions = as_index(xp.stack(xp.nonzero(x if x.ndim else x[None])))
    return positions[: x.ndim]


@kernel("Unique", host=True)
@widened
def unique(x: Array, *, axis: int | None = None, sorted: int = 1, outputs: int = 1) -> Results:
    keys = x.astype(str) if x.dtype == object else x
    _, firsts, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True, axis=axis)
    inverse = inverse.reshape(-1)
    if not sorted:
        order = np.argsort(firsts)
        firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
    return first(outputs, np.take(x, firsts, axis), as_index(firsts), as_index(inverse), as_index(counts))


@kernel("NonMaxSuppression", host=True)
def non_max_suppression(
    boxes: Array,
    scores: Array,
    limit: int | None = None,
    iou_threshold: float | None = None,
    score_threshold: float | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Array:
    a, b = boxes[..., :2], boxes[..., 2:]
    low, high = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    selected = []
    for batch, category in np.ndindex(scores.shape[:2]):
        row = scores[batch, category]
        candidates = np.argsort(-row, kind="stable")
        if score_threshold is not None:
            candidates = candidates[row[candidates] > score_threshold]
        for _ in range(min(limit or 0, len(candidates))):
            best, rest = candidates[0], candidates[1:]
            selected.append((batch, category, best))
            candidates = rest[~(_overlap(low[batch], high[batch], best, rest) > (iou_threshold or 0))]
            if not len(candidates):
                break
    return np.array(selected, np.int64).reshape(-1, 3)


def _overlap(low: Array, high: Array, box: int, others: Array) -> Array:
    """Intersection over union of one box with each of the others."""
    sides = np.minimum(high[box], high[others]) - np.maximum(low[box], low[others])
    shared = np.maximum(sides, 0).prod(axis=-1)
    return shared / ((high[box] - low[box]).prod() + (high[others] - low[others]).prod(axis=-1) - shared)

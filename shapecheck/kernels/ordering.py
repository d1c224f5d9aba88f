"""Operators that rank or filter by value."""

from __future__ import annotations

from typing import Literal

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    Results,
    along,
    as_index,
    first,
    namespace,
    normal_axis,
    specialisable,
    specialises,
    widened,
)
from shapecheck.kernels.indexing import gather_elements
from shapecheck.kernels.registry import kernel

_LONG_ROW = 128  # a shorter one is sorted whole
_BOXES_AT_ONCE = 64


@kernel("TopK")
@widened
@specialisable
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


@specialises(top_k, "numpy")
def _top_of_long_rows(x: Array, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    """Find each row's last winner, and sort only what is no worse."""
    rows = np.moveaxis(x, normal_axis(axis, x.ndim), -1)
    length = rows.shape[-1]
    if length < _LONG_ROW or not 0 < 4 * k <= length or x.dtype.kind != "f" or not x.size or np.isnan(x.max()):
        return NotImplemented  # type: ignore[no-any-return]
    keys = np.ascontiguousarray(-rows if largest else rows)
    last = np.partition(keys, k - 1)[..., k - 1 : k]
    wins = keys <= last
    if np.count_nonzero(wins) > last.size * k:
        ties = keys == last
        wins &= ~ties | (ties.cumsum(-1) <= k - (keys < last).sum(-1, keepdims=True))
    winners = np.flatnonzero(wins).reshape((*rows.shape[:-1], k))
    winners = np.take_along_axis(winners, np.argsort(keys.reshape(-1)[winners], kind="stable"), -1)
    indices = np.moveaxis(as_index(winners % length), -1, axis)
    return np.take_along_axis(x, indices, axis), indices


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
    a, b = np.moveaxis(boxes[..., :2], -1, 0), np.moveaxis(boxes[..., 2:], -1, 0)
    low, high = (a - b / 2, a + b / 2) if center_point_box else (np.minimum(a, b), np.maximum(a, b))
    measures = np.stack([*low, *high, (high - low).prod(axis=0)], axis=1)
    is_candidate = np.ones(scores.shape, bool) if score_threshold is None else scores > score_threshold
    selected: list[tuple[int, int, int]] = []
    for batch, category in np.argwhere(is_candidate.any(axis=2)).tolist() if limit else ():
        candidates = np.flatnonzero(is_candidate[batch, category])
        candidates = candidates[np.argsort(-scores[batch, category, candidates], kind="stable")]
        selected += [
            (batch, category, box) for box in _unsuppressed(measures[batch], candidates, limit or 0, iou_threshold or 0)
        ]
    return np.array(selected, np.int64).reshape(-1, 3)


def _unsuppressed(measures: Array, candidates: Array, limit: int, threshold: float) -> list[int]:
    """The first that overlap none taken before them. A block at a time is held against those, then against itself."""
    taken: list[int] = []
    for start in range(0, len(candidates), _BOXES_AT_ONCE):
        block = candidates[start : start + _BOXES_AT_ONCE]
        if taken:
            block = block[~(_overlaps(measures[:, block], measures[:, taken]) > threshold).any(axis=1)]
        clashes, is_out = _overlaps(measures[:, block], measures[:, block]) > threshold, np.zeros(len(block), bool)
        for position, box in enumerate(block.tolist()):
            if len(taken) >= limit:
                return taken
            if not is_out[position]:
                taken.append(box)
                is_out |= clashes[position]
    return taken


def _overlaps(boxes: Array, others: Array) -> Array:
    """Intersection over union of each with each. The rows are the two low edges, the two high ones, and the area."""
    boxes, others = np.ascontiguousarray(boxes)[:, :, None], np.ascontiguousarray(others)[:, None]
    sides = np.maximum(np.minimum(boxes[2:4], others[2:4]) - np.maximum(boxes[:2], others[:2]), 0)
    shared = sides[0] * sides[1]
    return shared / (boxes[4] + others[4] - shared)

"""Operators on the boxes of an object detector."""

from __future__ import annotations

from typing import Any

from shapecheck.solver import Solver, Tensor, rule
from shapecheck.symbolic import maximum, minimum


def _pooled_regions(s: Solver, x: Tensor, rois: Tensor, columns: int, pooled: tuple[int, ...]) -> list[Any]:
    s.valid(len(pooled) == 2 and min(pooled) >= 1, "a height and width of 1 or more, not {}", pooled)
    count, given = s.rank(rois, 2)
    s.equal(given, columns, "counts of numbers for each region")
    return [count, s.rank(x, 4)[1], *pooled]


@rule("RoiAlign")
def roi_align(
    s: Solver, x: Tensor, rois: Tensor, batch_indices: Tensor, *, output_height: int = 1, output_width: int = 1
) -> list[Any]:
    s.valid(s.attributes.get("mode", "avg").lower() in ("avg", "max"), "the mode avg or max")
    s.equal(s.rank(rois, 2)[0], s.rank(batch_indices, 1)[0], "counts of regions and batch indices")
    return _pooled_regions(s, x, rois, 4, (output_height, output_width))


@rule("MaxRoiPool")
def max_roi_pool(s: Solver, x: Tensor, rois: Tensor, *, pooled_shape: tuple[int, ...]) -> list[Any]:
    return _pooled_regions(s, x, rois, 5, pooled_shape)


@rule("NonMaxSuppression")
def non_max_suppression(
    s: Solver, boxes: Tensor, scores: Tensor, limit: Tensor | None = None, *thresholds: Tensor | None
) -> list[Any] | None:
    batch, classes, count = s.rank(scores, 3)
    s.equal(boxes.shape, [batch, count, 4], "sizes of its boxes and scores")
    most = s.simplify(batch * classes * minimum(maximum(s.scalar(limit), 0), count)) if limit else 0
    if s.fold():
        return None
    return [0 if most == 0 else s.fresh("selected", 0, most), 3]

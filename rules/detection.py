"""Operators on the boxes of an object detector."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, rule
from shapecheck.symbolic import maximum, minimum
from shapecheck_rules.elements import require_data, require_share


def _pooled_regions(s: Solver, x: Tensor, rois: Tensor, columns: int, pooled: tuple[int, ...]) -> list[Size]:
    s.valid(len(pooled) == 2 and min(pooled) >= 1, "a height and width of 1 or more, not {}", pooled)
    count, given = s.rank(rois, 2)
    s.equal(given, columns, "counts of numbers for each region")
    return [count, s.rank(x, 4)[1], *pooled]


@rule("RoiAlign")
def roi_align(
    s: Solver, x: Tensor, rois: Tensor, batch_indices: Tensor, *, output_height: int = 1, output_width: int = 1
) -> None:
    s.valid(s.attributes.get("sampling_ratio", 0) >= 0, "a sampling_ratio that is not negative")
    s.equal(s.rank(rois, 2)[0], s.rank(batch_indices, 1)[0], "counts of regions and batch indices")
    s.equal(s.output.shape, _pooled_regions(s, x, rois, 4, (output_height, output_width)))
    s.require_indices(batch_indices, x.shape[0], from_end=False)


@rule("MaxRoiPool")
def max_roi_pool(s: Solver, x: Tensor, rois: Tensor, *, pooled_shape: tuple[int, ...]) -> None:
    if s.attributes.get("spatial_scale", 1) <= 0:
        s.runtime_refuses("a spatial_scale that is not above 0", on_load=True)
    s.equal(s.output.shape, _pooled_regions(s, x, rois, 5, pooled_shape))
    what = "each region to start with the index of an image"
    require_data(s, what, lambda rows, batch: -1 < rows[:, 0].min() <= rows[:, 0].max() < batch, rois, x.shape[0])


@rule("NonMaxSuppression")
def non_max_suppression(
    s: Solver,
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
) -> list[Size] | None:
    batch, classes, count = s.rank(scores, 3)
    s.equal(boxes.shape, [batch, count, 4], "sizes of its boxes and scores")
    most = s.simplify(batch * classes * minimum(maximum(s.scalar(limit), 0), count)) if limit else 0
    require_share(s, overlap, "an iou_threshold")
    if least_score:
        s.scalar(least_score)
    if s.fold():
        return None
    return [0 if most == 0 else s.fresh("selected", 0, most), 3]

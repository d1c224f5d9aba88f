"""Operators that ONNX Runtime keeps in the default domain: early experiments of ONNX, and its own copies."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck_rules.elementwise import identity
from shapecheck_rules.microsoft.activations import activation
from shapecheck_rules.microsoft.common import floats, one_of, outputs, shaped, typed
from shapecheck_rules.slicing import slice_

rule("MemcpyFromHost", "MemcpyToHost")(identity)


def _check_opset(s: Solver) -> None:
    s.valid(s.version < 10, "an opset before 10, in which it was withdrawn")


@rule("Affine", "Scale")
def early_activation(s: Solver, x: Tensor) -> None:
    _check_opset(s)
    activation(s, x)


@rule("ParametricSoftplus", "ScaledTanh")
def parametric_activation(s: Solver, x: Tensor) -> None:
    s.valid({"alpha", "beta"} <= s.attributes.keys(), "an alpha and a beta")
    early_activation(s, x)


@rule("ImageScaler")
def image_scaler(s: Solver, x: Tensor, *, bias: tuple[float, ...] = ()) -> None:
    early_activation(s, x)
    s.equal(s.rank(x, 4)[1], len(bias), "numbers of channels and biases")


@rule("Crop")
def crop(s: Solver, x: Tensor, *, border: tuple[int, ...] = (), scale: tuple[int, ...] = ()) -> list[Size]:
    """`border` is left, top, right and bottom; `scale`, if given, is the height and width to keep."""
    _check_opset(s)
    floats(s, x, s.output)
    s.valid(len(border) == 4 and len(scale) in (0, 2), "4 borders, and a scale of 2 sizes or none")
    (batch, channels, height, width), (left, top, right, bottom) = s.rank(x, 4), border
    sizes = scale or (height - top - bottom, width - left - right)
    for size, start, end, kept in zip((height, width), (top, left), (bottom, right), sizes):
        s.require(start + end <= size, "borders that fit in {}", size)
        s.require(start + kept <= size, "to keep ({}) no more than lies past its border in {}", kept, size)
    return [batch, channels, *sizes]


@rule("DynamicSlice")
def dynamic_slice(s: Solver, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None) -> None:
    _check_opset(s)
    s.same_dtype(x, s.output)
    one_of(s, (dtypes.INT32, dtypes.INT64), starts, ends, axes)
    slice_(s, x, starts, ends, axes)


@rule("EfficientNMS_TRT")
def efficient_nms(
    s: Solver, boxes: Tensor, scores: Tensor, anchors: Tensor | None = None, *, max_output_boxes: int
) -> None:
    count, kept_boxes, kept_scores, classes = outputs(s, 4)
    floats(s, boxes, scores, anchors, kept_boxes, kept_scores)
    typed(s, dtypes.INT32, count, classes)
    s.min_rank(boxes, 3)
    s.min_rank(scores, 3)
    s.equal([*boxes.shape[:2], boxes.shape[-1]], [*scores.shape[:2], 4], "sizes in its boxes and scores")
    shaped(s, count, boxes.shape[0], 1)
    shaped(s, kept_boxes, boxes.shape[0], max_output_boxes, 4)
    for tensor in kept_scores, classes:
        shaped(s, tensor, boxes.shape[0], max_output_boxes)

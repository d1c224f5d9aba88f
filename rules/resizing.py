"""Resize and Upsample."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from shapecheck.solver import Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import all_of, any_of, eq, floats, maximum, minimum
from shapecheck_rules import scalars

_POLICIES = ("stretch", "not_larger", "not_smaller")


def scaled(s: Solver, size: Any, scale: Any) -> Any:
    """floor(size * scale), in float32."""
    if scale == 1:
        return size
    if isinstance(scale, float):
        s.require(0 < scale < float("inf"), "scales above 0, not {}", scale)
    if isinstance(size, Unknown) or isinstance(scale, Unknown):
        return Unknown()
    as_float = scalars.convert(s, size, dtypes.INT64, dtypes.FLOAT)
    product = scalars.float_operation(s, "*", as_float, scale, dtypes.FLOAT)
    result = None if product is None else scalars.to_integer(s, product, "floor")
    return Unknown() if result is None else result


def _scale_axes(s: Solver, x: Tensor, axes: list[int], scales: list[Any]) -> list[Any]:
    s.require(len(scales) == len(axes), "{} scales, not {}", len(axes), len(scales))
    by_axis = dict(zip(axes, scales))
    return [scaled(s, size, by_axis.get(axis, 1)) for axis, size in enumerate(x.shape)]


@rule("Upsample", since=9)
@rule("Resize", since=10)
def resize_by_scales(s: Solver, x: Tensor, scales: Tensor) -> list[Any]:
    return _scale_axes(s, x, list(range(s.same_rank(x, s.output))), s.values(scales))


@rule("Upsample", since=7)
def upsample(s: Solver, x: Tensor, *, scales: tuple[float, ...]) -> list[Any]:
    s.valid(min(scales, default=1) >= 1, "scales of 1 or more, not {}", scales)
    return _scale_axes(s, x, list(range(s.same_rank(x, s.output))), list(scales))


@rule("Upsample")
def upsample_image(s: Solver, x: Tensor, *, height_scale: float, width_scale: float) -> list[Any]:
    s.rank(x, 4)
    return _scale_axes(s, x, [2, 3], [height_scale, width_scale])


@rule("Resize", since=11)
def resize(
    s: Solver,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    axes: tuple[int, ...] = (),
    keep_aspect_ratio_policy: str = "stretch",
    coordinate_transformation_mode: str = "half_pixel",
) -> list[Any]:
    s.valid(keep_aspect_ratio_policy in _POLICIES, "a known policy, not {}", repr(keep_aspect_ratio_policy))
    rank = s.same_rank(x, s.output)
    listed = s.axes(axes or range(rank), rank)
    factors, targets = (s.values(tensor) if tensor else [] for tensor in (scales, sizes))
    s.require(bool(factors) != bool(targets), "either scales or sizes", code=codes.BAD_ARITY)
    if factors:
        shape = _scale_axes(s, x, listed, factors)
        if roi and coordinate_transformation_mode == "tf_crop_and_resize":
            return _cropped(s, x, listed, factors, s.values(roi), shape)
        return shape
    s.require(len(targets) == len(listed), "{} sizes, not {}", len(listed), len(targets))
    for axis, target in zip(listed, targets):
        if (size := x.shape[axis]) is not target:
            fits = any_of([all_of([size >= 1, target >= 1]), all_of([eq(size, 0), eq(target, 0)])])
            s.require(fits, "a size ({}) and its target ({}) to be above 0", size, target)
    if keep_aspect_ratio_policy != "stretch":
        targets = _keep_aspect(s, [x.shape[axis] for axis in listed], targets, keep_aspect_ratio_policy)
    by_axis = dict(zip(listed, targets))
    return [by_axis.get(axis, size) for axis, size in enumerate(x.shape)]


def _cropped(s: Solver, x: Tensor, axes: list[int], scales: list[Any], roi: list[Any], whole: list[Any]) -> list[Any]:
    s.require(len(roi) == 2 * len(axes), "a roi of {} numbers, not {}", 2 * len(axes), len(roi))
    shares = [
        end - start if isinstance(end, float) and isinstance(start, float) else Unknown()
        for start, end in zip(roi, roi[len(axes) :])
    ]
    scales = [share * scale if isinstance(scale, float) else Unknown() for share, scale in zip(shares, scales)]
    shape = _scale_axes(s, x, axes, [abs(scale) if isinstance(scale, float) else scale for scale in scales])
    if shape != whole and not any(isinstance(size, Unknown) for size in shape):
        s.warn("Resize gives {} by the spec, but {} in ONNX Runtime, which ignores the roi here", shape, whole)
    return shape


def _keep_aspect(s: Solver, sizes: list[Any], targets: list[Any], policy: str) -> list[Any]:
    """Every size is scaled by the least or greatest of the ratios, and rounded half up."""
    if any(isinstance(size, Unknown) for size in [*sizes, *targets]):
        return s.unknown_dims(len(sizes))
    for size in sizes:
        s.require(size >= 1, "an input that is not empty")
    pick = minimum if policy == "not_larger" else maximum

    def candidate(size: Any, target: Any, original: Any) -> Any:
        if size == original:
            return target
        ratio = floats.real("float32", floats.real("/", target, original))
        return floats.floor(floats.real("+", floats.real("float32", floats.real("*", ratio, size)), Fraction(1, 2)))

    return [pick(*[candidate(size, *pair) for pair in zip(targets, sizes)]) for size in sizes]

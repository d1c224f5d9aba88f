"""Resize and Upsample."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import TypeAlias

from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import Dim, Truth, all_of, any_of, eq, floats, maximum, minimum
from shapecheck_rules import scalars
from shapecheck_rules.elements import is_stored

Scale: TypeAlias = Size | float | floats.Real


def scaled(s: Solver, size: Size, scale: Scale) -> Size:
    """floor(size * scale), in float32."""
    if scale == 1:
        return size
    if isinstance(size, Unknown) or isinstance(scale, Unknown):
        return Unknown()
    as_float = scalars.convert(s, size, dtypes.INT64, dtypes.FLOAT)
    product = scalars.float_operation(s, "*", as_float, scale, dtypes.FLOAT)
    result = None if product is None else scalars.to_integer(s, product, "floor")
    return Unknown() if result is None else result


def _scale_axes(s: Solver, x: Tensor, axes: list[int], scales: Sequence[Scale]) -> list[Size]:
    s.require(len(scales) == len(axes), "{} scales, not {}", len(axes), len(scales))
    for scale in scales:
        _require_scale(s, scale)
    by_axis = dict(zip(axes, scales))
    factors = [by_axis.get(axis, 1) for axis in range(x.rank)]
    shape = [scaled(s, size, factor) for size, factor in zip(x.shape, factors)]
    kept = [
        factor == 1 if isinstance(factor, (int, float)) else eq(a, b) for factor, a, b in zip(factors, x.shape, shape)
    ]
    _interpolated_axes(s, x, shape, kept, shrinks=any([isinstance(f, float) and f < 1 for f in factors]))
    return shape


def _require_scale(s: Solver, scale: Scale) -> None:
    only_up = s.op_type == "Upsample"
    whole = scale if isinstance(scale, Unknown) else scalars.to_integer(s, scale, "floor" if only_up else "ceil")
    what = "scales of 1 or more, not {}" if only_up else "scales above 0, not {}"
    s.require(whole is not None and whole >= 1, what, scale, code=codes.BAD_ARGUMENT)


def _interpolated_axes(s: Solver, x: Tensor, shape: list[Size], kept: list[Truth | Unknown], *, shrinks: bool) -> None:
    """ONNX Runtime interpolates only in the usual layouts of images. `kept` says which axes stay as they are."""
    mode, rank = s.attributes.get("mode", "nearest"), x.rank
    if mode == "nearest" or rank == 2 or (rank == 3 and mode != "cubic"):
        return
    if rank != 4 and (rank != 5 or mode == "cubic"):
        return s.runtime_refuses("the mode {} on {} axes", mode, rank)
    may_end_in_channels = rank == 4 and (mode != "cubic" or bool(s.attributes.get("antialias")) or not shrinks)
    fits = all_of([kept[0], any_of([kept[1], may_end_in_channels and kept[3]])])
    is_frozen = isinstance(shape[0], int) and not isinstance(x.shape[0], int)
    what = "to resize the batch or the channels ({} to {}) in the mode {}"
    return s.runtime_refuses(what, x.shape, shape, mode, unless=fits, is_likely=is_frozen)


@rule("Upsample", since=9)
@rule("Resize", since=10)
def resize_by_scales(s: Solver, x: Tensor, scales: Tensor) -> list[Size]:
    return _scale_axes(s, x, list(range(s.same_rank(x, s.output))), s.values(scales))


@rule("Upsample", since=7)
def upsample(s: Solver, x: Tensor, *, scales: tuple[float, ...]) -> list[Size]:
    s.valid(min(scales, default=1) >= 1, "scales of 1 or more, not {}", scales)
    return _scale_axes(s, x, list(range(s.same_rank(x, s.output))), scales)


@rule("Upsample")
def upsample_image(s: Solver, x: Tensor, *, height_scale: float, width_scale: float) -> list[Size]:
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
) -> list[Size]:
    if s.attributes.get("antialias") and s.attributes.get("mode", "nearest") == "nearest":
        s.runtime_refuses("antialias in the mode nearest", on_load=True)
    if (
        s.attributes.get("exclude_outside")
        and s.attributes.get("mode") != "cubic"
        and not s.attributes.get("antialias")
    ):
        s.runtime_refuses("exclude_outside, unless the mode is cubic or it has antialias", on_load=True)
    rank = s.same_rank(x, s.output)
    listed = s.axes(axes or range(rank), rank)
    factors, targets = (s.values(tensor) if tensor else [] for tensor in (scales, sizes))
    if bool(factors) == bool(targets):
        shows_on_load = all([is_stored(s, tensor) for tensor in (scales, sizes) if tensor])
        s.fail("either scales or sizes", code=codes.BAD_ARITY if shows_on_load else codes.BAD_ARITY.at_run_time())
    if scales and targets and s.version >= 13 and not is_stored(s, scales) and s.producer(scales):
        s.runtime_refuses("empty scales that are no constant, beside sizes", on_load=True)
    region = roi if coordinate_transformation_mode == "tf_crop_and_resize" else None
    if region:
        s.equal(region.size, 2 * len(listed), "counts of numbers in its roi and of ends of its axes")
    if factors:
        shape = _scale_axes(s, x, listed, factors)
        return _cropped(s, x, listed, factors, s.values(region), shape) if region else shape
    s.require(len(targets) == len(listed), "{} sizes, not {}", len(listed), len(targets))
    for axis, target in zip(listed, targets):
        if (size := x.shape[axis]) is not target:
            fits = any_of([all_of([size >= 1, target >= 1]), all_of([eq(size, 0), eq(target, 0)])])
            s.require(fits, "a size ({}) and its target ({}) to be above 0", size, target)
    if keep_aspect_ratio_policy != "stretch":
        targets = _keep_aspect(s, [x.shape[axis] for axis in listed], targets, keep_aspect_ratio_policy)
    by_axis = dict(zip(listed, targets))
    shape = [by_axis.get(axis, size) for axis, size in enumerate(x.shape)]
    shrinks = any([isinstance(a, int) and isinstance(b, int) and b < a for a, b in zip(x.shape, shape)])
    _interpolated_axes(s, x, shape, [a is b or eq(a, b) for a, b in zip(x.shape, shape)], shrinks=shrinks)
    return shape


def _cropped(
    s: Solver, x: Tensor, axes: list[int], scales: Sequence[Scale], roi: Sequence[Scale], whole: list[Size]
) -> list[Size]:
    shares = [
        end - start if isinstance(end, float) and isinstance(start, float) else Unknown()
        for start, end in zip(roi, roi[len(axes) :])
    ]
    scales = [share * scale if isinstance(scale, float) else Unknown() for share, scale in zip(shares, scales)]
    by_axis = {axis: abs(scale) if isinstance(scale, float) else scale for axis, scale in zip(axes, scales)}
    shape = [scaled(s, size, by_axis.get(axis, 1)) for axis, size in enumerate(x.shape)]
    if shape != whole and not any(isinstance(size, Unknown) for size in shape):
        s.warn("Resize gives {} by the spec, but {} in ONNX Runtime, which ignores the roi here", shape, whole)
    return shape


def _keep_aspect(s: Solver, sizes: list[Size], targets: list[Size], policy: str) -> list[Size]:
    """Every size is scaled by the least or greatest of the ratios, and rounded half up."""
    for size in sizes:
        s.require(size >= 1, "an input that is not empty")
    pairs = [(a, b) for a, b in zip(targets, sizes) if not isinstance(a, Unknown) and not isinstance(b, Unknown)]
    if len(pairs) < len(sizes):
        return s.unknown_dims(len(sizes))
    pick = minimum if policy == "not_larger" else maximum

    def candidate(size: Dim, target: Dim, original: Dim) -> Dim:
        if size == original:
            return target
        ratio = floats.real("float32", floats.real("/", target, original))
        return floats.floor(floats.real("+", floats.real("float32", floats.real("*", ratio, size)), Fraction(1, 2)))

    return [pick(*[candidate(size, *pair) for pair in pairs]) for _, size in pairs]

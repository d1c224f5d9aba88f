"""Resize, one axis at a time: each output is a weighted sum of a few inputs."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import attrs
import numpy as np

from shapecheck.kernels.arrays import (
    EXACT_IN_FLOAT32,
    Array,
    Floats,
    Ints,
    as_float32,
    astype,
    beside,
    is_float,
    namespace,
    normal_axis,
    on_axis,
    specialisable,
    widened,
)
from shapecheck.kernels.elementwise import clip
from shapecheck.kernels.indexing import gather
from shapecheck.kernels.registry import kernel

Mode: TypeAlias = Literal["nearest", "linear", "cubic"]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "asymmetric",
    "align_corners",
    "tf_crop_and_resize",
]

_ROUNDING: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda position: np.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@attrs.frozen
class Stretch:
    """What happens to one axis."""

    axis: int
    old: int
    new: int
    scale: float
    extent: float  # the new size before it was rounded to a whole number
    start: float
    end: float

    def in_numbers(self) -> Stretch:
        """Under torch.compile, this fixes the sizes."""
        return Stretch(
            self.axis, int(self.old), int(self.new), float(self.scale), float(self.extent), self.start, self.end
        )


@attrs.frozen
class Method:
    mode: str
    coordinates: str
    nearest_mode: str
    antialias: int
    cubic_coeff_a: float
    exclude_outside: int
    extrapolation_value: float


@kernel("Resize", since=11)
@widened
def resize(
    x: Array,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Mode = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Array:
    axes = [normal_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    olds, rank = [x.shape[axis] for axis in axes], len(axes)
    if not roi or coordinate_transformation_mode != "tf_crop_and_resize":
        roi = [0.0] * rank + [1.0] * rank
    if sizes:
        extents: Floats = sizes
        scales = [new / old if old else 1.0 for new, old in zip(sizes, olds, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            scales = [(min if keep_aspect_ratio_policy == "not_larger" else max)(scales)] * rank
            extents = [old * scales[0] for old in olds]
            sizes = [math.floor(extent + 0.5) for extent in extents]
    elif scales:
        spans = (
            old if (start, end) == (0, 1) else old * (end - start) for old, start, end in zip(olds, roi, roi[rank:])
        )
        extents = [_extent(span, scale) for span, scale in zip(spans, scales, strict=True)]
        sizes = list(map(_rounded_down, extents))
    else:
        raise ValueError("Resize needs scales or sizes")
    stretches = [Stretch(*fields) for fields in zip(axes, olds, sizes, scales, extents, roi, roi[rank:])]
    if all((s.new, s.start, s.end) == (s.old, 0, 1) for s in stretches):
        return x  # whatever the scales, as in ONNX Runtime
    method = Method(
        mode,
        coordinate_transformation_mode,
        nearest_mode,
        antialias,
        cubic_coeff_a,
        exclude_outside,
        extrapolation_value,
    )
    return _stretched(x, stretches, method)


@kernel("Upsample", since=7)
@kernel("Resize", since=10)
@widened
def upsample(x: Array, scales: Floats, *, mode: Mode = "nearest") -> Array:
    stretches = []
    for axis, (old, scale) in enumerate(zip(x.shape, scales, strict=True)):
        extent = _extent(old, scale)
        stretches.append(Stretch(axis, old, _rounded_down(extent), scale, extent, 0.0, 1.0))
    if all(stretch.new == stretch.old for stretch in stretches):
        return x
    for stretch in stretches:
        rounding = "floor" if stretch.scale >= 1 else "ceil"  # unspecified back then; this is ONNX Runtime's choice
        x = _stretched(x, [stretch], Method(mode, "asymmetric", rounding, 0, -0.75, 0, 0.0))
    return x


def _extent(span: float, scale: float) -> float:
    """Their product in float32. Where that rounds nothing, a size that torch.compile keeps open stays so."""
    if scale == int(scale) and not isinstance(span, float) and span * int(scale) <= EXACT_IN_FLOAT32:
        return span * int(scale)
    return float(np.float32(span) * np.float32(scale))


def _rounded_down(extent: float) -> int:
    return math.floor(extent) if isinstance(extent, float) else extent


def _stretched(x: Array, stretches: list[Stretch], method: Method) -> Array:
    changed = [s for s in stretches if (s.new, s.scale, s.start, s.end) != (s.old, 1, 0, 1)]
    if is_float(x) or method.mode == "nearest":
        return interpolate(x, changed, method)
    limits = namespace(x).iinfo(x.dtype)
    y = interpolate(as_float32(x), changed, method)
    return astype(clip(namespace(x).round(y), limits.min, limits.max), x.dtype)


@specialisable
def interpolate(x: Array, stretches: list[Stretch], method: Method) -> Array:
    stretches = [stretch.in_numbers() for stretch in stretches]
    for stretch in stretches:
        indices, weights = _taps(stretch, method)
        taken = (gather(x, beside(x, row), axis=stretch.axis) for row in indices)
        if weights is None:
            x = next(taken)
        else:
            x = sum(part * on_axis(beside(x, row, x.dtype), stretch.axis, x.ndim) for part, row in zip(taken, weights))
    if method.coordinates == "tf_crop_and_resize":
        for stretch in stretches:
            positions = _positions(stretch, method.coordinates)
            outside = on_axis(beside(x, (positions < 0) | (positions > stretch.old - 1)), stretch.axis, x.ndim)
            x = namespace(x).where(outside, beside(x, method.extrapolation_value, x.dtype), x)
    return x


def _positions(stretch: Stretch, coordinates: str) -> Array:
    """Where in the input each output lies."""
    old, new, scale = stretch.old, stretch.new, stretch.scale
    extent, start, end = stretch.extent, stretch.start, stretch.end
    steps = np.arange(new, dtype=np.float64)
    match coordinates:
        case "half_pixel":
            return (steps + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            return (steps + 0.5) / scale - 0.5 if new > 1 else steps
        case "half_pixel_symmetric":
            return old / 2 * (1 - new / extent) + (steps + 0.5) / scale - 0.5
        case "tf_half_pixel_for_nn":
            return (steps + 0.5) / scale
        case "asymmetric":
            return steps / scale
        case "align_corners":
            return steps * (old - 1) / (new - 1) if new > 1 else steps
        case "tf_crop_and_resize":
            return (start + steps * (end - start) / (new - 1) if new > 1 else steps + (start + end) / 2) * (old - 1)
    raise ValueError(f"unknown coordinate_transformation_mode {coordinates!r}")


def cubic_weight(distance: Array, a: float = -0.75) -> Array:
    """Keys' cubic convolution kernel, at non-negative distances."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return namespace(distance).where(distance <= 1, near, far * (distance < 2))


@functools.lru_cache(maxsize=256)
def _taps(stretch: Stretch, method: Method) -> tuple[Array, Array]:
    """The indices and weights, [tap, output], of the inputs that make up each output. No weights for nearest."""
    positions = _positions(stretch, method.coordinates)
    if method.mode == "nearest":
        # The scale is a float32, so a position that is meant to be whole, or a half, can be off by its rounding.
        halves = np.round(positions * 2) / 2
        positions = np.where(abs(positions - halves) <= 1e-7 * (abs(positions) + 1), halves, positions)
        return _ROUNDING[method.nearest_mode](positions).clip(0, stretch.old - 1).astype(np.int64)[None], None
    cubic = method.mode == "cubic"
    squeeze = min(stretch.scale, 1) if method.antialias else 1
    reach = math.ceil((2 if cubic else 1) / squeeze)
    indices = np.floor(positions).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    distances = abs(indices - positions) * squeeze
    weights = cubic_weight(distances, method.cubic_coeff_a) if cubic else np.maximum(1 - distances, 0)
    if method.exclude_outside:
        weights *= (indices >= 0) & (indices < stretch.old)
    totals = weights.sum(axis=0)
    return _without_idle_taps(indices.clip(0, stretch.old - 1), weights / np.where(totals == 0, 1, totals))


def _without_idle_taps(indices: Array, weights: Array) -> tuple[Array, Array]:
    """A tap without weight would make NaN of an infinity, so it takes over half of the heaviest one."""
    for tap in range(len(weights)):
        idle = np.flatnonzero(weights[tap] == 0)
        heaviest = weights[:, idle].argmax(axis=0)
        weights[heaviest, idle] /= 2
        indices[tap, idle], weights[tap, idle] = indices[heaviest, idle], weights[heaviest, idle]
    return indices, weights

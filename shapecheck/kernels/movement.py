"""Operators that rearrange elements without looking at them. They also move NumPy arrays of objects."""

from __future__ import annotations

import itertools
import math
from typing import Literal

from shapecheck.kernels.arrays import (
    Array,
    Ints,
    Results,
    Value,
    along,
    arange,
    beside,
    first,
    namespace,
    normal_axis,
    padded,
    specialisable,
)
from shapecheck.kernels.registry import kernel


@kernel("Identity")
def identity(x: Value) -> Value:
    return x


@kernel("Shape")
def shape_of(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return beside(x, tuple(x.shape[start:end]), namespace(x).int64)


@kernel("Size")
def size_of(x: Array) -> Array:
    return beside(x, math.prod(x.shape), namespace(x).int64)


@kernel("Reshape")
def reshape(x: Array, shape: Ints, *, allowzero: int = 0) -> Array:
    if 0 in shape and not allowzero:
        shape = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return x.reshape(shape)


@kernel("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    return x.reshape((math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@kernel("Squeeze")
def squeeze(x: Array, axes: Ints | None = None) -> Array:
    if not axes:  # the spec is silent on an empty list; ONNX Runtime takes it as absent
        return x.reshape([size for size in x.shape if size != 1])
    dropped = {normal_axis(axis, x.ndim) for axis in axes}
    return x.reshape([size for axis, size in enumerate(x.shape) if axis not in dropped])


@kernel("Unsqueeze")
def unsqueeze(x: Array, axes: Ints) -> Array:
    shape = list(x.shape)
    for axis in sorted(normal_axis(axis, x.ndim + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return x.reshape(shape)


@kernel("Transpose")
def transpose(x: Array, *, perm: Ints | None = None) -> Array:
    return namespace(x).permute_dims(x, tuple(reversed(range(x.ndim)) if perm is None else perm))


@kernel("Expand")
def expand(x: Array, shape: Ints) -> Array:
    pairs = itertools.zip_longest(reversed(x.shape), reversed(shape), fillvalue=1)
    sizes = [own if wanted == 1 else wanted for own, wanted in pairs][::-1]
    if any([size < 0 for size in sizes]):
        raise ValueError(f"cannot expand to {list(shape)}")
    return namespace(x).broadcast_to(x, tuple(sizes))


@kernel("Tile", since=6)
def tile(x: Array, repeats: Ints) -> Array:
    return namespace(x).tile(x, tuple(repeats))


@kernel("Concat")
@specialisable
def concat(*inputs: Array, axis: int = 1) -> Array:
    # ONNX Runtime skips empty inputs whatever their other dims, and exported caches rely on it.
    filled = [x for x in inputs if 0 not in x.shape]
    return namespace(inputs[0]).concat(filled or inputs, axis=axis)


def pieces(x: Array, sizes: Ints, axis: int) -> list[Array]:
    axis = normal_axis(axis, x.ndim)
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ValueError(f"cannot split {x.shape[axis]} into {list(sizes)}")
    edges = itertools.accumulate(sizes, initial=0)
    return [x[along(axis, slice(start, end))] for start, end in itertools.pairwise(edges)]


@kernel("Split")
def split(x: Array, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int = 1) -> Results:
    if not split:
        step = -(-x.shape[axis] // outputs)
        split = [*[step] * (outputs - 1), x.shape[axis] - step * (outputs - 1) if num_outputs else step]
    return first(outputs, *pieces(x, split, axis))


@kernel("Pad", since=2)
def pad(
    x: Array,
    pads: Ints,
    value: Array = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Array:
    axes = range(x.ndim) if axes is None else [normal_axis(axis, x.ndim) for axis in axes]
    before, after = [0] * x.ndim, [0] * x.ndim
    for axis, start, end in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        before[axis], after[axis] = start, end
    if mode == "constant" or 0 in x.shape:
        if value is None or 0 in getattr(value, "shape", ()):
            value = "" if x.dtype == object else 0
        fill = value.item() if hasattr(value, "item") else value
        grown = padded(x, [max(n, 0) for n in before], [max(n, 0) for n in after], fill)
        return _cropped(grown, before, after)
    x = _cropped(x, before, after)
    for axis, (start, end) in enumerate(zip(before, after)):
        if start > 0 or end > 0:
            size, first_added = x.shape[axis], max(start, 0)
            margins = arange(x, first_added) - first_added, arange(x, max(end, 0)) + size
            head, tail = [x[along(axis, _repeated(positions, size, mode))] for positions in margins]
            x = namespace(x).concat([head, x, tail], axis=axis)
    return x


def _repeated(positions: Array, size: int, mode: str) -> Array:
    """For each position outside an axis of this size, the one inside that it repeats."""
    if size == 0:
        raise ValueError(f"an empty axis cannot be padded in the mode {mode!r}")
    if mode == "edge" or size == 1:
        return (positions > 0) * (size - 1)
    period = size if mode == "wrap" else 2 * size - 2
    phases = positions % period
    return namespace(phases).where(phases < size, phases, period - phases)


def _cropped(x: Array, before: Ints, after: Ints) -> Array:
    kept = (slice(max(-start, 0), max(size + min(end, 0), 0)) for size, start, end in zip(x.shape, before, after))
    return x[(..., *kept)]


@kernel("CenterCropPad")
def center_crop_pad(x: Array, shape: Ints, *, axes: Ints | None = None) -> Array:
    axes = range(x.ndim) if axes is None else axes
    growth = [size - x.shape[axis] for axis, size in zip(axes, shape)]
    before = [math.trunc(amount / 2) for amount in growth]
    return pad(x, [*before, *(amount - start for amount, start in zip(growth, before))], None, axes)


@kernel("DepthToSpace")
def depth_to_space(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    batch, depth, height, width = x.shape
    channels = depth // blocksize**2
    if mode == "DCR":
        x = transpose(x.reshape((batch, blocksize, blocksize, channels, height, width)), perm=(0, 3, 4, 1, 5, 2))
    else:
        x = transpose(x.reshape((batch, channels, blocksize, blocksize, height, width)), perm=(0, 1, 4, 2, 5, 3))
    return x.reshape((batch, channels, height * blocksize, width * blocksize))


@kernel("SpaceToDepth")
def space_to_depth(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    x = x.reshape((batch, channels, rows, blocksize, columns, blocksize))
    x = transpose(x, perm=(0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return x.reshape((batch, channels * blocksize**2, rows, columns))


@kernel("Trilu")
def trilu(x: Array, k: int | None = None, *, upper: int = 1) -> Array:
    rows, columns = x.shape[-2:]
    diagonal = arange(x, columns) - arange(x, rows)[:, None]
    kept = diagonal >= (k or 0) if upper else diagonal <= (k or 0)
    return namespace(x).where(kept, x, beside(x, 0, x.dtype))

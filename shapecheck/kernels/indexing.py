"""Operators that select elements by position."""

from __future__ import annotations

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    Ints,
    Subscript,
    along,
    arange,
    as_index,
    namespace,
    normal_axis,
    on_axis,
    specialisable,
)
from shapecheck.kernels.devices import require_inside
from shapecheck.kernels.registry import kernel

# The spec advises INT_MIN to slice backward to the edge. ONNX Runtime takes these to mean the same.
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)


def _select(x: Array, subscript: Subscript) -> Array:
    """x[subscript], kept an array where NumPy would give the bare element, such as a string."""
    require_inside(x, subscript)
    selected = x[subscript]
    return np.asarray(selected, x.dtype) if isinstance(x, np.ndarray) else selected


def _clamped(bound: int, size: int) -> int:
    """As `slice.indices` does, which would fix a size that torch.compile keeps open."""
    return max(bound + size, 0) if bound < 0 else min(bound, size)


@kernel("Slice")
def take_slice(x: Array, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Array:
    subscript = [slice(None)] * x.ndim
    backward = []
    for axis, start, end, step in zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts)):
        size = x.shape[axis]
        if step < 0:  # flip, then go forward: not every library has negative steps
            backward.append(axis)
            start = size - 1 - max(start + size * (start < 0), 0)
            end = size if end in _OPEN_ENDS else size - 1 - (end + size * (end < 0))
            start, end, step = max(start, 0), max(end, 0), -step
        subscript[axis] = slice(_clamped(start, size), _clamped(end, size), min(step, size + 1))
    if backward:
        x = namespace(x).flip(x, axis=tuple(backward))
    return _select(x, tuple(subscript))


@kernel("Gather")
@specialisable
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _select(x, along(normal_axis(axis, x.ndim), as_index(indices)))


def element_subscript(indices: Array, axis: int) -> tuple[Array, ...]:
    """For each of the indices, its own position but for `axis`, where it gives the position."""
    rank, axis = indices.ndim, normal_axis(axis, indices.ndim)
    return tuple(
        as_index(indices) if other == axis else on_axis(arange(indices, size), other, rank)
        for other, size in enumerate(indices.shape)
    )


def tuple_subscript(indices: Array, batch_dims: int = 0) -> tuple[Array, ...]:
    """The subscript whose coordinates lie along the last axis of the indices."""
    batches = (on_axis(arange(indices, indices.shape[axis]), axis, indices.ndim - 1) for axis in range(batch_dims))
    return (*batches, *(as_index(indices[..., axis]) for axis in range(indices.shape[-1])))


@kernel("GatherElements")
@specialisable
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return _select(x, element_subscript(indices, axis))


@kernel("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return _select(x, tuple_subscript(indices, batch_dims))


@kernel("Compress")
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    (kept,) = namespace(condition).nonzero(condition)
    return gather(x.reshape(-1), kept) if axis is None else gather(x, kept, axis=axis)


@kernel("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    time = on_axis(arange(x, x.shape[time_axis]), time_axis, 2)
    lengths = on_axis(as_index(lengths), batch_axis, 2)
    sources = namespace(x).where(time < lengths, lengths - 1 - time, time)
    return _select(x, element_subscript(sources, time_axis))


@kernel("OneHot")
def one_hot(indices: Array, depth: int, values: Array, *, axis: int = -1) -> Array:
    xp = namespace(values)
    indices = xp.expand_dims(as_index(indices), axis=axis)
    classes = on_axis(arange(indices, depth), axis, indices.ndim)
    return xp.where((indices == classes) | (indices == classes - depth), values[1, ...], values[0, ...])

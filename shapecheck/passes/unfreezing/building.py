"""The nodes and constants that bring the batch size into a graph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import groupby
from typing import cast

import attrs
import numpy as np

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.passes.editor import Editor
from shapecheck.passes.opsets import FIRST_WITH_AXES_AS_INPUT, FIRST_WITH_EXPAND
from shapecheck.passes.unfreezing.placements import Dims, Placement
from shapecheck.symbolic import Dim
from shapecheck.symbolic.expr import product_of
from shapecheck.typed.facts import NOTHING


@attrs.frozen
class PerSample:
    """A size that is this number times the batch size."""

    factor: int = 1


class Builder:
    """For one graph. What it makes, it makes once. The batch size is that of an `axis` of the model's `input`."""

    def __init__(self, edit: Editor, frozen: int, input: str, axis: int) -> None:
        self.edit, self.frozen, self._input, self._axis = edit, frozen, input, axis
        self._made: dict[Hashable, str] = {}
        # For a shape as it was: what it is now, the position at which they differ, and their length.
        self.true_shapes: dict[str, tuple[str, int, int]] = {}

    def node(self, op_type: str, *inputs: str, **attributes: object) -> str:
        key = op_type, inputs, *attributes.items()
        return self._once(key, lambda: self.edit.add(self.edit.standard(op_type, **attributes), inputs, NOTHING))

    def constant(self, elements: Array | Sequence[int] | int, dtype: int = dtypes.INT64) -> str:
        array = np.asarray(elements, dtypes.to_numpy(dtype))
        return self._once((dtype, array.shape, array.tobytes()), lambda: self.edit.add_constant(array, "sizes"))

    def _once(self, key: Hashable, make: Callable[[], str]) -> str:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    # Sizes

    def batch(self) -> str:
        """A vector of one element."""
        return self.node("Gather", self.node("Shape", self._input), self.constant([self._axis]))

    def batch_number(self) -> str:
        """A scalar."""
        return self.node("Gather", self.batch(), self.constant(0))

    def sizes(self, sizes: Sequence[int | PerSample]) -> str:
        parts = []
        for is_fixed, run in groupby(sizes, lambda size: isinstance(size, int)):
            if is_fixed:
                parts.append(self.constant([size for size in run if isinstance(size, int)]))
            else:
                parts += [self._multiple(size.factor) for size in run if isinstance(size, PerSample)]
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=0)

    def _multiple(self, factor: int) -> str:
        return self.batch() if factor == 1 else self.node("Mul", self.batch(), self.constant([factor]))

    def patched(self, vector: str, length: int, changes: Mapping[int, int | PerSample]) -> str:
        """An int64 vector with some elements replaced."""
        old = self.edit.integers(vector)
        sizes = [changes.get(position, old[position] if old else 0) for position in range(length)]
        if old or len(changes) == length:
            return self.sizes(sizes)
        kept = self.node("Mul", vector, self.constant([int(position not in changes) for position in range(length)]))
        return self.node("Add", kept, self.sizes(sizes))

    def rescaled(self, vector: str, length: int, position: int, old: int | PerSample, new: int | PerSample) -> str:
        """An int64 vector with one element divided by `old`, which it is a multiple of, and multiplied by `new`."""
        for op_type, factor in ("Div", old), ("Mul", new):
            if not isinstance(factor, int) or factor != 1:
                vector = self.node(op_type, vector, self.sizes([factor if i == position else 1 for i in range(length)]))
        return vector

    def resized(self, vector: str, length: int, position: int, size: Dim) -> str:
        """A vector of sizes, one of which was `size` at the frozen batch."""
        if isinstance(size, int):
            return self.patched(vector, length, {position: PerSample(size // self.frozen)})
        return self.rescaled(vector, length, position, self.frozen, PerSample())

    def reshaped(self, tensor: str, sizes: Sequence[int | PerSample]) -> str:
        return self.node("Reshape", tensor, self.sizes(sizes))

    def sample_numbers(self) -> str:
        return self.node("Range", self.constant(0), self.batch_number(), self.constant(1))

    # Tensors

    def squeezed(self, tensor: str, axes: Sequence[int]) -> str:
        if self.edit.opset < FIRST_WITH_AXES_AS_INPUT:
            return self.node("Squeeze", tensor, axes=tuple(axes))
        return self.node("Squeeze", tensor, self.constant(axes))

    def taken(self, tensor: str, positions: Sequence[int], axis: int) -> str:
        if (array := self.edit.constant(tensor)) is None:
            return self.node("Gather", tensor, self.constant(positions), axis=axis)
        key = tensor, tuple(positions), axis
        return self._once(key, lambda: self.edit.add_constant(np.take(array, positions, axis), tensor))

    def spread(self, tensor: str, rank: int, size: int, placement: Placement, *, broadcasts: bool) -> str:
        """A shared tensor, with the first sample's slice for every sample. Its axis had this `size`."""
        axis, inner = placement.axis, placement.inner
        assert isinstance(inner, int)
        array = self.edit.constant(tensor) if broadcasts and size != self.frozen else None
        is_even = size == self.frozen or (array is not None and are_equal_along(array, axis))
        if is_even and (broadcasts or self.edit.opset >= FIRST_WITH_EXPAND):
            one = tensor if size == 1 else self.taken(tensor, [0], axis)
            target = [PerSample() if other == axis else 1 for other in range(rank)]
            return one if broadcasts else self.node("Expand", one, self.sizes(target))
        first = np.arange(size).reshape(-1, self.frozen, inner)[:, :1]
        positions = self.node("Tile", self.constant(first), self.sizes([1, PerSample(), 1]))
        return self.node("Gather", tensor, self.reshaped(positions, [-1]), axis=axis)

    def moved(self, tensor: str, dims: Dims, place: Placement, new_dims: Dims, to: Placement) -> str:
        """A tensor that had a fixed shape at batch 1, reshaped and with the batch in another place."""
        stride, wanted, elements, *shape = cast(
            "list[int]", [place.stride(dims), to.stride(new_dims), product_of(dims), *new_dims]
        )
        if stride != wanted and stride != elements:
            tensor = self.node("Transpose", self.reshaped(tensor, [elements // stride, -1, stride]), perm=(1, 0, 2))
        if stride != wanted and wanted != elements:
            tensor = self.node("Transpose", self.reshaped(tensor, [-1, elements // wanted, wanted]), perm=(1, 0, 2))
        return self.reshaped(tensor, [-1 if axis == to.axis else size for axis, size in enumerate(shape)])


def are_equal_along(array: Array, axis: int) -> bool:
    first = np.broadcast_to(np.take(array, [0], axis), array.shape)
    return np.array_equal(array, first) if array.dtype.hasobject else array.tobytes() == first.tobytes()

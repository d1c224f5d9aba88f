"""Sequences, which are lists that no kernel changes, and optionals, which are a value or None."""

from __future__ import annotations

import numpy as np

from shapecheck.kernels.arrays import Array, Value, as_int, as_ints, namespace
from shapecheck.kernels.movement import pieces, squeeze
from shapecheck.kernels.registry import kernel


@kernel("SequenceEmpty", foldable=False)
def sequence_empty(*, dtype: int = 0) -> list[Array]:
    return []


@kernel("SequenceConstruct", foldable=False)
def sequence_construct(*items: Array) -> list[Array]:
    return list(items)


@kernel("SequenceInsert", foldable=False)
def sequence_insert(items: list[Array], item: Array, position: int | None = None) -> list[Array]:
    position = len(items) if position is None else position
    if abs(position) > len(items):
        raise IndexError(f"cannot insert at {position} in a sequence of {len(items)}")
    return [*items[:position], item, *items[position:]]


@kernel("SequenceErase", foldable=False)
def sequence_erase(items: list[Array], position: int | None = None) -> list[Array]:
    rest = list(items)
    del rest[-1 if position is None else position]
    return rest


@kernel("SequenceAt", foldable=False)
def sequence_at(items: list[Array], position: int) -> Array:
    return items[position]


@kernel("SequenceLength", host=True, foldable=False)
def sequence_length(items: list[Array]) -> Array:
    return np.array(len(items), np.int64)


@kernel("ConcatFromSequence", foldable=False)
def concat_from_sequence(items: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    if not items:
        raise ValueError("cannot concatenate an empty sequence")
    xp = namespace(items[0])
    return (xp.stack if new_axis else xp.concat)(items, axis=axis)


@kernel("SplitToSequence", foldable=False)
def split_to_sequence(x: Array, split: Array = None, *, axis: int = 0, keepdims: int = 1) -> list[Array]:
    if split is not None and split.ndim:
        return pieces(x, as_ints(split), axis)
    size, step = x.shape[axis], 1 if split is None else as_int(split)
    items = pieces(x, [min(step, size - start) for start in range(0, size, step)], axis)
    return items if keepdims or split is not None else [squeeze(item, [axis]) for item in items]


@kernel("Optional", foldable=False)
def optional(value: Value = None, *, type: object = None) -> Value:
    return value


@kernel("OptionalGetElement", foldable=False)
def optional_get_element(value: Value) -> Value:
    if value is None:
        raise ValueError("the optional is empty")
    return value


@kernel("OptionalHasElement", host=True, foldable=False)
def optional_has_element(value: Value = None) -> Array:
    return np.array(value is not None)

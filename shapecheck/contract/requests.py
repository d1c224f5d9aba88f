"""A request as callers give it: arrays, torch tensors or plain shapes, by input name."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from shapecheck.errors import ShapeError, unknown_name
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.typed.facts import Fact, OptionalFact, describe
from shapecheck.typed.model import TypedModel

Feed: TypeAlias = Any  # an array of any library, or just its shape
Feeds: TypeAlias = Mapping[str, Feed]


def dtype_name(dtype: object) -> str:
    """NumPy's, ml_dtypes' or torch's name for a type, as ours."""
    if getattr(dtype, "kind", None) in ("O", "S", "T", "U"):
        return "string"
    return str(dtype).removeprefix("torch.").replace("_", "")


def shapes_of(typed: TypedModel, feeds: Feeds) -> dict[str, tuple[int, ...]]:
    """Of the tensors in a request. Raises ShapeError unless its names and element types are the model's."""
    require_names(typed, feeds)
    facts = typed.graph.facts
    return {name: _shape(name, fact, feed) for name, feed in feeds.items() if isinstance(fact := facts[name], Fact)}


def require_names(typed: TypedModel, feeds: Feeds) -> None:
    if not isinstance(feeds, Mapping):
        raise ShapeError(f"a request is a dict by input name, not {type(feeds).__name__}")
    facts = typed.graph.facts
    for name in feeds:
        if name not in typed.graph.inputs:
            raise ShapeError(str(unknown_name("input", name, typed.inputs)))
    for name in typed.inputs:
        if name not in feeds and not isinstance(facts[name], OptionalFact):
            raise ShapeError(f"the input {name!r} is missing: {describe(facts[name])}")


def _shape(name: str, fact: Fact, feed: Feed) -> tuple[int, ...]:
    dtype = getattr(feed, "dtype", None)
    if dtype is not None and fact.dtype and dtype_name(dtype) != dtypes.name(fact.dtype):
        raise ShapeError(f"the input {name!r} must be {dtypes.name(fact.dtype)}, not {dtype_name(dtype)}")
    try:
        shape = tuple(map(operator.index, feed.shape if hasattr(feed, "shape") else feed))
    except TypeError:
        raise ShapeError(f"the input {name!r} must be an array or a shape, not {type(feed).__name__}") from None
    if min(shape, default=0) < 0:
        raise ShapeError(f"the input {name!r} has a negative size: {list(shape)}")
    return shape


class Arrays(Mapping[str, Array]):
    """The inputs of a request that hold numbers. A torch tensor is converted only if it is looked at."""

    def __init__(self, feeds: Feeds) -> None:
        self._feeds = feeds
        self._arrays: dict[str, Array | None] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name], feed = None, self._feeds[name]
            with suppress(TypeError, RuntimeError, NotImplementedError):  # torch's, for a type or device without data
                if hasattr(feed, "__array__") and dtype_name(getattr(feed, "dtype", None)) != "string":
                    self._arrays[name] = feed.numpy(force=True) if hasattr(feed, "requires_grad") else np.asarray(feed)
        if (array := self._arrays[name]) is None:
            raise KeyError(name)
        return array

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._feeds if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

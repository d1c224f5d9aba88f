"""Requests that a program's own tests say nothing about: outside the assumptions, or with a default overridden."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property

from shapecheck.contract.preflight import REMEMBERED_SIZES, Preflight
from shapecheck.contract.requests import Arrays
from shapecheck.kernels.arrays import Value
from shapecheck.typed.model import TypedModel


class UncoveredRequests:
    """Pre-flight solves the model for each, once. It sees the elements of flags and such, and no others."""

    def __init__(self, typed: TypedModel) -> None:
        self._typed, self._accepted = typed, set[Hashable]()

    @cached_property
    def _preflight(self) -> Preflight:
        return Preflight(self._typed)

    def __call__(self, feeds: Mapping[str, Value]) -> None:
        """Raises ShapeError."""
        if self._typed.graph.declared:  # a declaration may be stale
            return
        arrays, holders = Arrays(feeds), {name for name, _ in self._preflight.bindings.elements.values()}
        small = {name: arrays[name] for name in feeds if name in holders and name in arrays}
        shapes = {name: tuple(getattr(feed, "shape", ())) for name, feed in feeds.items()}
        key = *shapes.items(), *[array.tobytes() for array in small.values()]
        if key not in self._accepted:
            self._preflight({**shapes, **small})
            if len(self._accepted) >= REMEMBERED_SIZES:
                self._accepted.clear()
            self._accepted.add(key)

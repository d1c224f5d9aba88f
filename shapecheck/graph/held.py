"""Weights that were read once and are kept in memory."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from shapecheck.graph.weights import Array


class HeldWeights:
    """By `weights.place`."""

    def __init__(self, arrays: Mapping[Hashable, Array]) -> None:
        self.arrays = dict(arrays)
        self._places = {id(array): place for place, array in arrays.items()}

    def __contains__(self, array: Array) -> bool:
        return id(array) in self._places

    def exchange(self, array: Array, equal: Array) -> None:
        """If `array` is held, hold in its place the same elements in another layout, so that memory has them once."""
        if (place := self._places.pop(id(array), None)) is not None:
            self.arrays[place], self._places[id(equal)] = equal, place

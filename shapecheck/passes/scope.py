"""The tensors that a graph can see, by name: its own, and those of the graphs around it."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import cast

import numpy as np

from shapecheck.graph import Model
from shapecheck.graph.weights import Array, Weight
from shapecheck.symbolic import Dim
from shapecheck.typed.facts import MAX_VALUES, NOTHING, AnyFact, Element, Fact, innermost
from shapecheck.typed.graphs import TypedGraph, TypedNode


class Scope:
    """Each question gives None, or 0 for an element type, where the answer is unknown or the name is empty."""

    def __init__(self, source: Model, outer: Scope | None = None) -> None:
        self.source, self.outer = source, outer
        self.facts: dict[str, AnyFact] = {}
        self.constants: dict[str, Weight | Array] = {}
        self.producers: dict[str, TypedNode] = {}
        self._arrays: dict[str, Array] = {}

    @staticmethod
    def of(graph: TypedGraph, source: Model, outer: Scope | None = None) -> Scope:
        scope = Scope(source, outer)
        scope.facts.update(graph.facts)
        scope.constants.update(graph.constants)
        scope.producers.update({name: node for node in graph.nodes for name in node.outputs if name})
        return scope

    def fact(self, name: str) -> AnyFact:
        return self.facts.get(name) or (self.outer.fact(name) if self.outer else NOTHING)

    def producer(self, name: str) -> TypedNode | None:
        return self.producers.get(name) or (self.outer.producer(name) if self.outer else None)

    def holder(self, name: str) -> Scope | None:
        """The scope that has this tensor among its constants."""
        return self if name in self.constants else self.outer.holder(name) if self.outer else None

    def is_constant(self, name: str) -> bool:
        return self.holder(name) is not None

    def constant(self, name: str, most: int | None = None) -> Array | None:
        """This reads a weight, unless it has more than `most` elements."""
        if (holder := self.holder(name)) is None:
            return None
        stored = holder.constants[name]
        if isinstance(stored, np.ndarray):
            return stored if most is None or stored.size <= most else None
        if most is not None and prod(stored.dims) > most:
            return None
        if name not in holder._arrays:
            holder._arrays[name] = self.source.array(stored)
        return holder._arrays[name]

    def integers(self, name: str) -> list[int] | None:
        """The elements of a small constant, such as axes."""
        array = self.constant(name, most=MAX_VALUES)
        return None if array is None or array.dtype.kind != "i" else array.ravel().tolist()

    def elements(self, name: str) -> Sequence[Element] | None:
        """Those of a small integer tensor: numbers if it is a constant, or else what the solver found."""
        fact = self.fact(name)
        return self.integers(name) or (fact.value if isinstance(fact, Fact) else None)

    def hold(self, name: str, array: Array) -> None:
        """Keep one of this scope's constants as this array, and let go of the one that was read."""
        self.constants[name] = array
        self._arrays.pop(name, None)

    def dtype(self, name: str) -> int:
        return innermost(self.fact(name)).dtype

    def shape(self, name: str) -> tuple[Dim | None, ...] | None:
        fact = self.fact(name)
        return fact.shape if isinstance(fact, Fact) else None

    def rank(self, name: str) -> int | None:
        return None if (shape := self.shape(name)) is None else len(shape)

    def dims(self, name: str) -> tuple[Dim, ...] | None:
        """The shape, if every size is known."""
        shape = self.shape(name)
        return None if shape is None or None in shape else cast("tuple[Dim, ...]", shape)

    def have_one_shape(self, name: str, other: str) -> bool:
        return (dims := self.dims(name)) is not None and dims == self.dims(other)

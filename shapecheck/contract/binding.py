"""Reading a model's symbols off a request. Pre-flight checks and compiled programs test the same conditions on them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from shapecheck.errors import ShapeError
from shapecheck.graph.weights import Array
from shapecheck.symbolic import Evaluator, Symbol, Term, symbols_of, to_text
from shapecheck.typed.facts import Fact, describe, symbols_in
from shapecheck.typed.model import TypedModel

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]
Sizes: TypeAlias = dict[Symbol, int]


class NameClash(ShapeError):
    """Two axes of one name have different sizes."""


class Bindings:
    """`axes` gives each input size the first input and axis that show it; `elements` does the same for values."""

    def __init__(self, typed: TypedModel) -> None:
        self.typed = typed
        self.tensors = {name: fact for name in typed.inputs if isinstance(fact := typed.graph.facts[name], Fact)}
        self.axes: dict[Symbol, tuple[str, int]] = {}
        self.elements: dict[Symbol, tuple[str, int]] = {}
        for name, fact in self.tensors.items():
            for axis, dim in enumerate(fact.shape or ()):
                if isinstance(dim, Symbol):
                    self.axes.setdefault(dim, (name, axis))
            for position, element in enumerate(fact.value or ()):
                self.elements |= dict.fromkeys(symbols_of(element), (name, position))
        shapes = [fact.shape for fact in self.tensors.values()]
        # A size that is given only inside a formula cannot be read off an axis.
        self.is_complete = all([shape is not None and None not in shape for shape in shapes])
        self.is_complete &= symbols_in(tuple(shapes)) <= self.axes.keys()

    def can_evaluate(self, x: Term | int) -> bool:
        """Whether the shapes of the inputs decide it."""
        return symbols_of(x) <= self.axes.keys()

    def sizes(self, shapes: Shapes) -> Sizes:
        """Of these inputs, or some of them. Raises ShapeError if they do not fit, or break what the caller stated."""
        sizes: Sizes = {}
        first: dict[Symbol, str] = {}
        given = {name: fact for name, fact in self.tensors.items() if name in shapes and fact.shape is not None}
        for name, fact in given.items():
            dims, shape = fact.shape or (), shapes[name]
            if len(shape) != len(dims) or any([isinstance(dim, int) and dim != n for dim, n in zip(dims, shape)]):
                raise _misfit(name, fact, shape)
        for name, fact in given.items():
            for axis, (dim, size) in enumerate(zip(fact.shape or (), shapes[name])):
                if isinstance(dim, Symbol):
                    here = f"{size} on axis {axis} of {name!r}"
                    if sizes.setdefault(dim, size) != size:
                        raise NameClash(f"{dim.label} is {first[dim]}, but {here}")
                    first.setdefault(dim, here)
        at = Evaluator(sizes)
        for name, fact in given.items():
            if any([dim is not None and at(dim) not in (None, n) for dim, n in zip(fact.shape or (), shapes[name])]):
                raise _misfit(name, fact, shapes[name])
        for condition in self.typed.conditions.stated:
            if condition.symbols <= sizes.keys() and not at(condition):
                raise ShapeError(f"the inputs break the stated assumption {to_text(condition)}")
        return sizes

    def values(self, arrays: Mapping[str, Array]) -> Sizes:
        """The symbols that stand for elements of these inputs. Raises ShapeError at a stated value that differs."""
        for name, expected in self.typed.values.items():
            if name in arrays and not np.array_equal(arrays[name], expected, equal_nan=True):
                raise ShapeError(
                    f"the input {name!r} was stated to be {expected.tolist()}, not {arrays[name].tolist()}"
                )
        found = {x: int(arrays[name].flat[position]) for x, (name, position) in self.elements.items() if name in arrays}
        for name, (least, greatest) in self.typed.symbols.extremes.items():
            if name in arrays and arrays[name].size:
                found |= {least: int(arrays[name].min()), greatest: int(arrays[name].max())}
        return found


def _misfit(name: str, fact: Fact, shape: tuple[int, ...]) -> ShapeError:
    return ShapeError(f"the input {name!r} must be {describe(fact)}, not {list(shape)}")

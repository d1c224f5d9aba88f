"""The types that a library user sees."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import attrs

from shapecheck.graph import dtypes
from shapecheck.symbolic import Term
from shapecheck.typed.facts import AnyFact, Fact, MapFact, OptionalFact, SequenceFact, describe, dim_text, innermost

V = TypeVar("V")
KINDS = {Fact: "tensor", SequenceFact: "sequence", OptionalFact: "optional", MapFact: "map"}


@attrs.frozen(slots=False, repr=False)
class Type:
    """Of a tensor, or of a sequence, optional or map. `declared` marks one that rests on the model's own word."""

    fact: AnyFact
    declared: bool = False
    spell: Callable[[Any], str] = attrs.field(default=dim_text, eq=False)

    @property
    def kind(self) -> str:
        return KINDS[type(self.fact)]

    @property
    def dtype(self) -> str | None:
        """Such as "float32"; of a container, that of the tensors in it."""
        return dtypes.NAMES.get(innermost(self.fact).dtype)

    @cached_property
    def shape(self) -> tuple[Any, ...] | None:
        """Ints and sympy expressions. None is an unknown size, or in place of the tuple an unknown rank."""
        shape = getattr(self.fact, "shape", None)
        return shape and tuple([_public(dim) for dim in shape])

    @property
    def element(self) -> Type | None:
        return None if isinstance(self.fact, Fact) else Type(self.fact.element, self.declared, self.spell)

    @property
    def length(self) -> Any:
        """Of a sequence."""
        return _public(getattr(self.fact, "length", None))

    def __repr__(self) -> str:
        return describe(self.fact, self.spell)


def _public(dim: Any) -> Any:
    return dim._sympy_() if isinstance(dim, Term) else dim


class ByName(Mapping[str, V]):
    """A mapping whose values are made when asked for: most callers want a few of many thousands."""

    def __init__(self, names: Collection[str], make: Callable[[str], V]) -> None:
        self._names, self._make = names, make

    def __getitem__(self, name: str) -> V:
        if name not in self._names:
            raise KeyError(name)
        return self._make(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))

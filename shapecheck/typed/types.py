"""The types that a library user sees."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import attrs

from shapecheck.graph import dtypes
from shapecheck.symbolic import Constraints, Dim, Expr, Kind, Symbol, Term, eq, substitute, symbols_of
from shapecheck.typed.facts import (
    AnyFact,
    Fact,
    MapFact,
    OptionalFact,
    SequenceFact,
    Spelling,
    describe,
    dim_text,
    innermost,
)

if TYPE_CHECKING:
    import sympy

PublicSize: TypeAlias = "int | sympy.Expr | None"

KINDS = {Fact: "tensor", SequenceFact: "sequence", OptionalFact: "optional", MapFact: "map"}


@attrs.frozen(slots=False, repr=False, eq=False)
class Type:
    """Of a tensor, or of a sequence, optional or map. `declared` marks one that rests on the model's own word.

    Types are equal if they mean the same, from whichever reports: symbols go by name, and elements do not count.
    """

    fact: AnyFact
    declared: bool = False
    spell: Spelling = dim_text

    @property
    def kind(self) -> str:
        return KINDS[type(self.fact)]

    @property
    def dtype(self) -> str | None:
        """Such as "float32"; of a container, that of the tensors in it."""
        return dtypes.NAMES.get(innermost(self.fact).dtype)

    @cached_property
    def shape(self) -> tuple[PublicSize, ...] | None:
        """Ints and sympy expressions. None is an unknown size, or in place of the tuple an unknown rank."""
        shape = self.fact.shape if isinstance(self.fact, Fact) else None
        return shape and tuple([_public(dim) for dim in shape])

    @property
    def element(self) -> Type | None:
        return None if isinstance(self.fact, Fact) else Type(self.fact.element, self.declared, self.spell)

    @property
    def length(self) -> PublicSize:
        """Of a sequence."""
        return _public(self.fact.length) if isinstance(self.fact, SequenceFact) else None

    def __repr__(self) -> str:
        return describe(self.fact, self.spell)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Type):
            return NotImplemented
        (form, sizes), (other_form, other_sizes) = _parts(self.fact), _parts(other.fact)
        return form == other_form and all(map(_mean_the_same, sizes, other_sizes))

    def __hash__(self) -> int:
        return hash(_parts(self.fact)[0])


def _public(dim: Dim | None) -> PublicSize:
    return dim._sympy_() if isinstance(dim, Term) else dim


def _parts(fact: AnyFact) -> tuple[tuple[object, ...], tuple[Dim | None, ...]]:
    """All of a type but its sizes, and those."""
    if isinstance(fact, Fact):
        return (fact.dtype, None if fact.shape is None else len(fact.shape)), fact.shape or ()
    form, sizes = _parts(fact.element)
    key = fact.key if isinstance(fact, MapFact) else None
    return (type(fact), key, *form), (fact.length, *sizes) if isinstance(fact, SequenceFact) else sizes


def _mean_the_same(a: Dim | None, b: Dim | None) -> bool:
    if a is None or b is None or a == b:
        return a == b
    symbols = symbols_of(a) | symbols_of(b)
    signed = {symbol.name for symbol in symbols if symbol.kind is Kind.VALUE}
    by_name = {symbol: Symbol(symbol.name, Kind.VALUE if symbol.name in signed else Kind.SIZE) for symbol in symbols}
    return Constraints().entails(eq(substitute(a, by_name), substitute(b, by_name)))


class Speller:
    """Sizes as text. A formula that reads like one of the model's dim names is set in parentheses."""

    def __init__(self, labels: Collection[str]) -> None:
        self._labels, self._texts = labels, dict[Expr, str]()

    def __call__(self, dim: Dim | None) -> str:
        if not isinstance(dim, Expr):
            return dim_text(dim)
        if dim not in self._texts:
            text = dim_text(dim)
            self._texts[dim] = f"({text})" if not isinstance(dim, Symbol) and text in self._labels else text
        return self._texts[dim]

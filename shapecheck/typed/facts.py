"""What is known of a tensor, sequence, optional or map. Facts are immutable; None and dtype 0 mean unknown."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar, overload

from shapecheck.graph import dtypes
from shapecheck.symbolic import Dim, Symbol, Term, Truth, substitute, to_text

MAX_VALUES = 64  # elements of a tensor whose values are carried
MAX_RANK = 64


# One element of a tensor. The tensor's dtype says which it is: a Dim, a Truth, a float or a float formula, or a string.
# None is one that is not known.
Element: TypeAlias = Any


# These records are named tuples: the solver builds and hashes them for every node, which a tuple does in C.
class Span(NamedTuple):
    """The least and greatest element of an integer tensor. Both occur in it, unless it is empty."""

    low: Dim
    high: Dim
    step: int | None = None  # if the flattened tensor is an arithmetic progression


class Fact(NamedTuple):
    """A tensor; with nothing known, any kind of value.

    `value` lists a small tensor's elements in row-major order.
    """

    dtype: int = 0
    shape: tuple[Dim | None, ...] | None = None
    value: tuple[Element, ...] | None = None
    span: Span | None = None


class SequenceFact(NamedTuple):
    element: AnyFact = Fact()  # what all elements share
    length: Dim | None = None
    items: tuple[AnyFact, ...] | None = None


class OptionalFact(NamedTuple):
    element: AnyFact = Fact()
    present: Truth | None = None


class MapFact(NamedTuple):
    key: int = 0
    element: AnyFact = Fact()


Container: TypeAlias = SequenceFact | OptionalFact | MapFact
AnyFact: TypeAlias = Fact | Container
Spelling: TypeAlias = "Callable[[Dim | None], str]"  # a size as text
SomeFact = TypeVar("SomeFact", bound=AnyFact)
Change: TypeAlias = Callable[[Element], Element]
NOTHING = Fact()
_PLAIN = frozenset({int, float, bool, str, type(None)})


def is_resolved(fact: AnyFact) -> bool:
    """Whether a tensor's dtype and every dim are known; of a container, its elements' dtype."""
    if isinstance(fact, Fact):
        return bool(fact.dtype) and fact.shape is not None and None not in fact.shape
    return bool(innermost(fact).dtype)


def is_plain(items: tuple[object, ...] | None) -> bool:
    """Whether a shape or value holds no formula."""
    return not items or _PLAIN.issuperset(map(type, items))


def is_concrete(fact: AnyFact) -> bool:
    """Whether a fact is sure to hold no formula."""
    return type(fact) is Fact and not fact.span and is_plain(fact.shape) and is_plain(fact.value)


def innermost(fact: AnyFact) -> Fact:
    return fact if isinstance(fact, Fact) else innermost(fact.element)


def type_only(fact: AnyFact) -> AnyFact:
    return Fact(fact.dtype, fact.shape) if isinstance(fact, Fact) else fact


@overload
def map_terms(fact: Span, change: Change) -> Span | None: ...
@overload
def map_terms(fact: SomeFact, change: Change) -> SomeFact: ...
@overload
def map_terms(fact: object, change: Change) -> object: ...
def map_terms(fact: object, change: Change) -> object:
    """A fact with each formula changed. Where `change` gives None, that part becomes unknown."""
    if isinstance(fact, Term):
        return change(fact)
    if not isinstance(fact, tuple):
        return fact
    parts = [part if type(part) in _PLAIN else map_terms(part, change) for part in fact]
    if type(fact) is Span and (parts[0] is None or parts[1] is None):
        return None
    return tuple.__new__(type(fact), parts)


def with_sizes(fact: SomeFact, sizes: Mapping[Symbol, Dim]) -> SomeFact:
    """A fact with these symbols replaced."""
    return map_terms(fact, lambda x: at_sizes(x, sizes))


def at_sizes(x: Element, sizes: Mapping[Symbol, Dim]) -> Element:
    """None where it divides by zero: the node that computes it then fails, and says so itself."""
    try:
        return substitute(x, sizes)
    except ZeroDivisionError:
        return None


def symbols_in(fact: object) -> frozenset[Symbol]:
    if isinstance(fact, tuple):
        return frozenset[Symbol]().union(*map(symbols_in, fact))
    return fact.symbols if isinstance(fact, Term) else frozenset()


def join(a: AnyFact, b: AnyFact, choose: Callable[[Dim, Dim], Dim | None] = lambda x, y: None) -> AnyFact:
    """What holds of a value that is either `a` or `b`. `choose` merges two sizes that differ."""

    def merge(x: Dim | None, y: Dim | None) -> Dim | None:
        return x if x == y else None if x is None or y is None else choose(x, y)

    def alike(x: tuple[object, ...] | None, y: tuple[object, ...] | None) -> bool:
        return x is not None and y is not None and len(x) == len(y)

    if a == b:
        return a
    match a, b:
        case Fact(), Fact():
            shape = tuple(map(merge, a.shape or (), b.shape or ())) if alike(a.shape, b.shape) else None
            same = a.shape == b.shape and a.dtype in dtypes.INTEGERS and alike(a.value, b.value)
            value = tuple(map(merge, a.value or (), b.value or ())) if same else None
            return Fact(a.dtype if a.dtype == b.dtype else 0, shape, value)
        case SequenceFact(), SequenceFact():
            element = b.element if a.length == 0 else a.element if b.length == 0 else join(a.element, b.element, choose)
            pairs = zip(a.items or (), b.items or ())
            items = tuple([join(x, y, choose) for x, y in pairs]) if alike(a.items, b.items) else None
            return SequenceFact(element, merge(a.length, b.length), items)
        case OptionalFact(), OptionalFact():
            if a.present is False or b.present is False:
                element = b.element if a.present is False else a.element
            else:
                element = join(a.element, b.element, choose)
            return OptionalFact(element, a.present if a.present is b.present else None)
        case MapFact(), MapFact():
            return MapFact(a.key if a.key == b.key else 0, join(a.element, b.element))
    return NOTHING


def fill(fact: AnyFact, other: AnyFact) -> AnyFact:
    """`fact`, with its unknown parts taken from `other`."""
    if fact == NOTHING:
        return other
    if isinstance(fact, Fact) and isinstance(other, Fact):
        shape = other.shape if fact.shape is None else fact.shape
        if shape and other.shape and len(shape) == len(other.shape):
            shape = tuple([b if a is None else a for a, b in zip(shape, other.shape)])
        return fact._replace(dtype=fact.dtype or other.dtype, shape=shape)
    if not isinstance(fact, Fact) and not isinstance(other, Fact) and type(fact) is type(other):
        return fact._replace(element=fill(fact.element, other.element))
    return fact


def dim_text(dim: object) -> str:
    """A symbol that stands alone keeps the model's spelling."""
    return dim.label if isinstance(dim, Symbol) else to_text(dim) if isinstance(dim, (int, Term)) else "?"


def describe(fact: AnyFact, spell: Spelling = dim_text) -> str:
    """Such as `float32[batch, 384]`; `[...]` is an unknown rank."""
    if isinstance(fact, Fact):
        return f"{dtypes.name(fact.dtype)}[{'...' if fact.shape is None else ', '.join(map(spell, fact.shape))}]"
    inner = describe(fact.element, spell)
    if isinstance(fact, SequenceFact):
        return f"sequence({inner})" if fact.length is None else f"sequence({inner}, length {spell(fact.length)})"
    return f"optional({inner})" if isinstance(fact, OptionalFact) else f"map({dtypes.name(fact.key)}, {inner})"


def describe_dtypes(fact: AnyFact) -> str:
    """Without shapes and lengths, such as `sequence(map(int64, float32))`."""
    if isinstance(fact, Fact):
        return dtypes.name(fact.dtype)
    inner = describe_dtypes(fact.element)
    if isinstance(fact, MapFact):
        return f"map({dtypes.name(fact.key)}, {inner})"
    return f"{'sequence' if isinstance(fact, SequenceFact) else 'optional'}({inner})"


def schema_type(fact: AnyFact) -> str | None:
    """The type as operator schemas write it, if it is known."""
    if isinstance(fact, Fact):
        return f"tensor({dtypes.SCHEMA_NAMES[fact.dtype]})" if fact.dtype else None
    inner = schema_type(fact.element)
    if inner and isinstance(fact, MapFact):
        return f"map({dtypes.SCHEMA_NAMES.get(fact.key)},{inner.removeprefix('tensor(').removesuffix(')')})"
    return inner and f"{'seq' if isinstance(fact, SequenceFact) else 'optional'}({inner})"

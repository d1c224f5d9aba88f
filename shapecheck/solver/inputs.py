"""The facts that solving starts from: the declared inputs, and the shapes, sizes and conditions that a caller gives."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from shapecheck.errors import UsageError, unknown_name
from shapecheck.graph import Graph
from shapecheck.solver.given_shapes import split_dims
from shapecheck.solver.input_values import read_values
from shapecheck.solver.mode import Assuming, Mode
from shapecheck.solver.symbol_maker import SymbolMaker
from shapecheck.symbolic import (
    Dim,
    Expr,
    FormulaError,
    Kind,
    Symbol,
    Term,
    Truth,
    parse_condition,
    parse_formula,
    substitute,
)
from shapecheck.symbolic.expr import Operand
from shapecheck.typed.facts import MAX_RANK, AnyFact, Fact, fill, symbols_in, with_sizes
from shapecheck.typed.given import Given
from shapecheck.typed.symbols import PLACEHOLDERS, Origin, Symbols
from shapecheck.typed.type_protos import read_type

# A key/value cache starts out empty, so such sizes are never assumed to be positive for mere simplicity.
_OFTEN_EMPTY = re.compile(r"past|cache|prefix|history|memory", re.IGNORECASE)
_OTHER_BASE = re.compile(r"(?<![\w.])0[xob]", re.IGNORECASE)  # Python would read `0x10` as sixteen


def read_size(size: Operand, symbols: Symbols, new: Callable[[str], Symbol] | None = None) -> Dim | None:
    """A caller's size. With `new`, a name that the model lacks is a new symbol."""

    def resolve(name: str) -> Symbol:
        return symbols.find(name) or (new(name) if new else _missing(name, symbols))

    if size is None or (isinstance(size, str) and size.strip() in PLACEHOLDERS):
        return None
    if isinstance(size, str) and _OTHER_BASE.search(size) and size.strip() not in symbols.by_label:
        raise UsageError(f"cannot read the size {size!r}: write numbers in decimal, and a shape as 1,0,10 or 1x0x10")
    found: Dim
    try:
        if isinstance(size, str):
            found = symbols.by_label.get(size.strip()) or parse_formula(size, resolve)
        elif hasattr(size, "free_symbols"):
            from shapecheck.symbolic.sympy_bridge import from_sympy

            found = from_sympy(size, resolve)
        else:
            found = size if isinstance(size, Expr) else operator.index(size)
    except FormulaError as error:
        raise UsageError(str(error)) from None
    except TypeError:
        raise UsageError(f"a size is an integer or a formula, not {size!r}") from None
    if isinstance(found, int) and not -1 <= found < 2**63:
        raise UsageError(f"a size is from 0 to 2**63 - 1, not {found}")
    return None if found == -1 else found


def read_condition(condition: object, symbols: Symbols) -> Truth:
    def resolve(name: str) -> Symbol:
        return symbols.find(name) or _missing(name, symbols)

    try:
        if hasattr(condition, "free_symbols"):
            from shapecheck.symbolic.sympy_bridge import from_sympy

            truth: Truth = from_sympy(condition, resolve)
            return truth
        return condition if isinstance(condition, (bool, Term)) else parse_condition(str(condition), resolve)  # type: ignore[return-value]
    except FormulaError as error:
        raise UsageError(str(error)) from None


def _missing(name: str, symbols: Symbols) -> Symbol:
    raise unknown_name("symbol", name, symbols.by_label)


class Inputs:
    """`facts` of the graph's inputs; `wishes` for other tensors; `pins` of symbols; `equalities` left to require."""

    def __init__(self, graph: Graph, given: Given, mode: Mode, *, has_defaults: bool) -> None:
        """If the model `has_defaults`, an input that is also an initializer may be fed."""
        stated = given.shapes.keys() | given.values.keys()
        feeds_all = has_defaults and Assuming.DEFAULTS not in mode.assuming
        fed = [v for v in graph.proto.input if feeds_all or v.name not in graph.initializers or v.name in stated]
        labels: dict[str, str] = {}
        types = {value.name: read_type(value.type, lambda label: labels.setdefault(label, label)) for value in fed}
        self.symbols = SymbolMaker(labels)
        self.facts: dict[str, AnyFact] = {name: self.with_symbols(name, fact) for name, fact in types.items()}
        self.wishes: dict[str, Fact] = {}
        self.pins: dict[Symbol, Dim] = {}
        self.equalities: list[tuple[str, Fact, Fact]] = []
        self.arrays = {name: read_values(name, self._declared(name), value) for name, value in given.values.items()}
        for name, shape in ({name: array.shape for name, array in self.arrays.items()} | dict(given.shapes)).items():
            if not mode.shares_names and isinstance(fact := self.facts.get(name), Fact) and fact.shape:
                self.facts[name] = fact._replace(shape=tuple([d if isinstance(d, int) else None for d in fact.shape]))
            self._give_shape(graph, name, shape)
        sizes = {}
        for name, size in given.dims.items():
            symbol = self.symbols.find(str(name)) or _missing(str(name), self.symbols.made)
            dim = read_size(size, self.symbols.made, lambda name: self.symbols.named(name, Origin("")))
            if dim is None:
                raise UsageError(f"the size of {name!r} must be 0 or more, not {size!r}")
            sizes[symbol] = dim
        self._pin(sizes)
        try:
            self.conditions = [substitute(read_condition(c, self.symbols.made), self.pins) for c in given.assume]
        except ZeroDivisionError:
            raise UsageError("an assumption divides by zero at the given sizes") from None

    def _declared(self, name: str) -> AnyFact:
        if name not in self.facts:
            raise unknown_name("input", name, self.facts)
        return self.facts[name]

    def with_symbols(self, name: str, fact: AnyFact, is_element: bool = False) -> AnyFact:
        """An input's type, with a symbol for each size that has a name or is unknown."""
        if not isinstance(fact, Fact):
            return fact._replace(element=self.with_symbols(name, fact.element, True))
        if fact.shape is None:
            return fact
        dims = list(fact.shape)
        for axis, dim in enumerate(dims):
            if isinstance(dim, str):  # the elements of a sequence may differ in a named size
                dims[axis] = None if is_element else self.symbols.named(dim, Origin(name, axis))
            elif dim is None and not is_element:
                dims[axis] = self.symbols.fresh(f"{name}_{axis}", Kind.ANONYMOUS, Origin(name, axis))
        return Fact(fact.dtype, tuple(dims))

    def _give_shape(self, graph: Graph, name: str, shape: Iterable[object] | str) -> None:
        if name not in self.facts and name not in graph.producers and name not in graph.initializers:
            raise unknown_name("tensor", name, [*graph.inputs, *graph.outputs, *graph.producers])
        if not isinstance(shape, Iterable):
            raise UsageError(f"the shape of {name!r} is a list of sizes, not {shape!r}")
        sizes = split_dims(shape) if isinstance(shape, str) else list(shape)
        if len(sizes) > MAX_RANK:
            raise UsageError(f"the shape of {name!r} has rank {len(sizes)}; the limit is {MAX_RANK}")
        makers = [partial(self.symbols.named, origin=Origin(name, axis)) for axis in range(len(sizes))]
        wish = Fact(0, tuple([read_size(size, self.symbols.made, new) for size, new in zip(sizes, makers)]))
        declared = self.facts.get(name)
        if not isinstance(declared, Fact):
            self.wishes[name] = wish
        elif declared.shape is None:
            self.facts[name] = Fact(declared.dtype, wish.shape)
        else:
            for old, new in zip(declared.shape, wish.shape or ()):
                if isinstance(old, Symbol) and new is not None and old not in symbols_in(new):
                    self.pins.setdefault(old, new)
            self.facts[name] = fill(declared, wish)
            self.equalities.append((name, declared, wish))

    def _pin(self, sizes: dict[Symbol, Dim]) -> None:
        renamed = self.pins
        both = renamed.keys() & sizes.keys()
        self.equalities += [(s.label, Fact(0, (s,)), Fact(0, (sizes[s],))) for s in both]
        with suppress(ZeroDivisionError):
            self.pins = sizes | {symbol: substitute(size, sizes) for symbol, size in renamed.items()}
            if self.pins:
                self.facts = {name: with_sizes(fact, self.pins) for name, fact in self.facts.items()}
                self.wishes = {name: with_sizes(fact, self.pins) for name, fact in self.wishes.items()}
                self.equalities = [
                    (n, with_sizes(old, self.pins), with_sizes(new, sizes)) for n, old, new in self.equalities
                ]
            if all(d >= 0 for f in self.facts.values() for d in getattr(f, "shape", None) or () if isinstance(d, int)):
                return
        raise UsageError("a given shape is negative, or divides by zero, at the given sizes")

    def presumable(self) -> list[Symbol]:
        """The sizes that may be assumed not to be 0."""
        tensors: dict[Symbol, list[str]] = {}
        for name, fact in self.facts.items():
            for symbol in symbols_in(fact):
                tensors.setdefault(symbol, []).append(name)
        often_empty = _OFTEN_EMPTY.search
        return [
            symbol
            for symbol, names in tensors.items()
            if not (often_empty(symbol.label) and "+" not in symbol.label) and not all(map(often_empty, names))
        ]

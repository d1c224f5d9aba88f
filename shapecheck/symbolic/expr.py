"""Integer formulas as interned polynomials over atoms: equal normal forms are the same object."""

from __future__ import annotations

import enum
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from math import prod
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar, overload

if TYPE_CHECKING:
    import sympy

    from shapecheck.symbolic.conditions import Condition, Junction, Truth

Dim: TypeAlias = "int | Expr"
Monomial: TypeAlias = "tuple[Atom, ...]"
Terms: TypeAlias = "dict[Monomial, int]"
Order: TypeAlias = tuple[object, ...]
# One of a term's arguments. Each class of terms says which its own are.
Argument: TypeAlias = Any
# A formula or condition, or what rules mix with them: a number, a sympy object, a stand-in for an unknown size.
# The overloads of a function that takes one give the exact types for formulas and conditions.
Operand: TypeAlias = Any

CACHE_SIZE = 2048
MAX_TERMS = 1024


class FormulaTooLarge(Exception):
    """A product would have more than MAX_TERMS terms."""


class Term:
    """Anything symbolic. Instances are interned, so identity is structural equality."""

    __slots__ = ("__weakref__", "_order", "has_cases", "size", "symbols")
    is_case: ClassVar[bool] = False
    has_cases: bool  # whether it is or holds a minimum, a maximum or a selection
    _order: Order | None
    size: int
    symbols: frozenset[Symbol]

    @property
    def order(self) -> Order:
        """A sort key that is the same in every run. Most terms are never sorted."""
        if self._order is None:
            self._order = self.size, *self._contents()
        return self._order

    def _contents(self) -> Order:
        if type(self) is Expr:
            return "+", [(_rank(term), term[1]) for term in self.terms.items()]
        return type(self).__name__, tuple(map(order_of, self.args))

    @property
    def args(self) -> tuple[Argument, ...]:
        """The terms and numbers that this one is made of."""
        raise NotImplementedError

    def rebuild(self, args: list[Argument]) -> Argument:
        """The same operation on other arguments, in normal form."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return printing.to_text(self)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles and copies are interned again, and so are the live term."""
        if isinstance(self, Symbol):
            return Symbol, (self.name, self.kind, self.label, self.serial)
        return (polynomial, (self.terms,)) if type(self) is Expr else (compound, (type(self), *self.args))

    def _sympy_(self) -> sympy.Basic:
        from shapecheck.symbolic.sympy_bridge import to_sympy

        return to_sympy(self)


T = TypeVar("T", bound=Term)
_interned: weakref.WeakValueDictionary[object, Term] = weakref.WeakValueDictionary()
_interning = threading.Lock()
by_order = attrgetter("order")
_size, _symbols, _has_cases = attrgetter("size"), attrgetter("symbols"), attrgetter("has_cases")
_NO_SYMBOLS: frozenset[Symbol] = frozenset()


def intern(key: object, term: T) -> T:
    with _interning:
        return _interned.setdefault(key, term)  # type: ignore[return-value]  # the key decides the class


def order_of(x: object) -> Order:
    return x.order if isinstance(x, Term) else (0, "", x)


def compound(cls: type[T], *args: Argument) -> T:
    """The one `cls` over `args`, which are already in normal form."""
    key = (cls, args)
    found = _interned.get(key)
    if isinstance(found, cls):
        return found
    term = object.__new__(cls)
    term.args = args  # type: ignore[misc]  # a slot in every compound class
    size, symbols, has_cases = 1, _NO_SYMBOLS, cls.is_case
    for arg in args:
        if isinstance(arg, Term):
            size, has_cases = size + arg.size, has_cases or arg.has_cases
            symbols = symbols | arg.symbols if symbols else arg.symbols
    term.size, term.symbols, term.has_cases, term._order = size, symbols, has_cases, None
    if isinstance(term, Atom):
        term.terms, term.atoms, term.constant = {(term,): 1}, (term,), 0
    return intern(key, term)


class Expr(Term):
    """A sum of integer multiples of products of atoms. Constants are plain ints, never Exprs."""

    __slots__ = ("atoms", "constant", "terms")
    terms: Terms
    atoms: tuple[Atom, ...]  # the factors of its terms; of an atom, itself
    constant: int

    @property
    def args(self) -> tuple[Argument, ...]:
        return self.atoms

    def rebuild(self, args: list[Argument]) -> Dim:
        replacement = dict(zip(self.args, args))
        total: Terms = {}
        for monomial, coefficient in self.terms.items():
            product: Dim = coefficient
            for atom in monomial:
                product = product * replacement[atom]
            for key, value in terms_of(product).items():
                total[key] = total.get(key, 0) + value
        return polynomial(total)

    @property
    def degree(self) -> int:
        """The most atoms that one of its terms multiplies."""
        return len(next(iter(self.terms)))

    def split(self, atom: Atom) -> tuple[Dim, Dim]:
        """(a, b) such that self == a * atom + b, where b has no factor `atom`."""
        factor, rest = {}, {}
        for monomial, coefficient in self.terms.items():
            if atom in monomial:
                at = monomial.index(atom)
                factor[monomial[:at] + monomial[at + 1 :]] = coefficient
            else:
                rest[monomial] = coefficient
        return polynomial(factor), polynomial(rest)

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other, 1) if isinstance(other, (int, Expr)) else NotImplemented

    def __sub__(self, other: Dim) -> Dim:
        return _add(self, other, -1) if isinstance(other, (int, Expr)) else NotImplemented

    def __rsub__(self, other: int) -> Dim:
        return _add(other, self, -1) if isinstance(other, int) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other) if isinstance(other, (int, Expr)) else NotImplemented

    def __floordiv__(self, other: Dim) -> Dim:
        return arithmetic.floor_divide(self, other) if isinstance(other, (int, Expr)) else NotImplemented

    def __rfloordiv__(self, other: int) -> Dim:
        return arithmetic.floor_divide(other, self) if isinstance(other, int) else NotImplemented

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other if isinstance(other, (int, Expr)) else NotImplemented

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self if isinstance(other, int) else NotImplemented

    def __truediv__(self, other: Dim | sympy.Expr) -> sympy.Expr:
        """A quotient is no integer formula, so it is left to sympy: `sympy.ceiling(n / 2)`."""
        return self._sympy_() / other

    def __rtruediv__(self, other: int) -> sympy.Expr:
        return other / self._sympy_()

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return _multiply(self, -1)

    def __pow__(self, exponent: int) -> Dim:
        if not isinstance(exponent, int) or exponent < 0:
            return NotImplemented
        return 1 if exponent == 0 else self * self ** (exponent - 1)

    def __ge__(self, other: Dim) -> Truth:
        return _exceeds(self, other, 0) if isinstance(other, (int, Expr)) else NotImplemented

    def __le__(self, other: Dim) -> Truth:
        return _exceeds(other, self, 0) if isinstance(other, (int, Expr)) else NotImplemented

    def __gt__(self, other: Dim) -> Truth:
        return _exceeds(self, other, 1) if isinstance(other, (int, Expr)) else NotImplemented

    def __lt__(self, other: Dim) -> Truth:
        return _exceeds(other, self, 1) if isinstance(other, (int, Expr)) else NotImplemented


class Atom(Expr):
    """A factor that polynomial arithmetic cannot open: a symbol, a floor division, a minimum..."""

    __slots__ = ("args",)
    args: tuple[Argument, ...]


class Kind(enum.IntEnum):
    """What a symbol stands for. Of two equal symbols, the one of the lower kind is kept."""

    SIZE = 0  # a named input size
    ANONYMOUS = 1  # an input size that the model leaves unnamed
    DATA = 2  # a size that depends on the data
    VALUE = 3  # an integer known only at run time; it alone may be negative


class Symbol(Atom):
    """`name` is an identifier; `label` is the model's own spelling; `serial` is the order of declaration."""

    __slots__ = ("kind", "label", "name", "serial")
    name: str
    label: str
    kind: Kind
    serial: int

    def __new__(cls, name: str, kind: Kind = Kind.SIZE, label: str = "", serial: int = 0) -> Symbol:
        self = object.__new__(cls)
        self.name, self.kind, self.label, self.serial = name, kind, label or name, serial
        self.args, self.size, self._order = (), 1, (1, "", name, kind, serial, self.label)
        self.symbols, self.has_cases = frozenset([self]), False
        self.terms, self.atoms, self.constant = {(self,): 1}, (self,), 0
        return intern((name, kind, self.label, serial), self)

    @property
    def is_input(self) -> bool:
        return self.kind < Kind.DATA


def terms_of(x: Dim) -> Terms:
    return x.terms if isinstance(x, Expr) else {(): x} if x else {}


def _rank(term: tuple[Monomial, int]) -> Order:
    """Highest degree first: an order that multiplication keeps, as long division needs."""
    return -len(term[0]), *map(by_order, term[0])


def polynomial(terms: Terms) -> Dim:
    """The normal form of a sum of terms."""
    varying, constant = [term for term in terms.items() if term[1] and term[0]], terms.get((), 0)
    if not varying:
        return constant
    if len(varying) > 1:
        varying.sort(key=_rank)
    elif not constant and varying[0][1] == len(varying[0][0]) == 1:
        return varying[0][0][0]
    key = (constant, *varying)
    found = _interned.get(key)
    if isinstance(found, Expr):
        return found
    result = Expr()
    result.terms, result.constant, result._order = dict(varying), constant, None
    factors = [*chain.from_iterable(result.terms)]
    if len(factors) == 1:  # the usual case, in half the time
        atom = factors[0]
        result.atoms, result.size = atom.atoms, 1 + atom.size
        result.symbols, result.has_cases = atom.symbols, atom.has_cases
    else:
        result.atoms, result.size = tuple(dict.fromkeys(factors)), 1 + sum(map(_size, factors))
        result.symbols, result.has_cases = _NO_SYMBOLS.union(*map(_symbols, factors)), any(map(_has_cases, factors))
    if constant:
        result.terms[()] = constant
    return intern(key, result)


def total_of(parts: Iterable[Dim]) -> Dim:
    """Their sum, put in normal form once and not after each part."""
    total: Terms = {}
    for part in parts:
        for monomial, coefficient in terms_of(part).items():
            total[monomial] = total.get(monomial, 0) + coefficient
    return polynomial(total)


def product_of(sizes: Iterable[Dim]) -> Dim:
    return prod(sizes)


@lru_cache(CACHE_SIZE)
def _add(a: Dim, b: Dim, sign: int) -> Dim:
    if isinstance(b, int) and isinstance(a, Expr):
        return polynomial(a.terms | {(): a.constant + sign * b}) if b else a
    total = dict(terms_of(a))
    for monomial, coefficient in terms_of(b).items():
        total[monomial] = total.get(monomial, 0) + sign * coefficient
    return polynomial(total)


@lru_cache(CACHE_SIZE)
def _exceeds(a: Dim, b: Dim, margin: int) -> Truth:
    if isinstance(a, Expr) and isinstance(b, int):
        return conditions.bounded(a, 1, b + margin)
    if isinstance(a, int) and isinstance(b, Expr):
        return conditions.bounded(b, -1, margin - a)
    return conditions.nonnegative(a - b - margin)


@lru_cache(CACHE_SIZE)
def _multiply(a: Expr, b: Dim) -> Dim:
    if isinstance(b, int):
        return a if b == 1 else polynomial({m: c * b for m, c in a.terms.items()})
    if len(a.terms) * len(b.terms) > MAX_TERMS:
        raise FormulaTooLarge
    total: Terms = {}
    for left, c in a.terms.items():
        for right, d in b.terms.items():
            monomial = tuple(sorted(left + right, key=by_order)) if left and right else left + right
            total[monomial] = total.get(monomial, 0) + c * d
    return polynomial(total)


def symbols_of(x: object) -> frozenset[Symbol]:
    return x.symbols if isinstance(x, Term) else _NO_SYMBOLS


def is_on_inputs(x: object) -> bool:
    """Whether the input sizes alone decide a formula or condition."""
    return all([symbol.is_input for symbol in symbols_of(x)])


def in_order(symbols: Iterable[Symbol]) -> list[Symbol]:
    """As they were declared. The order of a set would differ from run to run."""
    return sorted(symbols, key=attrgetter("serial"))


def walk(x: object) -> Iterator[Term]:
    """Every term inside `x`, innermost first."""
    if isinstance(x, Term):
        for arg in x.args:
            yield from walk(arg)
        yield x


@overload
def substitute(x: bool | Condition, replacements: Mapping[Argument, Operand]) -> Truth: ...
@overload
def substitute(x: Operand, replacements: Mapping[Argument, Operand]) -> Operand: ...
def substitute(x: Operand, replacements: Mapping[Argument, Operand]) -> Operand:
    """`x` with symbols or other atoms replaced; a number or bool once no symbol is left.

    Dividing by zero raises ZeroDivisionError, except in a case or an alternative that need not be the one taken.
    """
    if not isinstance(x, Term):
        return x
    if x in replacements:
        return replacements[x]
    args = x.args
    if type(x) is arithmetic.Select and isinstance(taken := substitute(args[0], replacements), bool):
        return substitute(args[2 - taken], replacements)
    try:
        changed = [substitute(arg, replacements) for arg in args]
    except ZeroDivisionError:
        if isinstance(x, arithmetic.Select):
            return _defined_case(x, replacements)
        if isinstance(x, conditions.Junction):
            return _defined_parts(x, replacements)
        raise
    return x if tuple(changed) == args else x.rebuild(changed)


def _defined_case(x: arithmetic.Select, replacements: Mapping[Argument, Operand]) -> Operand:
    """Of two cases that are both still open, the one that does not divide by zero."""
    _, then, otherwise = x.args
    try:
        return substitute(then, replacements)
    except ZeroDivisionError:
        return substitute(otherwise, replacements)


def _defined_parts(x: Junction, replacements: Mapping[Argument, Operand]) -> Truth:
    """A part that divides by zero does not hold. It is an error only if the other parts leave the answer to it."""
    parts = []
    for part in x.args:
        with suppress(ZeroDivisionError):
            parts.append(substitute(part, replacements))
    if x.rebuild(parts) is isinstance(x, conditions.And):
        raise ZeroDivisionError
    return x.rebuild([*parts, False])


# The operators above are defined by modules that build on this one.
from shapecheck.symbolic import arithmetic, conditions, printing  # noqa: E402

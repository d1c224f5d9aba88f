"""Conditions on integer formulas, in a normal form. Those decided by their form alone are plain bools."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import gcd
from typing import TypeAlias, cast, overload

from shapecheck.symbolic import foreign
from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select, cancel, common_factor
from shapecheck.symbolic.expr import (
    CACHE_SIZE,
    Argument,
    Atom,
    Dim,
    Expr,
    Operand,
    Symbol,
    Term,
    by_order,
    compound,
    polynomial,
)

Truth: TypeAlias = "bool | Condition"


class Condition(Term):
    __slots__ = ("args",)
    args: tuple[Argument, ...]

    def rebuild(self, args: list[Argument]) -> Truth:
        raise NotImplementedError

    def __bool__(self) -> bool:
        raise TypeError(f"cannot tell whether {self}: require it, or ask the solver to decide it")


class Comparison(Condition):
    """args: the formula that is compared with 0."""

    __slots__ = ()
    args: tuple[Expr]


class Junction(Condition):
    """args: two or more parts, in an order that is not the one in which they were written."""

    __slots__ = ()
    args: tuple[Condition, ...]


class NonNegative(Comparison):
    __slots__ = ()

    def rebuild(self, args: list[Argument]) -> Truth:
        return nonnegative(*args)


class Zero(Comparison):
    __slots__ = ()

    def rebuild(self, args: list[Argument]) -> Truth:
        return _zero(*args)


class NonZero(Comparison):
    __slots__ = ()

    def rebuild(self, args: list[Argument]) -> Truth:
        return negate(_zero(*args))


class And(Junction):
    __slots__ = ()

    def rebuild(self, args: list[Argument]) -> Truth:
        return all_of(args)


class Or(Junction):
    __slots__ = ()

    def rebuild(self, args: list[Argument]) -> Truth:
        return any_of(args)


def _sole_compound(x: Expr) -> tuple[Atom, int, Dim] | None:
    """(atom, sign, rest) where x == sign * atom + rest, and only symbols are in the rest."""
    compounds = [atom for atom in x.atoms if not isinstance(atom, Symbol)]
    if len(compounds) == 1:
        sign, rest = x.split(compounds[0])
        if isinstance(sign, int) and abs(sign) == 1:
            return compounds[0], sign, rest
    return None


def bounded(x: Expr, sign: int, least: int) -> Truth:
    """`nonnegative(sign * x - least)`. The size of a window's output is undone in numbers, without a formula a step."""
    while len(x.atoms) == x.degree == 1:
        atom, coefficient = x.atoms[0], sign * x.terms[x.atoms]
        x, sign, least = atom, 1 if coefficient > 0 else -1, -((sign * x.constant - least) // abs(coefficient))
        if not isinstance(atom, FloorDiv) or not isinstance(divisor := atom.args[1], int):
            break
        x, least = cast(Expr, atom.args[0]), least * divisor if sign > 0 else (least - 1) * divisor + 1
    return nonnegative(x - least if sign > 0 else -least - x)


@lru_cache(CACHE_SIZE)
def nonnegative(x: Dim) -> Truth:
    """x >= 0."""
    if isinstance(x, int):
        return x >= 0
    divisor = gcd(*[c for m, c in x.terms.items() if m])
    if divisor > 1:
        return nonnegative(polynomial({m: c // divisor for m, c in x.terms.items()}))
    match _sole_compound(x):
        case FloorDiv(args=(numerator, int(divisor))), sign, rest:
            return nonnegative(sign * numerator + divisor * rest + (0 if sign > 0 else divisor - 1))
        case Extremum() as atom, sign, rest:
            combine = any_of if sign * atom.sign > 0 else all_of
            return combine([nonnegative(sign * arg + rest) for arg in atom.args])
        case Select(args=(condition, then, otherwise)), sign, rest:
            return either(condition, nonnegative(sign * then + rest), nonnegative(sign * otherwise + rest))
    return compound(NonNegative, x)


@lru_cache(CACHE_SIZE)
def _zero(x: Dim) -> Truth:
    if isinstance(x, int):
        return x == 0
    if x.constant % gcd(*[c for m, c in x.terms.items() if m]):
        return False
    number, shared = common_factor(x)
    if next(iter(x.terms.values())) < 0:
        number = -number
    if number == -1 and not shared:
        return _zero(-x)
    if number != 1 or (shared and not isinstance(x, Atom)):
        return any_of([_zero(cancel(x, polynomial({shared: number}))), *map(_zero, shared)])
    match _sole_compound(x):
        case FloorDiv(args=(_, int())), _, int():
            return all_of([nonnegative(x), nonnegative(-x)])
        case Extremum() as atom, sign, rest:
            gaps = [(-sign * rest - arg) * atom.sign for arg in atom.args]
            if 0 in gaps or len(x.symbols) == 1:  # otherwise the cases are longer than what they spell out
                return all_of([*map(nonnegative, gaps), any_of(map(_zero, gaps))])
        case Select(args=(condition, then, otherwise)), sign, rest:
            return either(condition, _zero(sign * then + rest), _zero(sign * otherwise + rest))
    return compound(Zero, x)


@overload
def eq(a: Dim, b: Dim) -> Truth: ...
@overload
def eq(a: Operand, b: Operand) -> Operand: ...
def eq(a: Operand, b: Operand) -> Operand:
    """The condition a == b. Python's own `==` on formulas only compares their normal forms."""
    if a is b and isinstance(a, (int, Expr)):
        return True
    difference = a - b
    if isinstance(difference, (int, Expr)):
        return _zero(difference)
    return foreign.apply("Eq", (a, b)) if foreign.is_sympy(difference) else difference


@overload
def ne(a: Dim, b: Dim) -> Truth: ...
@overload
def ne(a: Operand, b: Operand) -> Operand: ...
def ne(a: Operand, b: Operand) -> Operand:
    return negate(eq(a, b))


@overload
def negate(condition: Truth) -> Truth: ...
@overload
def negate(condition: Operand) -> Operand: ...
def negate(condition: Operand) -> Operand:
    if isinstance(condition, Condition):
        return _negate(condition)
    if isinstance(condition, bool):
        return not condition
    return foreign.apply("Not", [condition]) if foreign.is_sympy(condition) else condition


@lru_cache(CACHE_SIZE)
def _negate(condition: Condition) -> Truth:
    if isinstance(condition, NonNegative):
        return nonnegative(-1 - condition.args[0])
    if isinstance(condition, Junction):
        parts = map(_negate, condition.args)
        return any_of(parts) if isinstance(condition, And) else all_of(parts)
    return compound(NonZero if isinstance(condition, Zero) else Zero, *condition.args)


def _junction(cls: type[And | Or], parts: Iterable[Operand]) -> Operand:
    decisive = cls is Or
    kept: dict[Condition, None] = {}
    others = []
    for part in parts:
        if isinstance(part, cls):
            kept.update(dict.fromkeys(part.args))
        elif isinstance(part, Condition):
            kept[part] = None
        elif part is decisive:
            return decisive
        elif not isinstance(part, bool):
            others.append(part)
    if others:
        stand_ins = [part for part in others if not foreign.is_sympy(part)]
        return stand_ins[-1] if stand_ins else foreign.apply(cls.__name__, [*kept, *others])
    zeros = {part.args for part in kept if type(part) is Zero}
    if zeros and any([type(part) is NonZero and part.args in zeros for part in kept]):
        return decisive
    if len(kept) <= 1:
        return next(iter(kept), not decisive)
    return compound(cls, *sorted(kept, key=by_order))


@overload
def all_of(parts: Iterable[Truth]) -> Truth: ...
@overload
def all_of(parts: Iterable[Operand]) -> Operand: ...
def all_of(parts: Iterable[Operand]) -> Operand:
    return _junction(And, parts)


@overload
def any_of(parts: Iterable[Truth]) -> Truth: ...
@overload
def any_of(parts: Iterable[Operand]) -> Operand: ...
def any_of(parts: Iterable[Operand]) -> Operand:
    return _junction(Or, parts)


@overload
def implies(premise: Truth, conclusion: Truth) -> Truth: ...
@overload
def implies(premise: Operand, conclusion: Operand) -> Operand: ...
def implies(premise: Operand, conclusion: Operand) -> Operand:
    return any_of([negate(premise), conclusion])


@overload
def either(condition: Truth, then: Truth, otherwise: Truth) -> Truth: ...
@overload
def either(condition: Operand, then: Operand, otherwise: Operand) -> Operand: ...
def either(condition: Operand, then: Operand, otherwise: Operand) -> Operand:
    """The condition `then if condition else otherwise`."""
    if then is otherwise:
        return then
    if then is True or otherwise is True:
        return any_of([condition, otherwise]) if then is True else implies(condition, then)
    return any_of([all_of([condition, then]), all_of([negate(condition), otherwise])])


def conjuncts(condition: Truth) -> tuple[Truth, ...]:
    return condition.args if isinstance(condition, And) else (condition,)

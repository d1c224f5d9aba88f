"""Conditions on integer formulas, in a normal form. Those decided by their form alone are plain bools."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import gcd
from typing import Any, TypeAlias

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select, common_factor, exact_quotient
from shapecheck.symbolic.expr import CACHE_SIZE, Atom, Dim, Expr, Symbol, Term, by_order, compound, polynomial

Truth: TypeAlias = "bool | Condition"


class Condition(Term):
    __slots__ = ("args",)
    args: tuple[Any, ...]

    def __bool__(self) -> bool:
        raise TypeError(f"cannot tell whether {self}: require it, or ask the solver to decide it")


class NonNegative(Condition):
    __slots__ = ()

    def rebuild(self, args: list[Any]) -> Truth:
        return nonnegative(*args)


class Zero(Condition):
    __slots__ = ()

    def rebuild(self, args: list[Any]) -> Truth:
        return _zero(*args)


class NonZero(Condition):
    __slots__ = ()

    def rebuild(self, args: list[Any]) -> Truth:
        return negate(_zero(*args))


class And(Condition):
    __slots__ = ()

    def rebuild(self, args: list[Any]) -> Truth:
        return all_of(args)


class Or(Condition):
    __slots__ = ()

    def rebuild(self, args: list[Any]) -> Truth:
        return any_of(args)


def _sole_compound(x: Expr) -> tuple[Atom, int, Dim] | None:
    """(atom, sign, rest) where x == sign * atom + rest, and only symbols are in the rest."""
    compounds = [atom for atom in x.atoms if not isinstance(atom, Symbol)]
    if len(compounds) == 1:
        sign, rest = x.split(compounds[0])
        if isinstance(sign, int) and abs(sign) == 1:
            return compounds[0], sign, rest
    return None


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
    if number != 1 or (shared and not isinstance(x, Atom)):
        return any_of([_zero(exact_quotient(x, polynomial({shared: number}))), *map(_zero, shared)])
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


def eq(a: Any, b: Any) -> Any:
    """The condition a == b. Python's own `==` on formulas only compares their normal forms."""
    if a is b and isinstance(a, (int, Expr)):
        return True
    difference = a - b
    return _zero(difference) if isinstance(difference, (int, Expr)) else difference


def ne(a: Any, b: Any) -> Any:
    return negate(eq(a, b))


def negate(condition: Any) -> Any:
    if isinstance(condition, Condition):
        return _negate(condition)
    return not condition if isinstance(condition, bool) else condition


@lru_cache(CACHE_SIZE)
def _negate(condition: Condition) -> Truth:
    if isinstance(condition, NonNegative):
        return nonnegative(-1 - condition.args[0])
    if isinstance(condition, (And, Or)):
        return (any_of if isinstance(condition, And) else all_of)(map(_negate, condition.args))
    return compound(NonZero if isinstance(condition, Zero) else Zero, *condition.args)


def _junction(cls: type[And | Or], parts: Iterable[Any]) -> Any:
    decisive = cls is Or
    kept: dict[Condition, None] = {}
    unknown = None
    for part in parts:
        if isinstance(part, cls):
            kept.update(dict.fromkeys(part.args))
        elif isinstance(part, Condition):
            kept[part] = None
        elif part is decisive:
            return decisive
        elif not isinstance(part, bool):
            unknown = part
    if unknown is not None:
        return unknown
    zeros = {part.args for part in kept if type(part) is Zero}
    if zeros and any([type(part) is NonZero and part.args in zeros for part in kept]):
        return decisive
    if len(kept) <= 1:
        return next(iter(kept), not decisive)
    return compound(cls, *sorted(kept, key=by_order))


def all_of(parts: Iterable[Any]) -> Any:
    return _junction(And, parts)


def any_of(parts: Iterable[Any]) -> Any:
    return _junction(Or, parts)


def implies(premise: Any, conclusion: Any) -> Any:
    return any_of([negate(premise), conclusion])


def either(condition: Any, then: Any, otherwise: Any) -> Any:
    """The condition `then if condition else otherwise`."""
    if then is otherwise:
        return then
    if then is True or otherwise is True:
        return any_of([condition, otherwise]) if then is True else implies(condition, then)
    return any_of([all_of([condition, then]), all_of([negate(condition), otherwise])])


def conjuncts(condition: Truth) -> tuple[Truth, ...]:
    return condition.args if isinstance(condition, And) else (condition,)

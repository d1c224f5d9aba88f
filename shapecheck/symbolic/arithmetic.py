"""Division, minimum, maximum and selection, with rewrites that hold for all integers."""

from __future__ import annotations

from functools import lru_cache
from math import gcd
from typing import TYPE_CHECKING, overload

from shapecheck.symbolic import foreign
from shapecheck.symbolic.expr import (
    CACHE_SIZE,
    Argument,
    Atom,
    Dim,
    Expr,
    Monomial,
    Operand,
    Term,
    Terms,
    compound,
    order_of,
    polynomial,
    terms_of,
)

if TYPE_CHECKING:
    from shapecheck.symbolic.conditions import Condition, Truth


class FloorDiv(Atom):
    """args: numerator, denominator. A remainder is written `a - b * (a // b)`."""

    __slots__ = ()
    args: tuple[Dim, Dim]

    def rebuild(self, args: list[Argument]) -> Dim:
        return floor_divide(*args)


class Extremum(Atom):
    __slots__ = ()
    is_case = True
    args: tuple[Dim, ...]
    sign: int  # +1 keeps the greatest argument, -1 the least

    def rebuild(self, args: list[Argument]) -> Dim:
        return _extremum(self.sign, *args)


class Min(Extremum):
    __slots__ = ()
    sign = -1


class Max(Extremum):
    __slots__ = ()
    sign = 1


class Select(Atom):
    """args: condition, value if it holds, value if not."""

    __slots__ = ()
    is_case = True
    args: tuple[Condition, Dim, Dim]

    def rebuild(self, args: list[Argument]) -> Dim:
        return select(*args)


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def common_factor(*formulas: Dim) -> tuple[int, Monomial]:
    """The greatest positive integer and the longest monomial that divide every term."""
    terms = [term for formula in formulas for term in terms_of(formula).items()]
    shared = terms[0][0]
    for monomial, _ in terms[1:]:
        if not shared:
            break
        shared = tuple([a for i, a in enumerate(shared) if shared[: i + 1].count(a) <= monomial.count(a)])
    return gcd(*[coefficient for _, coefficient in terms]), shared


@lru_cache(CACHE_SIZE)
def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """The polynomial q with q * b == a, if there is one."""
    if b == 0:
        return None
    divisor = terms_of(b)
    lead, lead_coefficient = next(iter(divisor.items()))
    quotient: Terms = {}
    while a != 0:
        for monomial, coefficient in terms_of(a).items():
            factor = _without(monomial, lead)
            if factor is None or coefficient % lead_coefficient:
                return None
            quotient[factor] = coefficient // lead_coefficient
            if len(divisor) > 1:
                a = a - b * polynomial({factor: quotient[factor]})
                break
        else:
            break
    return polynomial(quotient)


def cancel(a: Dim, factor: Dim) -> Dim:
    """a / factor, which is known to be a polynomial."""
    quotient = exact_quotient(a, factor)
    assert quotient is not None
    return quotient


@lru_cache(CACHE_SIZE)
def floor_divide(a: Dim, b: Dim) -> Dim:
    """a // b, wherever b is not 0."""
    if b == 0:
        raise ZeroDivisionError
    if isinstance(b, int):
        if isinstance(a, int) or b == 1:
            return a if b == 1 else a // b
        return _divide_by_constant(a, b) if b > 0 else floor_divide(-a, -b)
    if a == 0:
        return 0
    number, monomial = common_factor(a, b)
    if number > 1 or monomial:
        shared = polynomial({monomial: number})
        return floor_divide(cancel(a, shared), cancel(b, shared))
    number, monomial = common_factor(b)
    content = polynomial({monomial: number})
    if len(b.terms) > 1 and (quotient := exact_quotient(a, cancel(b, content))) is not None:
        return floor_divide(quotient, content)
    return compound(FloorDiv, a, b)


def _divide_by_constant(a: Expr, divisor: int) -> Dim:
    whole = {m: c // divisor for m, c in a.terms.items() if not m or c % divisor == 0}
    if any(whole.values()):
        inside = polynomial({m: c - whole.get(m, 0) * divisor for m, c in a.terms.items()})
        return polynomial(whole) + floor_divide(inside, divisor)
    shared = gcd(divisor, *[c for m, c in a.terms.items() if m])
    if shared > 1:
        return floor_divide(polynomial({m: c // shared for m, c in a.terms.items()}), divisor // shared)
    if next(iter(a.terms.values())) < 0:
        return -floor_divide(divisor - 1 - a, divisor)
    for monomial, coefficient in a.terms.items():
        if coefficient == 1 and len(monomial) == 1 and isinstance(inner := monomial[0], FloorDiv):
            numerator, denominator = inner.args
            if isinstance(denominator, int):
                return floor_divide(numerator + (a - inner) * denominator, denominator * divisor)
    return compound(FloorDiv, a, divisor)


@overload
def ceil_divide(a: int, b: int) -> int: ...
@overload
def ceil_divide(a: Dim, b: Dim) -> Dim: ...
@overload
def ceil_divide(a: Operand, b: Operand) -> Operand: ...
def ceil_divide(a: Operand, b: Operand) -> Operand:
    """The least integer that is at least a / b, for positive b."""
    return (a + (b - 1)) // b


@lru_cache(CACHE_SIZE)
def _extremum(sign: int, *args: Dim) -> Dim:
    cls = Max if sign > 0 else Min
    best: dict[Dim, int] = {}  # arguments that differ by a constant compete directly
    pending = list(args)
    while pending:
        arg = pending.pop()
        constant = arg if isinstance(arg, int) else arg.constant
        varying = arg - constant
        if isinstance(varying, cls):
            pending += [inner + constant for inner in varying.args]
        elif varying not in best or (constant - best[varying]) * sign > 0:
            best[varying] = constant
    kept = sorted([varying + constant for varying, constant in best.items()], key=order_of)
    return kept[0] if len(kept) == 1 else compound(cls, *kept)


@overload
def minimum(*args: Dim) -> Dim: ...
@overload
def minimum(*args: Operand) -> Operand: ...
def minimum(*args: Operand) -> Operand:
    return _extremum(Min.sign, *args) if _are_formulas(args) else foreign.apply("Min", args)


@overload
def maximum(*args: Dim) -> Dim: ...
@overload
def maximum(*args: Operand) -> Operand: ...
def maximum(*args: Operand) -> Operand:
    return _extremum(Max.sign, *args) if _are_formulas(args) else foreign.apply("Max", args)


@overload
def select(condition: Truth, then: Dim, otherwise: Dim) -> Dim: ...
@overload
def select(condition: Operand, then: Operand, otherwise: Operand) -> Operand: ...
def select(condition: Operand, then: Operand, otherwise: Operand) -> Operand:
    """`then if condition else otherwise`."""
    if condition is True or then == otherwise:
        return then
    if condition is False:
        return otherwise
    if not _are_formulas((then, otherwise)) or not isinstance(condition, Term):
        return foreign.apply("Select", (condition, then, otherwise))
    if isinstance(then, Select) and then.args[0] is condition:
        return select(condition, then.args[1], otherwise)
    if isinstance(otherwise, Select) and otherwise.args[0] is condition:
        return select(condition, then, otherwise.args[2])
    return compound(Select, condition, then, otherwise)


def _are_formulas(args: tuple[object, ...]) -> bool:
    return all([isinstance(arg, (int, Expr)) for arg in args])


def split_remainder(x: Expr) -> tuple[int, FloorDiv, Dim] | None:
    """(k, a // b, rest) with x == k * (a % b) + rest, if that has fewer terms."""
    for atom in x.atoms:
        if isinstance(atom, FloorDiv):
            top, divisor = atom.args
            times = exact_quotient(-x.split(atom)[0], divisor)
            if isinstance(times, int):
                rest = x - times * (top - divisor * atom)
                if len(terms_of(rest).keys() - {()}) < len(x.terms.keys() - {()}) - 1:
                    return times, atom, rest
    return None

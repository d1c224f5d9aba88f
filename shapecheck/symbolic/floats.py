"""Sizes that a model computes in floating point: exact rationals, with each float32 rounding spelt out."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from shapecheck.symbolic.arithmetic import common_factor, exact_quotient, maximum, minimum
from shapecheck.symbolic.expr import CACHE_SIZE, Argument, Atom, Dim, Expr, Operand, Term, compound, terms_of

FLOAT32_EXACT = 2**24  # every integer up to here is a float32
SMALL_FACTOR = 4096  # a larger factor would leave too few sizes under FLOAT32_EXACT
_FINEST, _COARSEST = 2**149, 2**104  # a float32 is an integer under 2**24, scaled down or up by at most these
_FLOAT32 = struct.Struct("<f")

Number: TypeAlias = "Dim | Fraction | Real"
AssumeExact: TypeAlias = Callable[[Dim], bool]


def round_to_float32(x: Fraction | float | str) -> Fraction | float:
    """The nearest float32, exactly; an infinite float if there is none."""
    rounded = nearest_float32(x)
    return Fraction(rounded) if math.isfinite(rounded) else rounded


def nearest_float32(x: Fraction | float | str) -> float:
    try:
        rounded: float = _FLOAT32.unpack(_FLOAT32.pack(float(x)))[0]
    except OverflowError:
        return -math.inf if Fraction(x) < 0 else math.inf
    return rounded


_OPERATIONS: dict[str, Callable[..., Operand]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": Fraction,
    "min": min,
    "max": max,
    "float32": round_to_float32,
    "float64": lambda x: Fraction(float(x)),  # no formula may spell this; see `float64_quotient`
}
_ROUNDINGS = ("float32", "float64")


class Real(Term):
    """args: an operation of _OPERATIONS, then its operands."""

    __slots__ = ("args",)
    args: tuple[Argument, ...]

    def rebuild(self, args: list[Argument]) -> Number:
        return real(*args)


class Floor(Atom):
    """The floor of a Real that no integer formula equals."""

    __slots__ = ()

    def rebuild(self, args: list[Argument]) -> Dim:
        return floor(args[0])


def real(operation: str, *operands: Number) -> Number:
    """The exact result of an operation."""
    if operation in ("min", "max") and all([isinstance(operand, (int, Expr)) for operand in operands]):
        extreme: Dim = (minimum if operation == "min" else maximum)(*operands)
        return extreme
    if any([isinstance(operand, Term) for operand in operands]):
        return compound(Real, operation, *operands)
    result: Number = _OPERATIONS[operation](*operands)
    return result


def as_ratio(x: Number) -> tuple[Dim, Dim] | None:
    """(numerator, denominator) of a number that involves no rounding."""
    if isinstance(x, Fraction):
        return x.numerator, x.denominator
    return _ratio_of(x) if isinstance(x, Real) else (x, 1)


@lru_cache(CACHE_SIZE)
def _ratio_of(x: Real) -> tuple[Dim, Dim] | None:
    operation, *operands = x.args
    if operation not in "+-*/" or not (left := as_ratio(operands[0])) or not (right := as_ratio(operands[1])):
        return None
    (a, b), (c, d) = left, right
    if operation in "+-":
        top, bottom = _OPERATIONS[operation](a * d, c * b), b * d
    else:
        top, bottom = (a * c, b * d) if operation == "*" else (a * d, b * c)
    if bottom == 0:
        return None
    shared = common_factor(top, bottom)[0]
    return top // shared, bottom // shared


def _is_small(x: Dim) -> bool:
    limit = SMALL_FACTOR if isinstance(x, Expr) else FLOAT32_EXACT
    return all([abs(coefficient) <= limit for coefficient in terms_of(x).values()])


def _may_underflow(divisor: Dim) -> bool:
    """Whether a quotient by it may be so small that it is rounded to 0."""
    return any([abs(coefficient) > _COARSEST for coefficient in terms_of(divisor).values()])


def float32(x: Number, assume_exact: AssumeExact) -> Number:
    """x rounded to float32. A rounding that cannot change an integer under 2**24 is left out, and that is assumed."""
    if isinstance(x, Term) and (ratio := as_ratio(x)):
        top, bottom = ratio
        if isinstance(bottom, int) and bottom.bit_count() == 1 and abs(bottom) <= _FINEST and top != 0:
            factor = common_factor(top)[0]
            significand = exact_quotient(top, factor & -factor)
            if significand is not None and factor & -factor <= _COARSEST and _is_small(significand):
                return x if assume_exact(significand) else real("float32", x)
    return real("float32", x)


def float64_quotient(x: Number) -> Number | None:
    """x rounded to float64, if its floor and ceiling are those of x. Nothing else may be done with the result."""
    ratio = as_ratio(x)
    return real("float64", x) if ratio and _is_small(ratio[0]) and not _may_underflow(ratio[1]) else None


def is_float64(x: object) -> bool:
    return isinstance(x, Real) and x.args[0] == "float64"


def floor(x: Number, assume_exact: AssumeExact | None = None) -> Dim:
    if isinstance(x, Real) and x.args[0] in _ROUNDINGS and assume_exact is not None:
        # A quotient that is no integer lies further from one than float32 can round, while the dividend is exact.
        ratio = as_ratio(x.args[1])
        if ratio and _is_small(ratio[0]) and not _may_underflow(ratio[1]) and assume_exact(ratio[0]):
            return ratio[0] // ratio[1]
    ratio = as_ratio(x)
    return ratio[0] // ratio[1] if ratio else compound(Floor, x)


def ceil(x: Number, assume_exact: AssumeExact | None = None) -> Dim:
    return -floor(opposite(x), assume_exact)


def opposite(x: Number) -> Number:
    if not isinstance(x, Real):
        return -x
    if x.args[0] in _ROUNDINGS:
        return real(x.args[0], opposite(x.args[1]))
    return x.args[2] if x.args[:2] == ("-", 0) else real("-", 0, x)

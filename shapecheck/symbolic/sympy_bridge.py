"""Formulas as sympy expressions, and back.

sympy's own floor would reason over the reals and undo the integer normal form. FloorDiv keeps it, prints as Python,
and evaluates under `subs`.
"""

from __future__ import annotations

from fractions import Fraction
from functools import lru_cache
from math import prod
from typing import Any

import sympy
from sympy.printing.precedence import PRECEDENCE

from shapecheck.symbolic import arithmetic, conditions, floats
from shapecheck.symbolic.expr import CACHE_SIZE, Atom, Expr, Symbol
from shapecheck.symbolic.parsing import FormulaError, Resolve


class FloorDiv(sympy.Function):  # type: ignore[misc]
    is_integer = True

    @classmethod
    def eval(cls, a: Any, b: Any) -> Any:
        return a // b if a.is_Number and b.is_Number else None

    def _eval_is_nonnegative(self) -> bool | None:
        return all(arg.is_nonnegative for arg in self.args) or None

    def _eval_rewrite_as_floor(self, a: Any, b: Any, **_: Any) -> Any:
        return sympy.floor(a / b)

    def _sympystr(self, printer: Any) -> str:
        a, b = (printer.parenthesize(arg, PRECEDENCE["Mul"]) for arg in self.args)
        return f"({a}//{b})"

    _pythoncode = _numpycode = _sympystr


class Float32(sympy.Function):  # type: ignore[misc]
    is_real = True

    @classmethod
    def eval(cls, x: Any) -> Any:
        return sympy.Rational(floats.round_to_float32(x)) if x.is_Number else None

    def _sympystr(self, printer: Any) -> str:
        return f"float32({printer.doprint(self.args[0])})"


_COMPOUNDS: dict[type, Any] = {
    arithmetic.FloorDiv: FloorDiv,
    arithmetic.Min: sympy.Min,
    arithmetic.Max: sympy.Max,
    arithmetic.Select: lambda condition, a, b: sympy.Piecewise((a, condition), (b, True)),
    floats.Floor: sympy.floor,
    conditions.And: sympy.And,
    conditions.Or: sympy.Or,
}
_RELATIONS = {conditions.NonNegative: sympy.Ge, conditions.Zero: sympy.Eq, conditions.NonZero: sympy.Ne}
_REAL = {"+": sympy.Add, "-": lambda a, b: a - b, "*": sympy.Mul, "/": lambda a, b: a / b, "float32": Float32}


@lru_cache(CACHE_SIZE, typed=True)
def to_sympy(x: Any) -> Any:
    """Symbols are plain `sympy.Symbol(name)`, so that a user's own symbols and `subs({"seq": 8})` match them."""
    if isinstance(x, Symbol):
        return sympy.Symbol(x.name)
    if isinstance(x, floats.Real):
        return _REAL[x.args[0]](*map(to_sympy, x.args[1:]))
    if type(x) in _COMPOUNDS:
        return _COMPOUNDS[type(x)](*map(to_sympy, x.args))
    if isinstance(x, conditions.Condition):
        formula = x.args[0]
        if isinstance(x, conditions.NonNegative) and all(c < 0 for m, c in formula.terms.items() if m):
            return sympy.Le(to_sympy(formula.constant - formula), formula.constant)
        return _RELATIONS[type(x)](to_sympy(formula - formula.constant), -formula.constant)
    if isinstance(x, Expr) and not isinstance(x, Atom):
        return sympy.Add(*[sympy.Mul(c, *map(to_sympy, monomial)) for monomial, c in x.terms.items()])
    return sympy.sympify(x, strict=True)


def from_sympy(x: Any, resolve: Resolve = Symbol) -> Any:
    """The formula or condition that an integer sympy expression stands for."""
    if x.is_Symbol:
        return resolve(x.name)
    if x.is_Rational:
        return int(x) if x.is_Integer else Fraction(x.p, x.q)
    if x in (sympy.true, sympy.false):
        return bool(x)
    if isinstance(x, sympy.Piecewise):
        result = from_sympy(x.args[-1].expr, resolve)
        for value, condition in reversed(x.args[:-1]):
            result = arithmetic.select(from_sympy(condition, resolve), from_sympy(value, resolve), result)
        return result
    args = [from_sympy(arg, resolve) for arg in x.args]
    exact = all(isinstance(arg, (int, Expr)) for arg in args)
    if x.is_Add or x.is_Mul:
        if exact:
            return sum(args) if x.is_Add else prod(args)
        result = args[0]
        for arg in args[1:]:
            result = floats.real("+" if x.is_Add else "*", result, arg)
        return result
    if x.is_Pow and exact and isinstance(args[1], int):
        return args[0] ** args[1] if args[1] >= 0 else floats.real("/", 1, args[0] ** -args[1])
    if type(x) in _FROM_SYMPY and (exact or not isinstance(x, sympy.Rel)):
        return _FROM_SYMPY[type(x)](*args)
    raise FormulaError(f"{x} is not an integer formula")


_FROM_SYMPY: dict[type, Any] = {
    FloorDiv: lambda a, b: a // b,
    Float32: lambda x: floats.real("float32", x),
    sympy.Mod: lambda a, b: a % b,
    sympy.Min: arithmetic.minimum,
    sympy.Max: arithmetic.maximum,
    sympy.floor: floats.floor,
    sympy.ceiling: floats.ceil,
    sympy.Eq: conditions.eq,
    sympy.Ne: conditions.ne,
    sympy.Ge: lambda a, b: a >= b,
    sympy.Gt: lambda a, b: a > b,
    sympy.Le: lambda a, b: a <= b,
    sympy.Lt: lambda a, b: a < b,
    sympy.And: lambda *parts: conditions.all_of(parts),
    sympy.Or: lambda *parts: conditions.any_of(parts),
    sympy.Not: conditions.negate,
}

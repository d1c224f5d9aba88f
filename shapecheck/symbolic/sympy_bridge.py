"""Formulas and conditions as sympy objects, and back."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, partial, reduce
from itertools import pairwise
from math import lcm

import sympy
from sympy.logic.boolalg import Boolean

from shapecheck.symbolic import arithmetic, conditions, floats
from shapecheck.symbolic.arithmetic import maximum, minimum, select
from shapecheck.symbolic.conditions import Truth, all_of, any_of, either, eq, implies, negate
from shapecheck.symbolic.constraints import Constraints
from shapecheck.symbolic.expr import CACHE_SIZE, Atom, Dim, Expr, FormulaTooLarge, Operand, Symbol, Term
from shapecheck.symbolic.floats import Number, Real
from shapecheck.symbolic.parsing import MAX_EXPONENT, FormulaError, Resolve, power, within_limits
from shapecheck.symbolic.prover import Prover
from shapecheck.symbolic.sympy_functions import Float32, FloorDiv, Mod

# By the name of a class of terms, of an operation on Reals, or of what `foreign.apply` is asked for.
OPERATIONS: dict[str, Callable[..., sympy.Basic]] = {
    **{name: getattr(sympy, name) for name in ("Min", "Max", "And", "Or", "Not", "Eq")},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"min": sympy.Min, "max": sympy.Max},
    "FloorDiv": FloorDiv,
    "Select": lambda condition, then, otherwise: sympy.Piecewise((then, condition), (otherwise, True)),
    "Floor": sympy.floor,
    "float32": Float32,
    "float64": lambda x: x,  # only its floor and ceiling are ever taken, which the rounding leaves as they are
}


@lru_cache(CACHE_SIZE, typed=True)
def to_sympy(x: Operand, is_guarded: bool = False) -> sympy.Basic:
    """Symbols are plain `sympy.Symbol(name)`, so that a user's own symbols and `subs({"seq": 8})` match them.

    `is_guarded` is for one of several cases or alternatives, which may divide by zero where it does not count.
    """
    if not isinstance(x, Term):
        return sympy.sympify(x, strict=True)
    if isinstance(x, Symbol):
        return sympy.Symbol(x.name)
    if isinstance(x, conditions.Comparison):
        return _relation(x, is_guarded)
    if isinstance(x, Expr) and not isinstance(x, Atom):
        return _sum(x, is_guarded)
    if isinstance(x, Real):
        return OPERATIONS[x.args[0]](*[_with_own_mod(to_sympy(arg, is_guarded)) for arg in x.args[1:]])
    is_guarded |= isinstance(x, (conditions.Junction, arithmetic.Select))
    return OPERATIONS[type(x).__name__](*[to_sympy(arg, is_guarded) for arg in x.args])


def _relation(x: conditions.Comparison, is_guarded: bool) -> Boolean:
    (formula,) = x.args
    side, limit = to_sympy(formula - formula.constant, is_guarded), -formula.constant
    is_reversed = all(term.could_extract_minus_sign() for term in sympy.Add.make_args(side))
    if isinstance(x, conditions.NonNegative):
        relation = sympy.Le if is_reversed else sympy.Ge
    else:
        relation = sympy.Eq if isinstance(x, conditions.Zero) else sympy.Ne
    return relation(-side, -limit) if is_reversed else relation(side, limit)


def _sum(x: Expr, is_guarded: bool) -> sympy.Expr:
    convert = partial(to_sympy, is_guarded=is_guarded)
    if remainder := arithmetic.split_remainder(x):
        times, division, rest = remainder
        mod = _remainder(division, is_guarded)
        return times * (mod if times >= -1 else _with_own_mod(mod)) + convert(rest)
    return sympy.Add(*[sympy.Mul(c, *map(convert, monomial)) for monomial, c in x.terms.items()])


def _remainder(division: arithmetic.FloorDiv, is_guarded: bool) -> sympy.Expr:
    """sympy's own Mod, which equals the one that a user writes, wherever it is safe."""
    a, b = [to_sympy(arg, is_guarded) for arg in division.args]
    least_a, least_b = [Prover().bounds(arg)[0] for arg in division.args]
    if least_a >= 0 and least_b >= is_guarded and not (a.has(sympy.Mod) or b.has(sympy.Mod) or a.is_integer):
        plain = sympy.Mod(a, b)
        if plain.args == (a, b):
            return plain
    return Mod(a, b)


def _with_own_mod(x: sympy.Expr) -> sympy.Expr:
    """For a factor of a product that may be negative: sympy writes its `-2 * Mod(a, 3)` in Python as `-2*a % 3`."""
    return x.xreplace({mod: Mod(*mod.args) for mod in x.atoms(sympy.Mod)})


def from_sympy(x: sympy.Basic, resolve: Resolve = Symbol) -> Operand:
    """The formula or condition that a sympy object stands for, or FormulaError.

    A size is an integer, so one that is given as `n / 2` is read as `n // 2`: they agree wherever it is a size.
    """
    if isinstance(x, int):  # sympy gives Python's own bools at times
        return x
    reader = _Reader(resolve)
    try:
        return reader.truth(x) if isinstance(x, Boolean) and not x.is_Symbol else reader.size(x)
    except FormulaError as error:
        reason = str(error)
    except ZeroDivisionError:
        reason = "it divides by zero"
    except (FormulaTooLarge, RecursionError, OverflowError):
        raise FormulaError("cannot read the sympy expression: it is too large") from None
    raise FormulaError(f"cannot read the formula {str(x)[:80]!r}: {reason}")


class _Reader:
    def __init__(self, resolve: Resolve) -> None:
        self.resolve = resolve

    def size(self, x: sympy.Basic) -> Dim:
        value = self.number(x)
        if isinstance(value, Fraction) or floats.as_ratio(value) is None:
            raise FormulaError("it is not an integer; take its floor or ceiling")
        return floats.floor(value)

    def number(self, x: sympy.Basic) -> Number:
        value = self._number(x)
        ratio = floats.as_ratio(value)
        return within_limits(ratio[0] if ratio and ratio[1] == 1 else value)

    def _number(self, x: sympy.Basic) -> Number:
        if isinstance(x, sympy.Symbol):
            return self.resolve(x.name)
        if isinstance(x, sympy.Rational):
            return Fraction(x.p, x.q)
        if isinstance(x, sympy.Float):
            if Fraction(str(x)) != Fraction(float(x)):
                raise FormulaError(f"{float(x)} is not exact as a float; write it as a sympy.Rational")
            return Fraction(float(x))
        if isinstance(x, sympy.Piecewise):
            return self._piecewise(x)
        is_spelt_out = isinstance(x, sympy.Function("float32")) and len(x.args) == 1  # as `sympify` reads our text
        operation = _ON_NUMBERS.get(Float32 if is_spelt_out else type(x))
        if operation is None:
            raise FormulaError(f"{str(x)[:80]!r} is not part of the formula language")
        return operation(*map(self.number, x.args))

    def _piecewise(self, x: sympy.Piecewise) -> Number:
        guards = [self.truth(case.cond) for case in x.args]
        if not Constraints().entails(any_of(guards)):
            raise FormulaError("its Piecewise needs a last case for all other sizes")
        values, denominator = _over_one_denominator([self.number(case.expr) for case in x.args])
        result = values[-1]
        for guard, value in reversed(list(zip(guards, values[:-1]))):
            result = select(guard, value, result)
        return floats.real("/", result, denominator)

    def truth(self, x: sympy.Basic) -> Truth:
        if x is sympy.true or x is sympy.false:
            return bool(x)
        if isinstance(x, sympy.Rel):
            return _compare(x.rel_op, self.number(x.lhs), self.number(x.rhs))
        operation = _ON_TRUTHS.get(type(x))
        if operation is None:
            raise FormulaError(f"{str(x)[:80]!r} is not a condition")
        return within_limits(operation(*map(self.truth, x.args)))


def _over_one_denominator(numbers: Sequence[Number]) -> tuple[list[Dim], int]:
    ratios: list[tuple[Dim, int]] = []
    for number in numbers:
        ratio = floats.as_ratio(number)
        if ratio is None or not isinstance(ratio[1], int):
            raise FormulaError(f"{number} is not an integer; take its floor or ceiling")
        ratios.append((ratio[0], ratio[1]))
    denominator = lcm(*[bottom for _, bottom in ratios])
    return [top * (denominator // bottom) for top, bottom in ratios], denominator


def _scaled(operation: Callable[..., Dim]) -> Callable[..., Number]:
    """An operation on integers whose result grows in proportion to its operands, for fractions too."""

    def on_fractions(*numbers: Number) -> Number:
        numerators, denominator = _over_one_denominator(numbers)
        return floats.real("/", operation(*numerators), denominator)

    return on_fractions


def _combine(sign: str, result: Number, *rest: Number) -> Number:
    """A sum or a product."""
    for x in rest:
        if isinstance(result, (int, Expr)) and isinstance(x, (int, Expr)):
            result = result + x if sign == "+" else result * x
        else:
            result = floats.real(sign, result, x)
    return result


def _power(base: Number, exponent: Number) -> Number:
    if not isinstance(exponent, int):
        raise FormulaError("an exponent must be a constant integer")
    if ratio := floats.as_ratio(base):
        top, bottom = ratio if exponent >= 0 else ratio[::-1]
        return floats.real("/", power(top, abs(exponent)), power(bottom, abs(exponent)))
    if not 1 <= abs(exponent) <= MAX_EXPONENT:
        raise FormulaTooLarge
    product = _combine("*", *[base] * abs(exponent))
    return product if exponent > 0 else floats.real("/", 1, product)


def _at_least(a: Number, b: Number) -> Truth:
    difference = floats.real("-", a, b)
    if ratio := floats.as_ratio(difference):
        top, bottom = ratio
        return top * bottom >= 0 if isinstance(bottom, int) else top // bottom >= 0
    return floats.floor(difference) >= 0


def _compare(relation: str, a: Number, b: Number) -> Truth:
    if relation in ("==", "!="):
        ratio = floats.as_ratio(floats.real("-", a, b))
        equal = eq(ratio[0], 0) if ratio else all_of([_at_least(a, b), _at_least(b, a)])
        return equal if relation == "==" else negate(equal)
    holds = _at_least(a, b) if relation in (">=", "<") else _at_least(b, a)
    return holds if "=" in relation else negate(holds)


def _absolute(x: Dim) -> Dim:
    return maximum(x, -x)


def _sign(x: Number) -> Dim:
    return select(_at_least(0, x), select(_at_least(x, 0), 0, -1), 1)


def _differ(a: Truth, b: Truth) -> Truth:
    return either(a, negate(b), b)


_ON_NUMBERS: dict[type, Callable[..., Number]] = {
    sympy.Add: partial(_combine, "+"),
    sympy.Mul: partial(_combine, "*"),
    sympy.Pow: _power,
    FloorDiv: lambda a, b: floats.floor(floats.real("/", a, b)),
    sympy.floor: floats.floor,
    sympy.ceiling: floats.ceil,
    sympy.Mod: _scaled(operator.mod),
    Mod: _scaled(operator.mod),
    sympy.Min: _scaled(minimum),
    sympy.Max: _scaled(maximum),
    sympy.Abs: _scaled(_absolute),
    sympy.sign: _sign,
    Float32: partial(floats.real, "float32"),
}
_ON_TRUTHS: dict[type, Callable[..., Truth]] = {
    sympy.And: lambda *parts: all_of(parts),
    sympy.Or: lambda *parts: any_of(parts),
    sympy.Not: negate,
    sympy.Implies: implies,
    sympy.ITE: either,
    sympy.Xor: lambda *parts: reduce(_differ, parts),
    sympy.Equivalent: lambda *parts: negate(any_of([_differ(a, b) for a, b in pairwise(parts)])),
}

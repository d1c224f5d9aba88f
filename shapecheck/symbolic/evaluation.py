"""The value of formulas and conditions at given sizes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import overload

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select
from shapecheck.symbolic.conditions import Condition, Junction, Or
from shapecheck.symbolic.expr import Dim, Expr, Operand, Symbol, Term
from shapecheck.symbolic.floats import Floor, Real, nearest_float32

_FLOAT64_EXACT = 2**53
_IN_FLOATS: dict[str, Callable[[float, float], float]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_IN_FLOATS |= {"/": operator.truediv, "min": min, "max": max}


class Evaluator:
    """Call it on a formula for an int, and on a condition for a bool. Shared parts are worked out once.

    It gives None where a symbol is unbound or a divisor is 0, unless the result does not depend on that part:
    `n == 0 or m // n > 1` is True at n = 0. `sizes` may gain symbols between calls, but not change them.
    """

    def __init__(self, sizes: Mapping[Symbol, int]) -> None:
        self._sizes = sizes
        self._values: dict[Term, int | Fraction] = {}

    @overload
    def __call__(self, x: bool | Condition) -> bool | None: ...
    @overload
    def __call__(self, x: Dim) -> int | None: ...
    @overload
    def __call__(self, x: Operand) -> Operand: ...
    def __call__(self, x: Operand) -> Operand:
        if not isinstance(x, Term):
            return x
        value = self._values.get(x)
        if value is None and (value := self._compute(x)) is not None:
            self._values[x] = value
        return value

    def _compute(self, x: Term) -> int | Fraction | None:
        if type(x) is Expr:
            return self._polynomial(x)
        if isinstance(x, Symbol):
            try:
                return self._sizes[x]
            except KeyError:
                return None
        if isinstance(x, Junction):
            return self._junction(x)
        if isinstance(x, Select):
            taken = self(x.args[0])
            return None if taken is None else self(x.args[1] if taken else x.args[2])
        if isinstance(x, FloorDiv):
            top, divisor = self(x.args[0]), self(x.args[1])
            return top // divisor if top is not None and divisor else None
        if isinstance(x, Floor) and (quick := self._in_floats(x.args[0])) is not None:
            return math.floor(quick)
        args: list[Operand] = [self(arg) for arg in x.args]
        if None in args:
            return None
        try:
            value: int | Fraction = (max if x.sign > 0 else min)(args) if isinstance(x, Extremum) else x.rebuild(args)
        except ZeroDivisionError:
            return None
        return None if isinstance(value, float) else value  # too large for a float32

    def _in_floats(self, x: Operand) -> float | None:
        """A float32 computation as the hardware does it, which is many times faster than in fractions."""
        if type(x) is Fraction:
            number = x.numerator / x.denominator
            return number if number.as_integer_ratio() == (x.numerator, x.denominator) else None
        if not isinstance(x, Real):
            whole = self(x)
            return float(whole) if whole is not None and abs(whole) < _FLOAT64_EXACT else None
        inner = x.args[1] if x.args[0] == "float32" else x
        if isinstance(inner, Real) and inner.args[0] in (_IN_FLOATS if inner is not x else ("min", "max")):
            a, b = self._in_floats(inner.args[1]), self._in_floats(inner.args[2])
            result = (
                None if a is None or b is None or (not b and inner.args[0] == "/") else _IN_FLOATS[inner.args[0]](a, b)
            )
        else:
            result = None if inner is x else self._in_floats(inner)
        rounded = result if result is None or inner is x else nearest_float32(result)
        return rounded if rounded is not None and math.isfinite(rounded) else None

    def _polynomial(self, x: Expr) -> int | None:
        total, values = 0, self._values
        for monomial, product in x.terms.items():
            for atom in monomial:
                factor = values.get(atom) or self(atom)
                if factor is None:
                    return None
                product *= factor  # type: ignore[assignment]  # only a Real has a Fraction for its value
            total += product
        return total

    def _junction(self, x: Junction) -> bool | None:
        decisive, is_open = isinstance(x, Or), False
        for part in x.args:
            value = self(part)
            if value is decisive:
                return decisive
            is_open |= value is None
        return None if is_open else not decisive

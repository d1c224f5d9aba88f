"""The value of formulas and conditions at given sizes."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import overload

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select
from shapecheck.symbolic.conditions import Condition, Junction, Or
from shapecheck.symbolic.expr import Dim, Expr, Operand, Symbol, Term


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
        args: list[Operand] = [self(arg) for arg in x.args]
        if None in args:
            return None
        try:
            value: int | Fraction = (max if x.sign > 0 else min)(args) if isinstance(x, Extremum) else x.rebuild(args)
        except ZeroDivisionError:
            return None
        return None if isinstance(value, float) else value  # too large for a float32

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

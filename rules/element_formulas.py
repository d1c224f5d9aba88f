"""One element of an elementwise operator's output, from formulas for those of its inputs. None is an unknown one."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

from shapecheck.solver import Element, Solver, dtypes
from shapecheck.symbolic import Expr, Term, all_of, any_of, either, eq, floats, maximum, minimum, negate, select
from shapecheck_rules import scalars

Formula: TypeAlias = Callable[..., Element]

MAX_EXPONENT = 4
MAX_SHIFT = 62

_ON_TRUTHS: dict[str, Formula] = {
    "And": lambda a, b: all_of([a, b]),
    "Or": lambda a, b: any_of([a, b]),
    "Xor": lambda a, b: either(a, negate(b), b),
    "Equal": lambda a, b: either(a, b, negate(b)),
    "Not": negate,
}
_COMPARISONS: dict[str, Formula] = {
    "Equal": eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
# Whole floats give the same as integers in these, which never round.
_CHOICES: dict[str, Formula] = _COMPARISONS | {
    "Max": maximum,
    "Min": minimum,
    "Neg": operator.neg,
    "Abs": lambda x: maximum(x, -x),
    "Relu": lambda x: maximum(x, 0),
    "Sign": lambda x: maximum(-1, minimum(x, 1)),
}
_ON_INTEGERS: dict[str, Formula] = _CHOICES | {
    "Add": operator.add,
    "Sum": lambda *terms: sum(terms),
    "Sub": operator.sub,
    "Mul": operator.mul,
    "BitwiseNot": lambda x: -1 - x,
}
_SIGNS = {"Add": "+", "Sum": "+", "Sub": "-", "Mul": "*", "Div": "/"}
# Attention computes its scale with these. Other constants are folded by the kernels, which take time to import.
_ON_CONSTANTS: dict[str, Callable[..., float]] = {"Sqrt": math.sqrt, "Pow": math.pow, "Log": math.log}


def element(s: Solver, op_type: str, dtype: int, *row: Element) -> Element:
    """`dtype` is that of the first operand."""
    if dtype == dtypes.BOOL:
        return _ON_TRUTHS[op_type](*row) if op_type in _ON_TRUTHS else None
    if dtype in dtypes.FLOATS:
        return _on_floats(s, op_type, dtype, *row)
    found = _on_integers(s, op_type, *row)
    return found if op_type in _COMPARISONS else scalars.fit_integer(s, found, dtype)


def chosen(dtype: int, truth: Element, a: Element, b: Element) -> Element:
    """`a if truth else b`."""
    if isinstance(truth, bool):
        return a if truth else b
    if dtype == dtypes.BOOL:
        return either(truth, a, b)
    a, b = scalars.exact(a), scalars.exact(b)
    if isinstance(a, (int, Expr)) and isinstance(b, (int, Expr)):
        return select(truth, a, b)
    if a is None or b is None or floats.is_float64(a) or floats.is_float64(b):
        return None
    return floats.real("+", floats.real("*", select(truth, 1, 0), a), floats.real("*", select(truth, 0, 1), b))


def _on_integers(s: Solver, op_type: str, *row: Element) -> Element:
    if op_type in _ON_INTEGERS:
        return _ON_INTEGERS[op_type](*row)
    if len(row) != 2:
        return None
    a, b = row
    if op_type in ("Div", "Mod") and b != 0:
        if op_type == "Mod" and not s.attributes.get("fmod"):
            return a % b
        return scalars.toward_zero(s, a, b) if op_type == "Div" else a - b * scalars.toward_zero(s, a, b)
    if op_type == "BitwiseAnd" and isinstance(a, int):
        a, b = b, a
    if not isinstance(a, Expr) or not isinstance(b, int) or b < 0:
        return None
    if op_type == "Pow" and b <= MAX_EXPONENT:
        return a**b
    if op_type == "BitShift" and b <= min(MAX_SHIFT, dtypes.bits(s.output.dtype) - 1):
        return a * 2**b if s.attributes["direction"] == "LEFT" else a // 2**b
    return a % (b + 1) if op_type == "BitwiseAnd" and (b + 1).bit_count() == 1 else None


def _on_floats(s: Solver, op_type: str, dtype: int, *row: Element) -> Element:
    def operate(sign: str, a: Element, b: Element) -> Element:
        return None if a is None or b is None else scalars.float_operation(s, sign, a, b, dtype)

    if op_type in _SIGNS and len(row) <= 2:  # in what order a longer sum is added up is the runtime's choice
        return reduce(lambda a, b: operate(_SIGNS[op_type], a, b), row)
    if op_type == "Reciprocal":
        return operate("/", 1.0, row[0])
    if not any([isinstance(x, Term) for x in row]):
        is_mild = op_type in _ON_CONSTANTS and all([0 < x < 1e4 for x in row]) and max(row[1:], default=0) < 8
        if is_mild or op_type not in _CHOICES or not all([float(x).is_integer() for x in row]):
            return scalars.rounded_constant(_ON_CONSTANTS[op_type](*row), dtype) if is_mild else None
    if op_type in ("Floor", "Ceil", "Round"):
        return scalars.to_integer(s, row[0], op_type.lower())
    if op_type == "Pow" and row[1] in (1, 2):
        return operate("*", row[0], row[0]) if row[1] == 2 else row[0]
    numbers = [scalars.exact(x) for x in row]
    if op_type in ("Max", "Min"):  # an infinite limit is no limit
        numbers = [x for x, given in zip(numbers, row) if given != (-math.inf if op_type == "Max" else math.inf)]
    if op_type not in _CHOICES or any([x is None for x in numbers]):
        return None
    if all([isinstance(x, (int, Expr)) for x in numbers]):
        return _CHOICES[op_type](*numbers)
    if op_type == "Neg":
        return floats.opposite(numbers[0])
    return None if any(map(floats.is_float64, numbers)) else _on_fractions(s, op_type, *numbers)


def _on_fractions(s: Solver, op_type: str, a: floats.Number, *others: floats.Number) -> Element:
    """Each of the choices, by the signs of differences."""
    if op_type in ("Max", "Min"):
        return reduce(lambda x, y: floats.real(op_type.lower(), x, y), others, a)
    if op_type in ("Abs", "Relu"):
        return floats.real("max", a, floats.opposite(a) if op_type == "Abs" else 0)
    gap = floats.real("-", a, others[0]) if others else a
    below, above = floats.floor(gap) < 0, floats.ceil(gap) > 0
    if op_type == "Sign":
        return select(above, 1, select(below, -1, 0))
    outcomes = {"Less": below, "Greater": above, "LessOrEqual": negate(above), "GreaterOrEqual": negate(below)}
    return outcomes.get(op_type, all_of([negate(below), negate(above)]))

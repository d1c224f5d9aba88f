"""Arithmetic on single elements of the small tensors in which exporters compute shapes. None is an unknown one."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from shapecheck.solver import Element, Solver, dtypes
from shapecheck.solver.limits import may_leave
from shapecheck.symbolic import Condition, Dim, Expr, Symbol, Term, floats, ne, select
from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select
from shapecheck.symbolic.expr import CACHE_SIZE, Operand, polynomial
from shapecheck.symbolic.shortening import merged_cases

_EXACT_UP_TO: dict[int, int] = {dtypes.FLOAT16: 2**11, dtypes.BFLOAT16: 2**8}  # each holds every integer up to there


def fit_integer(s: Solver, x: Element, dtype: int) -> Element:
    """x as this integer type holds it."""
    low, high = dtypes.integer_range(dtype)
    span = high - low + 1
    if isinstance(x, int):
        return x if low <= x <= high else (x - low) % span + low
    if isinstance(x, Expr) and not isinstance(x := merged_cases(x), Expr):
        return fit_integer(s, x, dtype)
    if isinstance(x, Expr) and (wraps := {m: c for m, c in x.terms.items() if m and c % span == 0}):
        return fit_integer(s, x - polynomial(wraps), dtype)  # such as from a cast to the unsigned type
    if isinstance(x, Select) and all([isinstance(case, int) for case in x.args[1:]]):
        return select(x.args[0], *[fit_integer(s, case, dtype) for case in x.args[1:]])
    if x is None or (dtype == dtypes.INT64 and _is_modest(x)):
        return x
    if dtype in dtypes.INDICES:
        if not (fits := s.assume_fits(x, dtype)) and not may_overflow(x, dtype):
            return None  # a formula for what hardly ever happens would burden every size that follows
    else:
        fits = bool(s.decide(x >= low) and ((dtype == dtypes.UINT64 and _is_modest(x)) or s.decide(x <= high)))
    return x if fits else (x - low) % span + low


def may_overflow(x: Dim, dtype: int) -> bool:
    """At ordinary sizes, or on ordinary data."""
    return may_leave(x, *dtypes.integer_range(dtype))


def _is_modest(x: Expr) -> bool:
    """Whether it is like a count of elements, which an int64 holds."""
    return _scale(x) < 2**32 and all([len(monomial) - len(set(monomial)) < 2 for monomial in x.terms])


@lru_cache(CACHE_SIZE)
def _scale(x: Operand) -> float:
    """How large the constants in a formula make it, however deep they lie."""
    if isinstance(x, (Symbol, Condition, str)):
        return 1
    if not isinstance(x, Term):
        return max(abs(x), 1)
    if type(x) is Expr:
        return max([abs(c) * math.prod(map(_scale, monomial)) for monomial, c in x.terms.items()])
    if isinstance(x, FloorDiv):
        return max(_scale(x.args[0]) // (_scale(x.args[1]) if isinstance(x.args[1], int) else 1), 1)
    if isinstance(x, Extremum):  # a constant that only caps it adds nothing
        return max([_scale(arg) for arg in x.args if not isinstance(arg, int) or arg * x.sign > 0])
    return max(map(_scale, x.args)) if isinstance(x, Select) else math.prod(map(_scale, x.args))


def toward_zero(s: Solver, a: Element, b: Element) -> Element:
    """Integer division as C does it."""
    by_positive = select(s.simplify(a >= 0), a // b, -(-a // b))
    positive = s.simplify(b >= 1)
    return by_positive if positive is True else select(positive, by_positive, select(a <= 0, a // b, -(-a // b)))


def exact(x: Element) -> Element:
    """A float as an integer or a fraction; None if it is not finite."""
    if isinstance(x, float):
        return None if not math.isfinite(x) else int(x) if x.is_integer() else Fraction(x)
    is_whole = isinstance(x, floats.Real) and (ratio := floats.as_ratio(x)) and ratio[1] == 1
    return ratio[0] if is_whole and ratio else x


def rounded_constant(x: float, dtype: int) -> float:
    with np.errstate(all="ignore"):
        return float(dtypes.to_numpy(dtype).type(x))


def float_operation(s: Solver, operation: str, a: Element, b: Element, dtype: int) -> Element:
    """One of + - * / in a float type."""
    if (operation == "/" and b == 0) or floats.is_float64(a) or floats.is_float64(b):
        return None
    if isinstance(a, Term) or isinstance(b, Term):
        a, b = exact(a), exact(b)
        return None if a is None or b is None else _round(s, floats.real(operation, a, b), dtype)
    result = a + b if operation == "+" else a - b if operation == "-" else a * b if operation == "*" else a / b
    return rounded_constant(result, dtype)


def _round(s: Solver, x: Element, dtype: int) -> Element:
    """A formula rounded to a float type, where the result has a formula too."""
    if dtype in _EXACT_UP_TO:
        ratio = floats.as_ratio(x)
        return ratio[0] if ratio and ratio[1] == 1 and s.assume_exact(ratio[0], _EXACT_UP_TO[dtype]) else None
    rounded = floats.float32(x, s.assume_exact)
    is_done = dtype == dtypes.FLOAT or rounded is x  # what float32 holds exactly, float64 does
    return exact(rounded) if is_done else floats.float64_quotient(x)


def to_integer(s: Solver, x: Element, mode: str) -> Element:
    """The floor, ceil, round or trunc of a float."""
    if not isinstance(x, (Expr, floats.Real)):
        return None if not math.isfinite(x) else round(x) if mode == "round" else getattr(math, mode)(x)
    if mode == "round":  # halves go to the even neighbour
        if isinstance(x, Expr) or floats.is_float64(x):
            return x if isinstance(x, Expr) else None
        half, quarter = floats.real("/", x, 2), Fraction(1, 4)
        return floats.floor(floats.real("+", half, quarter)) + floats.ceil(floats.real("-", half, quarter))
    if mode == "ceil":
        return floats.ceil(x, s.assume_exact)
    below = floats.floor(x, s.assume_exact)
    if mode == "floor" or (positive := s.simplify(below >= 0)) is True:
        return below
    return select(positive, below, floats.ceil(x, s.assume_exact))


def convert(s: Solver, x: Element, source: int, target: int) -> Element:
    """An element cast from one type to another."""
    if source == dtypes.BOOL:
        x = select(x, 1, 0) if isinstance(x, Condition) else int(x)
    if target == dtypes.BOOL:
        return ne(x, 0) if isinstance(x, Expr) else None if isinstance(x, Term) else x != 0
    if target in dtypes.INTEGERS:
        if source not in dtypes.FLOATS:
            return fit_integer(s, x, target)
        whole = to_integer(s, x, "trunc")
        return whole if fit_integer(s, whole, target) == whole else None  # out of range is undefined
    if target not in dtypes.FLOATS:
        return None
    if not isinstance(x, Term):
        return rounded_constant(x, target)
    return x if target == dtypes.DOUBLE else None if floats.is_float64(x) else _round(s, x, target)

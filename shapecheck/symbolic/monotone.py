"""Solving for the symbol of a formula that only rises, or only falls, as it grows."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from math import inf
from typing import cast

from shapecheck.symbolic.arithmetic import FloorDiv
from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import CACHE_SIZE, Dim, Expr, Kind, Symbol, Term, substitute, walk
from shapecheck.symbolic.floats import Floor, Number, Real
from shapecheck.symbolic.integer_sets import IntegerSet

_OPERAND = Symbol("operand", Kind.VALUE)


def solve_monotone(x: Expr, *, is_inequality: bool) -> IntegerSet | None:
    """Where x >= 0, or x == 0; None for another kind of formula. Of a curved one, only sizes are considered."""
    is_rising = next(iter(x.terms.values())) > 0
    rising = x if is_rising else cast(Expr, -x)
    first_to_reach: Callable[[int], int]
    if is_chain(rising):
        first_to_reach, least = partial(_undo_chain, rising), -inf
    elif (x.degree > 1 or Floor in map(type, walk(x))) and _is_growing_sum(rising):
        first_to_reach, least = partial(_bisect, rising), 0
    else:
        return None
    has_start, has_end = is_rising or not is_inequality, not is_rising or not is_inequality
    return IntegerSet.between(first_to_reach(0) if has_start else least, first_to_reach(1) - 1 if has_end else inf)


@lru_cache(CACHE_SIZE)
def is_chain(x: Dim | None) -> bool:
    """Whether it is its symbol, scaled, shifted and rounded any number of times."""
    if isinstance(x, FloorDiv):
        return isinstance(x.args[1], int) and is_chain(x.args[0])
    if isinstance(x, Floor):
        return is_chain(_scaled_operand(x.args[0]))
    if type(x) is Expr and len(x.atoms) == x.degree == 1:
        return x.terms[x.atoms] > 0 and is_chain(x.atoms[0])
    return isinstance(x, Symbol)


def _undo_chain(x: Expr, goal: int) -> int:
    """The least value of its symbol at which a chain reaches the goal."""
    while not isinstance(x, Symbol):
        if isinstance(x, FloorDiv):
            x, goal = cast(Expr, x.args[0]), goal * cast(int, x.args[1])
        elif isinstance(x, Floor) and (parts := split_scaling(x)):
            x, goal = parts[0], _bisect(parts[1], goal)
        else:
            x, goal = x.atoms[0], -((x.constant - goal) // x.terms[x.atoms])
    return goal


@lru_cache(CACHE_SIZE)
def split_scaling(x: Floor) -> tuple[Expr, Expr] | None:
    """What is scaled, and how: the levels of a pyramid share the second, and so what has been found of it."""
    operand = _scaled_operand(x.args[0])
    return None if operand is None else (operand, substitute(x, {operand: _OPERAND}))


@lru_cache(CACHE_SIZE)
def value_at(x: Expr, size: int) -> int | None:
    """Of a formula in one symbol. None is past the greatest float32."""
    return Evaluator(dict.fromkeys(x.symbols, size))(x)


def _scaled_operand(number: Number) -> Expr | None:
    """The one formula in a computation, if the result rises with it. Rounding never swaps two numbers."""
    if not isinstance(number, Real):
        return number if isinstance(number, Expr) else None
    operation, *operands = number.args
    sized = [operand for operand in operands if isinstance(operand, Term) or operand <= 0]
    is_kept = operation in ("float32", "*", "+") or (operation == "/" and sized == operands[:1])
    return _scaled_operand(sized[0]) if is_kept and len(sized) == 1 else None


def _is_growing_sum(x: Expr) -> bool:
    return all([c > 0 for m, c in x.terms.items() if m]) and all(map(_is_growing_size, x.atoms))


def _is_growing_size(x: Dim | None) -> bool:
    """Whether it is never negative, and never falls."""
    if isinstance(x, FloorDiv):
        return isinstance(x.args[1], int) and _is_growing_size(x.args[0])
    if isinstance(x, Floor):
        return _is_growing_size(_scaled_operand(x.args[0]))
    if type(x) is Expr:
        return x.constant >= 0 and _is_growing_sum(x)
    return isinstance(x, Symbol) and x.kind is not Kind.VALUE


@lru_cache(CACHE_SIZE)
def _bisect(x: Expr, goal: int) -> int:
    """The least value of its symbol at which x reaches the goal. It grows without bound."""
    (symbol,) = x.symbols

    def reaches(size: int) -> bool:
        value = value_at(x, size)
        return size >= 0 if value is None else value >= goal

    low, high = -1, 1
    while symbol.kind is Kind.VALUE and reaches(low):
        low, high = 2 * low, low
    while not reaches(high):
        low, high = high, 2 * high
    while low + 1 < high:
        middle = (low + high) // 2
        low, high = (low, middle) if reaches(middle) else (middle, high)
    return high

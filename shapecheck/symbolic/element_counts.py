"""When two shapes hold equally many elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from math import prod

from shapecheck.symbolic.conditions import Truth, all_of, eq
from shapecheck.symbolic.evaluation import Evaluator
from shapecheck.symbolic.expr import Dim, Expr, Operand, Symbol, symbols_of

_LARGE = 2**20  # a size at which the rates of growth of two formulas show
_MAX_RATIO = 256


def without_shared(a: Sequence[Operand], b: Sequence[Operand]) -> tuple[list[Operand], list[Operand], list[Expr]]:
    """Both shapes without the formulas that they share, and those."""
    left, right, shared = list(a), [], []
    for dim in b:
        if isinstance(dim, Expr) and dim in left:
            left.remove(dim)
            shared.append(dim)
        else:
            right.append(dim)
    return left, right, shared


def same_count(a: Sequence[Operand], b: Sequence[Operand], is_within: Callable[[Dim, Dim], bool]) -> Operand:
    """Where no factor of one count exceeds its partner in the other, the counts agree only if every pair does.

    `is_within(x, y)` says whether x <= y and y >= 1 are sure.
    """
    whole: Truth = eq(prod(a), prod(b))
    if len(symbols_of(whole)) < 2:
        return whole
    pairs = _paired_factors(a, b)
    if all(is_within(x, y) for x, y in pairs) or all(is_within(y, x) for x, y in pairs):
        return all_of([eq(x, y) for x, y in pairs])
    return whole


def _paired_factors(a: Sequence[Dim], b: Sequence[Dim]) -> list[list[Dim]]:
    """By the symbols in them. Constant factors go where they make a pair grow alike."""
    pairs: dict[frozenset[Symbol], list[Dim]] = {}
    for side, dims in enumerate([a, b]):
        for factor in [factor for dim in dims for factor in _factors(dim)]:
            pairs.setdefault(symbols_of(factor), [1, 1])[side] *= factor
    constants = pairs.setdefault(frozenset(), [1, 1])
    for symbols, pair in pairs.items():
        x, y = map(Evaluator(dict.fromkeys(symbols, _LARGE)), pair) if len(symbols) == 1 else (0, 0)
        if isinstance(x, int) and isinstance(y, int) and x > 0 and y > 0:
            ratio = Fraction(x, y).limit_denominator(_MAX_RATIO) or Fraction(1)
            pair[:] = pair[0] * ratio.denominator, pair[1] * ratio.numerator
            constants[:] = constants[0] * ratio.numerator, constants[1] * ratio.denominator
    return list(pairs.values())


def _factors(dim: Dim) -> list[Dim]:
    if isinstance(dim, Expr) and len(dim.terms) == 1 and len(dim.atoms) > 1:
        ((atoms, coefficient),) = dim.terms.items()
        return [coefficient, *atoms]
    return [dim]

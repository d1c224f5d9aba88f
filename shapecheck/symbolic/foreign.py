"""Operands that are not formulas: sympy objects, and what stands in for a size that is not known yet.

sympy is imported only once one of its objects has been met, and so is loaded already.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from shapecheck.symbolic.expr import Operand, Symbol, Term


def is_sympy(x: object) -> bool:
    return hasattr(x, "free_symbols")


def as_term(x: Operand, resolve: Callable[[str], Symbol] = Symbol) -> Operand:
    """The formula or condition that a sympy object stands for, or FormulaError. Anything else is left as it is."""
    if isinstance(x, (int, Term)) or not is_sympy(x):
        return x
    from shapecheck.symbolic.sympy_bridge import from_sympy

    return from_sympy(x, resolve)


def apply(operation: str, operands: Sequence[Operand]) -> Operand:
    """An operation, by its name in sympy, on operands of which some are foreign.

    A stand-in absorbs it as it does multiplication. Otherwise the result is a sympy object.
    """
    foreign = [x for x in operands if not isinstance(x, (int, Term))]
    stand_ins = [x for x in foreign if not is_sympy(x)]
    if stand_ins:
        return stand_ins[0] * 0
    if not foreign:
        raise TypeError(f"{operation} cannot take {', '.join(map(str, operands))}")
    from shapecheck.symbolic.sympy_bridge import OPERATIONS, to_sympy

    return OPERATIONS[operation](*map(to_sympy, operands))

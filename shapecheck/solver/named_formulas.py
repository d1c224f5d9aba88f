"""Input dims that are named as a formula in the others, as a mask's length is named `past + seq`."""

from __future__ import annotations

from collections.abc import Mapping

from shapecheck.solver.scopes import ConditionScope
from shapecheck.symbolic import (
    Constraints,
    Dim,
    FormulaError,
    Kind,
    Symbol,
    eq,
    is_on_inputs,
    parse_formula,
    substitute,
    symbols_of,
)
from shapecheck.symbolic.boxes import at


def assume_named_formulas(scope: ConditionScope, pins: Mapping[Symbol, Dim]) -> None:
    """Take each such dim to be its formula, unless that would narrow the other sizes."""
    for symbol in [s for s in scope.symbols.origins if s.kind is Kind.SIZE and s.label != s.name and s not in pins]:
        formula = _formula(scope, symbol, pins)
        if formula is not None and scope.simplify(eq(symbol, formula)) is not True and _is_free(scope, symbol, formula):
            scope.assume(eq(symbol, formula))


def _formula(scope: ConditionScope, symbol: Symbol, pins: Mapping[Symbol, Dim]) -> Dim | None:
    def other_size(name: str) -> Symbol:
        found = scope.symbols.find(name)
        if found is None or found is symbol or not found.is_input:
            raise FormulaError(name)
        return found

    try:
        formula = parse_formula(symbol.label, other_size)
        return substitute(formula, pins) if symbols_of(formula) else None
    except (FormulaError, ZeroDivisionError):
        return None


def _is_free(scope: ConditionScope, symbol: Symbol, formula: Dim) -> bool:
    holding = [*filter(is_on_inputs, scope.requirements), *(scope.assumptions.keys() - scope.limits)]
    known = Constraints([*[other >= 1 for other in scope.presumable], *sorted(holding, key=lambda c: c.order)])
    needs = [at(condition, {symbol: formula}) for condition in holding if symbol in condition.symbols]
    return all(known.entails(need) for need in [formula >= 0, *needs])

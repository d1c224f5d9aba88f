"""The symbols that a rule makes for what it has no formula for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapecheck.solver.tensors import Size, Unknown
from shapecheck.symbolic import Dim, Kind, Symbol, all_of
from shapecheck.typed.symbols import Cause, Origin

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver


def make(s: Solver, hint: str, cause: Cause, low: Size | None, high: Size | None, kind: Kind, key: object) -> Symbol:
    """Nodes that give the same `key` share the symbol."""
    s.symbol_count += 1
    key = key or (s.index, s.symbol_count, hint, kind)
    symbols, symbol = s.scope.symbols, s.host.fresh.get(key)  # a node that is visited again keeps its symbols
    if symbol is None:
        symbol = s.host.fresh[key] = symbols.fresh(hint, kind, Origin(s.output.name, None, s.place, cause))
    s.is_pure = False
    s.has_lost |= cause is Cause.SIZES
    low, high = symbols.ends[symbol] = _stated(s.as_term(low)), _stated(s.as_term(high))
    is_implied = low == 0 and kind is Kind.DATA
    s.scope.define(all_of([low is None or is_implied or symbol >= low, high is None or symbol <= high]))
    return symbol


def _stated(bound: Size | None) -> Dim | None:
    return None if type(bound) is Unknown else bound

"""Conditions that hold whatever values some of their symbols take."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf, prod
from typing import TypeAlias

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select, maximum, minimum, select
from shapecheck.symbolic.conditions import And, NonNegative, Or, Truth, Zero, all_of, any_of
from shapecheck.symbolic.constraints import Constraints
from shapecheck.symbolic.expr import Atom, Dim, Expr, Kind, Symbol, symbols_of

Ends: TypeAlias = "tuple[Dim | None, Dim | None]"  # the least and greatest value; None where there is no bound
LEAST, GREATEST = -1, 1
_MAX_WORK = 1500  # the sizes of a bound, added up as one symbol after another is replaced in it


class Eliminator:
    """Takes the `hidden` symbols out of formulas, each anywhere between its `ends`, which name only earlier symbols."""

    def __init__(self, hidden: Callable[[Symbol], bool], ends: Mapping[Symbol, Ends], known: Constraints) -> None:
        self._hidden, self._ends, self._known = hidden, ends, known

    def for_all(self, condition: Truth) -> Truth | None:
        """A condition under which this one holds for every value; None if their being unbounded prevents that."""
        if isinstance(condition, bool) or not any(map(self._hidden, condition.symbols)):
            return condition
        if isinstance(condition, And):
            parts = [self.for_all(part) for part in condition.args]
            return None if any(part is None for part in parts) else all_of(parts)
        if isinstance(condition, Or):
            return self._either([(part, self.for_all(part)) for part in condition.args])
        (x,) = condition.args
        if isinstance(condition, NonNegative):
            least = self.bound(x, LEAST)
            return None if least is None else least >= 0
        if isinstance(condition, Zero):
            return self.for_all(all_of([x >= 0, x <= 0]))
        return self._either([(part, self.for_all(part)) for part in (x >= 1, x <= -1)])

    def _either(self, cases: list[tuple[Truth, Truth | None]]) -> Truth | None:
        """Cases without a hidden symbol, such as an empty batch, count only beside one that has some chance."""
        chances = [found for case, found in cases if found is not case and found is not None]
        if not any(found is not False for found in chances):
            return False if chances else None
        return any_of([found for _, found in cases if found is not None])

    def bound(self, x: Dim, side: int) -> Dim | None:
        """A formula without hidden symbols that x never passes on this side."""
        found: Dim | None = x
        work = 0
        while isinstance(found, Expr) and (left := [symbol for symbol in found.symbols if self._hidden(symbol)]):
            if (work := work + found.size) > _MAX_WORK:
                return None
            found = self._without(found, max(left, key=lambda symbol: symbol.serial), side)
        return found

    def _without(self, x: Dim, symbol: Symbol, side: int) -> Dim | None:
        if not isinstance(x, Expr) or symbol not in x.symbols:
            return x
        if isinstance(x, Atom):
            return self._atom_without(x, symbol, side)
        total: Dim = 0
        for monomial, coefficient in x.terms.items():
            varying = [atom for atom in monomial if symbol in atom.symbols]
            factor: Dim = prod([atom for atom in monomial if atom not in varying], start=coefficient)
            if varying:
                low, high = self._known.bounds(factor)
                if low < 0 < high or (varying[1:] and any(self._known.bounds(atom)[0] < 0 for atom in varying)):
                    return None
                for atom in varying:
                    if (end := self._without(atom, symbol, side if low >= 0 else -side)) is None:
                        return None
                    factor = factor * (maximum(end, 0) if varying[1:] else end)
            total = total + factor
        return total

    def _atom_without(self, x: Atom, symbol: Symbol, side: int) -> Dim | None:
        if x is symbol:
            end = self._ends.get(symbol, (None, None))[side > 0]
            return 0 if end is None and side < 0 and symbol.kind is not Kind.VALUE else end
        if isinstance(x, FloorDiv) and symbol not in symbols_of(x.args[1]) and self._known.bounds(x.args[1])[0] >= 1:
            top = self._without(x.args[0], symbol, side)
            return None if top is None else top // x.args[1]
        if isinstance(x, (Extremum, Select)):
            cases = x.args[1:] if isinstance(x, Select) else x.args
            found = [end for case in cases if (end := self._without(case, symbol, side)) is not None]
            if isinstance(x, Extremum):
                return x.rebuild(found) if found and (len(found) == len(cases) or x.sign == side * -1) else None
            if len(found) < len(cases):
                return None
            return (
                (maximum if side > 0 else minimum)(*found) if symbol in x.args[0].symbols else select(x.args[0], *found)
            )
        end = Constraints().bounds(x)[side > 0]
        return None if abs(end) == inf else int(end)


def is_convex(condition: Truth, symbol: Symbol, known: Constraints) -> bool:
    """Whether a condition that holds at two values of a symbol is sure to hold between them."""
    if isinstance(condition, bool) or symbol not in condition.symbols:
        return True
    if isinstance(condition, (And, Or)):
        varying = [part for part in condition.args if symbol in part.symbols]
        is_joined = isinstance(condition, And) or len(varying) == 1
        return is_joined and all(is_convex(part, symbol, known) for part in varying)
    if not isinstance(condition, (NonNegative, Zero)):
        return False
    (x,) = condition.args
    is_linear = all([symbol not in symbols_of(part) for part in x.split(symbol)])
    return is_linear or _slope(x, symbol, known) is not None


def _slope(x: Dim, symbol: Symbol, known: Constraints) -> int | None:
    """1 if x never falls as the symbol grows, -1 if it never rises, 0 if it stays; None if it may do both."""
    if not isinstance(x, Expr) or symbol not in x.symbols:
        return 0
    slopes: list[int | None] = []
    if x is symbol:
        return 1
    if isinstance(x, FloorDiv):
        is_plain = symbol not in symbols_of(x.args[1]) and known.bounds(x.args[1])[0] >= 0
        slopes = [_slope(x.args[0], symbol, known) if is_plain else None]
    elif isinstance(x, Extremum) or (isinstance(x, Select) and symbol not in x.args[0].symbols):
        slopes = [_slope(arg, symbol, known) for arg in x.args if isinstance(arg, Expr)]
    elif isinstance(x, Atom):
        return None
    for monomial, coefficient in () if isinstance(x, Atom) else x.terms.items():
        for position, atom in enumerate(monomial):
            if (slope := _slope(atom, symbol, known)) != 0:
                low, high = known.bounds(prod(monomial[:position] + monomial[position + 1 :], start=coefficient))
                slopes.append(None if slope is None or low < 0 < high else slope if low >= 0 else -slope)
    found = set(slopes) - {0}
    return found.pop() if len(found) == 1 else None if found else 0

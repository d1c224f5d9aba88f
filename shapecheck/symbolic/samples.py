"""Sample points. A formula that is negative at a possible point has no proof, which is far cheaper to see."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv
from shapecheck.symbolic.expr import Expr, Symbol, Term, substitute
from shapecheck.symbolic.integer_sets import IntegerSet

Pick = Callable[[Symbol], int]
# The least sizes, then two sets of large ones that order any two symbols both ways.
# Data-dependent sizes stay small, to be within their bounds.
PICKS: tuple[Pick, ...] = (
    lambda symbol: -1009,
    lambda symbol: 1103 + 389 * symbol.serial if symbol.is_input else 2,
    lambda symbol: 90001 // (2 + symbol.serial) if symbol.is_input else 2 + symbol.serial % 5,
)


class Sample(dict[Term, int]):
    """The values of formulas at one point, computed when first asked for."""

    def __init__(self, domain: Callable[[Symbol], IntegerSet], pick: Pick) -> None:
        self._domain, self._pick = domain, pick

    def at(self, x: Any) -> int:
        return x if isinstance(x, int) else self[x]

    def __missing__(self, x: Any) -> int:
        if type(x) is Expr:
            value = 0
            for monomial, term in x.terms.items():
                for atom in monomial:
                    term *= self[atom]
                value += term
        elif isinstance(x, Symbol):
            domain = self._domain(x)
            value = max(domain.low, min(self._pick(x), domain.high))
            if value not in domain:
                value = (domain & IntegerSet.between(value, inf)).low
        elif isinstance(x, FloorDiv):
            value = self.at(x.args[0]) // self.at(x.args[1])
        elif isinstance(x, Extremum):
            value = (max if x.sign > 0 else min)(map(self.at, x.args))
        else:
            value = substitute(x, {symbol: self[symbol] for symbol in x.symbols})
        self[x] = value
        return value

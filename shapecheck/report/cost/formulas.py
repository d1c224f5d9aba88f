"""Comparing and evaluating many cost formulas at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

from shapecheck.symbolic import Environment, Symbol, substitute, symbols_of
from shapecheck.symbolic.expr import terms_of

_MAX_RIVALS = 24  # a formula is compared with so many of the greatest


class Evaluator:
    """Formulas at given sizes. Each product of atoms is worked out once, since thousands of formulas share a few."""

    def __init__(self, sizes: Mapping[Symbol, int], default: int = 1) -> None:
        self._sizes, self._default = sizes, default
        self._products: dict[Any, int] = {}

    def __call__(self, formula: Any) -> int:
        total = 0
        for monomial, coefficient in terms_of(formula).items():
            if monomial not in self._products:
                self._products[monomial] = prod(map(self._atom, monomial))
            total += coefficient * self._products[monomial]
        return total

    def _atom(self, atom: Any) -> int:
        try:
            return substitute(atom, {symbol: self._sizes.get(symbol, self._default) for symbol in atom.symbols})
        except ZeroDivisionError:
            return 0


def greatest(formulas: Iterable[Any], known: Environment) -> list[Any]:
    """The formulas without those that are proved never to exceed another; the greatest at large sizes first."""
    distinct = list(dict.fromkeys(formulas))
    symbols = sorted(frozenset[Symbol]().union(*map(symbols_of, distinct)), key=lambda symbol: symbol.serial)
    large = Evaluator({symbol: min(known.prover.domain(symbol).high, 2**20) for symbol in symbols})
    kept: list[Any] = []
    for formula in sorted(distinct, key=large, reverse=True):
        rivals = kept[:_MAX_RIVALS]
        if not any(_covers(rival, formula, known) for rival in rivals) and not any(
            known.prover.nonnegative(rival - formula) for rival in rivals
        ):
            kept.append(formula)
    return kept


def _covers(a: Any, b: Any, known: Environment) -> bool:
    """Whether a >= b term by term, which settles most pairs far sooner than a proof."""
    ours, theirs = terms_of(a), terms_of(b)
    surplus = {monomial: ours.get(monomial, 0) - theirs.get(monomial, 0) for monomial in ours.keys() | theirs.keys()}
    if min(surplus.values(), default=0) < 0:
        return False
    return all(known.prover.bounds(atom)[0] >= 0 for monomial in surplus if surplus[monomial] for atom in monomial)

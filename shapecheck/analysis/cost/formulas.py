"""Comparing and evaluating many cost formulas at once."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from math import prod
from operator import ge
from typing import Any

from shapecheck.symbolic import Constraints, Symbol, substitute
from shapecheck.symbolic.expr import terms_of
from shapecheck.typed.facts import symbols_in

_MAX_RIVALS = 48  # a formula is compared with so many of the greatest
_MAX_PROOFS = 200  # past which formulas are compared only term by term


class Evaluator:
    """Formulas at given sizes. Each product of atoms is worked out once, since thousands of formulas share a few."""

    def __init__(self, sizes: Mapping[Symbol, int]) -> None:
        self._sizes = sizes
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
            return substitute(atom, {symbol: self._sizes.get(symbol, 1) for symbol in atom.symbols})
        except ZeroDivisionError:
            return 0


def greatest(formulas: Iterable[Any], known: Constraints) -> list[Any]:
    """The formulas without those that are proved never to exceed another."""
    distinct = list(dict.fromkeys(formulas))
    samples = _samples(symbols_in(tuple(distinct)), known)
    values = {formula: [sample(formula) for sample in samples] for formula in distinct}
    kept: list[Any] = []
    proofs = iter(range(_MAX_PROOFS))
    for formula in sorted(distinct, key=values.__getitem__, reverse=True):
        rivals = [rival for rival in kept[:_MAX_RIVALS] if all(map(ge, values[rival], values[formula]))]
        if not any(_covers(rival, formula, known) for rival in rivals) and not any(
            known.prover.nonnegative(rival - formula) for rival, _ in zip(rivals, proofs)
        ):
            kept.append(formula)
    return kept


def _samples(symbols: Collection[Symbol], known: Constraints) -> list[Evaluator]:
    """All sizes large, all small, and each large alone: a formula that loses at one of these needs no proof."""
    small, large = ({symbol: _near(symbol, size, known) for symbol in symbols} for size in (1, 2**20))
    alone = [small | {symbol: large[symbol]} for symbol in sorted(symbols, key=lambda symbol: symbol.serial)[:8]]
    return [Evaluator(sizes) for sizes in (large, small, *alone)]


def _near(symbol: Symbol, size: int, known: Constraints) -> int:
    return next((found for found in known.prover.domain(symbol).around(size) if found is not None), size)


def _covers(a: Any, b: Any, known: Constraints) -> bool:
    """Whether a >= b term by term, which settles most pairs far sooner than a proof."""
    ours, theirs = terms_of(a), terms_of(b)
    surplus = {monomial: ours.get(monomial, 0) - theirs.get(monomial, 0) for monomial in ours.keys() | theirs.keys()}
    if min(surplus.values(), default=0) < 0:
        return False
    return all(known.prover.bounds(atom)[0] >= 0 for monomial in surplus if surplus[monomial] for atom in monomial)

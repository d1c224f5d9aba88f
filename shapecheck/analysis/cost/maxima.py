"""Which of many cost formulas can be the greatest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import chain
from operator import ge

from shapecheck.symbolic import Constraints, Dim, Evaluator, Symbol, in_order
from shapecheck.symbolic.expr import terms_of
from shapecheck.typed.facts import symbols_in

_MAX_RIVALS = 48  # that a formula is compared with
_PROOFS_EACH = 3  # for one formula
_STEPS_TO_START = 4  # a proof
_MAX_STEPS = 2000  # of the prover, past which formulas are compared only term by term


def estimator(sizes: Mapping[Symbol, int]) -> Callable[[Dim], int]:
    """Amounts at given sizes, for ranking: a size that is not given is 1, and what divides by zero is 0."""
    evaluate = Evaluator(defaultdict(lambda: 1, sizes))
    return lambda amount: evaluate(amount) or 0


def greatest(formulas: Iterable[Dim], known: Constraints) -> list[Dim]:
    """The formulas without those that are proved never to exceed another."""
    distinct = list(dict.fromkeys(formulas))
    samples = _samples(symbols_in(tuple(distinct)), known)
    values = {formula: [sample(formula) for sample in samples] for formula in distinct}
    kept: list[Dim] = []
    by_wins: list[Dim] = []  # the same, with the latest to have exceeded another first: it mostly does so again
    proofs = _Proofs(known)
    for formula in sorted(distinct, key=values.__getitem__, reverse=True):
        rivals = [rival for rival in by_wins[:_MAX_RIVALS] if all(map(ge, values[rival], values[formula]))]
        covering = (rival for rival in rivals if _covers(rival, formula, known))
        proved = (rival for rival in rivals[:_PROOFS_EACH] if proofs.is_at_least(rival, formula))
        if (winner := next(chain(covering, proved), None)) is None:
            kept.append(formula)
            by_wins.append(formula)
        else:
            by_wins.insert(0, by_wins.pop(by_wins.index(winner)))
    return kept


class _Proofs:
    """One that fails is charged all its steps, and one that succeeds only a few."""

    def __init__(self, known: Constraints) -> None:
        self._prover, self._steps_left = known.prover, _MAX_STEPS

    def is_at_least(self, a: Dim, b: Dim) -> bool:
        if self._steps_left < 0:
            return False
        before = self._prover.meter.steps
        is_proved = self._prover.nonnegative(a - b)
        self._steps_left -= _STEPS_TO_START + (0 if is_proved else self._prover.meter.steps - before)
        return is_proved


def _samples(symbols: Collection[Symbol], known: Constraints) -> list[Callable[[Dim], int]]:
    """All sizes large, all small, and each large alone: a formula that loses at one of these needs no proof."""
    small, large = ({symbol: _near(symbol, size, known) for symbol in symbols} for size in (1, 2**20))
    alone = [small | {symbol: large[symbol]} for symbol in in_order(symbols)[:8]]
    return [estimator(sizes) for sizes in (large, small, *alone)]


def _near(symbol: Symbol, size: int, known: Constraints) -> int:
    return next((found for found in known.prover.domain(symbol).around(size) if found is not None), size)


def _covers(a: Dim, b: Dim, known: Constraints) -> bool:
    """Whether a >= b term by term, which settles most pairs far sooner than a proof."""
    ours, theirs = terms_of(a), terms_of(b)
    differing = {monomial for monomial, _ in ours.items() ^ theirs.items()}
    surplus = {monomial: ours.get(monomial, 0) - theirs.get(monomial, 0) for monomial in differing}
    if min(surplus.values(), default=0) < 0:
        return False
    return all(known.prover.bounds(atom)[0] >= 0 for monomial in surplus for atom in monomial)

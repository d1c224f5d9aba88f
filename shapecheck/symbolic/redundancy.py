"""A set of conditions, solved and without redundancy."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from math import inf
from typing import TypeVar, cast

from shapecheck.symbolic.conditions import Condition, Or, Truth, any_of, conjuncts, negate
from shapecheck.symbolic.constraints import Constraints
from shapecheck.symbolic.division import is_defined
from shapecheck.symbolic.expr import Symbol, is_on_inputs
from shapecheck.symbolic.integer_sets import IntegerSet
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.remainders import Unsolvable

Source = TypeVar("Source")
MAX_RUNS = 24  # in a set that is spelt out; more would be longer than any formula that they come from
MAX_PRUNED = 24  # conditions that are tested against each other; the cost grows with their square
PRUNING_STEPS = 2000  # past these, what is redundant stays


def reduce_conditions(
    conditions: Iterable[tuple[Condition, Source]], given: Iterable[Truth] = ()
) -> list[tuple[Condition, Source]]:
    """An equivalent list where `given` holds. Each condition keeps the source that first made it necessary."""
    pending = list(conditions)
    if not pending:
        return []
    start = Constraints(given)
    known = start.fork()
    history: dict[Symbol, list[tuple[IntegerSet, Source]]] = {}
    version = -1
    while version != known.version:
        version, unsolved = known.version, dict[Condition, Source]()
        for condition, source in pending:
            for part in conjuncts(known.simplify(condition)):
                allowed = known.allows(part)
                allowed = None if allowed and allowed.run_count > MAX_RUNS else allowed
                if allowed and isinstance(part, Condition):
                    (symbol,) = part.symbols
                    history.setdefault(symbol, []).append((allowed, source))
                    known.learn(part)
                elif part is not True:
                    is_impossible = part is False or allowed is not None
                    unsolved.setdefault(condition if is_impossible else cast(Condition, part), source)
        pending = list(unsolved.items())
    solved = [item for symbol, steps in history.items() for item in _describe(symbol, steps, start)]
    return solved + [(_shortest(condition, known), source) for condition, source in _prune(pending, known)]


def _describe(
    symbol: Symbol, steps: list[tuple[IntegerSet, Source]], start: Constraints
) -> list[tuple[Condition, Source]]:
    final = steps[-1][0]
    parts = [part for part in final.conditions(symbol) if isinstance(part, Condition)]
    for part in list(parts):
        others = start.prover.domain(symbol)
        for other in parts:
            with suppress(Unsolvable):
                others = others if other is part else others & solutions(other)
        if others <= final:
            parts.remove(part)
    sources = [_first_source(part, steps) for part in parts]
    plain = Constraints()  # knows only that sizes are not negative, which nobody would write
    return [(c if isinstance(c := plain.simplify(part), Condition) else part, s) for part, s in zip(parts, sources)]


def _first_source(condition: Condition, steps: list[tuple[IntegerSet, Source]]) -> Source:
    """A pattern of remainders is due to the first step that has it, but for sizes that turn out too small anyway."""
    with suppress(Unsolvable):
        wanted = solutions(condition)
        if steps[1:] and not wanted.is_interval:
            wanted |= IntegerSet.between(-inf, steps[-1][0].low - 1)
        return next((source for allowed, source in steps if allowed <= wanted), steps[-1][1])
    return steps[-1][1]


def _is_needless(case: Condition, others: Truth, known: Constraints) -> bool:
    """Whether an alternative adds nothing to the others. One that guards their divisor does: `n == 0 or m % n >= 0`."""
    trial = known.fork()
    if not trial.learn(case):
        return True
    return trial.refutes(negate(others), 0) and is_defined(others, trial)


def _prune(conditions: list[tuple[Condition, Source]], known: Constraints) -> list[tuple[Condition, Source]]:
    """Drop the alternatives, then the conditions, that the others make needless."""
    on_inputs = [item for item in conditions if is_on_inputs(item[0])][:MAX_PRUNED]
    kept, meter = dict(on_inputs), known.prover.meter
    last_step = meter.steps + PRUNING_STEPS
    others = [item for item in conditions if item[0] not in kept]

    def without(condition: Condition) -> Constraints:
        related = [c for c in kept if c is not condition and not c.symbols.isdisjoint(condition.symbols)]
        rest = known.fork()
        return rest if all(map(rest.learn, related)) else known

    condition: Condition
    for condition in [c for c in kept if isinstance(c, Or)]:
        cases = list(condition.args)
        if meter.steps < last_step - PRUNING_STEPS // 2:
            rest = without(condition)
            for case in reversed(condition.args):
                if len(cases) > 1 and _is_needless(case, any_of(set(cases) - {case}), rest):
                    cases.remove(case)
        kept.setdefault(cast(Condition, any_of(cases)), kept.pop(condition))
    for condition in reversed(list(kept)):
        if len(kept) > 1 and meter.steps < last_step and without(condition).entails(condition):
            del kept[condition]
    return [*kept.items(), *others]


def _shortest(condition: Condition, known: Constraints) -> Condition:
    compact = known.compact(condition)
    return compact if isinstance(compact, Condition) else condition

"""Why given sizes are refused, in terms of the model's requirements, with the nearest sizes that work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import TypeAlias

from shapecheck.symbolic import Condition, Constraints, Dim, Evaluator, Symbol, Truth, all_of, in_order, to_text
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.conditions import Or
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.conditions import Requirement

MAX_TRIES = 200  # a refusal should come quickly, with or without a suggestion

Pins: TypeAlias = Mapping[Symbol, Dim]  # a size may be given as a formula


def sizes_text(sizes: Pins) -> str:
    return ", ".join(f"{s.name} = {to_text(sizes[s])}" for s in in_order(sizes))


def all_text(conditions: Sequence[Condition]) -> str:
    return " and ".join([f"({c})" if conditions[1:] and isinstance(c, Or) else to_text(c) for c in conditions])


def unmet(requirements: Sequence[Requirement], sizes: Pins) -> list[Requirement]:
    return [r for r in requirements if Constraints().refutes(at(r.formula, sizes), 0)]


def refusal(broken: Requirement, requirements: Sequence[Requirement], sizes: Pins) -> tuple[str, tuple[str, ...]]:
    """A message and its notes."""
    return headline([broken], sizes), (broken.reason, *way_out(broken, requirements, sizes))


def headline(broken: Sequence[Requirement], sizes: Pins) -> str:
    involved = {symbol: sizes[symbol] for r in broken for symbol in r.formula.symbols if symbol in sizes}
    return f"the model requires {all_text([r.formula for r in broken])}, but {sizes_text(involved)}"


def way_out(broken: Requirement, requirements: Sequence[Requirement], sizes: Pins) -> list[str]:
    alternatives = _nearest_sizes(broken, requirements, sizes)
    return [f"nearest sizes that work: {'; or '.join(map(sizes_text, alternatives))}"] if alternatives else []


def _nearest_sizes(broken: Requirement, requirements: Sequence[Requirement], sizes: Pins) -> list[Pins]:
    """Changes of one size that leave no requirement broken; failing that, a change of several."""
    concrete = {symbol: size for symbol, size in sizes.items() if isinstance(size, int)}
    found: list[Pins] = []
    for symbol in in_order(broken.formula.symbols & concrete.keys()):
        others = {other: size for other, size in concrete.items() if other is not symbol}
        conditions = [at(r.formula, others) for r in requirements if symbol in r.formula.symbols]
        known = Constraints()
        if all(known.learn(c) for c in [symbol >= 1, *conditions]):
            values = [x for x in known.prover.domain(symbol).around(concrete[symbol]) if x is not None]
            values = [x for x in values if all(at(c, {symbol: x}) is not False for c in conditions)]
            found += [{symbol: x} for x in values or _neighbours(symbol, concrete[symbol], all_of(conditions))]
    if found := [change for change in found if not unmet(requirements, {**sizes, **change})]:
        return found[:4]
    nonzero = [symbol >= 1 for symbol, size in concrete.items() if size]
    several = (
        find_sizes([*nonzero, *[r.formula for r in requirements if r.on_inputs]], concrete, budget=MAX_TRIES) or {}
    )
    changed = {symbol: size for symbol, size in several.items() if concrete.get(symbol, size) != size}
    return [changed] if changed else []


def _neighbours(symbol: Symbol, size: int, condition: Truth) -> Iterator[int]:
    """On either side, tried one by one: a condition on a scaled size has no solved form."""
    for side in range(size - 1, 0, -1), count(size + 1):
        yield from islice((x for x in islice(side, MAX_TRIES) if Evaluator({symbol: x})(condition)), 1)

"""Why given sizes are refused, in terms of the model's requirements, with the nearest sizes that work."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from shapecheck.symbolic import Constraints, Symbol, symbols_of, to_text
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed import codes
from shapecheck.typed.conditions import Requirement
from shapecheck.typed.diagnostics import Diagnostic

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel

MAX_TRIES = 200  # a refusal should come quickly, with or without a suggestion

Sizes = Mapping[Symbol, Any]


def sizes_text(sizes: Sizes) -> str:
    return ", ".join(f"{s.name} = {to_text(sizes[s])}" for s in sorted(sizes, key=lambda symbol: symbol.serial))


def unmet(requirements: Sequence[Requirement], sizes: Sizes) -> list[Requirement]:
    return [r for r in requirements if Constraints().refutes(at(r.formula, sizes), 0)]


def refusal(broken: Requirement, requirements: Sequence[Requirement], sizes: Sizes) -> tuple[str, tuple[str, ...]]:
    """A message and its notes."""
    involved = {symbol: sizes[symbol] for symbol in broken.formula.symbols if symbol in sizes}
    notes = [broken.reason]
    if alternatives := _nearest_sizes(broken, requirements, sizes):
        notes.append(f"nearest sizes that work: {'; or '.join(map(sizes_text, alternatives))}")
    return f"the model requires {broken.condition}, but {sizes_text(involved)}", tuple(notes)


def _nearest_sizes(broken: Requirement, requirements: Sequence[Requirement], sizes: Sizes) -> list[Sizes]:
    """Changes of one size that mend a requirement and break no other; failing that, a change of several."""
    concrete = {symbol: size for symbol, size in sizes.items() if isinstance(size, int)}
    found: list[Sizes] = []
    for symbol in sorted(broken.formula.symbols & concrete.keys(), key=lambda symbol: symbol.serial):
        others = {other: size for other, size in concrete.items() if other is not symbol}
        conditions = [at(r.formula, others) for r in requirements if symbol in r.formula.symbols]
        known = Constraints()
        if all(known.learn(c) for c in [symbol >= 1, *conditions]):
            values = [x for x in known.prover.domain(symbol).around(concrete[symbol]) if x is not None]
            found += [{symbol: x} for x in values if all(at(c, {symbol: x}) is not False for c in conditions)]
    if found:
        return found[:4]
    nonzero = [symbol >= 1 for symbol, size in concrete.items() if size]
    several = (
        find_sizes([*nonzero, *[r.formula for r in requirements if r.on_inputs]], concrete, budget=MAX_TRIES) or {}
    )
    changed = {symbol: size for symbol, size in several.items() if concrete.get(symbol, size) != size}
    return [changed] if changed else []


def restate(typed: TypedModel, general: TypedModel) -> list[Diagnostic]:
    """The diagnostics of a check at given sizes, in the light of the same check at any size."""
    always = {(d.code, d.place, d.tensor) for d in general.errors}
    pins = typed.pins
    sizes = {
        symbol: pins[symbol]
        for r in general.conditions.requirements
        for symbol in symbols_of(r.formula)
        if symbol in pins
    }
    found = [
        attrs.evolve(d, code=codes.NARROW_DECLARATION)
        if d.code == codes.FALSE_DECLARATION and not general.errors
        else d
        for d in typed.diagnostics
        if d.code != codes.FALSE_DECLARATION or not general.errors
    ] + [d for d in general.errors if d.code == codes.FALSE_DECLARATION]
    caused = [d for d in found if d.severity == "error" and (d.code, d.place, d.tensor) not in always]
    caused = [d for d in caused if d.place and d.code != codes.INTERNAL_ERROR]
    broken = unmet(general.conditions.requirements, sizes) if caused else []
    restated = []
    for requirement in broken:
        message, notes = refusal(requirement, general.conditions.requirements, sizes)
        seen = next((d for d in caused if d.place == requirement.place), None)
        if seen is None and len(broken) == 1:
            notes += (f"the first node to fail is {caused[0].place}: {caused[0].message}",)
        operands = seen.operands if seen else ()
        restated.append(Diagnostic(codes.UNMET_REQUIREMENT, message, requirement.place, operands, notes))
    return restated + [d for d in found if not (broken and d in caused)]

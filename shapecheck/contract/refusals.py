"""Why given sizes are refused, in terms of the model's requirements, with the nearest sizes that work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import TYPE_CHECKING

import attrs

from shapecheck.symbolic import Condition, Constraints, Dim, Evaluator, Kind, Symbol, Truth, all_of, symbols_of, to_text
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.conditions import Or
from shapecheck.symbolic.reduction import reduce_conditions
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed import codes
from shapecheck.typed.conditions import Requirement
from shapecheck.typed.diagnostics import Diagnostic

if TYPE_CHECKING:
    from shapecheck.graph.weights import Array
    from shapecheck.typed.model import TypedModel

MAX_TRIES = 200  # a refusal should come quickly, with or without a suggestion
_IN_HEADLINE = 3  # requirements

Sizes = Mapping[Symbol, Dim]


def sizes_text(sizes: Sizes) -> str:
    return ", ".join(f"{s.name} = {to_text(sizes[s])}" for s in sorted(sizes, key=lambda symbol: symbol.serial))


def all_text(conditions: Sequence[Condition]) -> str:
    return " and ".join([f"({c})" if conditions[1:] and isinstance(c, Or) else to_text(c) for c in conditions])


def unmet(requirements: Sequence[Requirement], sizes: Sizes) -> list[Requirement]:
    return [r for r in requirements if Constraints().refutes(at(r.formula, sizes), 0)]


def refusal(broken: Requirement, requirements: Sequence[Requirement], sizes: Sizes) -> tuple[str, tuple[str, ...]]:
    """A message and its notes."""
    return _headline([broken], sizes), (broken.reason, *_way_out(broken, requirements, sizes))


def _headline(broken: Sequence[Requirement], sizes: Sizes) -> str:
    involved = {symbol: sizes[symbol] for r in broken for symbol in r.formula.symbols if symbol in sizes}
    return f"the model requires {all_text([r.formula for r in broken])}, but {sizes_text(involved)}"


def _way_out(broken: Requirement, requirements: Sequence[Requirement], sizes: Sizes) -> list[str]:
    alternatives = _nearest_sizes(broken, requirements, sizes)
    return [f"nearest sizes that work: {'; or '.join(map(sizes_text, alternatives))}"] if alternatives else []


def _nearest_sizes(broken: Requirement, requirements: Sequence[Requirement], sizes: Sizes) -> list[Sizes]:
    """Changes of one size that leave no requirement broken; failing that, a change of several."""
    concrete = {symbol: size for symbol, size in sizes.items() if isinstance(size, int)}
    found: list[Sizes] = []
    for symbol in sorted(broken.formula.symbols & concrete.keys(), key=lambda symbol: symbol.serial):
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


def restate(typed: TypedModel, general: TypedModel) -> TypedModel:
    """A check at given sizes, in the light of the same check at any size."""
    always = {(d.code, d.place, d.tensor) for d in general.errors}
    found = [
        attrs.evolve(d, code=codes.NARROW_DECLARATION)
        if d.code == codes.FALSE_DECLARATION and not general.errors
        else d
        for d in typed.diagnostics
        if d.code != codes.FALSE_DECLARATION or not general.errors
    ] + [d for d in general.errors if d.code == codes.FALSE_DECLARATION]
    caused = [d for d in found if d.severity == "error" and (d.code, d.place, d.tensor) not in always]
    caused = [d for d in caused if d.place and d.code != codes.INTERNAL_ERROR]
    requirements = [r for r in _at_values(general, typed.values) if r.on_inputs or not general.errors]
    sizes = {symbol: typed.pins[symbol] for r in requirements for symbol in symbols_of(r.formula) & typed.pins.keys()}
    broken = unmet(requirements, sizes) if caused else []
    if not broken:
        return attrs.evolve(typed, diagnostics=tuple(found))
    # At sizes that the model refuses, a declaration that does not hold is no fault.
    replaced = {id(d) for d in found if d.code.stage is codes.Stage.DECLARATION and d.severity == "warning"}
    replaced.update(map(id, caused))
    refused = _refused(caused, broken, requirements, sizes, _safe_limits(general))
    return attrs.evolve(
        typed,
        diagnostics=(refused, *[d for d in found if id(d) not in replaced]),
        conditions=attrs.evolve(typed.conditions, requirements=_in_given_names(requirements, sizes)),
    )


def _at_values(general: TypedModel, values: Mapping[str, Array]) -> Sequence[Requirement]:
    """The requirements, where the given elements of small inputs choose among them: a sample rate, or a flag."""
    numbers: dict[Symbol, Dim] = {}
    for symbol, origin in general.symbols.origins.items():
        if symbol.kind is Kind.VALUE and origin.place is None and origin.axis is not None and origin.tensor in values:
            numbers.update([(symbol, int(x)) for x in values[origin.tensor].flat[origin.axis : origin.axis + 1]])
    listed = general.conditions.requirements
    if all([r.formula.symbols.isdisjoint(numbers) for r in listed]):
        return listed
    chosen = [(formula, r.demand) for r in listed if isinstance(formula := at(r.formula, numbers), Condition)]
    return [Requirement(demand, formula) for formula, demand in reduce_conditions(chosen)]


def _safe_limits(general: TypedModel) -> list[Requirement]:
    """The sizes at which all data meets the provisos, but for those that a flag decides."""
    said = {requirement.condition for requirement in general.conditions.requirements}
    provisos = [proviso for proviso in general.conditions.provisos if proviso.condition not in said]
    return [Requirement(p.demand, p.safe_formula) for p in provisos if isinstance(p.safe_formula, Condition)]


def _refused(
    errors: list[Diagnostic],
    broken: list[Requirement],
    requirements: Sequence[Requirement],
    sizes: Sizes,
    safe: list[Requirement],
) -> Diagnostic:
    """One error, at the node that fails first and with the sizes that clash there. It offers `safe` sizes if it can."""
    first, *later = errors
    broken = sorted(broken, key=lambda requirement: requirement.place != first.place)
    safe = [limit for limit in safe if not limit.formula.symbols.isdisjoint(broken[0].formula.symbols)]
    safely = _way_out(broken[0], [*requirements, *safe], sizes) if safe else []
    notes = [first.message, *(safely or _way_out(broken[0], requirements, sizes))]
    if hidden := broken[_IN_HEADLINE:]:
        notes.insert(1, f"these sizes also break {all_text([r.formula for r in hidden])}")
    places = tuple([error.place for error in later if error.place])
    message = _headline(broken[:_IN_HEADLINE], sizes)
    return Diagnostic(codes.UNMET_REQUIREMENT, message, first.place, first.operands, tuple(notes), also_at=places)


def _in_given_names(requirements: Sequence[Requirement], sizes: Sizes) -> tuple[Requirement, ...]:
    """All that the model requires of its input sizes, also past the error, so that the next try can meet it."""
    renamed = {symbol: size for symbol, size in sizes.items() if not isinstance(size, int)}
    formulas = [(r, at(r.formula, renamed)) for r in requirements if r.on_inputs]
    return tuple(
        [Requirement(r.demand, formula if isinstance(formula, Condition) else r.formula) for r, formula in formulas]
    )

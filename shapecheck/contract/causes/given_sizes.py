"""Errors that the given sizes cause, told as the requirements that those sizes break."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import attrs

from shapecheck.contract.refusals import Pins, all_text, headline, unmet, way_out
from shapecheck.graph.weights import Array
from shapecheck.symbolic import Condition, Dim, Kind, Symbol, symbols_of
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.redundancy import reduce_conditions
from shapecheck.typed import codes
from shapecheck.typed.conditions import Requirement
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import TypedModel

_IN_HEADLINE = 3  # requirements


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
    sizes: Pins,
    safe: list[Requirement],
) -> Diagnostic:
    """One error, at the node that fails first and with the sizes that clash there. It offers `safe` sizes if it can."""
    first, *later = errors
    broken = sorted(broken, key=lambda requirement: requirement.place != first.place)
    safe = [limit for limit in safe if not limit.formula.symbols.isdisjoint(broken[0].formula.symbols)]
    safely = way_out(broken[0], [*requirements, *safe], sizes) if safe else []
    notes = [first.message, *(safely or way_out(broken[0], requirements, sizes))]
    if hidden := broken[_IN_HEADLINE:]:
        notes.insert(1, f"these sizes also break {all_text([r.formula for r in hidden])}")
    places = tuple([error.place for error in later if error.place])
    message = headline(broken[:_IN_HEADLINE], sizes)
    return Diagnostic(codes.UNMET_REQUIREMENT, message, first.place, first.operands, tuple(notes), also_at=places)


def _in_given_names(requirements: Sequence[Requirement], sizes: Pins) -> tuple[Requirement, ...]:
    """All that the model requires of its input sizes, also past the error, so that the next try can meet it."""
    renamed = {symbol: size for symbol, size in sizes.items() if not isinstance(size, int)}
    formulas = [(r, at(r.formula, renamed)) for r in requirements if r.on_inputs]
    return tuple(
        [Requirement(r.demand, formula if isinstance(formula, Condition) else r.formula) for r, formula in formulas]
    )

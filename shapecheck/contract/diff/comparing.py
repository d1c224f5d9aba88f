"""All the changes between two versions of a model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import combinations
from math import prod
from typing import TypeAlias

import attrs

from shapecheck.contract.budgets import solving_cost
from shapecheck.contract.diff import plain_changes
from shapecheck.contract.diff.all_requests import Cases
from shapecheck.contract.diff.changes import Change, listed, without_repeats
from shapecheck.contract.diff.fingerprints import Fingerprints
from shapecheck.contract.diff.gains import gains
from shapecheck.contract.diff.interfaces import Translation, tensor_in
from shapecheck.contract.diff.needs import declared_needs
from shapecheck.contract.diff.pairs import Case, Pair, open_shape
from shapecheck.contract.diff.versions import ModelVersion, Version
from shapecheck.contract.verdicts import check_model
from shapecheck.errors import ShapecheckError, UsageError
from shapecheck.graph import dtypes
from shapecheck.solver.solving import solve
from shapecheck.symbolic import FormulaError, Symbol, parse_condition, substitute, to_text
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel

MAX_CHANGED_DEFAULTS = 3  # of which every combination is tried
_MAX_SETTING = 8  # elements; a longer float default is a weight

Simplify: TypeAlias = Callable[[TypedModel], TypedModel]


def compare(before: Version, after: ModelVersion, given: Given, simplify: Simplify) -> list[Change]:
    """`given` limits the requests that matter, in either model's names."""
    errors = _errors(after)
    faults = [Change(error.code, error.message, place=error.place, notes=error.notes) for error in errors]
    if not after.plain.runs:
        return [Change(codes.LOST_REQUESTS, "the new model does not run"), *faults]
    pair = Pair(before, after, Case(_in_old_names(given, before, after)))
    cases = Cases(before, after, lambda: _is_simplification(pair, after, simplify))
    inputs = list(plain_changes.input_changes(plain_changes.declared_types(before, pair.old), before, after))
    is_callable = all([change.code.severity != "error" for change in inputs])
    found = cases.changes(pair) if is_callable else cases.inside(pair)
    if not cases.old_runs:
        if before.plain.runs:
            raise UsageError(f"{before.name} accepts no request with the given sizes, so there is nothing to compare")
        return [*faults, Change(codes.NOT_COMPARED, f"{before.name} does not run, so no request of it can be lost")]
    if not is_callable:  # no request runs, so none can settle a doubt
        found = [change for change in found if change.code != codes.UNDECIDED_CHANGE]
    elif not any([change.code.severity == "error" for change in found]):
        found += _with_defaults_overridden(pair, cases)
    found = [*faults, *inputs, *plain_changes.output_changes(before, after), *found]
    if before.header:
        found += plain_changes.runtime_changes(before.header, after.header)
    elif cases.resembled or any([change.code.severity == "error" for change in found]):
        summary = "the report lacks provisos and some requirements; nodes whose tensors look the same were passed"
        advice = "it is from release 0.1.0: store it again, or compare with its model"
        found.append(Change(codes.NOT_COMPARED, summary, notes=(advice,)))
    return without_repeats([*found, *gains(before, after)])


def _is_simplification(pair: Pair, after: ModelVersion, simplify: Simplify) -> bool:
    """Whether the new graph is what `simplify` makes of the old, and so runs wherever that does."""
    old = pair.old.typed
    if old is None or solving_cost(after.typed) > solving_cost(old) or declared_needs(pair):
        return False
    try:
        result = simplify(solve(old.source, old.given))
    except ShapecheckError:
        return False
    return Fingerprints(result.source, result.inputs).whole == after.fingerprints(pair.new.inputs).whole


def _errors(version: ModelVersion) -> list[Diagnostic]:
    """As a check words them."""
    typed = version.typed
    errors = check_model(version.model, typed.given).errors if typed.errors else []
    if version.runtime:
        from shapecheck.contract.runtime_kernels import missing_kernels

        errors += [found for found in missing_kernels(typed) if found.severity == "error"]
    return errors


def _in_old_names(given: Given, before: Version, after: ModelVersion) -> Given:
    """A configuration is written for the new model, whose dims may have other names."""
    old, new = before.plain, after.plain
    known = {name for symbol in old.origins for name in (symbol.name, symbol.label)}
    matched = Translation(new, old).matched
    others = {name: size for x, size in matched.items() for name in (x.name, x.label) if name not in known}
    renamed = {Symbol(name): size for name, size in others.items()}

    def translated(condition: object) -> object:
        with suppress(FormulaError, ZeroDivisionError):
            parsed = parse_condition(condition) if isinstance(condition, str) else True
            if (changed := substitute(parsed, renamed)) is not parsed:
                return changed if isinstance(changed, bool) else to_text(changed)
        return condition

    def is_old(tensor: str) -> bool:
        return tensor in old.inputs or tensor not in new.inputs

    dims = {}
    for name, size in given.dims.items():
        if not isinstance(other := others.get(name), int):  # a size that was fixed leaves no choice
            dims[other.label if isinstance(other, Symbol) else name] = size
    return Given(
        {name: shape for name, shape in given.shapes.items() if is_old(name)},
        dims,
        tuple(map(translated, given.assume)),
        {name: value for name, value in given.values.items() if is_old(name)},
    )


def _with_defaults_overridden(pair: Pair, cases: Cases) -> Iterator[Change]:
    """Feeding all of them covers feeding some, but for defaults that differ."""
    before, after, given = pair.before, pair.after, pair.case.given
    if not isinstance(before, ModelVersion) or not isinstance(after, ModelVersion):
        return
    defaults = {name: fact for name, fact in before.header.defaults.items() if name not in pair.old.inputs}
    if not defaults:
        return
    old, new = before.fingerprints(pair.old.inputs), after.fingerprints(pair.new.inputs)
    weights = before.model.graph.initializers
    settings = [
        x for x in defaults if tensor_in(defaults[x]).dtype in dtypes.INDICES or prod(weights[x].dims) <= _MAX_SETTING
    ]
    changed = [name for name in settings if old.of_tensor(name) != new.of_tensor(name)]
    if len(changed) > MAX_CHANGED_DEFAULTS and not pair.is_same_graph:
        yield Change(codes.UNDECIDED_CHANGE, f"too many defaults differ to try each combination: {listed(changed)}")
        return
    counts = range(1 if pair.is_same_graph else min(len(changed), len(defaults) - 1) + 1)
    for kept in [subset for count in counts for subset in combinations(changed, count)]:
        shapes = {}
        for name in defaults.keys() - kept:
            declared = tensor_in(defaults[name]).shape
            shapes[name] = open_shape(name, len(weights[name].dims)) if declared is None else [None] * len(declared)
        case = Case(attrs.evolve(given, shapes={**given.shapes, **dict(sorted(shapes.items()))}))
        for change in cases.changes(Pair(before, after, case)):
            if change.code != codes.COMPATIBLE_CHANGE:
                yield attrs.evolve(change, notes=(*change.notes, "this is only so where a default is overridden"))

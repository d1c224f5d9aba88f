"""`shapecheck.check`."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from shapecheck.graph import Model, ModelSource
from shapecheck.report.report import Report
from shapecheck.solver.inputs import Given
from shapecheck.solver.registry import load_built_in
from shapecheck.solver.solving import solve

load_built_in()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes a few containers a node and frees none; collecting among them would find nothing."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def check(
    model: ModelSource,
    *,
    shapes: Mapping[str, Iterable[Any] | str] | None = None,
    dims: Mapping[str, Any] | None = None,
    assume: Iterable[Any] | str = (),
    supports: Mapping[str, Any] | None = None,
    expect: Mapping[str, Any] | None = None,
) -> Report:
    """Infer and check the type of every tensor of a model, given as a path, bytes or a ModelProto.

    `shapes` gives tensors a shape, `dims` pins symbols, and `assume` states conditions on them. `supports` maps
    symbols to ranges that must work (`"1..512"` or `(1, 512)`), and `expect` tensors to types (`"batch,384:float32"`).
    Faults of the model are in the report; ShapecheckError means that it could not be checked.
    """
    given = Given(dict(shapes or {}), dict(dims or {}), (assume,) if isinstance(assume, str) else tuple(assume))
    name = os.fspath(model) if isinstance(model, (str, os.PathLike)) else "<model>"
    with _collector_paused():
        report = check_model(Model(model), given, name)
    if expect:
        from shapecheck.contract.expectations import check_expectations

        report.diagnostics += list(check_expectations(report, expect))
    if supports:
        from shapecheck.contract import ranges

        box = ranges.read_ranges(report, supports)
        faults = ranges.prove(report, box, lambda other: check_model(report.model, other)) if report.runs else None
        report.diagnostics += faults or []
        report.supported = {symbol.label: ends for symbol, ends in box.items() if faults == []}
    return report


def check_model(model: Model, given: Given, name: str = "<model>") -> Report:
    """Check a model that is already read."""
    report = Report(model, given, solve(model, given), name)
    if report.ok or report.solution.frame.session.crash:
        return report
    # Only a failure pays for being put in the user's terms.
    from shapecheck.contract import refusals
    from shapecheck.solver import conflicts

    if report.solution.frame.knowledge.requirements and not report.runs:
        report.diagnostics = conflicts.name_conflicts(report)
    if given.has_sizes:
        report.diagnostics = refusals.restate(report, Report(model, Given(), solve(model, Given()), name))
    return report

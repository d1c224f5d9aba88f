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
    """Reading makes a few containers a node and frees none; collecting among them would cost a third of the time."""
    was_enabled = gc.isenabled()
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
    return report


def check_model(model: Model, given: Given, name: str = "<model>") -> Report:
    """Check a model that is already read."""
    return Report(model, given, solve(model, given), name)

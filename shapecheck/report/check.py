"""`shapecheck.check`."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import attrs

from shapecheck.contract.verdicts import check_model
from shapecheck.errors import UsageError
from shapecheck.graph import Model, ModelSource
from shapecheck.report.report import Report
from shapecheck.solver.mode import FOR_ALL_DATA, Mode
from shapecheck.solver.registry import load_built_in
from shapecheck.typed.given import Given

load_built_in()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes a few containers a node and frees none; collecting among them would find nothing."""
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_given(
    shapes: Mapping[str, Iterable[object] | str] | None,
    dims: Mapping[str, object] | None,
    assume: Iterable[object] | str,
    values: Mapping[str, object] | None,
    runtime: str | None,
) -> Given:
    if runtime not in (None, "onnxruntime"):
        raise UsageError(f"the only runtime that a model can be checked for is 'onnxruntime', not {runtime!r}")
    stated = (assume,) if isinstance(assume, str) else tuple(assume)
    return Given(dict(shapes or {}), dict(dims or {}), stated, dict(values or {}), runtime)


def check(
    model: ModelSource,
    *,
    shapes: Mapping[str, Iterable[object] | str] | None = None,
    dims: Mapping[str, object] | None = None,
    assume: Iterable[object] | str = (),
    values: Mapping[str, object] | None = None,
    supports: Mapping[str, object] | None = None,
    expect: Mapping[str, object] | None = None,
    runtime: str | None = None,
) -> Report:
    """Infer and check the type of every tensor of a model, given as a path, bytes or a ModelProto.

    `shapes` gives tensors a shape, `dims` pins symbols, `assume` states conditions on them, and `values` gives small
    inputs their elements. `supports` maps symbols to ranges that must work (`"1..512"` or `(1, 512)`), and `expect`
    tensors to types (`"batch,384:float32"`). With the `runtime` "onnxruntime", what that refuses is an error.
    Faults of the model are in the report; ShapecheckError means that it could not be checked.
    """
    given = read_given(shapes, dims, assume, values, runtime)
    name = os.fspath(model) if isinstance(model, (str, os.PathLike)) else "<model>"
    with collector_paused():
        typed = check_model(Model(model), given, name, FOR_ALL_DATA if supports else Mode())
    if given.has_sizes and typed.runs and (typed.conditions.provisos or typed.conditions.unchecked):
        from shapecheck.contract.some_data import with_data_refusal

        typed = with_data_refusal(typed)
    if runtime:
        from shapecheck.contract.runtime_kernels import missing_kernels

        typed = attrs.evolve(typed, diagnostics=(*typed.diagnostics, *missing_kernels(typed)))
    if expect:
        from shapecheck.contract.expectations import check_expectations

        typed = attrs.evolve(typed, diagnostics=(*typed.diagnostics, *check_expectations(typed, expect)))
    if supports:
        from shapecheck.contract import ranges

        box = ranges.read_ranges(typed, supports)
        typed = ranges.with_proof(typed, box) if typed.runs else typed
    return Report(typed)

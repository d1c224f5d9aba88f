"""`shapecheck.check`."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar, cast

import numpy as np

from shapecheck.contract.verdicts import check_model
from shapecheck.errors import UsageError
from shapecheck.graph import Model, ModelSource
from shapecheck.report.report import Report
from shapecheck.solver.mode import FOR_ALL_DATA, Mode
from shapecheck.solver.registry import load_built_in
from shapecheck.typed.given import Given

Entry = TypeVar("Entry")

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
    stated = tuple(assume) if isinstance(assume, Iterable) and not isinstance(assume, str) else (assume,)
    return Given(table("shapes", shapes), table("dims", dims), stated, table("values", values), runtime)


def table(argument: str, entries: Mapping[str, Entry] | None) -> dict[str, Entry]:
    """A copy, which later solves can read again whatever the caller does with the original."""
    if entries is not None and not isinstance(entries, Mapping):
        raise UsageError(f"`{argument}` is a dict by name, not {type(entries).__name__}")
    return {name: cast(Entry, _own(entry)) for name, entry in (entries or {}).items()}


def _own(entry: object) -> object:
    if isinstance(entry, (list, Iterator)):
        return list(map(_own, entry))
    return entry.copy() if isinstance(entry, np.ndarray) else entry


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
    supports, expect = table("supports", supports), table("expect", expect)
    name = os.fspath(model) if isinstance(model, (str, os.PathLike)) else "<model>"
    with collector_paused():
        typed = check_model(Model(model), given, name, FOR_ALL_DATA if supports else Mode())
    if given.has_sizes and typed.runs and (typed.conditions.provisos or typed.conditions.unchecked):
        from shapecheck.contract.some_data import with_data_refusal

        typed = with_data_refusal(typed)
    if runtime:
        from shapecheck.contract.runtime_kernels import missing_kernels

        typed = typed.with_more(missing_kernels(typed))
    if expect:
        from shapecheck.contract.expectations import check_expectations

        unmet = list(check_expectations(typed, expect))  # a mistaken name is refused even if the model has errors
        typed = typed.with_more(unmet if typed.runs else [])
    if supports:
        from shapecheck.contract import ranges

        box = ranges.read_ranges(typed, supports)
        typed = ranges.with_proof(typed, box) if typed.runs else typed
    return Report(typed)

"""Random programs keep their results through the passes: written back as ONNX, and compiled."""

import numpy as np
import pytest
from generator import program
from text_models import after_passes
from trials import NotLoaded, Trials, session

import shapecheck
from shapecheck.backends import ExecutionError
from shapecheck.contract.generality import without_assumptions


def _are_alike(a, b):
    """The runtime's own shape inference decides the other sizes of what a loop of no turns gathers."""
    if a.ndim == b.ndim > 1 and len(a) == len(b) == 0:
        return True
    return a.shape == b.shape and np.allclose(a, b, 1e-4, equal_nan=True)


def _is_refused(run, feeds, errors):
    try:
        run(feeds)
    except errors:
        return True
    return False


def _differences(run, trials, report):
    for trial in trials.all:
        if not trial.runs or _is_refused(report.preflight, trial.feeds, shapecheck.ShapeError):
            continue
        try:
            pairs = list(zip(run(trial.feeds), [trial.tensors[name] for name in report.outputs], strict=True))
            wrong = [(a, b) for a, b in pairs if not _are_alike(a, b)]
        except Exception as error:
            wrong = [error]
        if wrong and not trials.departs(trial):
            yield f"{str(wrong[0])[-300:]} at {trial}"


def faults_of(seed):
    try:
        trials = Trials(program(seed))
    except NotLoaded:
        return {}
    report = shapecheck.check(trials.model)
    if not report.runs:
        return {}
    written = after_passes(without_assumptions(report.typed))
    assert shapecheck.check(written).runs
    runtime = session(written)
    plain, checked = report.compile(), report.compile(checked=True)
    runs = {
        "written": lambda feeds: runtime.run(None, feeds),
        "compiled": lambda feeds: plain.run(feeds).values(),
        "checked": lambda feeds: checked.run(feeds).values(),
    }
    faults = {kind: fault for kind, run in runs.items() if (fault := next(_differences(run, trials, report), ""))}
    for trial in trials.all:
        has_bad_sizes = not trial.runs and _is_refused(report.preflight, trial.shapes, shapecheck.ShapeError)
        if has_bad_sizes and not _is_refused(plain.run, trial.feeds, (shapecheck.ShapeError, ExecutionError)):
            faults.setdefault("accepted", str(trial))
    return faults


@pytest.mark.parametrize("seed", range(12))
def test_results_stay(seed):
    assert not faults_of(seed)

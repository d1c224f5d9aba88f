"""Random programs keep their results through `simplify`, and still refuse the sizes that they refused."""

import numpy as np
import pytest
from generator import program
from trials import NotLoaded, Trials, session

import shapecheck


def _outcome(runtime, trial):
    try:
        return runtime.run(None, trial.feeds)
    except Exception as error:
        return str(error)[-200:]


def _are_alike(found, expected):
    """The runtime's own shape inference decides the other sizes of what a loop of no turns gathers."""
    return not isinstance(found, str) and all(
        (a.ndim == b.ndim > 1 and len(a) == len(b) == 0) or (a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-6, True))
        for a, b in zip(found, expected, strict=True)
    )


def faults_of(seed):
    try:
        trials = Trials(program(seed))
    except NotLoaded:
        return
    report = shapecheck.check(trials.model)
    if not report.runs:
        return
    written = report.simplify().to_onnx()
    for optimizes in False, True:
        try:
            original = session(trials.model, optimizes)
        except NotLoaded:
            continue
        runtime = session(written, optimizes)
        for group in trials.by_size:
            for trial in [trial for trial in group if trial.runs and not trials.departs(trial)]:
                expected, found = [trial.tensors[name] for name in report.outputs], _outcome(runtime, trial)
                # The runtime's optimizations have faults of their own, which show on the original too.
                if not _are_alike(found, expected) and _are_alike(_outcome(original, trial), expected):
                    yield f"{found!r} in place of {expected!r} at {trial}, optimized: {optimizes}"
            is_refused = not optimizes and not any(trial.runs or trials.departs(trial) for trial in group)
            if is_refused and not trials.data_inputs and not isinstance(_outcome(runtime, group[0]), str):
                yield f"accepted {group[0]}"


@pytest.mark.parametrize("seed", [*range(25), 83, 242, 256, 287, 367, 700294, 702625])
def test_results_and_refusals_stay(seed):
    assert next(faults_of(seed), None) is None

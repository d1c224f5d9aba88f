"""Indices that pass through a choice as tf2onnx spells it."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
from text_models import parse, run, zeros

from shapecheck import ShapeError, check
from shapecheck.contract.preflight import Preflight


def wrapping(comparison="Less", threshold=0, shifted="ids"):
    return parse(f"""(int32[n] ids) => (y)
    <float limit = {{{threshold}}}, int32 four = {{4}}, int64[1] last = {{-1}}, int64[1] far = {{-99}},
     int64[1] axis = {{0}}, {zeros("table", 4)}> {{
      backwards = Slice (ids, last, far, axis, last)
      real = Cast <to = 1> (ids)  wraps = {comparison} (real, limit)  stays = Not (wraps)
      wrapped = Add ({shifted}, four)  on = Cast <to = 6> (wraps)  off = Cast <to = 6> (stays)
      a = Mul (on, wrapped)  b = Mul (ids, off)  index = Add (a, b)
      y = Gather (table, index)
    }}""")


def accepts(report, feeds):
    try:
        report.preflight(feeds)
    except ShapeError:
        return False
    return True


@pytest.mark.parametrize("comparison", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
@pytest.mark.parametrize(("threshold", "shifted"), [(0, "ids"), (1, "ids"), (0, "backwards")])
def test_preflight_agrees_with_onnxruntime(comparison, threshold, shifted):
    model = wrapping(comparison, threshold, shifted)
    report = check(model)
    for ids in combinations_with_replacement([-9, -8, -4, 0, 3, 4], 2):
        feeds = {"ids": np.array(ids, np.int32)}
        assert accepts(report, feeds) == (run(model, feeds) is not None), ids


def test_wrapped_ids_are_settled_without_a_solve(monkeypatch):
    report = check(wrapping())
    monkeypatch.delattr(Preflight, "_solve")
    assert report.preflight({"ids": np.array([-8, 0, 3], np.int32)})["y"].shape == (3,)

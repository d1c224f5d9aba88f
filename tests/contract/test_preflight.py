"""What `preflight` takes, and how it words a refusal."""

import numpy as np
import pytest
from text_models import BROADCAST, POSITIONS, SKIPS, parse, run

from shapecheck import ShapeError, check
from shapecheck.contract import preflight


def test_preflight_takes_arrays_tensors_and_shapes():
    import torch

    report = check(parse(POSITIONS))
    for feed in 2 * [np.zeros((3, 5, 2), np.float32), torch.zeros(3, 5, 2), (3, 5, 2), [np.int64(3), 5, 2]]:
        assert report.preflight({"x": feed}) == {"y": ("float32", (3, 5, 2))}


def test_an_ordinary_request_never_leaves_the_generated_code(monkeypatch):
    report, feeds = check(parse(SKIPS)), {"x": np.zeros((1, 1, 8, 4), np.float32)}
    expected = report.preflight(feeds)
    monkeypatch.delattr(preflight.Preflight, "__call__")
    assert report.preflight(feeds) == expected == {"y": ("float32", (1, 3, 8, 4))}


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": (1, 2)}, "'z' is missing"),
        ({"x": (1, 2), "z": (1, 2), "zz": (1,)}, "no input 'zz'; did you mean 'z'"),
        ({"x": np.zeros((1, 2)), "z": (1, 2)}, "'x' must be float32, not float64"),
        ({"x": (1, 2, 1), "z": (1, 2)}, r"'x' must be float32\[n, 2\], not \[1, 2, 1\]"),
        ({"x": (1, 3), "z": (1, 2)}, r"'x' must be float32\[n, 2\], not \[1, 3\]"),
        ({"x": (3, 2), "z": (1, 2)}, "n is 3 on axis 0 of 'x', but 1 on axis 0 of 'z'"),
        ({"x": (1.5, 2), "z": (1.5, 2)}, "must be an array or a shape"),
        ({"x": (-1, 2), "z": (-1, 2)}, "negative"),
    ],
)
def test_preflight_names_the_cause(feeds, message):
    with pytest.raises(ShapeError, match=message):
        check(parse("(float[n,2] x, float[n,2] z) => (float[] y) { y = Add (x, z) }")).preflight(feeds)


def test_preflight_is_exact_outside_the_assumptions():
    assert check(parse(BROADCAST)).preflight({"x": (0, 2), "z": (1, 2)})["y"].shape == (0, 2)
    squeeze = check(parse("(float[a,b] x) => (float[] y) { y = Squeeze (x) }"))
    assert [squeeze.preflight({"x": shape})["y"].shape for shape in [(1, 3), (2, 3)]] == [(3,), (2, 3)]


def test_an_assumption_stays_listed_beside_a_requirement_that_rests_on_it():
    report = check(
        parse("""(float[n] x) => (float[?,?] y) <int64[1] three = {3}, int64[1] rest = {-1}, int64[2] same = {0, -1}> {
          size = Shape (x)
          rows = Div (size, three)
          to = Concat <axis = 0> (rows, rest)
          grid = Reshape (x, to)
          y = Reshape (grid, same)
        }""")
    )
    assert "n >= 3" in [assumption.condition for assumption in report.assumptions]
    feeds = {"x": np.zeros(2, np.float32)}  # the 0 in the target copies the input's size
    assert report.preflight(feeds)["y"].shape == run(report.typed.source.file.proto, feeds)[0].shape == (2, 1)


def test_preflight_reads_a_runtime_k():
    report = check(parse("(float[n] x, int64[1] k) => (float[] y, int64[] i) { y, i = TopK (x, k) }"))
    assert report.preflight({"x": (5,), "k": np.array([3])})["i"] == ("int64", (3,))
    assert report.preflight({"x": (5,), "k": (1,)})["i"] == ("int64", (None,))
    with pytest.raises(ShapeError, match="n = 5, k = 6"):
        report.preflight({"x": (5,), "k": np.array([6])})


def test_requests_with_the_same_shapes_and_settings_share_one_solve(monkeypatch):
    report = check(
        parse("""(float[1,1,n] x, float[1] size) => (float[?,?,?] y) <int64[2] lead = {1, 1}> {
          whole = Cast <to = 7> (size)  sizes = Concat <axis = 0> (lead, whole)  y = Resize (x, "", "", sizes)
        }""")
    )

    def length(size, filling):
        feeds = {"x": np.full((1, 1, 20), filling, np.float32), "size": np.array([size], np.float32)}
        return report.preflight(feeds)["y"].shape[2]

    assert (length(7, 0), length(9, 0)) == (7, 9)
    with pytest.raises(ShapeError, match="the model requires"):
        length(-1, 0)
    monkeypatch.delattr(preflight, "check_model")
    assert (length(7, 1), length(9, 2)) == (7, 9)

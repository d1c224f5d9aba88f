"""Requirements, exact answers at given sizes, ranges and pre-flight, held against ONNX Runtime."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_models import ANCHORS, DECODER, POSITIONS, SKIPS, codes, conditions, parse, run

from shapecheck import ShapeError, UsageError, check
from shapecheck.contract import preflight

BROADCAST = "(float[a,2] x, float[b,2] z) => (float[?,?] y) { y = Add (x, z) }"
WINDOWS = "(float[rows,cols] x) => (float[?,?] y) <int64[2] to = {-1, 6}> { y = Reshape (x, to) }"
BRANCH = """(float[n] x) => (float[?] y) <int64[1] eight = {8}> {
  size = Shape (x)
  long = Greater (size, eight)
  y = If (long) <
    then_branch = a () => (float[?] first) { first, second, third = Split (x) },
    else_branch = b () => (float[?] same) { same = Identity (x) }>
}"""


@functools.cache
def checked(text):
    return check(parse(text, opset=17))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (POSITIONS, {"seq <= 6": "add_positions"}),
        (SKIPS, {"height % 4 == 0": "outer", "width % 4 == 0": "outer"}),
        (DECODER, {"past + seq <= 12": "lookup", "total >= past + seq": "masking"}),
        (
            ANCHORS,
            {"height >= 3": "conv", "width >= 3": "conv", "((height - 1) // 2) * ((width - 1) // 2) >= 10": "best"},
        ),
    ],
    ids=range(4),
)
def test_requirements_are_solved_and_blamed(text, expected):
    assert {r.condition: r.node for r in checked(text).requirements} == expected


@pytest.mark.parametrize("text", [POSITIONS, SKIPS, DECODER, ANCHORS, BROADCAST, WINDOWS, BRANCH], ids=range(7))
@given(data=st.data())
def test_sizes_are_accepted_exactly_when_they_run(text, data):
    report = checked(text)
    symbols = sorted(
        {str(dim) for name in report.inputs for dim in report.typed.facts[name].shape if not isinstance(dim, int)}
    )
    sizes = {name: data.draw(st.integers(name != "past", 16) | st.sampled_from([4, 8]), label=name) for name in symbols}
    shapes = {name: [sizes.get(str(dim), dim) for dim in report.typed.facts[name].shape] for name in report.inputs}
    feeds = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    outputs = run(report.typed.source.file.proto, feeds)
    assert all(eval(condition, dict(sizes)) for condition in conditions(report)) == (outputs is not None)
    assert check(report.typed.source.file.proto, shapes=shapes).ok == (outputs is not None)
    if outputs is None:
        with pytest.raises(ShapeError, match="the model requires"):
            report.preflight(feeds)
    else:
        assert [found.shape for found in report.preflight(feeds).values()] == [output.shape for output in outputs]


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
    assert checked(BROADCAST).preflight({"x": (0, 2), "z": (1, 2)})["y"].shape == (0, 2)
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


@pytest.mark.parametrize(
    ("text", "supports", "counterexample"),
    [
        (POSITIONS, {"batch": "0..64", "seq": (0, 6)}, None),
        (POSITIONS, {"seq": "1..4096"}, "seq = 7"),
        (SKIPS, {"batch": range(1, 9)}, None),
        (SKIPS, {"height": "4..8"}, "height = 5"),
        (DECODER, {"seq": "1..4", "past": "0..8"}, None),
        (DECODER, {"seq": "1..4", "past": "0..9"}, "seq = 4, past = 9"),
        (DECODER, {"seq": "1..4", "past": "0..8", "total": "11..12"}, "total = 11"),
        (ANCHORS, {"height": "5..100000", "width": "11..100000"}, None),
        (ANCHORS, {"height": "5..100000", "width": "10..100000"}, "height = 5, width = 10"),
        (WINDOWS, {"rows": "1..9", "cols": "12"}, None),
    ],
    ids=range(10),
)
def test_ranges_are_proved_or_refuted(text, supports, counterexample):
    report = check(parse(text), supports=supports)
    assert codes(report) == (["unsupported-range"] if counterexample else [])
    assert counterexample in report.errors[0].message if counterexample else report.supported.keys() == supports.keys()


def test_a_range_that_cannot_be_proved_does_not_pass():
    report = check(parse("(float[n] x) => (float[n] y) { y = com.acme.Mystery (x) }"), supports={"n": "1..8"})
    assert (codes(report), report.ok, report.supported) == (["unknown-operator", "unproven-range"], False, {})


@pytest.mark.parametrize("supports", [{"seq": "8..1"}, {"seq": "1-8"}, {"sequence": "1..8"}])
def test_a_mistaken_range_is_refused(supports):
    with pytest.raises(UsageError):
        check(parse(POSITIONS), supports=supports)


@pytest.mark.parametrize(
    ("expected", "holds"),
    [
        ("batch,1,height//4,(width+3)//4:float32", True),
        ("?,1,ceil(height/4),(width//2)//2", True),
        ("...:float32", True),
        (["batch", 1, None, None], True),
        ("batch,1,height//2,width//4", False),
        ("batch,1,?,?:float16", False),
        ("", False),
    ],
)
def test_expectations_compare_by_meaning(expected, holds):
    assert codes(check(parse(SKIPS), expect={"quarter": expected})) == ([] if holds else ["unexpected-type"])

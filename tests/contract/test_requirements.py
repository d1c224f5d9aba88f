"""Requirements, and exact answers at given sizes, held against ONNX Runtime."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_models import ANCHORS, BROADCAST, DECODER, POSITIONS, SKIPS, WINDOWS, conditions, parse, run

from shapecheck import ShapeError, check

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

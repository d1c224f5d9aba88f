"""Pre-flight on sequences and optionals."""

import numpy as np
import pytest
from text_models import parse, run

from shapecheck import ShapeError, check

OPTIONAL = "(optional(float[n]) held, float[3] x) => (float[?] y) { a = OptionalGetElement (held)  y = Add (a, x) }"
SEQUENCE = """(seq(float[n]) held, float[3] x) => (float[?] y) <int64 i = {1}> {
  a = SequenceAt (held, i)  y = Add (a, x) }"""
BOTH = """(optional(seq(float[n])) held, float[3] x) => (float[?] y) {
  has = OptionalHasElement (held)
  y = If (has) <then_branch = t () => (a) { s = OptionalGetElement (held)  a = ConcatFromSequence <axis = 0> (s) },
                else_branch = e () => (b) { b = Neg (x) }> }"""


def floats(*sizes):
    return [np.zeros(size, np.float32) for size in sizes]


@pytest.mark.parametrize(
    ("text", "held"),
    [
        *[(OPTIONAL, held) for held in (*floats(1, 3, 5), None, np.zeros(3, np.int32))],
        *[(SEQUENCE, held) for held in (floats(), floats(3), floats(5, 3), floats(3, 5), floats(2, 1, 9))],
        (SEQUENCE, [np.zeros(3, np.int32)] * 2),
        *[(BOTH, held) for held in (None, floats(2), floats(2, 5))],
    ],
)
def test_a_request_is_accepted_exactly_when_it_runs(text, held):
    model, feeds = parse(text), {"x": np.zeros(3, np.float32)} | ({} if held is None else {"held": held})
    if (outputs := run(model, feeds)) is None:
        with pytest.raises(ShapeError):
            check(model).preflight(feeds)
    else:
        assert check(model).preflight(feeds)["y"].shape == outputs[0].shape


def test_shapes_stand_for_the_tensors_inside():
    report = check(parse(SEQUENCE))
    assert report.preflight({"held": [(7,), (1,)], "x": (3,)})["y"].shape == (3,)
    with pytest.raises(ShapeError, match=r"'held\[1\]' must be float32"):
        report.preflight({"held": [(7,), (1, 1)], "x": (3,)})
    with pytest.raises(ShapeError, match="give a list"):
        report.preflight({"held": np.zeros((2, 3), np.float32), "x": (3,)})

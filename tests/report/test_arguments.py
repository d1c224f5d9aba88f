"""What the library's calls make of their arguments."""

import numpy as np
import pytest
import sympy
from text_models import POSITIONS, parse

from shapecheck import ShapeError, UsageError, check, diff, unfreeze

MODEL = parse(POSITIONS)


@pytest.mark.parametrize("argument", ["shapes", "dims", "values", "supports", "expect"])
@pytest.mark.parametrize("wrong", [[1, 2], "seq=1"])
def test_what_goes_by_name_is_a_dict(argument, wrong):
    with pytest.raises(UsageError, match=f"`{argument}` is a dict"):
        check(MODEL, **{argument: wrong})


def test_so_it_is_for_the_other_calls():
    with pytest.raises(UsageError, match="`shapes` is a dict"):
        unfreeze(MODEL, shapes=[1])
    with pytest.raises(UsageError, match="`dims` is a dict"):
        diff(MODEL, MODEL, dims=[1])
    with pytest.raises(ShapeError, match="a request is a dict"):
        check(MODEL).preflight(np.zeros((1, 2, 2), np.float32))


def test_one_sympy_condition_needs_no_list():
    assert check(MODEL, assume=sympy.Symbol("seq") <= 4).requirements == []


def test_a_report_keeps_what_it_was_given():
    model = parse("(float[n,2] x, int64[1] k) => (y, i) { y, i = TopK <axis = 0> (x, k) }")
    k = np.array([2])
    report = check(model, shapes={"x": iter([5, 2])}, values={"k": k})
    k[0] = 3
    assert report.preflight({"x": (5, 2), "k": np.array([2])})["y"].shape == (2, 2)
    assert str(report.simplify().types["y"]) == "float32[2, 2]"

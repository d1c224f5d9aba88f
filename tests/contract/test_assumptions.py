"""An assumption is listed where it is used, and no verdict rests on it."""

import numpy as np
import pytest
from accounting import LISTS, SCALARS, assumptions, shape_at
from text_models import conditions, parse, zeros

from shapecheck import ShapeError, check


def test_int32_overflow_is_listed_and_computed():
    model = parse("""(float[n] x) => (y) <int32[1] modulus = {97}, int32[1] factor = {1000003}> {
      count = Shape (x)  narrow = Cast <to = 6> (count)  product = Mul (narrow, factor)
      rest = Mod (product, modulus)  size = Cast <to = 7> (rest)  y = ConstantOfShape (size)
    }""")
    report = check(model)
    assert assumptions(report) == ["n <= 2147"]
    assert shape_at(report, x=(3000,)) == ((3000 * 1000003 - 2**32) % 97,)


def test_an_assumption_never_causes_an_error():
    model = parse(f"""(float[n,n] x) => (y) <{LISTS}, int64[1] four = {{4}}> {{
      side = Shape <start = 1> (x)  less = Sub (side, four)  target = Concat <axis = 0> (first, less)
      y = Reshape (x, target)
    }}""")
    assert conditions(check(model)) == ["n >= 3", "n <= 4"]


def test_no_verdict_rests_on_an_assumption_about_the_data():
    model = parse("""(float[n,2] x, bool[n] mask) => (y) <int64[1] rest = {-1}> {
      found = NonZero (mask)  count = Shape <start = 1> (found)  target = Concat <axis = 0> (rest, count)
      y = Reshape (x, target)
    }""")
    assert assumptions(check(model)) == ["nonzero >= 1"]
    assert "nonzero >= 1" not in assumptions(check(model, supports={"n": (1, 4)}))
    assert shape_at(check(model), x=np.zeros((3, 2), np.float32), mask=np.zeros(3, bool)) == (3, 2)


def test_a_model_that_fails_with_its_default_runs_with_another_value():
    model = parse(f"(float[n] x, int64 i) => (y) <int64 i = {{7}}, {zeros('table', 3)}> {{ y = Gather (table, i) }}")
    report = check(model)
    assert not report.ok
    assert shape_at(report, x=np.zeros(2, np.float32), i=np.array(2)) == ()


def test_an_overflow_at_small_sizes_causes_no_error():
    model = parse("""(float[n,2] x) => (y) <int64 huge = {3000000000000000000}> {
      count = Size (x)  scaled = Mul (count, huge)  row = Div (scaled, huge)  y = Gather (x, row)
    }""")
    report = check(model)
    assert report.ok and shape_at(report, x=(2, 2)) == (2,)


def test_an_assumption_that_no_input_meets_is_not_made():
    model = parse("""(bool[n] mask) => (y) <int64 seven = {7}> {
      ones = Cast <to = 7> (mask)  count = ReduceSum <keepdims = 1> (ones)  less = Neg (count)
      unsigned = Cast <to = 13> (less)  signed = Cast <to = 7> (unsigned)
      size = Mod (signed, seven)  y = ConstantOfShape (size)
    }""")
    report = check(model)
    assert assumptions(report) == [] and str(report.types["y"]) == "float32[6 - (count + 6) % 7]"


def test_a_requirement_does_not_hide_the_limit_that_it_rests_on():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("table", 2)}, int32 big = {{1000000000}}> {{
      count = Size (x)  narrow = Cast <to = 6> (count)  scaled = Mul (narrow, big)  i = Div (scaled, big)
      y = Gather (table, i)
    }}""")
    report = check(model)
    assert (conditions(report), assumptions(report)) == (["n <= 1"], ["n <= 2"])
    assert shape_at(report, x=(5,)) == ()


def test_a_number_that_has_wrapped_around_is_not_assumed_to_fit():
    model = parse(f"""(bool[n] mask) => (y) <{zeros("table", 4)}, int64 two = {{2}}, int64 less = {{-2}}> {{
      found = NonZero (mask)  count = Size (found)  some = Max (count, two)  negative = Div (some, less)
      unsigned = Cast <to = 13> (negative)  signed = Cast <to = 7> (unsigned)  y = Gather (table, signed)
    }}""")
    report = check(model)
    assert report.ok and not [text for text in assumptions(report) if "nonzero" in text]
    assert shape_at(report, mask=np.ones(8, bool)) == ()
    with pytest.raises(ShapeError):
        report.preflight({"mask": np.ones(10, bool)})


def test_an_error_does_not_rest_on_a_remainder_that_overflows_at_some_small_sizes():
    model = parse("""(float[n] x) => (y) <int64 seven = {7}, int64 vast = {3000000000000000000}> {
      count = Size (x)  rest = Mod (count, seven)  scaled = Mul (rest, vast)  back = Div (scaled, vast)
      lost = Sub (rest, back)  y = Div (seven, lost)
    }""")
    assert check(model).ok and check(model, dims={"n": 5}).ok and not check(model, dims={"n": 2}).ok


def test_a_number_from_the_data_that_surely_overflows_decides_no_branch():
    model = parse("""(float[n] x, float f) => (y) <float ten = {10}, int32 vast = {700000000}, int32 zero = {0}> {
      positive = Abs (f)  raised = Add (positive, ten)  whole = Cast <to = 6> (raised)  wrapped = Mul (whole, vast)
      c = Greater (wrapped, zero)
      y = If (c) <then_branch = a () => (p) { p = Neg (x) }, else_branch = b () => (q) { q = Concat <axis = 0> (x, x) }>
    }""")
    assert str(check(model).types["y"]) != "float32[n]"

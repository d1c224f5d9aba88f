"""A number that outgrows its type is computed exactly, or the assumption that it does not is listed."""

import numpy as np
import pytest
from text_models import conditions, parse, run, zeros

from shapecheck import ShapeError, check

VAST = "int64 vast = {3000000000000000000}, int64 zero = {0}, int64 one = {1}, int64 three = {3}"


def agrees(model, feeds):
    """Pre-flight on the arrays gives the runtime's shape, or refuses as that does."""
    try:
        shape = check(model).preflight(feeds)["y"].shape
    except ShapeError:
        return run(model, feeds) is None
    return shape == run(model, feeds)[0].shape


def test_a_limit_that_only_an_empty_input_breaks_is_listed():
    model = parse(f"""(float[n] x) => (y) <{VAST}, {zeros("table", 2)}, int64 four = {{4}}> {{
      count = Size (x)  rest = Sub (four, count)  scaled = Mul (rest, vast)  back = Div (scaled, vast)
      places = Range (one, back, one)  y = Gather (table, places)
    }}""")
    report = check(model)
    assert conditions(report) == ["n >= 2"] and "n >= 1" in map(str, report.assumptions)
    assert all(agrees(model, {"x": np.zeros(n, np.float32)}) for n in range(9))


def test_a_second_attempt_keeps_the_limits_behind_what_the_first_has_learnt():
    model = parse(f"""(float[n,2] x) => (y, z) <{VAST}, {zeros("table", 8)}, int64 two = {{2}}> {{
      count = Size (x)  scaled = Mul (count, vast)  back = Div (scaled, vast)  row = Div (back, two)
      few = Less (row, three)
      places = If (few) <then_branch = t () => (a) {{ a = Range (zero, zero, one) }},
                         else_branch = e () => (b) {{ b = Range (zero, count, one) }}>
      z = Gather (table, places)  columns = Transpose (x)  y = Gather (columns, row)
    }}""")
    assert check(model, supports={"n": (1, 8)}).supported
    assert all(agrees(model, {"x": np.zeros((n, 2), np.float32)}) for n in range(9))


@pytest.mark.parametrize("chosen", ["Where (flag, five, one)", "Where (flag, five, count)", "Max (five, count)"])
def test_a_large_constant_inside_a_formula_overflows_too(chosen):
    model = parse(f"""(float[n] x, bool flag) => (y) <{VAST}, int64 five = {{5}}, int64 root = {{2000000000}}> {{
      count = Size (x)  chosen = {chosen}  large = Mul (chosen, root)  capped = Max (large, three)
      scaled = Mul (capped, root)  less = Div (scaled, root)  back = Div (less, root)  y = Range (zero, back, one)
    }}""")
    for flag in True, False:
        assert all(agrees(model, {"x": np.zeros(n, np.float32), "flag": np.array(flag)}) for n in range(4))


def test_that_a_flag_keeps_a_number_from_overflowing_is_not_assumed():
    model = parse("""(float[n] x, bool flag) => (y) <int64 zero = {0}, int64 one = {1}, int64 big = {700000000}> {
      count = Size (x)  chosen = Where (flag, count, zero)  scaled = Mul (chosen, big)
      narrow = Cast <to = 6> (scaled)  wide = Cast <to = 7> (narrow)  back = Div (wide, big)
      y = Range (zero, back, one)
    }""")
    assert not [text for text in map(str, check(model).assumptions) if "flag" in text]
    assert all(agrees(model, {"x": np.zeros(n, np.float32), "flag": np.array(True)}) for n in range(9))


def test_indices_from_an_input_may_wrap_around():
    model = parse("""(int32[n] ids, float[m] x) => (y) <int32 big = {700000000}, int32 four = {4}> {
      scaled = Mul (ids, big)  back = Div (scaled, big)  places = Sub (back, four)  y = Gather (x, places)
    }""")
    for index in range(-8, 9):
        assert agrees(model, {"ids": np.array([index], np.int32), "x": np.zeros(2, np.float32)})

"""A formula that leaves its branch or loop has a value also where the divisor is 0."""

import numpy as np
import pytest
from text_models import conditions, parse, run, zeros

from shapecheck import check

NUMBERS = "int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 six = {6}, bool go = {1}"
SIZES = [{"n": n, "m": m} for n in range(1, 5) for m in range(1, 5)]


def feeds(n, m, **more):
    return {"x": np.zeros(n, np.float32), "z": np.zeros(m, np.float32), **more}


def test_what_either_of_two_branches_needs_can_be_computed_as_it_is_written():
    model = parse(f"""(float[n] x, float[m] z, bool flag) => (y) <{NUMBERS}, {zeros("table", 3)}> {{
      y = If (flag) <
        then_branch = t () => (a) {{ n1 = Size (x)  d1 = Sub (n1, one)  i = Div (six, d1)  a = Gather (table, i) }},
        else_branch = e () => (b) {{ m1 = Size (z)  d2 = Sub (m1, one)  j = Div (six, d2)  b = Gather (table, j) }}>
    }}""")
    on_sizes = [text for text in conditions(check(model)) if "flag" not in text]
    for sizes in SIZES:
        runs = any(run(model, feeds(**sizes, flag=np.array(flag))) for flag in (True, False))
        assert runs == (4 in sizes.values())
        assert not runs or all(eval(text, {}, sizes) for text in on_sizes)


@pytest.mark.parametrize(
    "loop",
    [
        "end = Loop (turns, go, one) <body = b (int64 i, bool c, int64 s) => (on, t) {"
        " on = Identity (c)  step = Div (six, turns)  t = Add (s, step) }>",
        "end = Loop (turns, go, one) <body = b (int64 i, bool c, int64 s) => (on, t) {"
        " most = Div (six, turns)  on = Less (i, most)  t = Add (s, one) }>",
    ],
    ids=["in its step", "in its condition"],
)
def test_a_loop_of_no_turns_divides_by_nothing(loop):
    model = parse(f"""(float[n] x, float[m] z) => (y) <{NUMBERS}> {{
      count = Size (x)  turns = Sub (count, two)  {loop}  y = Range (zero, end, one)
    }}""")
    formula = str(check(model).types["y"]).removeprefix("int64[").removesuffix("]")
    assert [eval(formula, {"n": n}) for n in range(1, 9)] == [len(run(model, feeds(n, 1))[0]) for n in range(1, 9)]


def test_the_bounds_of_indices_from_a_branch_that_is_not_taken_divide_by_nothing():
    model = parse(f"""(float[n] x, float[m] z, bool flag) => (y) <{NUMBERS}> {{
      count = Size (z)  all = Range (zero, count, one)
      places = If (flag) <then_branch = t () => (a) {{ n1 = Size (x)  d = Sub (n1, one)  a = Div (all, d) }},
                          else_branch = e () => (b) {{ b = Div (all, two) }}>
      y = Gather (x, places)
    }}""")
    report = check(model)
    assert all(eval(text, {"n": 1, "m": 2, "flag": 0}) for text in conditions(report))
    assert all(eval(p.safe or "True", {"n": 1, "m": 2}) in (True, False) for p in report.provisos)
    assert report.preflight({"x": (1,), "z": (2,), "flag": ()})["y"].shape == (2,)


def test_a_size_may_divide_by_what_is_zero_at_every_even_size():
    model = parse(f"""(float[n] x, float[m] z) => (y) <{NUMBERS}> {{
      count = Shape (x)  odd = Mod (count, two)  rows = Div (count, odd)  columns = Shape (z)
      target = Concat <axis = 0> (rows, columns)  y = Reshape <allowzero = 1> (x, target)
    }}""")
    assert check(model).preflight({"x": (3,), "z": (1,)})["y"].shape == (3, 1)

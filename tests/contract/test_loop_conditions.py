"""A body's conditions hold in every turn, or are unchecked."""

import numpy as np
import pytest
from accounting import LISTS, SCALARS, is_proved, is_refuted, shape_at
from text_models import codes, conditions, parse, zeros

from shapecheck import ShapeError, check

HALVING = "pairs = Reshape (state, in_pairs)  half = ReduceSum <keepdims = 0> (pairs, second)"


def test_a_loop_s_conditions_hold_in_every_turn():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {LISTS}, int64 three = {{3}}, int64[2] in_pairs = {{-1, 2}}> {{
      y = Loop (three, go, x) <body = b (int64 i, bool c, float[?] state) => (on, half) {{
        on = Identity (c)  {HALVING}
      }}>
    }}""")
    report = check(model)
    assert (conditions(report), str(report.types["y"])) == (["n % 8 == 0"], "float32[n // 8]")


def test_a_while_loop_is_unchecked_until_its_turns_are_known():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {LISTS}, int64[2] in_pairs = {{-1, 2}}> {{
      count = Size (x)  enters = Greater (count, one)
      y = Loop ("", enters, x) <body = b (int64 i, bool c, float[?] state) => (on, half) {{
        [pairs] {HALVING}  left = Size (half)  on = Greater (left, one)
      }}>
    }}""")
    assert [entry.node for entry in check(model).unchecked] == ["pairs"]
    assert [n for n in range(10) if check(model, dims={"n": n}).ok] == [0, 1, 2, 4, 8]
    assert is_proved(model, n=(1, 2)) and is_refuted(model, n=(4, 6))


def test_a_range_in_which_a_loop_takes_no_turn_is_not_refuted_by_its_body():
    model = parse(f"""(float[n] x, float[m] z) => (y) <{SCALARS}, {LISTS}, int64[2] in_pairs = {{-1, 2}}> {{
      count = Size (z)
      y = Loop (count, go, x) <body = b (int64 i, bool c, float[?] state) => (on, half) {{
        on = Identity (c)  {HALVING}
      }}>
    }}""")
    assert is_proved(model, n=(1, 1), m=(0, 0)) and is_proved(model, n=(1, 3), m=(0, 0))
    assert is_refuted(model, n=(1, 1), m=(0, 1))


def test_a_carried_integer_can_turn_negative():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {LISTS}, int64[1] ten = {{10}}, int64[1] four = {{4}}> {{
      count = Size (x)
      rest, paid = Loop (count, go, ten, first) <body = b (int64 i, bool c, int64[1] r, int64[1] k) => (on, r2, k2) {{
        on = Identity (c)  r2 = Sub (r, four)
        has_some = GreaterOrEqual (r, first)  step = Cast <to = 7> (has_some)  k2 = Add (k, step)
      }}>
      y = ConstantOfShape (paid)
    }}""")
    report = check(model)
    assert [shape_at(report, x=(n,)) for n in range(6)] == [(0,), (1,), (2,), (3,), (3,), (3,)]


def test_what_a_loop_stacks_has_one_size():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {LISTS}> {{
      count = Size (x)
      y = Loop (count, go) <body = b (int64 i, bool c) => (on, prefix) {{
        on = Identity (c)  end = Add (i, second)  prefix = Slice (x, first, end)
      }}>
    }}""")
    assert conditions(check(model)) == ["n == 1"]


def test_a_loop_that_surely_runs_forgets_its_placeholder():
    model = parse(f"""(float[n,4] x) => (y) <{SCALARS}, float placeholder = {{0}}> {{
      y = Loop (one, go, placeholder) <body = b (int64 i, bool c, float[] old) => (on, new) {{
        on = Identity (c)  new = Relu (x)
      }}>
    }}""")
    assert str(check(model).types["y"]) == "float32[n, 4]"


def test_a_state_whose_rank_changes_only_in_the_first_turn_leaves_nothing_unchecked():
    model = parse(f"""(float[n,4] x) => (y) <{SCALARS}, float placeholder = {{0}}, {zeros("w", 4, 4)}> {{
      count = Size (x)
      y = Loop (count, go, placeholder) <body = b (int64 i, bool c, float[] old) => (on, new) {{
        on = Identity (c)  sum = Add (old, x)  new = MatMul (sum, w)
      }}>
    }}""")
    report = check(model)
    assert (report.unchecked, str(report.types["y"])) == ([], "float32[n, 4]")
    assert is_proved(model, n=(1, 10**6))


@pytest.mark.parametrize(("count", "is_false"), [("many", True), ("one", False)])
def test_what_a_body_declares_of_a_placeholder_is_held_to_the_second_turn(count, is_false):
    model = parse(f"""(float[n,4] x) => (y) <{SCALARS}, float[1] placeholder = {{0}}> {{
      many = Size (x)
      y = Loop ({count}, go, placeholder) <body = b (int64 i, bool c, float[1] old) => (on, new) {{
        on = Identity (c)  new = Add (old, x)
      }}>
    }}""")
    assert any("in turn 2" in diagnostic.message for diagnostic in check(model).diagnostics) == is_false


def test_what_only_the_later_turns_need_is_required_where_there_are_some():
    model = parse(f"""(float[n] x, float[m] z) => (y) <{SCALARS}, float placeholder = {{0}}> {{
      count = Size (z)
      y = Loop (count, go, placeholder) <body = b (int64 i, bool c, float[] old) => (on, new) {{
        on = Identity (c)  flat = Flatten <axis = 0> (old)  item = Gather <axis = 1> (flat, i)  new = Add (x, item)
      }}>
    }}""")
    assert not check(model).unchecked
    assert is_proved(model, n=(10**4, 10**5), m=(1, 10**4)) and is_refuted(model, n=(10**4, 10**5), m=(1, 10**4 + 1))


def test_the_turn_as_a_target_of_reshape_copies_an_axis_at_first():
    model = parse(f"""(float[a,b] x) => (y) <{SCALARS}, {LISTS}, int64 two = {{2}}, int64[1] rest = {{-1}}> {{
      y = Loop (two, go, x) <body = b (int64 i, bool c, float[?,?] old) => (on, new) {{
        on = Identity (c)  rows = Unsqueeze (i, first)  target = Concat <axis = 0> (rows, rest)
        new = Reshape (x, target)
      }}>
    }}""")
    assert str(check(model).types["y"]) == "float32[1, a * b]"


def test_a_sequence_that_a_loop_fills_is_stacked_only_if_its_elements_agree():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {LISTS}> {{
      count = Size (x)  nothing = SequenceEmpty ()
      prefixes = Loop (count, go, nothing) <body = b (int64 i, bool c, seq(float[]) old) => (on, new) {{
        on = Identity (c)  end = Add (i, second)  prefix = Slice (x, first, end)  new = SequenceInsert (old, prefix)
      }}>
      y = ConcatFromSequence <axis = 0, new_axis = 1> (prefixes)
    }}""")
    assert [n for n in range(4) if check(model, dims={"n": n}).ok] == [1]
    assert is_proved(model, n=(1, 1)) and is_refuted(model, n=(1, 2))


def test_what_a_loop_of_no_turns_stacks_is_up_to_the_runtime():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}> {{
      y = Loop (zero, go) <body = b (int64 i, bool c) => (on, item) {{ on = Identity (c)  item = Neg (x) }}>
    }}""")
    assert codes(check(model)) == ["runtime-differs"]


def test_an_element_that_is_added_after_a_loop_is_held_to_the_others():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("last", 3)}> {{
      count = Size (x)  nothing = SequenceEmpty ()
      copies = Loop (count, go, nothing) <body = b (int64 i, bool c, seq(float[]) old) => (on, new) {{
        on = Identity (c)  new = SequenceInsert (old, x)
      }}>
      every = SequenceInsert (copies, last)  y = ConcatFromSequence <axis = 0, new_axis = 1> (every)
    }}""")
    assert [n for n in range(1, 5) if check(model, dims={"n": n}).ok] == [3]


def test_the_condition_that_a_body_gives_is_a_bool():
    model = parse("""(float[n] x, int64 k) => (y) {
      y = Loop (k, , x) <body = b (int64 i, bool c, float[] s) => (d, t) { d = Identity (k)  t = Neg (s) }>
    }""")
    assert codes(check(model)) == ["dtype-mismatch"]


def test_that_the_data_must_keep_a_failing_loop_from_starting_is_a_proviso():
    model = parse("""(bool[n] mask) => (y) <int64 one = {1}, int64 six = {6}, bool yes = {1}> {
      found = NonZero (mask)  sizes = Shape (found)  count = Gather (sizes, one)
      y = Loop (count, yes) <body = b (int64 i, bool c) => (d, r) { r = Mod (six, i)  d = Identity (c) }>
    }""")
    report = check(model)
    assert [str(proviso) for proviso in report.provisos] == ["nonzero <= 0"]
    report.preflight({"mask": np.array([False, False])})
    with pytest.raises(ShapeError):
        report.preflight({"mask": np.array([False, True])})


def test_what_a_body_needs_of_elements_of_several_sizes_is_not_taken_for_granted():
    model = parse("""(float[m] x) => (y) <int64[1] single = {1}> {
      pieces = SplitToSequence (x)  every = SequenceInsert (pieces, x)
      results = SequenceMap (every) <body = b (float[] item) => (float[] same) { same = Reshape (item, single) }>
      y = ConcatFromSequence <axis = 0> (results)
    }""")
    assert is_proved(model, m=(1, 1)) and is_refuted(model, m=(1, 2))


def test_the_rank_that_a_body_needs_of_a_changing_state_is_not_taken_for_granted():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("start", 1, 1)}> {{
      count = Size (x)
      y = Loop (count, go, start) <body = b (int64 i, bool c, float[] old) => (on, new) {{
        on = Identity (c)  turned = Transpose <perm = [1, 0]> (old)  new = ReduceSum <keepdims = 0> (start)
      }}>
    }}""")
    assert is_proved(model, n=(1, 1)) and is_refuted(model, n=(1, 2))

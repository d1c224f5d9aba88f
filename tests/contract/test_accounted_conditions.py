"""Each condition ends as a requirement, a proviso or unchecked, and the verdicts follow from those."""

import numpy as np
import pytest
from text_models import codes, conditions, parse, run, zeros

from shapecheck import ShapeError, check

SCALARS = "int64 zero = {0}, int64 one = {1}, bool go = {1}"
LISTS = "int64[1] first = {0}, int64[1] second = {1}"


def provisos(report):
    return [(proviso.condition, proviso.safe) for proviso in report.provisos]


def assumptions(report):
    return [assumption.condition for assumption in report.assumptions]


def shape_at(report, **feeds):
    return report.preflight(feeds)["y"].shape


def is_refuted(model, **ranges):
    return "unsupported-range" in codes(check(model, supports=ranges))


def is_proved(model, **ranges):
    return check(model, supports=ranges).supported == ranges


# Branches


def test_what_both_branches_need_is_required_and_the_rest_is_a_proviso():
    model = parse("""(float[n] x, int64 rate) => (y) <int64 high = {16000}, int64 far = {191}, int64 near = {95}> {
      is_high = Equal (rate, high)
      y = If (is_high) <then_branch = t () => (a) { a = Gather (x, far) },
                        else_branch = e () => (b) { b = Gather (x, near) }>
    }""")
    report = check(model)
    assert "n >= 96" in conditions(report)
    assert provisos(report) == [("n >= 192 or rate != 16000", "n >= 192")]
    assert is_proved(model, n=(192, 10**6)) and is_refuted(model, n=(191, 200))
    assert check(model, dims={"n": 100}, values={"rate": 8000}).ok
    assert not check(model, dims={"n": 100}, values={"rate": 16000}).ok


def test_a_limit_in_both_branches_of_a_merged_decoder():
    model = parse(f"""(float[seq] x, float[past] cache, bool use_cache) => (y) <{zeros("table", 4)}, {SCALARS}> {{
      new = Size (x)  old = Size (cache)  total = Add (old, new)
      y = If (use_cache) <then_branch = t () => (a) {{ later = Range (old, total, one)  a = Gather (table, later) }},
                          else_branch = e () => (b) {{ early = Range (zero, new, one)  b = Gather (table, early) }}>
    }}""")
    report = check(model)
    assert "seq <= 4" in conditions(report)
    assert provisos(report) == [("use_cache == 0 or past + seq <= 4", "past + seq <= 4")]
    assert is_proved(model, seq=(1, 2), past=(0, 2)) and is_refuted(model, seq=(1, 2), past=(0, 3))


def test_a_branch_on_an_empty_batch_lists_its_assumption():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("filler", 3)}> {{
      count = Size (x)  is_empty = Equal (count, zero)
      y = If (is_empty) <then_branch = t () => (a) {{ a = Neg (filler) }}, else_branch = e () => (b) {{ b = Neg (x) }}>
    }}""")
    report = check(model)
    assert assumptions(report) == ["n >= 1"]
    assert (shape_at(report, x=(0,)), shape_at(report, x=(5,))) == ((3,), (5,))


def test_a_squeeze_and_a_later_test_of_the_rank_keep_their_cases_apart():
    model = parse(f"""(float[b,4,t] x) => (y) <{LISTS}, int64[1] last = {{-1}}, int64 two = {{2}}> {{
      size = Shape <start = 2> (x)  is_one = Equal (size, second)
      z = If (is_one) <then_branch = t () => (a) {{ a = Squeeze (x, last) }},
                       else_branch = e () => (b) {{ b = Identity (x) }}>
      sizes = Shape (z)  rank = Size (sizes)  is_matrix = Equal (rank, two)
      cell = If (is_matrix) <then_branch = u () => (c) {{ c = Identity (z) }},
                             else_branch = f () => (d) {{ d = Unsqueeze (z, first) }}>
      y = Transpose <perm = [1, 0]> (cell)
    }}""")
    report = check(model)
    assert (conditions(report), str(report.types["y"])) == (["t == 1"], "float32[4, b]")


def test_a_rank_that_a_branch_never_sees_does_not_rule_out_a_case():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {LISTS}, int64[1,1] place = {{0}}> {{
      size = Size (x)  is_one = Equal (size, one)
      z = If (is_one) <then_branch = t () => (a) {{ a = Squeeze (x, first) }},
                       else_branch = e () => (b) {{ b = Identity (x) }}>
      sizes = Shape (z)  rank = Size (sizes)  is_vector = Equal (rank, one)
      y = If (is_vector) <then_branch = u () => (c) {{ c = GatherND (z, place) }},
                          else_branch = f () => (d) {{ d = Unsqueeze (z, first) }}>
    }}""")
    assert is_proved(model, n=(1, 5)) and check(model, dims={"n": 1}).ok


# Loops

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


# Lost sizes, and bounds on indices


def test_a_square_root_is_unchecked_and_not_data():
    model = parse("""(float[n] x) => (y) {
      count = Shape (x)  real = Cast <to = 1> (count)  root = Sqrt (real)  side = Cast <to = 7> (root)
      target = Concat <axis = 0> (side, side)  [grid] y = Reshape (x, target)
    }""")
    report = check(model)
    assert ([entry.node for entry in report.unchecked], report.provisos) == (["grid"], [])
    assert shape_at(report, x=(9,)) == (3, 3) and is_refuted(model, n=(9, 10))
    with pytest.raises(ShapeError):
        report.preflight({"x": (10,)})


def test_relative_positions_are_bounded():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {LISTS}, {zeros("table", 8)}> {{
      count = Size (x)  j = Range (zero, count, one)  i = Unsqueeze (j, second)
      offsets = Sub (i, j)  distances = Abs (offsets)  y = Gather (table, distances)
    }}""")
    assert conditions(check(model)) == ["n <= 8"]


def test_many_indices_from_a_short_input_make_one_proviso():
    model = parse(f"""(int64[8] ids) => (y) <{LISTS}, {zeros("table", 3)}> {{
      column = Unsqueeze (ids, second)  gaps = Sub (column, ids)  y = Gather (table, gaps)
    }}""")
    report = check(model)
    assert provisos(report) == [("-3 <= gaps < 3", None)]
    assert shape_at(report, ids=np.arange(8) % 3) == (8, 8)
    with pytest.raises(ShapeError):
        shape_at(report, ids=np.arange(8) % 4)


def test_a_limit_passes_through_another_size():
    model = parse(f"""(float[seq] x, float[total] mask) => (y, z) <{SCALARS}, {zeros("table", 4)}> {{
      new = Size (x)  some = Range (zero, new, one)  y = Gather (mask, some)
      whole = Size (mask)  every = Range (zero, whole, one)  z = Gather (table, every)
    }}""")
    assert "seq <= 4" in conditions(check(model))
    assert is_proved(model, seq=(1, 4)) and is_refuted(model, seq=(1, 5))


def test_a_divisor_of_zero_is_refused_even_with_nothing_to_divide():
    model = parse(f"(float[n] x) => (y) <{SCALARS}> {{ k = Size (x)  i = Range (zero, k, one)  y = Mod (i, k) }}")
    assert is_proved(model, n=(1, 9)) and is_refuted(model, n=(0, 9))


# Assumptions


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


# What shows only at single sizes


def test_a_proviso_that_shows_only_at_single_sizes_stands_beside_the_proof():
    model = parse(f"""(float[n] x, int64 k) => (y) <{SCALARS}> {{
      count = Size (x)  real = Cast <to = 1> (count)  root = Sqrt (real)  start = Cast <to = 7> (root)
      places = Range (start, k, one)  [lookup] y = Gather (x, places)
    }}""")
    report = check(model, supports={"n": (1, 4)})
    assert report.supported and [proviso.node for proviso in report.provisos] == ["lookup"]


@pytest.mark.parametrize(
    "places",
    [
        "last, places = Loop (count, go, zero) <body = b (int64 i, bool c, int64 s) => (on, t, u) {"
        " on = Identity (c)  t = Add (s, one)  u = Mul (s, s) }>",
        "last, places = Scan (zero, x) <num_scan_inputs = 1, body = b (int64 s, float item) => (t, u) {"
        " t = Add (s, one)  u = Mul (s, s) }>",
    ],
    ids=["Loop", "Scan"],
)
def test_indices_that_are_stacked_turn_by_turn_are_computed(places):
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("table", 5)}> {{
      count = Size (x)  {places}  y = Gather (table, places)
    }}""")
    assert is_proved(model, n=(1, 3)) and is_refuted(model, n=(1, 4))


def test_a_requirement_does_not_hide_the_limit_that_it_rests_on():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("table", 2)}, int32 big = {{1000000000}}> {{
      count = Size (x)  narrow = Cast <to = 6> (count)  scaled = Mul (narrow, big)  i = Div (scaled, big)
      y = Gather (table, i)
    }}""")
    report = check(model)
    assert (conditions(report), assumptions(report)) == (["n <= 1"], ["n <= 2"])
    assert shape_at(report, x=(5,)) == ()


# Bounds that are tight enough to tell


def test_a_range_of_fractions_has_an_exact_last_element():
    model = parse(f"""(bool[n] mask) => (y) <{zeros("table", 4)}, float start = {{0}}, float step = {{1.5}}> {{
      found = NonZero (mask)  count = Size (found)  limit = Cast <to = 1> (count)
      reals = Range (start, limit, step)  places = Cast <to = 7> (reals)  y = Gather (table, places)
    }}""")
    assert is_proved(model, n=(1, 4)) and is_refuted(model, n=(1, 5))


def test_a_case_of_where_that_never_arises_does_not_count():
    model = parse(f"""(float[m] x, bool[n] mask) => (y) <{SCALARS}, int64 five = {{5}}> {{
      ones = Cast <to = 7> (mask)  never = Less (ones, zero)  places = Where (never, ones, five)  y = Gather (x, places)
    }}""")
    assert conditions(check(model)) == ["m >= 6"]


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


def test_what_a_branch_on_a_flag_assumes_refutes_no_range():
    model = parse(f"""(float[n] x, bool flag) => (y) <{LISTS}, int64[1] rest = {{-1}}> {{
      y = If (flag) <then_branch = t () => (a) {{ a = Unsqueeze (x, first) }}, else_branch = e () => (b) {{
        count = Shape (x)  rows = Sub (count, second)  target = Concat <axis = 0> (rows, rest)  b = Reshape (x, target)
      }}>
    }}""")
    assert is_proved(model, n=(1, 2)) and is_refuted(model, n=(1, 3))


def test_what_a_loop_of_no_turns_stacks_is_up_to_the_runtime():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}> {{
      y = Loop (zero, go) <body = b (int64 i, bool c) => (on, item) {{ on = Identity (c)  item = Neg (x) }}>
    }}""")
    assert codes(check(model)) == ["runtime-differs"]


def test_a_requirement_with_many_residues_stays_a_formula():
    model = parse(f"""(float[n] x) => (y) <{zeros("table", 3)}, int64 factor = {{12000}}> {{
      count = Size (x)  scaled = Mul (count, factor)  narrow = Cast <to = 4> (scaled)  wide = Cast <to = 7> (narrow)
      i = Div (wide, factor)  y = Gather (table, i)
    }}""")
    report = check(model)
    assert 0 < len(" and ".join(conditions(report))) < 200
    assert is_proved(model, n=(0, 2)) and is_refuted(model, n=(0, 3))


def test_an_element_that_is_added_after_a_loop_is_held_to_the_others():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("last", 3)}> {{
      count = Size (x)  nothing = SequenceEmpty ()
      copies = Loop (count, go, nothing) <body = b (int64 i, bool c, seq(float[]) old) => (on, new) {{
        on = Identity (c)  new = SequenceInsert (old, x)
      }}>
      every = SequenceInsert (copies, last)  y = ConcatFromSequence <axis = 0, new_axis = 1> (every)
    }}""")
    assert [n for n in range(1, 5) if check(model, dims={"n": n}).ok] == [3]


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


def test_the_condition_that_a_body_gives_is_a_bool():
    model = parse("""(float[n] x, int64 k) => (y) {
      y = Loop (k, , x) <body = b (int64 i, bool c, float[] s) => (d, t) { d = Identity (k)  t = Neg (s) }>
    }""")
    assert codes(check(model)) == ["dtype-mismatch"]


def test_the_bounds_of_a_result_do_not_hide_what_a_branch_requires_for_it():
    model = parse("""(float[n] x, bool c) => (y) <int64[1] one = {1}, int64 seven = {7}, bool yes = {1}> {
      count = Shape (x)  times = Mod (count, seven)  tiled = Tile (x, times)
      y = If (yes) <then_branch = a () => (at) { top, at = TopK (tiled, one) },
                    else_branch = b () => (q) { q = Identity (one) }>
    }""")
    assert is_proved(model, n=(1, 6)) and is_refuted(model, n=(1, 7))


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


def test_a_size_does_not_divide_by_what_is_zero_in_the_other_branch():
    model = parse("""(float[m] x) => (y) <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 six = {6},
                                          int64 eight = {8}> {
      count = Size (x)  long = GreaterOrEqual (count, eight)
      y = If (long) <
        then_branch = a () => (p) { half = Div (count, two)  end = Div (six, half)  p = Range (zero, end, one) },
        else_branch = b () => (q) { q = Range (zero, two, one) }>
    }""")
    assert [check(model).preflight({"x": (m,)})["y"].shape for m in (1, 7, 8, 14)] == [(2,), (2,), (1,), (0,)]


def test_what_a_body_needs_of_elements_of_several_sizes_is_not_taken_for_granted():
    model = parse("""(float[m] x) => (y) <int64[1] single = {1}> {
      pieces = SplitToSequence (x)  every = SequenceInsert (pieces, x)
      results = SequenceMap (every) <body = b (float[] item) => (float[] same) { same = Reshape (item, single) }>
      y = ConcatFromSequence <axis = 0> (results)
    }""")
    assert is_proved(model, m=(1, 1)) and is_refuted(model, m=(1, 2))


def test_nor_is_the_rank_that_it_needs_of_a_state_whose_rank_changes():
    model = parse(f"""(float[n] x) => (y) <{SCALARS}, {zeros("start", 1, 1)}> {{
      count = Size (x)
      y = Loop (count, go, start) <body = b (int64 i, bool c, float[] old) => (on, new) {{
        on = Identity (c)  turned = Transpose <perm = [1, 0]> (old)  new = ReduceSum <keepdims = 0> (start)
      }}>
    }}""")
    assert is_proved(model, n=(1, 1)) and is_refuted(model, n=(1, 2))


@pytest.mark.parametrize("mode", ["reflect", "edge"])
def test_an_empty_tensor_needs_nothing_to_mirror_or_repeat(mode):
    model = parse(f'(float[a,b] x) => (y) <int64[4] pads = {{0, -2, 0, 3}}> {{ y = Pad <mode = "{mode}"> (x, pads) }}')
    report = check(model)
    x = np.zeros((0, 2), np.float32)
    assert run(model, {"x": x})[0].shape == shape_at(report, x=x) == (0, 3)
    assert report.compile().run({"x": x})["y"].shape == (0, 3)
    assert not check(model, shapes={"x": (1, 2)}).ok and not check(model, shapes={"x": (0, 0)}).ok

"""What a branch needs, and what that makes of the verdicts."""

from accounting import LISTS, SCALARS, assumptions, is_proved, is_refuted, provisos, shape_at
from text_models import conditions, parse, zeros

from shapecheck import check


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


def test_what_a_branch_on_a_flag_assumes_refutes_no_range():
    model = parse(f"""(float[n] x, bool flag) => (y) <{LISTS}, int64[1] rest = {{-1}}> {{
      y = If (flag) <then_branch = t () => (a) {{ a = Unsqueeze (x, first) }}, else_branch = e () => (b) {{
        count = Shape (x)  rows = Sub (count, second)  target = Concat <axis = 0> (rows, rest)  b = Reshape (x, target)
      }}>
    }}""")
    assert is_proved(model, n=(1, 2)) and is_refuted(model, n=(1, 3))


def test_the_bounds_of_a_result_do_not_hide_what_a_branch_requires_for_it():
    model = parse("""(float[n] x, bool c) => (y) <int64[1] one = {1}, int64 seven = {7}, bool yes = {1}> {
      count = Shape (x)  times = Mod (count, seven)  tiled = Tile (x, times)
      y = If (yes) <then_branch = a () => (at) { top, at = TopK (tiled, one) },
                    else_branch = b () => (q) { q = Identity (one) }>
    }""")
    assert is_proved(model, n=(1, 6)) and is_refuted(model, n=(1, 7))


def test_a_size_does_not_divide_by_what_is_zero_in_the_other_branch():
    model = parse("""(float[m] x) => (y) <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 six = {6},
                                          int64 eight = {8}> {
      count = Size (x)  long = GreaterOrEqual (count, eight)
      y = If (long) <
        then_branch = a () => (p) { half = Div (count, two)  end = Div (six, half)  p = Range (zero, end, one) },
        else_branch = b () => (q) { q = Range (zero, two, one) }>
    }""")
    assert [check(model).preflight({"x": (m,)})["y"].shape for m in (1, 7, 8, 14)] == [(2,), (2,), (1,), (0,)]

"""Bounds on indices and divisors, and sizes that no formula states."""

import numpy as np
import pytest
from accounting import LISTS, SCALARS, is_proved, is_refuted, provisos, shape_at
from text_models import conditions, parse, run, zeros

from shapecheck import ShapeError, check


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


def test_a_requirement_with_many_residues_stays_a_formula():
    model = parse(f"""(float[n] x) => (y) <{zeros("table", 3)}, int64 factor = {{12000}}> {{
      count = Size (x)  scaled = Mul (count, factor)  narrow = Cast <to = 4> (scaled)  wide = Cast <to = 7> (narrow)
      i = Div (wide, factor)  y = Gather (table, i)
    }}""")
    report = check(model)
    assert 0 < len(" and ".join(conditions(report))) < 200
    assert is_proved(model, n=(0, 2)) and is_refuted(model, n=(0, 3))


@pytest.mark.parametrize("mode", ["reflect", "edge"])
def test_an_empty_tensor_needs_nothing_to_mirror_or_repeat(mode):
    model = parse(f'(float[a,b] x) => (y) <int64[4] pads = {{0, -2, 0, 3}}> {{ y = Pad <mode = "{mode}"> (x, pads) }}')
    report = check(model)
    x = np.zeros((0, 2), np.float32)
    assert run(model, {"x": x})[0].shape == shape_at(report, x=x) == (0, 3)
    assert report.compile().run({"x": x})["y"].shape == (0, 3)
    assert not check(model, shapes={"x": (1, 2)}).ok and not check(model, shapes={"x": (0, 0)}).ok

"""Sizes are accepted only where some data meets all provisos together."""

import numpy as np
import pytest
from text_models import codes, parse, run, zeros

from shapecheck import ShapeError, check
from shapecheck.contract.preflight import Preflight

NUMBERS = "int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}"


def accepted(model, shapes_at, sizes):
    """By `--shape`, with which pre-flight on shapes and `--supports` have to agree."""
    report, found = check(model), [n for n in sizes if check(model, shapes=shapes_at(n)).ok]
    for n in sizes:
        assert bool(check(model, supports={"n": (n, n)}).supported) <= (n in found)
        if n in found:
            report.preflight(shapes_at(n))
        else:
            with pytest.raises(ShapeError):
                report.preflight(shapes_at(n))
    return found


def test_indices_that_are_out_of_range_whatever_the_flag():
    model = parse(f"""(float[n] x, bool flag) => (y) <{NUMBERS}, {zeros("table", 100)}> {{
      count = Size (x)  up = Range (zero, count, one)  shifted = Add (up, one)
      places = If (flag) <then_branch = t () => (a) {{ a = Mul (up, up) }},
                          else_branch = e () => (b) {{ b = Abs (shifted) }}>
      [lookup] y = Gather (table, places)
    }}""")
    assert accepted(model, lambda n: {"x": (n,), "flag": ()}, [10, 99, 100]) == [10, 99]
    (error,) = check(model, dims={"n": 100}).errors
    assert (error.code, error.node) == ("unmet-requirement", "lookup")
    assert error.message == "no data runs at these sizes: every value of 'flag' fails"


def test_a_mask_that_has_to_be_neither_full_nor_a_prefix():
    """The mask's ones must be as many as its zeros, and the first a zero."""
    model = parse(f"""(bool[n] mask) => (y, z) <{NUMBERS}, {zeros("table", 1)}> {{
      ones = Cast <to = 7> (mask)  count = ReduceSum <keepdims = 0> (ones)  twice = Mul (count, two)  size = Size (mask)
      gap = Sub (twice, size)  distance = Abs (gap)  y = Gather (table, distance)
      first = Gather (ones, zero)  z = Gather (table, first)
    }}""")
    assert run(model, {"mask": np.array([False, True])}) is not None
    assert accepted(model, lambda n: {"mask": (n,)}, range(1, 6)) == [2, 4]
    assert codes(check(model, supports={"n": (2, 4)})) == ["unsupported-range"]


def test_a_count_is_tried_at_each_value_where_the_mask_is_too_long_for_that():
    model = parse(f"""(bool[n] mask) => (y) <{NUMBERS}, {zeros("table", 1)}> {{
      found = NonZero (mask)  count = Size (found)  square = Mul (count, count)  size = Size (mask)
      gap = Sub (square, size)  distance = Abs (gap)  y = Gather (table, distance)
    }}""")
    assert accepted(model, lambda n: {"mask": (n,)}, [99, 100, 101, 121]) == [100, 121]


def test_what_only_the_run_decides_keeps_no_request_from_the_generated_check(monkeypatch):
    model = parse(f"""(float[n,2000] x) => (y) <{zeros("w", 2000)}, int64[2] pairs = {{-1, 2}}> {{
      scores = MatMul (x, w)  found = NonZero (scores)  y = Reshape (found, pairs)
    }}""")
    preflight, request = check(model).preflight, {"x": np.zeros((3, 2000), np.float32)}
    preflight(request)  # the first of its element type
    monkeypatch.delattr(Preflight, "__call__")
    assert preflight(request)["y"].shape == preflight({"x": (7, 2000)})["y"].shape == (None, 2)


def test_two_lookups_that_no_index_serves_at_once():
    model = parse(f"""(int64[b] ids, float[n] x) => (y, z) <int64 ten = {{10}}, {zeros("table", 2)}> {{
      y = Gather (table, ids)  far = Add (ids, ten)  z = Gather (x, far)
    }}""")
    assert accepted(model, lambda n: {"ids": (20,), "x": (n,)}, range(7, 11)) == [9, 10]

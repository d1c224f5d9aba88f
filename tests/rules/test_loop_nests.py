"""Loops inside loops, past the depth at which their solves have a budget of their own."""

import pytest
from text_models import parse

from shapecheck import ShapeError, check


def nest(levels, copies):
    """Each loop takes two turns. The innermost halves the state; the next joins `copies` of that and the input."""
    inner = f"""
      size = Shape (s{levels}) half = Div (size, two) halves = Concat <axis = 0> (half, half)
      r{levels}, rest = Split (s{levels}, halves)"""
    for i in reversed(range(levels)):
        parts = f"r{i + 1}, " * copies + "s0" if i == levels - 2 else f"r{i + 1}"
        inner = f"""r{i} = Loop (two, yes, s{i}) <body = b{i} (i{i}, go{i}, s{i + 1}) => (go{i}, next{i}) {{
          {inner} next{i} = Concat <axis = 0> ({parts}) }}>"""
    return parse(f"(float[n] s0) => (r0) <int64 two = {{2}}, bool yes = {{1}}> {{ {inner} }}")


def test_a_request_is_followed_through_every_turn():
    report = check(nest(6, copies=2))  # 32 times, the size is halved and n is added
    assert report.preflight({"s0": (2**33,)})["r0"].shape == (2**34 - 2,)
    with pytest.raises(ShapeError, match="Split"):
        report.preflight({"s0": (2**32,)})


def test_a_nest_too_long_to_follow_is_unchecked():
    short, long = [check(nest(levels, copies=4), dims={"n": 4}) for levels in (5, 14)]
    assert short.ok and not short.unchecked
    assert long.ok and long.unchecked

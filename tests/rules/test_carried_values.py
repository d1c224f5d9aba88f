"""Sizes stay exact through whatever an exporter computes them with. Each case is held against ONNX Runtime."""

import numpy as np
import pytest
from text_models import parse, run

from shapecheck import check
from shapecheck.symbolic import Evaluator, parse_formula, to_text

PREAMBLE = """
  n = Shape (x)  m = Shape (z)  f = Cast <to = 1> (n)  g = Cast <to = 1> (m)  pair = Concat <axis = 0> (n, m)
  square = Constant <value = int64[2] {2, 2}> ()  flat = Constant <value = int64[1] {-1}> ()
  both = Concat <axis = 0> (pair, two, n)  grid = Reshape (both, square)
"""
CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, float[1] half = {0.5},
  float[1] third = {0.3}, float[1] five = {5}, float low = {2}, float high = {6.5}, int64[1] end = {2147483647}"""

# Each gives `k`, whose elements become sizes.
FLOATS = {
    "reciprocal": "r = Reciprocal (g)  p = Mul (f, five)  v = Mul (p, r)",
    "least ratio": "a = Div (five, f)  b = Div (g, five)  c = Min (a, b)  v = Mul (c, f)",
    "greatest ratio": "a = Mul (f, third)  v = Max (a, half, g)",
    "clip": "a = Mul (f, half)  v = Clip (a, low, high)",
    "clip below": 'a = Sub (f, g)  v = Clip (a, low, "")',
    "round halves": "a = Mul (f, half)  v = Round (a)",
    "round": "a = Div (f, g)  v = Round (a)",
    "abs": "a = Mul (f, third)  b = Sub (a, g)  v = Abs (b)",
    "relu": "a = Mul (f, third)  b = Sub (g, a)  v = Relu (b)",
    "compare and choose": "a = Mul (f, half)  c = Less (a, g)  v = Where (c, a, five)",
    "equal": "a = Mul (f, half)  c = Equal (a, g)  v = Cast <to = 1> (c)",
    "sign": "a = Mul (f, half)  b = Sub (a, g)  c = Sign (b)  v = Add (c, five)",
    "square": "e = Constant <value = float {2}> ()  a = Mul (f, half)  v = Pow (a, e)",
    "reduce": "a = Cast <to = 1> (pair)  b = Mul (a, third)  v = ReduceMax (b)",
    "half precision": "a = Cast <to = 10> (n)  b = Cast <to = 10> (m)  v = Add (a, b)",
}
INTEGERS = {
    "shift": """a = Cast <to = 13> (n)  b = Cast <to = 13> (two)
      c = BitShift <direction = "RIGHT"> (a, b)  k = Cast <to = 7> (c)""",
    "mask": "k = BitwiseAnd (n, three)",
    "narrow type": "a = Mul (n, m)  b = Mul (a, a)  c = Cast <to = 2> (b)  k = Cast <to = 7> (c)",
    "one hot": "v = Concat <axis = 0> (m, n)  h = OneHot (one, two, v)  k = Reshape (h, flat)",
    "pad": "p = Concat <axis = 0> (one, zero)  k = Pad (pair, p, m)",
    "reflect": 'p = Concat <axis = 0> (one, zero)  k = Pad <mode = "reflect"> (pair, p)',
    "tile": "k = Tile (pair, two)",
    "triangle": "t = Trilu (grid)  k = Reshape (t, flat)",
    "rows": "k = ReduceSum <keepdims = 0> (grid, one)",
    "columns": "k = ReduceMax <keepdims = 0> (grid, zero)",
    "elements": "i = Concat <axis = 0> (one, zero)  k = GatherElements (pair, i)",
    "tuples": "i = Constant <value = int64[2, 2] {0, 1, 1, 1}> ()  k = GatherND (grid, i)",
    "scatter": "i = Constant <value = int64[1, 2] {1, 0}> ()  t = ScatterND (grid, i, m)  k = Reshape (t, flat)",
    "reverse": "l = Concat <axis = 0> (two, one)  t = ReverseSequence (grid, l)  k = Reshape (t, flat)",
    "compress": "c = Constant <value = bool[4] {0, 1, 0, 1}> ()  k = Compress (both, c)",
}
CASES = INTEGERS | {name: f"{nodes}  k = Cast <to = 7> (v)" for name, nodes in FLOATS.items()}
CASES = {name: f"{nodes}  y = ConstantOfShape (k)" for name, nodes in CASES.items()}
CASES["fractional range"] = "a = Squeeze (f)  b = Squeeze (third)  y = Range (low, a, b)"
CASES["crop or keep"] = """c = Mod (m, three)  p = Concat <axis = 0> (zero, c)  wide = Pad (x, p)
  none = Equal (c, zero)  some = Not (none)  a = Cast <to = 7> (none)  b = Cast <to = 7> (some)
  far = Mul (a, end)  back = Mul (b, c)  stop = Sub (far, back)  y = Slice (wide, zero, stop)"""


def model(name):
    return parse(f"(float[N] x, float[M] z) => (float[] y) <{CONSTANTS}> {{ {PREAMBLE} {CASES[name]} }}", 21)


@pytest.mark.parametrize("name", CASES)
def test_the_size_is_a_formula_in_the_inputs(name):
    report = check(model(name))
    shape, symbols = report.typed.facts["y"].shape, report.typed.symbols
    assert report.ok and not report.unchecked and not report.provisos
    assert [parse_formula(to_text(dim), symbols.find) for dim in shape] == list(shape)
    for n, m in [(1, 1), (1, 2), (3, 2), (4, 2), (5, 3), (7, 1), (10, 4), (15, 6)]:
        (y,) = run(model(name), {"x": np.zeros(n, "f"), "z": np.zeros(m, "f")})
        assert tuple(map(Evaluator({symbols.find("N"): n, symbols.find("M"): m}), shape)) == y.shape
        public = [dim if isinstance(dim, int) else dim.subs({"N": n, "M": m}) for dim in report.types["y"].shape]
        assert tuple(public) == y.shape


def test_a_crop_with_a_sentinel_undoes_its_padding():
    assert str(check(model("crop or keep")).types["y"]) == "float32[N]"

"""Small graphs in the shape that exporters and their mutants take."""

import numpy as np
import pytest
from text_models import conditions, parse, zeros

from shapecheck import check
from shapecheck.analysis.verification import verify
from shapecheck.symbolic.integer_sets import IntegerSet
from shapecheck.symbolic.remainders import Remainders


def assert_verified(report):
    result = verify(report.typed)
    assert result.ok and not result.unresolved, result


def test_nonzero_of_ones_counts_from_zero():
    """This is how torch writes `arange` for `as_strided`, and in old opsets."""
    report = check(
        parse(f"""(float[n] x) => (float[?,?] y) <{zeros("table", 40, 2)}, int64[1] first = {{0}}> {{
          length = Shape (x)
          ones = ConstantOfShape <value = int64[1] {{1}}> (length)
          where = NonZero (ones)
          positions = Squeeze (where, first)
          y = Gather (table, positions)
        }}""")
    )
    assert (str(report.types["y"]), conditions(report)) == ("float32[n, 2]", ["n <= 40"])
    assert_verified(report)


@pytest.mark.parametrize(("columns", "runs"), [("0, 4", True), ("-1, 4", False), ("0, 5", False)])
def test_columns_of_a_table_count_from_the_left_only(columns, runs):
    text = f"(float[n,5] x) => (y) <int64[2] at = {{{columns}}}> {{ y = ai.onnx.ml.ArrayFeatureExtractor (x, at) }}"
    model = parse(text)
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    report = check(model)
    assert report.ok == runs == verify(report.typed, 1).ok


@pytest.mark.parametrize(("before", "after", "least"), [(6, 0, 7), (1, 3, 4), (-1, 2, 4)])
def test_a_reflection_needs_more_than_it_pads(before, after, least):
    """This is the shortest input that a centred STFT or a neural codec takes."""
    text = f'(float[n] x) => (y) <int64[2] pads = {{{before}, {after}}}> {{ y = Pad <mode = "reflect"> (x, pads) }}'
    assert conditions(check(parse(text))) == [f"n >= {least}"]
    assert_verified(check(parse(text)))
    assert not verify(check(parse(text), dims={"n": least - 1}).typed, 1).ok


def test_a_size_divided_by_zero_is_an_error():
    report = check(parse("(float[n] x) => (y) <int64 zero = {0}> { size = Size (x)  y = Div (size, zero) }"))
    assert "a divisor (0) that is not 0" in report.errors[0].message


@pytest.mark.parametrize("keepdims", [-1, 2])
@pytest.mark.parametrize("node", ["ReduceMean <{}> (x, axes)", "ReduceSum <{}> (x)", "ArgMax <{}> (x)"])
def test_only_a_keepdims_of_one_keeps_the_axes(node, keepdims):
    text = f"(float[n,3] x) => (y) <int64[1] axes = {{1}}> {{ y = {node.format(f'keepdims = {keepdims}')} }}"
    assert_verified(check(parse(text)))


@pytest.mark.parametrize("edges", [(0, 1), (6, 7), (2, 3, 4, 5), (1, 7)])
def test_nearest_sizes_that_a_stride_allows(edges):
    allowed = IntegerSet.between(-9, 20, Remainders(7, edges)) | IntegerSet.between(40, 60, Remainders(3, (1, 2)))
    members = [x for x in range(-30, 90) if x in allowed]
    for x in range(-30, 90):
        below, above = [m for m in members if m <= x], [m for m in members if m >= x]
        assert allowed.around(x) == (max(below, default=None), min(above, default=None))


@pytest.mark.parametrize("end", [2**31 - 2, 10**9])
def test_an_end_that_is_nearly_the_greatest_integer_is_open(end):
    """tf2onnx adds the greatest int32 to a size of -1."""
    report = check(
        parse(f"(float[n] x) => (y) <int32[1] start = {{0}}, int32[1] end = {{{end}}}> {{ y = Slice (x, start, end) }}")
    )
    assert str(report.types["y"]) == "float32[n]"
    assert f"n <= {end}" in map(str, report.assumptions)
    assert report.preflight({"x": (end + 1,)})["y"].shape == (end,)
    assert_verified(report)


def test_a_position_table_has_its_limit_through_the_wrapping_of_negative_indices():
    text = """(float[n] x) => (y) <float[4] table = {0, 0, 0, 0}, int64 zero = {0}, int64 one = {1}, int64 four = {4},
                                   float nought = {0}> {
        count = Size (x)  i = Range (zero, count, one)  f = Cast <to = 1> (i)
        negative = Less (f, nought)  other = Not (negative)
        a = Cast <to = 7> (negative)  b = Cast <to = 7> (other)
        wrapped = Add (i, four)  p = Mul (a, wrapped)  q = Mul (i, b)  at = Add (p, q)
        y = Gather (table, at)
    }"""
    assert check(parse(text), supports={"n": (1, 4)}).ok
    assert not check(parse(text), supports={"n": (1, 5)}).ok


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_transposed_convolution_of_nothing_gives_its_bias(backend):
    text = """(float[1,1,n] x) => (y) <float[1,1,4] w = {1, 1, 1, 1}, float[1] b = {3}> {
        y = ConvTranspose <strides = [2]> (x, w, b) }"""
    assert check(parse(text), dims={"n": 0}).ok
    (y,) = check(parse(text)).compile(backend).run({"x": np.zeros((1, 1, 0), np.float32)}).values()
    assert y.tolist() == [[[3, 3]]]

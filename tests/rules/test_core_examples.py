"""TopK, Expand, Xor and GlobalAveragePool, case by case."""

import pytest
from text_models import conditions

from examples import error_of, outputs, solved

TOP_K = "(float[a,b,c] x{inputs}) => (values, indices) {constants} {{ {nodes} values, indices = TopK {call} }}"


def top_k(call, inputs="", constants="", nodes=""):
    return TOP_K.format(call=call, inputs=inputs, constants=constants, nodes=nodes)


@pytest.mark.parametrize(
    ("attributes", "dims", "required"),
    [
        ("", "a, b, 3", "c >= 3"),
        ("<axis = 0>", "3, b, c", "a >= 3"),
        ("<axis = 1>", "a, 3, c", "b >= 3"),
        ("<axis = -2>", "a, 3, c", "b >= 3"),
    ],
)
def test_top_k_with_a_constant_k_on_any_axis(attributes, dims, required):
    report = solved(top_k(f"{attributes} (x, k)", constants="<int64[1] k = {3}>"))
    assert outputs(report) == f"float32[{dims}]; int64[{dims}]"
    assert conditions(report) == [required]


def test_top_k_with_k_as_an_attribute():
    report = solved(top_k("<k = 2, axis = 1> (x)"), opset=9)
    assert outputs(report) == "float32[a, 2, c]; int64[a, 2, c]"
    assert conditions(report) == ["b >= 2"]


def test_top_k_with_k_as_a_formula():
    nodes = "size = Shape <start = 2> (x) k = Div (size, two)"
    report = solved(top_k("(x, k)", constants="<int64[1] two = {2}>", nodes=nodes))
    assert outputs(report) == "float32[a, b, c // 2]; int64[a, b, c // 2]"
    assert conditions(report) == []


def test_top_k_with_a_runtime_k_has_one_bounded_symbol():
    report = solved(top_k("(x, k)", inputs=", int64[1] k"))
    assert outputs(report) == "float32[a, b, k]; int64[a, b, k]"
    k, size = report.typed.facts["values"].shape[2], report.typed.facts["x"].shape[2]
    known = report.typed.graph.known()
    assert not k.is_input
    assert known.decide(k >= 0) and known.decide(k <= size)


@pytest.mark.parametrize(
    ("k", "call", "code"),
    [
        ("int64[1] k = {5}", "(x, k)", "shape-mismatch"),
        ("int64[1] k = {-1}", "(x, k)", "shape-mismatch"),
        ("int64[2] k = {1, 1}", "(x, k)", "shape-mismatch"),
        ("int32[1] k = {1}", "(x, k)", "dtype-mismatch"),
        ("int64[1] k = {1}", "<axis = 2> (x, k)", "bad-attribute"),
    ],
)
def test_top_k_refuses(k, call, code):
    assert error_of(f"(float[a,4] x) => (v, i) <{k}> {{ v, i = TopK {call} }}").code == code


@pytest.mark.parametrize(
    ("dims", "target", "expected"),
    [
        ("3,1", "2, 1, 6", "2, 3, 6"),
        ("n,4", "1, 1", "n, 4"),
        ("n,3,1", "5", "n, 3, 5"),
        ("n,1", "1, 0", "n, 0"),
        ("n,0", "1, 1", "n, 0"),
    ],
)
def test_expand_to_a_constant_broadcasts_both_ways(dims, target, expected):
    shape = f"int64[{target.count(',') + 1}] shape = {{{target}}}"
    report = solved(f"(float[{dims}] x) => (y) <{shape}> {{ y = Expand (x, shape) }}")
    assert outputs(report) == f"float32[{expected}]"
    assert conditions(report) == []


def test_expand_to_a_computed_target():
    report = solved("(float[n,1] x, float[b,m,k] like) => (y) { shape = Shape (like) y = Expand (x, shape) }")
    assert outputs(report) == "float32[b, max(m, n), k]"
    assert conditions(report) == ["m == 1 or n == 1 or m == n"]


def test_expand_to_a_target_known_only_by_its_length():
    report = solved("(float[3,1] x, int64[3] shape) => (y) { y = Expand (x, shape) }")
    first, second, third = report.typed.facts["y"].shape
    assert second == 3
    assert first is not third and not first.is_input and not third.is_input


@pytest.mark.parametrize(
    ("size", "code"), [(2, "broadcast-mismatch"), (0, "broadcast-mismatch"), (-1, "shape-mismatch")]
)
def test_expand_refuses(size, code):
    assert error_of(f"(float[3] x) => (y) <int64[1] shape = {{{size}}}> {{ y = Expand (x, shape) }}").code == code


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [("[n,1,4]", "[m,1]", "n, m, 4"), ("[4]", "[n,4]", "n, 4"), ("", "[n,4]", "n, 4"), ("[n]", "", "n"), ("", "", "")],
)
def test_xor_broadcasts(a, b, expected):
    assert outputs(solved(f"(bool{a} a, bool{b} b) => (y) {{ y = Xor (a, b) }}")) == f"bool[{expected}]"


@pytest.mark.parametrize(
    ("a", "b", "code"),
    [
        ("int32[2]", "int32[2]", "dtype-mismatch"),
        ("bool", "float", "dtype-mismatch"),
        ("bool[2]", "bool[3]", "broadcast-mismatch"),
    ],
)
def test_xor_refuses(a, b, code):
    assert error_of(f"({a} a, {b} b) => (y) {{ y = Xor (a, b) }}").code == code


@pytest.mark.parametrize("spatial", [1, 2, 3, 4])
def test_global_average_pool_of_any_rank_from_three(spatial):
    report = solved(f"(float[n,c,{','.join('defg'[:spatial])}] x) => (y) {{ y = GlobalAveragePool (x) }}")
    assert outputs(report) == f"float32[n, c{', 1' * spatial}]"


def test_global_average_pool_needs_a_spatial_axis():
    assert error_of("(float[n,c] x) => (y) { y = GlobalAveragePool (x) }").code == "rank-mismatch"


def test_global_average_pool_gives_its_input_a_rank_and_channels():
    report = solved("(float[n,c,h,w] x) => (y) { y = GlobalAveragePool (x) }", shapes={"y": [2, 8, 1, 1]})
    assert conditions(report) == ["n == 2", "c == 8"]

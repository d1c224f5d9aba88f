"""Formulas and requirements that random nodes cannot pin down, and the operators that ONNX Runtime lacks."""

import pytest
from text_models import codes, conditions

from examples import error_of, outputs, solved
from shapecheck.symbolic import substitute

# opset, inputs, constants, node, output types, requirements
SOLVED = [
    (29, "float[b,k,m] a, float[4,5] w", "", "y = Gemm <transA = 1> (a, w)", "float32[b, m, 5]", ["k == 4"]),
    (29, "float[4] a, float[5,4] w", "", "y = Gemm <transB = 1> (a, w)", "float32[5]", []),
    (18, "", "float a = {-0.1}, float b = {0.3}, float c = {0.1}", "y = Range (a, b, c)", "float32[5]", []),
    (18, "float[1] x", "", "y, z = Split <num_outputs = 2> (x)", "float32[1]; float32[0]", []),
    (18, "float[n] x", "int64[2] p = {-2, 1}", 'y = Pad <mode = "edge"> (x, p)', "float32[n - 1]", ["n >= 3"]),
    (18, "float[a,b,c] x, int64[n,k] i, float[n,c] u", "", "y = ScatterND (x, i, u)", "float32[a, b, c]", ["k == 2"]),
    (
        18,
        "float[b,i,j] p, float[8,k] q",
        "",
        'y = Einsum <equation = "...Aj,jb"> (p, q)',
        "float32[b, i, k]",
        ["j == 8 or j == 1"],
    ),
    (
        18,
        "float[n,c,h,w] x",
        "",
        "y = DepthToSpace <blocksize = 2> (x)",
        "float32[n, c // 4, 2 * h, 2 * w]",
        ["c % 4 == 0"],
    ),
    (
        18,
        "float[b,n] x",
        "int64 hop = {160}, int64 size = {400}",
        'y = STFT (x, hop, "", size)',
        "float32[b, (n - 240) // 160, 201, 2]",
        ["n >= 400"],
    ),
    (20, "float[b,n,2] x", "", "y = DFT <inverse = 1, onesided = 1> (x)", "float32[b, 2 * n - 2, 1]", ["n >= 2"]),
    (18, "float[n,3] x", "", "y, z = Unique <axis = 0> (x)", "float32[unique, 3]; int64[unique]", []),
    (18, "float[n,3] x", "bool[3] c = {1, 0, 1}", "y = Compress <axis = 1> (x, c)", "float32[n, 2]", []),
    (18, "int64[n] x, float[2] v", "float depth = {4.5}", "y = OneHot <axis = 0> (x, depth, v)", "float32[4, n]", []),
    (
        18,
        "float[b,t,3] x, float[1,8,3] w, float[1,8,2] r",
        "",
        "y, z = LSTM <layout = 1> (x, w, r)",
        "float32[b, t, 1, 2]; float32[b, 1, 2]",
        [],
    ),
    (
        24,
        "float[b,s,32] q, float[b,s,16] k, float[b,2,past,8] c",
        "",
        'y, z = Attention <q_num_heads = 4, kv_num_heads = 2> (q, k, k, "", c, c)',
        "float32[b, s, 32]; float32[b, 2, past + s, 8]",
        [],
    ),
    (
        29,
        "float[b,t,8] q, float[b,t,12] v",
        "",
        'y, z = LinearAttention <q_num_heads = 2, kv_num_heads = 2, v_num_heads = 4, update_rule = "linear"> (q, q, v)',
        "float32[b, t, 12]; float32[b, 4, 4, 3]",
        [],
    ),
    (
        29,
        "float[b,6,t] x, float[6,1,4] w",
        "",
        "y, z = CausalConvWithState <dilation = 2> (x, w)",
        "float32[b, 6, t]; float32[b, 6, 6]",
        [],
    ),
    (
        29,
        "float[m,k] x, float[8,4,5] w, int64[m,2] i",
        "",
        "y = GroupedMatMul (x, w, i)",
        "float32[m, 2, 5]",
        ["k == 4"],
    ),
    (29, "uint8[m,n] x", "", "y = Pack <radix = 3, group_size = 5> (x)", "uint8[m, (n + 4) // 5]", []),
    (29, "uint32[m,n] x", "int64 count = {7}", "y = Unpack <bits = 5> (x, count)", "uint8[m, 7]", ["n == 2"]),
]

# opset, inputs, constants, node, code
REFUSED = [
    (18, "float[2,3,4] a, float[4,5] w", "", "y = Gemm (a, w)", "rank-mismatch"),
    (18, "float[5] x", "", "y, z, u, v = Split <num_outputs = 4> (x)", "shape-mismatch"),
    (18, "float[3] x", "int64[1] size = {0}", 'y = Resize (x, "", "", size)', "shape-mismatch"),
    (18, "float[2,3] x", "", 'y = Einsum <equation = "ii"> (x)', "shape-mismatch"),
    (18, "float[2,3] x", "", 'y = Einsum <equation = "ij->k"> (x)', "bad-attribute"),
    (18, "float[2,3] x", "", 'y = Einsum <equation = "i.j"> (x)', "bad-attribute"),
    (18, "float[n,8] x, float[6] scale", "", "y = LayerNormalization (x, scale)", "broadcast-mismatch"),
    (21, "float[n,6,h] x, float[6] p", "", "y = GroupNormalization <num_groups = 4> (x, p, p)", "shape-mismatch"),
    (20, "float[b,n,2] x", "", "y = DFT <onesided = 1> (x)", "shape-mismatch"),
    (23, "float[b,3,s,8] q, float[b,2,s,8] k", "", "y = Attention (q, k, k)", "shape-mismatch"),
    (18, "float[1,1,2] x, float[1,1,1] w", "", "y = ConvTranspose <output_shape = [5]> (x, w)", "shape-mismatch"),
    (
        18,
        "float[1,2,2] x, int64[1,2,2] i",
        "int64[3] to = {1, 3, 4}",
        "y = MaxUnpool <kernel_shape = [2]> (x, i, to)",
        "shape-mismatch",
    ),
    (18, "float[2,3] a, float[1,2,3] b", "", 'y = Einsum <equation = "...i,...i"> (a, b)', "rank-mismatch"),
    (26, "float[n] x", "", "y = BitCast <to = 7> (x)", "dtype-mismatch"),
    (28, "float[n,2] a, float[n,1] b", "", "y = SwiGLU (a, b)", "shape-mismatch"),
    (29, "uint8[35] x", "", 'y = DequantizePacked <format = "gguf:q4_0", shape = [2, 32]> (x)', "shape-mismatch"),
    (18, "float[n,3] x", "", "y = ai.onnx.ml.LinearRegressor <coefficients = [1.0, 2.0]> (x)", "shape-mismatch"),
    (
        18,
        "float[t] x",
        "",
        'y = Scan <num_scan_inputs = 2, body = b (p, q) => (r) { r = Neg (q) }> ("", x)',
        "bad-arity",
    ),
]


def one_node(inputs, constants, node):
    return f"({inputs}) => ({node.partition('=')[0]}) <{constants}> {{ {node} }}"


@pytest.mark.parametrize(("opset", "inputs", "constants", "node", "expected", "required"), SOLVED)
def test_types_and_requirements(opset, inputs, constants, node, expected, required):
    report = solved(one_node(inputs, constants, node), opset)
    assert (outputs(report), conditions(report)) == (expected, required)


@pytest.mark.parametrize(("opset", "inputs", "constants", "node", "code"), REFUSED)
def test_refusals(opset, inputs, constants, node, code):
    assert error_of(one_node(inputs, constants, node), opset).code == code


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ('y = MaxPool <kernel_shape = [1], strides = [2], auto_pad = "SAME_UPPER"> (x)', "float32[1, 1, 2]"),
        ("y = SplitToSequence <axis = 2, keepdims = 0> (x, two)", "sequence(float32[1, 1, 2], length 2)"),
    ],
)
def test_the_spec_decides_and_a_departure_from_it_is_a_warning(node, expected):
    report = solved(one_node("float[1,1,4] x", "int64 two = {2}", node))
    assert (outputs(report), codes(report)) == (expected, ["runtime-differs"])


def test_an_output_gives_the_input_of_depth_to_space():
    report = solved("(float[] x) => (y) { y = DepthToSpace <blocksize = 2> (x) }", shapes={"y": [1, 3, 4, 6]})
    assert str(report.types["x"]) == "float32[1, 12, 2, 3]"


def test_a_computed_zero_beside_minus_one_copies_the_size():
    model = """(float[n] x) => (y) <int64[1] three = {3}, int64[1] rest = {-1}> {
      size = Shape (x) rows = Div (size, three) target = Concat <axis = 0> (rows, rest) y = Reshape (x, target)
    }"""
    assert "n >= 3" in map(str, solved(model).assumptions)
    assert "n >= 3" not in conditions(solved(model))
    assert outputs(solved(model, dims={"n": 2})) == "float32[2, 1]"


def test_an_axis_that_is_a_formula_must_exist():
    report = solved("(float[a,b] x, float[n] z) => (y) { axis = Size (z) y = CumSum (x, axis) }")
    assert conditions(report) == ["n <= 1"]


def test_a_remainder_in_a_target_is_not_assumed_to_be_positive():
    model = """(float[n] x) => (y) <int64[1] two = {2}, int64[1] rest = {-1}> {
      size = Shape (x) rows = Mod (size, two) target = Concat <axis = 0> (rows, rest) y = Reshape (x, target)
    }"""
    report = solved(model)
    (n,) = report.typed.facts["x"].shape
    assert [[substitute(dim, {n: size}) for dim in report.typed.facts["y"].shape] for size in (4, 5)] == [
        [4, 1],
        [1, 5],
    ]


def test_tensors_compressed_by_one_mask_have_one_length():
    nodes = "y = Compress <axis = 0> (x, mask) z = Compress <axis = 0> (scores, mask)"
    report = solved(f"(float[n,4] x, float[n] scores, bool[n] mask) => (y, z) {{ {nodes} }}")
    assert outputs(report) == "float32[kept, 4]; float32[kept]"

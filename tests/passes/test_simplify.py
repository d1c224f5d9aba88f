"""What `simplify` makes of each form. Every result runs and fails where its original does, with the same outputs."""

import itertools
import re
import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest

import shapecheck
from shapecheck.graph.traversal import all_nodes

LEVEL = onnxruntime.GraphOptimizationLevel


def parsed(text, opset=18, **weights):
    """A keyword is a random weight of that shape."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]>{text}')
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.uniform(0.5, 2, shape).astype("f"), name))
    return model


def outcomes(model, requests, level=LEVEL.ORT_DISABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads, options.log_severity_level = level, 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for feeds in requests:
        try:
            yield session.run(None, feeds)
        except Exception:
            yield None


def requests_for(model):
    """Each named size from 0 to 4."""
    shapes = {x.name: [d.dim_param or d.dim_value for d in x.type.tensor_type.shape.dim] for x in model.graph.input}
    names = sorted({dim for shape in shapes.values() for dim in shape if isinstance(dim, str)})
    random = np.random.default_rng(0)
    for point in itertools.product(range(5), repeat=len(names)):
        sizes = dict(zip(names, point))
        yield {x: random.normal(0, 2, [sizes.get(d, d) for d in shape]).astype("f") for x, shape in shapes.items()}


def simplified(model):
    written, requests = shapecheck.check(model).simplify().to_onnx(), list(requests_for(model))
    onnx.checker.check_model(written, full_check=True)
    expected = list(outcomes(model, requests))
    assert any(expected)
    for level in LEVEL.ORT_DISABLE_ALL, LEVEL.ORT_ENABLE_ALL:
        for found, wanted, before in zip(
            outcomes(written, requests, level), expected, outcomes(model, requests, level)
        ):
            if (before is None) == (wanted is None) and (wanted or level == LEVEL.ORT_DISABLE_ALL):
                assert (found is None) == (wanted is None)
                for a, b in zip(found or (), before or (), strict=True):
                    np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4, strict=True)
    return written


def ops(model):
    return " ".join(node.op_type for node in all_nodes(model.graph.node))


def graph(inputs, body):
    """In the body, `[1, 2]` after a comma or parenthesis is an int64 vector, and `1.5` a float."""
    constants = {}

    def named(match):
        kind = f"int64[{match[0].count(',') + 1}]" if match[0].startswith("[") else "float"
        name = f"c{len(constants)}"
        constants[name] = f"{kind} {name} = {{{match[0].strip('[]')}}}"
        return name

    text = re.sub(r"\([^()]*\)", lambda call: re.sub(r"\[[-\d, ]+\]|\b\d+\.\d+", named, call[0]), body)
    return f"g ({inputs}) => (y) {'<' + ', '.join(constants.values()) + '>' if constants else ''} {{ {text} }}"


SIZES = "s = Shape (x)  b = Slice (s, [0], [1])  n = Slice (s, [1], [2])"
NORM = """m = ReduceMean (x, [-1])  d = Sub (x, m)  p = Pow (d, 2.0)  v = ReduceMean (p, [-1])  e = Add (v, 0.01)
    r = Sqrt (e)  u = Div (d, r)  t = Mul (u, gain)  y = Add (t, shift)"""
GELU = "d = Div (x, 1.4142135)  e = Erf (d)  a = Add (e, 1.0)  m = Mul (x, a)  y = Mul (m, 0.5)"
HARD_SWISH = "a = Add (x, 3.0)  c = Clip (a, 0.0, 6.0)  m = Mul (x, c)  y = Div (m, 6.0)"
HEADS = """{0} = MatMul (x, w{0})  {0}1 = Add ({0}, b{0})  {0}2 = Reshape ({0}1, [0, 0, -1, 2])
    {0}3 = Transpose <perm = [0, 2, 1, 3]> ({0}2) """
TOKENS, IMAGE = "float[b, n, 4] x", "float[b, 2, 5, 5] x"
FORMS = {
    "a target that copies": (TOKENS, f"{SIZES}  t = Concat <axis = 0> (b, n, [2, 2])  y = Reshape (x, t)", "Reshape"),
    "a run of reshapes": (
        TOKENS,
        "a = Unsqueeze (x, [2])  c = Reshape (a, [0, 0, 2, 2])  y = Unsqueeze (c, [3])",
        "Reshape",
    ),
    "a run of unsqueezes": (TOKENS, "a = Unsqueeze (x, [0])  y = Unsqueeze (a, [2])", "Unsqueeze"),
    "a size that is there already": (
        TOKENS,
        f"{SIZES}  m = Mul (n, [2])  h = Div (m, [2])  t = Concat <axis = 0> (b, h, [4])  y = ConstantOfShape (t)",
        "Shape ConstantOfShape",
    ),
    "casts that lose nothing": (TOKENS, "a = Cast <to = 11> (x)  c = Cast <to = 1> (a)  y = Neg (c)", "Neg"),
    "casts that round": (TOKENS, "a = Cast <to = 6> (x)  y = Cast <to = 1> (a)", "Cast Cast"),
    "slices of two axes": (TOKENS, "a = Slice (x, [1], [9], [1])  y = Slice (a, [3], [0], [-1], [-2])", "Slice"),
    "a reversal": (TOKENS, "y = Slice (x, [-1], [-9], [2], [-1])", "Slice"),
    "halves": (TOKENS, "a = Slice (x, [2], [9], [2])  c = Slice (x, [0], [-2], [-1])  y = Sub (a, c)", "Split Sub"),
    "nested concats": (TOKENS, "a = Concat <axis = 1> (x, x)  y = Concat <axis = -2> (a, x)", "Concat"),
    "an idle expand": (TOKENS, "s = Shape (x)  e = Expand (gain, s)  m = Mul (x, e)  y = Mul (m, 1.0)", "Mul"),
    "repeated heads": (
        "float[b, 2, 3] x",
        "a = Unsqueeze (x, [2])  e = Expand (a, [1, 1, 2, 1])  y = Reshape (e, [0, 4, 3])",
        "Gather",
    ),
    "a convolution and all around it": (
        IMAGE,
        """p = Pad (x, [0, 0, 1, 0, 0, 0, 2, 1])  c = Conv <pads = [0, 1, 1, 0]> (p, filters)
        n = BatchNormalization (c, gain, shift, shift, gain)  m = Mul (n, channels)  y = Sub (m, 0.5)""",
        "Conv",
    ),
    "padding with ones": (IMAGE, "p = Pad (x, [0, 0, 1, 0, 0, 0, 2, 1], 1.0)  y = Conv (p, filters)", "Pad Conv"),
    "a scale along another axis": (IMAGE, "c = Conv (x, filters)  y = Mul (c, gain)", "Conv Mul"),
    "an infinite scale": (IMAGE, "c = Conv (x, filters)  y = Div (c, 0.0)", "Conv Div"),
    "a transposed convolution": (
        "float[b, 2, 3, 3] x",
        "c = ConvTranspose (x, up)  y = Mul (c, channels)",
        "ConvTranspose",
    ),
    "a dense layer": ("float[b, 4] x", "p = MatMul (x, wq)  a = Add (p, shift)  y = Mul (a, gain)", "Gemm"),
    "a scale past a transpose": (
        TOKENS,
        "p = MatMul (x, wq)  a = Add (p, shift)  t = Transpose <perm = [1, 0, 2]> (a)  y = Div (t, 3.0)",
        "MatMul Add Transpose",
    ),
    "a flattened dense layer": (
        TOKENS,
        """f = Reshape (x, [-1, 4])  g = Gemm <transB = 1> (f, wq, shift)
        s = Shape (x)  y = Reshape <allowzero = 1> (g, s)""",
        "MatMul Add",
    ),
    "three projections": (
        TOKENS,
        "".join(map(HEADS.format, "qkv")) + "d = Sub (q3, k3)  y = Mul (d, v3)",
        "MatMul Add Reshape Transpose Split Sub Mul",
    ),
    "a layer normalization": (TOKENS, NORM, "LayerNormalization"),
    "a hard swish": (TOKENS, HARD_SWISH, "HardSwish"),
    "a softmax": (
        TOKENS,
        "m = ReduceMax (x, [2])  d = Sub (x, m)  e = Exp (d)  t = ReduceSum (e, [2])  y = Div (e, t)",
        "Softmax",
    ),
}
WEIGHTS = {"gain": [4], "shift": [4], "channels": [4, 1, 1], "filters": [4, 2, 2, 2], "up": [2, 4, 2, 2]}
WEIGHTS |= {kind + name: shape for kind, shape in [("w", [4, 4]), ("b", [4])] for name in "qkv"}


@pytest.mark.parametrize("name", FORMS)
def test_forms(name):
    inputs, body, expected = FORMS[name]
    assert ops(simplified(parsed(graph(inputs, body), **WEIGHTS))) == expected


@pytest.mark.parametrize(
    ("body", "opset", "expected"),
    [(GELU, 20, "Gelu"), (GELU, 19, "Div Erf Add Mul Mul"), (HARD_SWISH, 13, "HardSigmoid Mul")],
)
def test_only_operators_of_the_opset_are_introduced(body, opset, expected):
    assert ops(simplified(parsed(graph(TOKENS, body), opset))) == expected


@pytest.mark.parametrize(
    "body",
    [
        f"{SIZES}  t = Concat <axis = 0> (n, b, [4])  y = Reshape (x, t)",
        f"{SIZES}  m = Mul (b, n)  t = Concat <axis = 0> (m, [4])  y = Reshape (x, t)",
        f"{SIZES}  m = Mul (n, [4])  t = Concat <axis = 0> (b, m)  y = Reshape <allowzero = 1> (x, t)",
        f"{SIZES}  t = Concat <axis = 0> (b, [-1, 2, 2])  y = Reshape <allowzero = 1> (x, t)",
        f"{SIZES}  t = Concat <axis = 0> (b, n, [-1, 2])  y = Reshape <allowzero = 1> (x, t)",
        f"{SIZES}  t = Concat <axis = 0> (b, n, [-1, 2])  y = Reshape (x, t)",
        f"{SIZES}  d = Sub (n, [3])  h = Div (d, [2])  t = Add (h, [2])  y = ConstantOfShape (t)",
    ],
)
def test_empty_sizes_keep_their_results(body):
    simplified(parsed(graph(TOKENS, body)))


@pytest.mark.parametrize(
    "body",
    [
        "a = Reshape (x, [2, 3, 4])  y = Neg (a)",
        "a = Reshape (x, [0, -1, 8])  s = Shape (x)  y = Reshape (a, s)",
        "a = Squeeze (x, [1])  u = Unsqueeze (a, [1])  y = Neg (u)",
        "dead = Gather <axis = 1> (x, [2])  y = Neg (x)",
        "t = Transpose <perm = [1, 0, 2]> (x)  a = Add (x, t)  y = Shape (a)",
    ],
)
def test_refused_sizes_are_still_refused(body):
    model = parsed(graph(TOKENS, body))
    assert None in list(outcomes(model, requests_for(model)))
    simplified(model)


def test_a_size_is_not_computed_in_the_form_that_only_a_later_requirement_gives_it():
    """Where n is even, as the Concat needs, nothing is padded. The nodes on the way there need not be kept."""
    body = """s = Shape <start = 1, end = 2> (x)  odd = Mod (s, [2])  pads = Concat <axis = 0> ([0, 0, 0, 0], odd, [0])
        p = Pad (x, pads)  a = Identity (p)  b = Identity (a)  c = Identity (b)  d = Identity (c)  e = Identity (d)
        f = Identity (e)  y = Concat <axis = 0> (f, x)"""
    assert "Identity" not in ops(simplified(parsed(graph(TOKENS, body))))


def test_a_batch_normalization_of_a_vector_keeps_its_scale_beside_it():
    body = "a = BatchNormalization (x, w, w, w, w)  y = Mul (a, 2.0)"
    assert ops(simplified(parsed(graph("float[3] x", body), w=[1]))) == "BatchNormalization Mul"


def test_a_state_of_zeros_is_left_out():
    body = """s = Shape <start = 1, end = 2> (x)  t = Concat <axis = 0> ([1], s, [4])  h = ConstantOfShape (t)
        y = RNN <hidden_size = 4> (x, w, w, "", "", h)"""
    assert ops(simplified(parsed(graph("float[3, 2, 4] x", body), w=[1, 4, 4]))) == "RNN"


def test_a_default_may_still_be_overridden():
    model = parsed("g (float[n] x, float k) => (y) <float k = {1}> { y = Mul (x, k) }")
    assert ops(simplified(model)) == "Mul"


def test_given_sizes_and_values_specialise_the_result():
    model = parsed("""g (float[n, 2] x, bool c) => (y) {
        y = If (c) <then_branch = a () => (s) { s = Shape (x) }, else_branch = b () => (t) { t = Shape <end = 1> (x) }>
    }""")
    written = shapecheck.check(model, dims={"n": 3}, values={"c": True}).simplify().to_onnx()
    assert not written.graph.node
    assert [x.name for x in written.graph.input] == ["x", "c"]
    assert written.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    assert next(outcomes(written, [{"x": np.ones((3, 2), "f"), "c": np.array(True)}]))[0].tolist() == [3, 2]


def test_a_branch_that_always_fails_gives_way_to_a_test_of_its_condition():
    model = parsed("""g (float[n] x, bool c) => (y) <int64[1] three = {3}> {
        y = If (c) <then_branch = a () => (s) { s = Neg (x) }, else_branch = b () => (t) { t = Reshape (x, three) }>
    }""")
    written = shapecheck.check(model, dims={"n": 2}).simplify().to_onnx()
    assert "If" not in ops(written)
    for level in LEVEL.ORT_DISABLE_ALL, LEVEL.ORT_ENABLE_ALL:
        ran, refused = outcomes(written, [{"x": np.ones(2, "f"), "c": np.array(c)} for c in (True, False)], level)
        assert (ran[0].tolist(), refused) == ([-1, -1], None)


def test_folding_neither_inflates_the_file_nor_undoes_quantization():
    model = parsed("""g (float[n, 2] x) => (y, z)
        <int8[2, 2] q = {1, 2, 3, 4}, float s = {0.5}, int64[2] t = {500, 500}> {
        w = DequantizeLinear (q, s)  y = MatMul (x, w)  z = Expand (s, t)
    }""")
    assert ops(simplified(model)) == "DequantizeLinear MatMul Expand"


def test_a_large_constant_is_computed_on_the_way_to_a_small_one():
    body = "e = Expand (0.5, [300, 300])  t = ReduceSum (e)  y = Add (x, t)"
    assert ops(simplified(parsed(graph(TOKENS, body)))) == "Add"


def test_a_stale_declaration_after_an_unknown_operator_is_not_relied_on():
    text = "g (float[n] x) => (int64[1] y) <float[7] t> { t = acme.Odd (x)  y = Shape (t) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "acme": 1]>{text}')
    assert ops(shapecheck.check(model).simplify().to_onnx()) == "Odd Shape"


def test_a_body_with_declarations_is_inlined_beside_an_unknown_operator():
    text = """g (float[n] x) => (float[n] y, float[n] t) <bool c = {1}> { t = acme.Odd (x)
        y = If (c) <then_branch = a () => (r) <float[n] q> { q = Neg (x)  r = Abs (q) },
                    else_branch = b () => (u) { u = Neg (x) }> }"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "acme": 1]>{text}')
    assert ops(shapecheck.check(model).simplify().to_onnx()) == "Odd Neg Abs"


def test_large_external_weights_are_not_read(tmp_path):
    model, side = parsed("g (float[n, 4096] x) => (y) { t = Transpose (w)  p = MatMul (x, t)  y = Identity (p) }"), 4096
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[side, side], data_location=1)
    weight.external_data.add(key="location", value="w.bin")
    with open(tmp_path / "w.bin", "wb") as file:
        file.truncate(4 * side * side)
    (tmp_path / "in.onnx").write_bytes(model.SerializeToString())
    report = shapecheck.check(tmp_path / "in.onnx")
    tracemalloc.start()
    report.simplify().save(tmp_path / "out.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < side * side
    assert ops(onnx.load(tmp_path / "out.onnx", load_external_data=False)) == "Transpose MatMul"


def test_the_data_of_folded_weights_is_not_overwritten(tmp_path):
    model = parsed("g (float[n, 4] x) => (y) { t = Transpose (w)  y = MatMul (x, t) }", w=[4, 4])
    onnx.save(model, tmp_path / "in.onnx", save_as_external_data=True, location="w.onnx", size_threshold=0)
    result = shapecheck.check(tmp_path / "in.onnx").simplify()
    assert ops(result.to_onnx()) == "MatMul"
    with pytest.raises(shapecheck.ShapecheckError, match=r"w\.onnx"):
        result.save(tmp_path / "w.onnx")


def test_a_model_with_errors_is_refused():
    with pytest.raises(shapecheck.ShapecheckError, match="with errors"):
        shapecheck.check(parsed("g (float[2] x, float[3] z) => (y) { y = Add (x, z) }")).simplify()

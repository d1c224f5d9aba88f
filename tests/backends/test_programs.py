import ast
import importlib.util
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from programs import BACKENDS, agreed_source, compiled, model_of, real

import shapecheck
from shapecheck.backends import CompileError, ExecutionError, TypeMismatch
from shapecheck.backends.onnx_backend import NumpyBackend
from shapecheck.kernels.registry import find

HEADS = """g (float[batch, seq, 6] x) => (float[batch, 2, seq, 3] y) {
    sizes = Shape<end = 2>(x) target = Concat<axis = 0>(sizes, tail) split = Reshape(x, target)
    unused = Exp(x) scale = Mul(two, two) scaled = Mul(split, scale) y = Transpose<perm = [0, 2, 1, 3]>(scaled)
}"""
POSITIONS = """g (int64[batch, seq] ids) => (float[batch, seq, 4] y) {
    words = Gather(table, ids) length = Shape<start = 1>(ids) rows = Slice(table, zero, length) y = Add(words, rows)
}"""


def positions_model():
    return model_of(POSITIONS, table=real(8, 4), zero=[0])


def test_the_types_replace_shape_arithmetic():
    model = model_of(HEADS, tail=[2, 3], two=np.float32(2))
    source = agreed_source(model, {"x": real(2, 5, 6)}, {"x": real(1, 1, 6)})
    assert "x.reshape((batch, seq, 2, 3))  # float32[batch, seq, 2, 3]" in source
    assert "* 4.0" in source
    assert "del reshape_1" in source
    assert not any(name in source for name in ("shape_of", "concat", "exp("))


def test_sizes_outside_the_assumptions_still_run():
    """A 0 in Reshape's target copies a dim, so with no rows the result is not what the formula says."""
    text = """g (float[n, 3] x, float[2, m] z) => (float[a, b] y) {
        rows = Shape<end = 1>(x) t = Concat<axis = 0>(rows, rest) y = Reshape(z, t)
    }"""
    model = model_of(text, rest=[-1])
    assert "self.general()" in agreed_source(model, *({"x": real(n, 3), "z": real(2, 6)} for n in (4, 0)))


def test_an_assumption_about_the_data_is_not_relied_on():
    text = """g (float[6] x, float[2, 3] z) => (int64[2] y) {
        found = NonZero(x) count = Shape<start = 1>(found) t = Concat<axis = 0>(count, rest)
        r = Reshape(z, t) y = Shape(r)
    }"""
    runs = ({"x": np.float32([1] * count + [0] * (6 - count)), "z": real(2, 3)} for count in (3, 0))
    agreed_source(model_of(text, rest=[-1]), *runs)


def test_an_initializer_that_is_an_input_can_be_fed():
    model = model_of("g (float[6] x, int64[2] target) => (float[a, b] y) { y = Reshape(x, target) }", target=[2, 3])
    agreed_source(model, {"x": real(6)}, {"x": real(6), "target": np.array([3, 2])})


def test_control_flow_and_functions():
    text = """g (float[n, 2] x, int64 turns) => (float[n, 2] y, float[t, n, 2] history, float[n, 2] sums) {
        y, history = Loop(turns, , x) <body = b (int64 i, bool go, float[n, 2] h)
            => (bool on, float[n, 2] next, float[n, 2] seen) {
            on = Identity(go) odd = Mod(i, two) flag = Cast<to = 9>(odd) seen = Identity(h)
            next = If(flag) <then_branch = t () => (float[n, 2] a) { a = local.Scaled<by = 3.0>(h) },
                             else_branch = e () => (float[n, 2] c) { c = Add(h, x) }>
        }>
        last, sums = Scan(start, y) <num_scan_inputs = 1, scan_input_directions = [1],
            body = s (float[2] total, float[2] row) => (float[2] more, float[2] shown) {
                more = Add(total, row) shown = Neg(more)
            }>
    }
    <domain: "local", opset_import: ["": 18]>
    Scaled <by> (v) => (w) { k = Constant<value_float: float = @by>() w = Mul(v, k) }"""
    model = model_of(text, two=2, start=real(2))
    agreed_source(model, *({"x": real(3, 2), "turns": np.array(turns)} for turns in (0, 1, 4)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("feeds", "error", "message"),
    [
        ({}, shapecheck.ShapeError, "'ids' is missing"),
        ({"ids": np.zeros((1, 2), int), "idz": 1}, shapecheck.ShapeError, "no input 'idz'"),
        ({"ids": [[1]]}, shapecheck.ShapeError, "must be an array"),
        ({"ids": real(1, 2)}, shapecheck.ShapeError, "must be int64, not float32"),
        ({"ids": np.zeros(2, int)}, shapecheck.ShapeError, "must have rank 2"),
        ({"ids": np.zeros((1, 9), int)}, shapecheck.ShapeError, "requires seq <= 8, but seq = 9"),
        ({"ids": np.array([[8]])}, ExecutionError, r"at `gather_1 = gather\("),
    ],
)
def test_bad_inputs_are_named(backend, feeds, error, message):
    with pytest.raises(error, match=message):
        compiled(positions_model(), backend).run(feeds)


def test_inputs_that_share_a_size_must_agree():
    program = compiled(model_of("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"))
    with pytest.raises(shapecheck.ShapeError, match=r"must be \[3\], not \[1\]"):
        program.run({"a": real(3), "b": real(1)})


def test_all_that_cannot_run_is_refused_at_once():
    text = """g (float[2] x) => (float[2] y) {
        a = local.First(x) b = local.Second(a) c = local.First(b) dead = local.Unused(x) y = Relu(c)
    }"""
    with pytest.raises(CompileError, match=r"'local.First' at .* and 1 more; 'local.Second' at [^;]*$"):
        compiled(model_of(text))


def test_a_model_with_errors_is_refused():
    with pytest.raises(CompileError, match="the model has errors"):
        compiled(model_of("g (float[2] a, float[3] b) => (float[3] y) { y = Add(a, b) }"))


def test_without_torch_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert importlib.util.find_spec("torch") is None
    with pytest.raises(shapecheck.UsageError, match="pip install torch"):
        compiled(positions_model(), "torch")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "text", ["'\"\nraise SystemExit\r#\\", "self", "w", "lambda", "relu", "\u2028\0\x1b[2J", "__class__"]
)
def test_text_from_the_model_stays_text(backend, text):
    helper = onnx.helper
    nodes = [
        helper.make_node("Relu", [text], [text * 2], name=text),
        helper.make_node("Mul", [text * 2, text * 3], [text * 4], name=text * 2),
        helper.make_node("CategoryMapper", ["k"], ["name"], domain="ai.onnx.ml", cats_int64s=[1], cats_strings=[text]),
    ]
    inputs = [helper.make_tensor_value_info(text, 1, [text]), helper.make_tensor_value_info("k", 7, [1])]
    outputs = [onnx.ValueInfoProto(name=name) for name in (text * 4, "name")]
    graph = helper.make_graph(
        nodes, text, inputs, outputs, [onnx.numpy_helper.from_array(np.float32([2, 3]), text * 3)]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 1)])
    program = compiled(model, backend)
    results = program.run({text: np.float32([-1, 2]), "k": np.array([1])})
    assert (results[text * 4].tolist(), results["name"].tolist()) == ([0, 6], [text])
    assert all(line.isascii() and line.isprintable() for line in program.source.split("\n"))
    assert "SystemExit" not in {node.id for node in ast.walk(ast.parse(program.source)) if isinstance(node, ast.Name)}


def test_an_attribute_name_cannot_become_code():
    model = model_of(
        "g (float[1, 1, 3] x) => (float[1, 1, 3] y) { y = com.microsoft.FusedConv(x, w) }", w=real(1, 1, 1)
    )
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("group=exit(), pads", 1))
    with pytest.raises(CompileError, match="group=exit"):
        compiled(model)


@pytest.mark.parametrize("backend", BACKENDS)
def test_writing_to_a_result_does_not_change_the_weights(backend):
    text = "g (int64[1] end) => (float[n, 4] y) { y = Slice(table, zero, end) }"
    program, feeds = compiled(model_of(text, table=real(8, 4), zero=[0]), backend), {"end": np.array([3])}
    program.run(feeds)["y"][...] = 0
    np.testing.assert_array_equal(program.run(feeds)["y"], real(8, 4)[:3])


@pytest.mark.parametrize("backend", BACKENDS)
def test_types_that_torch_lacks_pass_between_its_tensors(backend):
    text = "g (bfloat16[n] x) => (bfloat16[n] y) { a = Neg(x) u = Cast<to = 12>(a) v = Add(u, u) y = Cast<to = 16>(v) }"
    y = compiled(model_of(text), backend).run({"x": np.array([-1, -3], ml_dtypes.bfloat16)})["y"]
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [2, 6])


def test_torch_gives_tensors_for_tensors_on_its_device():
    ids = torch.tensor([[1, 2, 3]])
    expected = compiled(positions_model()).run({"ids": ids.numpy()})["y"]
    y = compiled(positions_model(), "torch", device="cpu").run({"ids": ids})["y"]
    torch.testing.assert_close(y, torch.from_numpy(expected))
    y = compiled(positions_model(), "torch", device="meta").run({"ids": ids})["y"]
    assert (y.device.type, y.shape) == ("meta", (1, 3, 4))
    with pytest.raises(shapecheck.UsageError, match="cannot use the device 'nowhere'"):
        compiled(positions_model(), "torch", device="nowhere")


def test_checked_mode_catches_a_tensor_of_another_type(monkeypatch):
    monkeypatch.setattr(find("", "Relu", 18), "function", find("", "Flatten", 18).function)
    program = compiled(model_of("g (float[n, 2, 3] x) => (float[n, 2, 3] y) { y = Relu(x) }"), checked=True)
    with pytest.raises(TypeMismatch, match=r"'y' is float32\[4, 6\], but was inferred as float32\[n, 2, 3\]: its rank"):
        program.run({"x": real(4, 2, 3)})


def test_the_onnx_interface_runs_one_node():
    (y,) = NumpyBackend.run_node(onnx.helper.make_node("Neg", ["x"], ["y"]), [np.float32([1, -2])])
    assert y.tolist() == [-1, 2]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("offset", range(4))
def test_a_decoder_step_wherever_its_weights_start_in_the_file(backend, offset, tmp_path):
    text = """g (float[1, n, 300] x, float[1, past, 500] cache) => (float[1, total, 500] grown) {
        new = MatMul(x, matrix) grown = Concat<axis = 1>(cache, new)
    }"""
    model = model_of(text, matrix=real(300, 500))
    model.producer_name = "-" * (offset + 1)
    onnx.save(model, tmp_path / "m.onnx")
    data = (tmp_path / "m.onnx").read_bytes()
    (tmp_path / "m.onnx").write_bytes(data + onnx.ModelProto(doc_string=" " * 2**21).SerializeToString())  # so mapped
    program = compiled(tmp_path / "m.onnx", backend)
    for length in (1, 3):
        x = real(1, length, 300)
        grown = program.run({"x": x, "cache": real(1, 2, 500)})["grown"]
        np.testing.assert_allclose(grown[:, 2:], x @ real(300, 500), atol=1e-4)

import json
import re
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from text_models import ANCHORS, DECODER, POSITIONS, SKIPS, parse

import shapecheck
from shapecheck import ShapecheckError, check
from shapecheck.analysis.verification import verify
from shapecheck.cli import main
from shapecheck.solver import Unknown
from shapecheck.symbolic import minimum

RELU = "(float[n,m] x) => (y) { t = Relu (x)  y = Neg (t) }"
pytestmark = pytest.mark.usefixtures("own_registry")


@pytest.fixture
def command(tmp_path, capsys):
    def run(text, *words):
        onnx.save(parse(text), tmp_path / "model.onnx")
        return main(["verify", str(tmp_path / "model.onnx"), "--no-config", *words]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("text", [POSITIONS, SKIPS, DECODER, ANCHORS], ids=range(4))
def test_runs_at_distinct_sizes_that_meet_the_requirements(text):
    report = check(parse(text))
    result = verify(report.typed)
    assert (result.ok, result.right, result.unresolved) == (True, report.typed.computed, [])
    assert len({tuple(run.sizes.values()) for run in result.runs}) == 4


@pytest.mark.parametrize(
    "text",
    [
        "(float[n] x) => (y) { where = NonZero (x)  y = Concat <axis = 1> (where, where) }",
        "(float[n,6] x, int64[1] k) => (y) { top, where = TopK (x, k)  y = Transpose (top) }",
        "(float[n,3] x) => (y) { parts = SplitToSequence (x)  y = ConcatFromSequence <axis = 1> (parts) }",
        "(seq(float[2]) xs) => (y) { y = SequenceLength (xs) }",
        "(string[n] x) => (y) { y = Concat <axis = 0> (x, x) }",
        "(bfloat16[n] x) => (y) { wide = Cast <to = 1> (x)  y = Cast <to = 16> (wide) }",
        "(float[n] x) => (float[7,7] y) { y = Relu (x) }",
        "(float x) => (y) { y = Relu (x) }",
    ],
    ids=["data-dependent", "argument", "sequence", "sequence input", "string", "bfloat16", "stale", "scalar"],
)
def test_confirms_every_kind_of_value(text):
    result = verify(check(parse(text)).typed)
    assert (result.ok, result.unresolved) == (True, [])


@pytest.mark.parametrize(
    ("false_shape", "fault"),
    [
        (lambda s, x: x.shape[::-1], "axis 0 is"),
        (lambda s, x: [*x.shape, 1], "its rank is 2, not 3"),
        (lambda s, x: [s.fresh("size")] * 2, "axis 1 is"),
        (lambda s, x: [x.shape[0], s.fresh("size", 0, 2)], "does not hold"),
    ],
)
def test_finds_a_false_rule(false_shape, fault):
    shapecheck.rule("Relu")(false_shape)
    result = verify(check(parse(RELU)).typed)
    assert not result.ok and fault in result.wrong["t"]


def test_tries_plainer_arguments_when_the_first_are_refused():
    result = verify(check(parse("(float[n,2] x, int64 axis) => (y) { y = CumSum (x, axis) }")).typed)
    assert (result.ok, result.right) == (True, ["y"])


def test_finds_a_false_value():
    @shapecheck.rule("Shape")
    def reversed_shape(s, x):
        s.output.value = x.shape[::-1]
        return [x.rank]

    assert "element 0 is" in verify(check(parse("(float[n,m] x) => (y) { y = Shape (x) }")).typed).wrong["y"]


FUNCTIONS = """
    <domain: "local", opset_import: ["" : 18, "local" : 1]> Twice (a) => (c) { b = local.Once (a)  c = local.Once (b) }
    <domain: "local", opset_import: ["" : 18]> Once (a) => (c) { t = Relu (a)  c = Concat <axis = 0> (t, t) }
    <domain: "local", opset_import: ["" : 18]> Pick (k, a) => (c, unused) { unused = Neg (a)
        c = If (k) <then_branch = p () => (t) { t = Relu (a) }, else_branch = q () => (e) { e = Abs (a) }> }"""
BRANCHES = """<then_branch = p () => (float[] t) { t = Relu (x) }, else_branch = q () => (float[] e) { e = Abs (x) }>"""
INSIDE = {
    "flag": f"(float[n,m] x, bool c) => (y) {{ y = If (c) {BRANCHES} }}",
    "rate": f"(float[n,m] x, int64 sr) => (y) <int64 k = {{16000}}> {{ c = Equal (sr, k)  y = If (c) {BRANCHES} }}",
    "calls": "(float[n,m] x) => (y) { y = local.Twice (x) }" + FUNCTIONS,
    "branch in a call": "(float[n,m] x, bool k) => (y) { y, other = local.Pick (k, x) }" + FUNCTIONS,
    "growing": """(float[n,m] x, int64 k) => (y) { y = Loop (k, , x) <body = b (int64 i, bool c, float[] s)
        => (bool d, float[] u) { d = Identity (c)  t = Relu (s)  u = Concat <axis = 0> (t, x)  size = Shape (u) }> }""",
    "doubling": """(float[n,m] x, int64 k) => (y) { y = Loop (k, , x) <body = b (int64 i, bool c, float[] s)
        => (bool d, float[] u) { d = Identity (c)  u = local.Once (s)  found = NonZero (u) }> }"""
    + FUNCTIONS,
    "nested": """(float[n,m] x, int64 k) => (y) { y = Loop (k, , x) <body = b (int64 i, bool c, float[] s)
        => (bool c, float[] u) { u = Loop (i, , s) <body = e (int64 j, bool d, float[] r) => (bool d, float[] t)
        { t = Relu (r) }> }> }""",
    "Scan": """(float[k,n,m] x) => (y) { y = Scan <num_scan_inputs = 1, scan_output_axes = [1],
        body = b (float[] r) => (float[] t) { t = Relu (r) }> (x) }""",
    "SequenceMap": """(float[n,m] x) => (y) { rows = SplitToSequence (x)
        y = SequenceMap <body = b (float[] r) => (float[] t) {
            t = Relu (r)  parts = SplitToSequence <axis = 1> (t) }> (rows) }""",
}


@pytest.mark.parametrize("name", INSIDE)
def test_confirms_the_tensors_inside_bodies(name):
    typed = check(parse(INSIDE[name])).typed
    result = verify(typed)
    assert (result.ok, result.right) == (True, typed.computed) and len(typed.computed) > len(typed.graph.computed)


@pytest.mark.parametrize("name", INSIDE)
def test_finds_a_false_rule_inside_bodies(name):
    """Nothing outside the bodies shows the false tensor."""
    shapecheck.rule("Tanh")(lambda s, x: [*x.shape, 1])
    text = INSIDE[name].replace("t = Relu", "seen = Tanh (OPERAND)  t = Relu")
    text = re.sub(r"OPERAND(\)  t = Relu \((\w))", r"\2\1", text)
    result = verify(check(parse(text)).typed)
    assert result.wrong and all(name.endswith("seen") and "its rank is" in x for name, x in result.wrong.items())


def test_every_turn_is_compared():
    shapecheck.rule("Relu")(lambda s, x: [minimum(x.shape[0], 40), x.shape[1]])
    text = INSIDE["growing"].replace("(t, x)", "(s, x)")
    assert not verify(check(parse(text), dims={"n": 1}, values={"k": 40}).typed).wrong
    fault = verify(check(parse(text), dims={"n": 1}, values={"k": 41}).typed).wrong["t"]
    assert "axis 0 is 41, not 40 at iteration" in fault


def test_finds_a_false_element_type_inside_a_body():
    @shapecheck.rule("Cast")
    def always_double(s, x, *, to):
        s.output.dtype = onnx.TensorProto.DOUBLE
        return x.shape

    result = verify(check(parse(INSIDE["flag"].replace("t = Relu", "seen = Cast <to = 7> (x)  t = Relu"))).typed)
    assert list(result.wrong) == ["seen"] and "another element type" in result.wrong["seen"]


def test_a_branch_that_no_run_takes_is_not_reached(command):
    text = f"""(float[n] x) => (y) {{ nan = IsNaN (x)  flat = Cast <to = 1> (nan)  any = ReduceMax <keepdims = 0> (flat)
        c = Cast <to = 9> (any)  [pick] y = If (c) {BRANCHES} }}"""
    status, out, _ = command(text)
    assert status == 0 and "not reached 1 tensor in pick > then_branch" in out
    assert "6 right, 0 unresolved, 0 wrong, 1 not reached in 4 runs" in out


def test_tries_both_values_of_a_flag_unless_one_is_given(command):
    def result(*words):
        return json.loads(command(INSIDE["flag"], "--runs", "1", "--format", "json", *words)[1])

    assert [run["sizes"]["c"] for run in result()["runs"]] == [1, 0] and result()["right"] == 3
    given = result("--value", "c=false")
    assert (len(given["runs"]), given["right"], given["not_reached"]) == (1, 2, [])


def test_an_unresolved_tensor_is_not_wrong(command):
    shapecheck.rule("Relu")(lambda s, x: bool(Unknown()))
    status, out, _ = command(RELU)
    assert status == 0 and "unresolved t  float32[...]" in out and "0 right, 2 unresolved, 0 wrong" in out


def test_a_missed_requirement_fails(command):
    shapecheck.rule("MatMul")(lambda s, a, b: [a.shape[0], b.shape[1]])
    status, out, _ = command("(float[n,m] a, float[3,2] b) => (y) { y = MatMul (a, b) }")
    assert status == 1 and "failed at n = 1, m = 1: ONNX Runtime refuses" in out


def test_given_sizes_and_assumptions_are_kept(command):
    text = "(float[n,m,k] x) => (y) { y = Relu (x) }"
    flags = "--shape", "x=n,2*h,k", "--dim", "k=5", "--assume", "n % 7 == 3", "--runs", "3", "--format", "json"
    status, out, _ = command(text, *flags)
    result = json.loads(out)
    assert (status, result["ok"], result["right"], len(result["runs"])) == (0, True, 1, 3)
    assert all(run["sizes"].keys() == {"n", "h"} and run["sizes"]["n"] % 7 == 3 for run in result["runs"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(float[] x) => (y) { y = Relu (x) }", "give its shape with --shape"),
        ("(float[n] x) => (y) { y = com.acme.Odd (x) }", "ONNX Runtime cannot load the model"),
        ("(float[100000,100000] x) => (y) { y = Relu (x) }", "would hold more than"),
    ],
)
def test_says_why_it_cannot_run(command, text, cause):
    status, _, err = command(text)
    assert status == 2 and cause in err and err.count("\n") == 1


def test_a_model_with_errors_is_not_run(command):
    status, out, _ = command("(float[n,4] a, float[3,2] b) => (y) { y = MatMul (a, b) }")
    assert status == 1 and "matmul-mismatch" in out


def test_names_the_extra_when_the_runtime_is_absent(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    status, _, err = command(RELU)
    assert status == 2 and "[verify]" in err


def test_external_weights_stay_in_their_file_even_behind_links(tmp_path):
    """The Hugging Face cache links a model and its data to files with other names, in another folder."""
    model = parse("(float[n,64] x) => (y) { y = MatMul (x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((64, 64), np.float32), "w"))
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir(), snapshot.mkdir()
    onnx.save(model, blobs / "model.onnx", save_as_external_data=True, location="weights")
    assert verify(check(blobs / "model.onnx").typed).ok
    for name, blob in ("model.onnx", "a1"), ("weights", "b2"):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    assert verify(check(snapshot / "model.onnx").typed).right == ["y"]
    with pytest.raises(ShapecheckError, match="by its path"):
        verify(check((blobs / "a1").read_bytes()).typed)
    (blobs / "b2").unlink()
    with pytest.raises(ShapecheckError, match="is missing"):
        verify(check(snapshot / "model.onnx").typed)


@pytest.mark.parametrize("turns", ["3", "1000000"])
def test_the_condition_of_a_loop_takes_the_rank_that_its_body_gives(turns):
    text = f"""(float[n] x) => (y) <int64 most = {{{turns}}}, bool go = {{1}}, int64[1] limit = {{2}}> {{
        y = Loop (most, go, x) <body = b (int64 i, bool c, s) => (c2, s2) {{
            before = Not (c)
            c2 = Less (i, limit)
            s2 = Neg (s)
        }}>
    }}"""
    result = verify(check(parse(text)).typed)
    assert not result.wrong
    assert list(result.unresolved) == ["before"]

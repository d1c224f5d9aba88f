import json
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
from shapecheck.solver import Unknown, registry

RELU = "(float[n,m] x) => (y) { t = Relu (x)  y = Neg (t) }"


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_rules", registry.all_rules())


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

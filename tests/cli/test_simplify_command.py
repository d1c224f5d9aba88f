"""`shapecheck simplify`."""

from pathlib import Path

import onnx
import pytest

import shapecheck
from shapecheck.passes import simplification

IDLE = "g (float[n, 4] x) => (float[n, 4] y) { a = Identity(x)  b = Cast<to = 1>(a)  y = Relu(b) }"


def test_says_what_changed_and_writes_types(command, model):
    done = command("simplify", model(IDLE), "-o", "out.onnx", "--dim", "n=3", "--verify")
    assert done.status == 0
    assert [line.split() for line in done.out.splitlines()[1:3]] == [["Cast", "1", "0"], ["Identity", "1", "0"]]
    assert "same at" in done.out
    assert [dim.dim_value for dim in onnx.load("out.onnx").graph.output[0].type.tensor_type.shape.dim] == [3, 4]


def test_takes_the_configuration(command, model):
    Path("shapecheck.toml").write_text("[dims]\nn = 2\n")
    assert command("simplify", model(IDLE), "-o", "out.onnx").status == 0
    assert shapecheck.check("out.onnx").types["x"].shape == (2, 4)


def test_may_replace_the_model(command, model):
    assert command("simplify", path := model(IDLE), "-o", path).status == 0
    assert len(onnx.load(path).graph.node) == 1


def test_refuses_a_model_with_errors(command, model):
    done = command("simplify", model("clash"), "-o", "out.onnx")
    assert (done.status, "matmul-mismatch" in done.out, Path("out.onnx").exists()) == (1, True, False)


@pytest.mark.parametrize("graph", ["stale", "encoder", "g (float[n] x) => (float[n] y) { y = RandomNormalLike(x) }"])
def test_a_verified_result_passes_the_check(command, model, graph):
    assert command("simplify", model(graph), "-o", "out.onnx", "--verify").status == 0
    assert not shapecheck.check("out.onnx").diagnostics


def test_verify_stops_a_wrong_result(command, model, monkeypatch):
    wrong = shapecheck.check(model(IDLE.replace("Relu", "Abs"), "wrong.onnx")).typed
    monkeypatch.setattr(simplification, "simplified", lambda typed, on_step: wrong)
    done = command("simplify", model(IDLE), "-o", "out.onnx", "--verify")
    assert (done.status, "'y' differs by" in done.out, Path("out.onnx").exists()) == (1, True, False)

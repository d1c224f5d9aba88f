from pathlib import Path

import onnx
import pytest

import shapecheck

FIXED = "g (float[2, 6] x) => (float[2, 3, 2] y) <int64[3] s = {2, 3, 2}> { [view] y = Reshape(x, s) }"


@pytest.mark.parametrize("graph", [FIXED, "frozen"])
def test_it_writes_a_verified_model_with_its_types(command, model, graph):
    result = command("unfreeze", model(graph), "-o", "out.onnx", "--verify")
    assert result.status == 0 and result.out.count("same at") == 4
    written = onnx.load("out.onnx").graph
    assert written.input[0].type.tensor_type.shape.dim[0] == written.output[0].type.tensor_type.shape.dim[0]
    assert not shapecheck.check("out.onnx").requirements


def test_a_shape_names_the_batch(command, model):
    path = model("g (float[4, 1, 8] x) => (float[4, 1, 8] y) { y = Softmax<axis = 0>(x) }")
    assert command("unfreeze", path, "-o", "out.onnx", "--shape", "x=4,batch,8", "--verify").status == 0
    assert str(shapecheck.check("out.onnx").types["y"]) == "float32[4, batch, 8]"
    assert command("unfreeze", path, "-o", "out.onnx", "--shape", "x=a,b,8").refused("only the batch")
    assert command("unfreeze", path, "-o", "out.onnx", "--shape", "x=batch,8").refused("has 3 axes")
    assert command("unfreeze", path, "-o", "out.onnx", "--shape", "x=2,1,8").refused("fixed at 4, not 2")


def test_a_refusal_names_the_node_and_writes_nothing(command, model):
    path = model("g (float[1, 4] x) => (float[1, 4] y) { [over_all] y = Softmax<axis = 0>(x) }")
    result = command("unfreeze", path, "-o", "out.onnx")
    assert result.status == 1 and "'over_all' mixes samples" in result.out and not Path("out.onnx").exists()


def test_a_model_with_errors_is_refused(command, model):
    assert command("unfreeze", model("clash"), "-o", "out.onnx").status == 1 and not Path("out.onnx").exists()


def test_a_check_points_to_it(command, model):
    assert "shapecheck unfreeze" in command(model("frozen")).out
    out = command(model(FIXED), "--shape", "x=batch,6").out
    assert "is fixed at 2" in out and "shapecheck unfreeze" in out and "declared dynamic" not in out

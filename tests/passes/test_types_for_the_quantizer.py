"""A model written with its types lets ONNX Runtime's quantizer do without its own symbolic inference."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationDataReader, quant_pre_process, quantize_static
from text_models import run

from shapecheck.cli import main

# ONNX Runtime's inference gives up where `seq` meets `min(seq, 16)`, and onnx's loses `seq` at the Slice.
ENCODER = """<ir_version: 10, opset_import: ["" : 21]>
g (float[batch, seq, 4] x) => (float[?, ?] y) <int64[1] zero = {0}, int64[1] one = {1}> {
  length = Shape <start = 1, end = 2> (x)
  places = Slice (table, zero, length, zero)
  placed = Add (x, places)
  projected = MatMul (placed, w)
  y = ReduceMean <keepdims = 0> (projected, one)
}"""
RANDOM = np.random.default_rng(0)
FEEDS = {"x": RANDOM.uniform(-1, 1, (2, 5, 4)).astype(np.float32)}


class OneRequest(CalibrationDataReader):
    def __init__(self):
        self.requests = iter([FEEDS])

    def get_next(self):
        return next(self.requests, None)


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where it fails, ONNX Runtime's inference leaves a file here
    model = onnx.parser.parse_model(ENCODER)
    for name, shape in {"table": (16, 4), "w": (4, 8)}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(RANDOM.uniform(-1, 1, shape).astype("f4"), name))
    onnx.save(model, "exported.onnx")


def prepared_shapes(path):
    quant_pre_process(path, "prepared.onnx", skip_symbolic_shape=True)
    values = onnx.load("prepared.onnx").graph.value_info
    return {v.name: [dim.dim_param or dim.dim_value for dim in v.type.tensor_type.shape.dim] for v in values}


def test_without_the_types_its_inference_fails_and_skipping_it_loses_sizes():
    with pytest.raises(Exception, match="Incomplete symbolic shape inference"):
        quant_pre_process("exported.onnx", "prepared.onnx")
    assert prepared_shapes("exported.onnx")["projected"] != ["batch", "seq", 8]


def test_with_the_types_it_keeps_every_size_and_the_model_is_quantized():
    assert main(["exported.onnx", "-o", "typed.onnx"]) == 0
    assert prepared_shapes("typed.onnx") == {
        "length": [1],
        "places": ["seq", 4],
        "placed": ["batch", "seq", 4],
        "projected": ["batch", "seq", 8],
    }
    quantize_static("prepared.onnx", "quantized.onnx", OneRequest())
    assert "QuantizeLinear" in {node.op_type for node in onnx.load("quantized.onnx").graph.node}
    np.testing.assert_allclose(run("quantized.onnx", FEEDS), run("exported.onnx", FEEDS), atol=0.05)

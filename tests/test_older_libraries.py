"""What older releases of onnx and NumPy do differently must not show. tox's `oldest` environment runs these on them."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from text_models import codes, parse

import shapecheck
from shapecheck.graph import dtypes, elements
from shapecheck.kernels import fold


@pytest.mark.parametrize(
    ("name", "raw", "entries", "expected"),
    [
        ("bfloat16", "803f 20c0", [0x3F80, 0xC020], [1, -2.5]),
        ("float8e4m3fn", "38 fe", [0x38, 0xFE], [1, -448]),
        ("float8e8m0", "7f 7d", [0x7F, 0x7D], [1, 0.25]),
        ("int4", "f1 08", [0xF1, 0x08], [1, -1, -8]),
        ("float4e2m1", "f1 02", [0xF1, 0x02], [0.5, -6, 1]),
        ("uint2", "e4 02", [0xE4, 0x02], [0, 1, 2, 3, 2]),
        ("float6e2m3", "08 fa 01 10", [0x08, 0x28, 0x1F, 0, 0x10], [1, -1, 7.5, 0, 2]),
    ],
)
def test_narrow_elements_are_read_and_written(name, raw, entries, expected):
    described = {"data_type": dtypes.BY_NAME[name], "dims": [len(expected)]}
    packed = TensorProto(raw_data=bytes.fromhex(raw), **described)
    for tensor in packed, TensorProto(int32_data=entries, **described):
        array = elements.from_proto(tensor)
        assert dtypes.name(dtypes.from_numpy(array.dtype)) == name
        assert array.astype(np.float32).tolist() == expected
        assert elements.to_proto(array) == packed


def test_the_element_types_are_those_of_the_installed_onnx():
    for name, number in TensorProto.DataType.items():
        assert dtypes.SCHEMA_NAMES.get(number, "undefined") == name.lower()


def test_a_bfloat16_constant_decides_a_size():
    model = parse("(float[1] x) => (y) { n = Cast <to = 7> (count) y = Tile (x, n) }")
    three = np.array([3], ml_dtypes.bfloat16).tobytes()
    model.graph.initializer.add(name="count", data_type=TensorProto.BFLOAT16, dims=[1], raw_data=three)
    assert str(shapecheck.check(model).types["y"]) == "float32[3]"


@pytest.mark.parametrize("op_type", ["Elu", "Erf", "Gelu", "HardSigmoid", "Mean", "Reciprocal", "Sigmoid", "Softsign"])
def test_a_scalar_keeps_its_type_in_a_kernel(op_type):
    (scalar,), (vector,) = (fold("", op_type, 21, [np.full(shape, -0.3, np.float32)], {}, 1) for shape in ((), (1,)))
    assert scalar.dtype == np.float32
    assert scalar == pytest.approx(vector[0], rel=1e-6)


def test_a_scalar_keeps_its_type_beside_a_number():
    model = parse("(float x, int32 n) => (y, m) <float a = {3}, int32 b = {2}> { y = Div (x, a) m = Mul (b, n) }")
    results = shapecheck.check(model).compile().run({"x": np.array(1, np.float32), "n": np.array(4, np.int32)})
    assert [(x.dtype, x.item()) for x in results.values()] == [(np.float32, np.float32(1 / 3)), (np.int32, 8)]


def test_an_element_type_of_a_later_opset_is_known():
    given, made = helper.make_tensor_value_info("x", dtypes.BY_NAME["int2"], ["n"]), onnx.ValueInfoProto(name="y")
    graph = helper.make_graph([helper.make_node("Cast", ["x"], ["y"], to=TensorProto.FLOAT)], "g", [given], [made])
    report = shapecheck.check(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]))
    assert str(report.types["x"]) == "int2[n]"
    assert ("newer-opset" in codes(report)) == (onnx.defs.onnx_opset_version() < 25)

"""A Constant that follows a like one is read without its rule, and is held to all that the first was."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from text_models import parse

import shapecheck


def constant(name, values):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(values)))


def checked(*nodes):
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "g", [], outputs)
    return shapecheck.check(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10))


SPOILERS = {
    "too few bytes": lambda node: setattr(node.attribute[0].t, "raw_data", b"\0"),
    "a negative dim": lambda node: node.attribute[0].t.dims.append(-1),
    "two values in one attribute": lambda node: setattr(node.attribute[0], "i", 1),
    "two attributes": lambda node: node.attribute.add(name="value_int", i=1, type=AttributeProto.INT),
    "an attribute twice": lambda node: node.attribute.add().CopyFrom(node.attribute[0]),
    "no attribute type": lambda node: node.attribute[0].ClearField("type"),
    "a reference": lambda node: setattr(node.attribute[0], "ref_attr_name", "outer"),
    "an input": lambda node: node.input.append("first"),
    "two outputs": lambda node: node.output.append("more"),
    "the domain spelt out": lambda node: setattr(node, "domain", "ai.onnx"),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_later_constant_is_refused_as_a_first_one_is(spoil):
    spoil(spoilt := constant("second", [2, 3]))
    after_like, after_unlike = (checked(constant("first", first), spoilt).errors for first in ([1], [1.0]))
    assert after_like
    assert [error.message for error in after_like] == [error.message for error in after_unlike]


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", [TensorProto.INT64, TensorProto.INT32, TensorProto.FLOAT])
def test_the_elements_are_read_from_either_field(dtype, raw):
    values = np.array([-3, 0, 2**20], helper.tensor_dtype_to_np_dtype(dtype))
    tensor = helper.make_tensor("", dtype, [3], values.tobytes() if raw else values, raw)
    report = checked(constant("first", values[:1]), helper.make_node("Constant", [], ["second"], value=tensor))
    assert report.typed.facts["second"].value == (-3, 0, 2**20)


def test_hashes_whose_differences_wrap_around_are_no_progression():
    hashes = np.arange(100, dtype=np.int64) * (2**62 + 7)
    span = checked(constant("hashes", hashes)).typed.facts["hashes"].span
    assert span == (hashes.min(), hashes.max(), None)


@pytest.mark.parametrize("node", ["ReduceProd (large)", "ReduceSum (large)", "Pow (large, large)"])
def test_integers_that_one_runtime_saturates_and_another_wraps_are_not_carried(node):
    model = parse(f"() => (int32[?] y) <int32[2] large = {{2000000000, 2000000000}}> {{ y = {node} }}")
    assert not any(isinstance(element, int) for element in shapecheck.check(model).typed.facts["y"].value)

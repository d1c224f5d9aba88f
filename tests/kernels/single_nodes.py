"""Models of one node, to run with shapecheck and with ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from installed import BACKENDS
from onnx import helper

import shapecheck

rng = np.random.default_rng(0)
OPSETS = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 3}


def reseed():
    """A module calls this before it makes its cases, so that they do not depend on which others were imported."""
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def real(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def whole(high, *shape, dtype=np.uint8, low=0):
    return rng.integers(low, high, shape).astype(dtype)


def f32(value):
    return np.array(value, np.float32)


def i32(value):
    return np.array(value, np.int32)


def i64(value):
    return np.array(value, np.int64)


def u8(value):
    return np.array(value, np.uint8)


def texts(value):
    return np.array(value, object)


def _type_of(given):
    if isinstance(given, dict):
        key, value = (
            onnx.TensorProto.STRING if isinstance(x, str) else helper.np_dtype_to_tensor_dtype(np.array(x).dtype)
            for x in next(iter(given.items()))
        )
        return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(given.dtype), given.shape)


class Node:
    """`name` is an operator's, after its domain. `version` is that domain's."""

    def __init__(self, name, *inputs, version=None, outputs=1, **attributes):
        domain, _, self.op_type = name.rpartition(".")
        names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
        self.feeds = {name: x for name, x in zip(names, inputs) if name}
        attributes = {
            key: onnx.numpy_helper.from_array(x) if isinstance(x, np.ndarray) else x for key, x in attributes.items()
        }
        node = helper.make_node(
            self.op_type, names, [f"y{index}" for index in range(outputs)], domain=domain, **attributes
        )
        declared = [helper.make_value_info(name, _type_of(x)) for name, x in self.feeds.items()]
        graph = helper.make_graph([node], "case", declared, [onnx.ValueInfoProto(name=name) for name in node.output])
        opsets = [helper.make_opsetid(*pair) for pair in {**OPSETS, domain: version or OPSETS[domain]}.items()]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def by_onnxruntime(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        return onnxruntime.InferenceSession(self.model.SerializeToString(), options).run(None, self.feeds)

    def run(self, backend="numpy"):
        return list(shapecheck.check(self.model).compile(backend).run(self.feeds).values())

    def assert_agrees(self, atol=2e-5):
        expected = self.by_onnxruntime()
        for backend in BACKENDS:
            for result, wanted in zip(self.run(backend), expected, strict=True):
                if wanted.dtype.kind == "f":
                    np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=atol, strict=True)
                else:
                    np.testing.assert_array_equal(result, wanted, strict=True)


def operator_of(node):
    return getattr(node, "op_type", None)

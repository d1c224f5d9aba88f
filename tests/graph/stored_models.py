"""Models with weights, in each of the ways that a file can hold them."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from text_models import parse

WIDTH = 768  # a square matrix of this side is past the size up to which a file is parsed whole
FORMS = ["small", "large", "external"]
# Its types assume that n >= 1, so an empty input is left to the general program.
PRODUCT = """(float[n,{0}] x) => (float[?,?] y) <int64[1] zero = {{0}}, int64[1] one = {{1}}> {{
  first = Slice (x, zero, one)
  every = Concat <axis = 0> (first, x)
  filler = ConstantOfShape <value = float[1] {{1}}> (size)
  rows = Concat <axis = 0> (every, filler)
  y = MatMul (rows, w)
}}"""


def product(form, gain=1):
    """Each element of its last row of results is `gain`."""
    width = WIDTH if form == "large" else 64
    model = parse(PRODUCT.format(width))
    arrays = {"w": gain * np.eye(width, dtype="f"), "size": np.array([1, width])}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def export(form, gain=1, path="m.onnx"):
    """Write a `product` in place. Gives the file that holds its matrix."""
    model, path = product(form, gain), Path(path)
    holder = path.with_suffix(".data") if form == "external" else path
    if form == "external":
        holder.write_bytes(move_out(model.graph.initializer[2], holder.name))
    onnx.save(model, path)
    return holder


def move_out(tensor, location, **entries):
    """Make a tensor external, and give its bytes."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=value)
    return data


def gain_of(program, form, rows=1):
    """What the matrix was multiplied by."""
    y = program.run({"x": np.ones((rows, WIDTH if form == "large" else 64), "f")})["y"]
    (gain,) = set(y.ravel().tolist())
    return gain


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in Path(folder).rglob("*")}


def _sparse(tensor):
    count = int(np.prod(tensor.dims))
    return helper.make_sparse_tensor(tensor, numpy_helper.from_array(np.arange(count)), [count])


def _sparse_by(indices):
    count = indices.dims[0]
    return helper.make_sparse_tensor(numpy_helper.from_array(np.ones(count, "f"), "held"), indices, [count])


def _graph(tensor):
    return helper.make_graph([], "inner", [], [helper.make_empty_tensor_value_info(tensor.name)], [tensor])


def _constant(**value):
    return helper.make_node("Constant", [], ["out"], **value)


def _odd(**attributes):
    return helper.make_node("Odd", [], ["out"], domain="com.acme", **attributes)


def _function(model, node, *defaults, is_called=True):
    function = helper.make_function("local", "f", [], ["out"], [node], model.opset_import, attribute_protos=defaults)
    model.functions.append(function)
    if is_called:
        model.graph.node.append(helper.make_node("f", [], ["out"], domain="local"))


def _default(model, tensor):
    node = _constant()
    node.attribute.add(name="value", ref_attr_name="given", type=onnx.AttributeProto.TENSOR)
    _function(model, node, helper.make_attribute("given", tensor))


def _branches(model, tensor):
    model.graph.node.append(helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.array(True))))
    taken = _graph(helper.make_tensor("other", tensor.data_type, [0], []))
    model.graph.node.append(helper.make_node("If", ["c"], ["out"], then_branch=taken, else_branch=_graph(tensor)))


# Each puts a vector of int64 named "held" into a model.
PLACES = {
    "initializer": lambda model, t: model.graph.initializer.append(t),
    "sparse values": lambda model, t: model.graph.sparse_initializer.append(_sparse(t)),
    "sparse indices": lambda model, t: model.graph.sparse_initializer.append(_sparse_by(t)),
    "constant": lambda model, t: model.graph.node.append(_constant(value=t)),
    "sparse constant": lambda model, t: model.graph.node.append(_constant(sparse_value=_sparse(t))),
    "branch": _branches,
    "function": lambda model, t: _function(model, _constant(value=t)),
    "function that is not called": lambda model, t: _function(model, _constant(value=t), is_called=False),
    "function default": _default,
    "tensors": lambda model, t: model.graph.node.append(_odd(all=[t])),
    "graphs": lambda model, t: model.graph.node.append(_odd(all=[_graph(t)])),
    "sparse tensors": lambda model, t: model.graph.node.append(_odd(all=[_sparse(t)])),
    "training": lambda model, t: model.training_info.add(initialization=_graph(t)),
    "training algorithm": lambda model, t: model.training_info.add(algorithm=_graph(t)),
}


def holding(tensor, place="initializer", *, large=False):
    model = parse("(float[n] x) => (float[n] y) { y = Relu (x) }")
    PLACES[place](model, tensor)
    if large:
        model.graph.initializer.append(numpy_helper.from_array(np.zeros(WIDTH**2, "f"), "ballast"))
    return model


def vector(count=2000):
    return numpy_helper.from_array(np.arange(count), "held")


def write(model, path="m.onnx"):
    """Unlike onnx.save, this leaves external tensors alone."""
    Path(path).write_bytes(model.SerializeToString())
    return path

"""Seeded ways to break a model, and how the verdict on each compares with ONNX Runtime's."""

import re
from math import prod

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from shapecheck import check
from shapecheck.analysis.verification.sessions import ObservedSession, Refusal
from shapecheck.contract import samples
from shapecheck.contract.observations import Comparison
from shapecheck.graph import Model

AXES = {"axis", "axes", "keepdims", "transA", "transB", "group", "strides", "pads", "kernel_shape", "num_heads"}
OTHER_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.INT32)
NO_KERNEL = re.compile(r"NOT_IMPLEMENTED|mode only supports")


def _constants(graph):
    """Each constant that a node reads, with the name that it goes by."""
    read = {name for node in graph.node for name in node.input}
    inline = [(n.output[0], a.t) for n in graph.node if n.op_type == "Constant" for a in n.attribute if a.HasField("t")]
    return [pair for pair in [*[(t.name, t) for t in graph.initializer], *inline] if pair[0] in read]


def _rewrite(tensor, array):
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _pick(random, items):
    if not items:
        raise LookupError
    return random.choice(items)


def weight_dim(graph, random):
    name, tensor = _pick(random, [(name, t) for name, t in _constants(graph) if prod(t.dims) > 1])
    dims = list(tensor.dims)
    axis = random.randrange(len(dims))
    dims[axis] = random.choice([dims[axis] + 1, max(dims[axis] - 1, 1), dims[axis] * 2, 1])
    _rewrite(tensor, np.resize(numpy_helper.to_array(tensor), dims))
    return f"{name} becomes {dims}"


def axis(graph, random):
    found = [(n, a) for n in graph.node for a in n.attribute if a.name in AXES and (a.ints or a.HasField("i"))]
    node, attribute = _pick(random, found)
    if attribute.ints:
        attribute.ints[random.randrange(len(attribute.ints))] += random.choice([-1, 1, 2])
    else:
        attribute.i += random.choice([-2, -1, 1, 2])
    return f"{node.op_type} {node.output[0]}: {attribute.name} becomes {attribute.ints or attribute.i}"


def perm(graph, random):
    node, attribute = _pick(random, [(n, a) for n in graph.node for a in n.attribute if a.name == "perm"])
    attribute.ints[:] = random.sample(list(attribute.ints), len(attribute.ints))
    return f"{node.output[0]}: perm becomes {attribute.ints}"


def integer_constant(graph, random):
    """An entry of a Reshape target, an axis, a slice's bound, a pad."""
    found = [(name, t) for name, t in _constants(graph) if t.data_type == TensorProto.INT64 and 0 < prod(t.dims) <= 8]
    name, tensor = _pick(random, found)
    array = numpy_helper.to_array(tensor).copy()
    position = random.randrange(array.size)
    old = int(array.flat[position])
    array.flat[position] = random.choice([old + 1, old - 1, old * 2, 0, -1]) if abs(old) < 2**20 else 1
    _rewrite(tensor, array)
    return f"{name} becomes {array.tolist()}"


def dtype(graph, random):
    casts = [(n.output[0], a) for n in graph.node if n.op_type == "Cast" for a in n.attribute if a.name == "to"]
    name, place = _pick(random, [*casts, *[(name, t) for name, t in _constants(graph) if t.data_type in OTHER_TYPES]])
    new = random.choice(OTHER_TYPES)
    if isinstance(place, TensorProto):
        with np.errstate(all="ignore"):
            _rewrite(place, numpy_helper.to_array(place).astype(onnx.helper.tensor_dtype_to_np_dtype(new)))
    else:
        place.i = new
    return f"{name} becomes {TensorProto.DataType.Name(new)}"


def wiring(graph, random):
    """A node reads another of the tensors that were made just before it."""
    index, node = _pick(random, [(i, n) for i, n in enumerate(graph.node) if i and any(n.input)])
    position = random.choice([i for i, name in enumerate(node.input) if name])
    node.input[position] = _pick(random, [y for n in graph.node[max(index - 6, 0) : index] for y in n.output if y])
    return f"{node.op_type} {node.output[0]}: input {position} becomes {node.input[position]}"


MUTATIONS = (weight_dim, axis, perm, integer_constant, dtype, wiring)


def mutate(model, random):
    """A changed copy without declared inner types, and what was changed."""
    while True:
        mutant = onnx.ModelProto()
        mutant.CopyFrom(model)
        mutation = random.choice(MUTATIONS)
        try:
            change = mutation(mutant.graph, random)
        except LookupError:
            continue
        if mutant != model:
            mutant.graph.ClearField("value_info")
            return mutant, f"{mutation.__name__}: {change}"


def sample(model):
    """Sizes by name at which the model runs, and two feeds of those sizes: in the second, every id is 0."""
    report = check(model)
    sizes = samples.choose_sizes(report.typed, 2)[-1]
    feeds = [samples.make_feeds(report.typed, sizes, filling) for filling in (None, 0)]
    return {symbol.label: size for symbol, size in sizes.items()}, feeds


def _run(model, feeds):
    """A refusal counts only if it is not of one feed's values."""
    runtime = ObservedSession(Model(model), {})
    try:
        return runtime.run(feeds[0])
    except Refusal:
        return runtime.run(feeds[1])


def judge(mutant, sizes, feeds):
    """One of "rejected", "accepted" and "no kernel" where the two agree, or else a fault; and the details."""
    at_sizes, symbolic = check(mutant, shapes={name: x.shape for name, x in feeds[0].items()}), check(mutant)
    errors = [error for report in (at_sizes, symbolic) if not report.runs for error in report.errors]
    if crash := next((error for error in errors if error.code == "internal-error"), None):
        return "crashed", crash.message
    try:
        values = _run(mutant, feeds)
    except Refusal as refusal:
        if not at_sizes.runs:
            return "rejected", errors[0].message
        return "no kernel" if NO_KERNEL.search(str(refusal)) else "missed", str(refusal)
    if errors:
        return "false alarm", errors[0].message
    for report in at_sizes, symbolic:
        bound = {symbol: sizes[symbol.label] for symbol in samples.input_symbols(report.typed) if symbol.label in sizes}
        comparison = Comparison(report.typed, bound, values)
        if comparison.broken_assumption is None and comparison.wrong:
            return "wrong type", next(iter(comparison.wrong.items()))
        unmet = [item.condition for item in report.requirements if comparison.evaluate(item.formula) is False]
        if comparison.broken_assumption is None and unmet:
            return "false requirement", unmet[0]
    return "accepted", ""

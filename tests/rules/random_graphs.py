"""Random graphs that compute shapes with tensors, as exporters write them.

A step takes a draft, a float tensor and its shape at the example sizes, and returns the next float tensor.
"""

from math import prod

import numpy as np
from differential import Runtime
from drafts import Draft
from onnx import TensorProto, helper, numpy_helper
from random_formulas import condition, dim_of, dims_with, formula, indices, some_axis, vector
from random_nodes import INT64_MAX

MAX_ELEMENTS = 600
SCALAR_TYPES = {kind: helper.make_tensor_type_proto(kind, []) for kind in (TensorProto.INT64, TensorProto.BOOL)}
ANY_FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)


def cut(d, x, shape, axis=None):
    start = d.pick([0, 1, -2]) if d.chance() else formula(d, x, shape)
    end = d.pick([-1, 4, INT64_MAX, -INT64_MAX]) if d.chance() else formula(d, x, shape)
    parameters = start, end, some_axis(d, shape) if axis is None else axis, d.pick([1, 1, 1, 2, 3, -1, -2])
    return d.node("Slice", x, *[vector(d, parameter) for parameter in parameters])


def pad(d, x, shape):
    """As torch does it: pairs for the last axes first, rearranged."""
    axis, multiple = len(shape) - 1, d.constant(d.between(2, 4))
    missing = d.node("Mod", d.node("Sub", multiple, d.node("Mod", dim_of(d, x, axis), multiple)), multiple)
    pairs = vector(d, d.between(-1, 2), missing if d.chance() else formula(d, x, shape), *[0] * 2 * axis)
    backward = [d.constant([number]) for number in (-1, -INT64_MAX, 0, -1)]
    table = d.node("Transpose", d.node("Slice", d.node("Reshape", pairs, d.constant([-1, 2])), *backward))
    return d.node("Pad", x, d.node("Reshape", table, d.constant([-1])), mode=d.pick(["constant", "edge", "reflect"]))


def join(d, x, shape):
    axis = some_axis(d, shape)
    return d.node("Concat", x, cut(d, x, shape, axis) if d.chance() else shuffle(d, x, shape), axis=axis)


def scale(d, x, shape):
    if d.chance():
        return d.node("Resize", x, None, None, dims_with(d, x, shape, some_axis(d, shape), formula(d, x, shape)))
    return d.node("Resize", x, None, d.constant([d.pick([1, 1, 2, 0.5, 0.7, 1.5]) for _ in shape], np.float32))


def repeat(d, x, shape):
    return d.node("Tile", x, vector(d, *[formula(d, x, shape, 1) if d.chance(0.3) else 1 for _ in shape]))


def shuffle(d, x, shape):
    return d.node("Transpose", x, perm=d.rng.sample(range(len(shape)), len(shape)))


def halve(d, x, shape):
    return d.pick(d.node("Split", x, axis=some_axis(d, shape), outputs=2, num_outputs=d.since(18, 2)))


def top(d, x, shape):
    return d.node("TopK", x, vector(d, formula(d, x, shape, 1)), axis=some_axis(d, shape), outputs=2)[0]


def combine(d, x, shape):
    return d.node("Add", x, d.pick([cut, shuffle, scale, pad, table_rows])(d, x, shape))


def table_rows(d, x, shape):
    return d.node("Gather", d.constant(np.ones(d.between(4, 12)), np.float32), indices(d, x, shape))


def take(d, x, shape):
    if d.chance(0.2):
        return d.node("GatherND", x, d.node("Reshape", indices(d, x, shape), d.constant([-1, 1])))
    return d.node("Gather", x, d.pick([indices, formula])(d, x, shape), axis=some_axis(d, shape))


def partition(d, x, shape):
    axis, size = some_axis(d, shape), d.between(2, 3)
    count = d.pick([-1, d.node("Div", dim_of(d, x, axis), d.constant(size))])
    return d.node("Reshape", x, dims_with(d, x, shape, axis, count, size), allowzero=d.since(14, d.maybe(1)))


def merge(d, x, shape):
    kept = [d.pick([0, dim_of(d, x, axis)]) for axis in range(some_axis(d, shape))]
    return d.node("Reshape", x, vector(d, *kept, *d.pick([[-1], [formula(d, x, shape), -1]])))


def flatten(d, x, shape):
    return d.node("Flatten", x, axis=d.between(0, len(shape)))


def expand(d, x, shape):
    """As torch does it: -1 keeps a size, and becomes 1."""
    target = vector(d, formula(d, x, shape), *[d.pick([-1, dim_of(d, x, axis)]) for axis in range(len(shape))])
    ones = d.node("ConstantOfShape", d.node("Shape", target), value=numpy_helper.from_array(np.array([1])))
    is_kept = d.node("Equal", target, d.node("Mul", ones, d.constant(-1)))
    return d.node("Expand", x, d.node("Where", is_kept, ones, target))


def fill(d, x, shape):
    count = d.node("ReduceProd", d.node("Shape", x), keepdims=0) if d.chance() else d.node("Size", x)
    return d.node("ConstantOfShape", vector(d, d.pick([count, formula(d, x, shape)]), formula(d, x, shape)))


def slide(d, x, shape):
    image = d.node("Unsqueeze", x, d.constant([0, 1]))
    kernel, strides, pads = d.numbers(len(shape), 2, 3), d.numbers(len(shape), 1, 2), d.numbers(2 * len(shape), 0, 1)
    if op := d.pick(["Conv", "ConvTranspose", None]):
        y = d.node(op, image, d.constant(np.ones([1, 1, *kernel]), np.float32), strides=strides, pads=pads)
    else:
        y = d.node("MaxPool", image, kernel_shape=kernel, strides=strides, pads=pads, ceil_mode=d.between(0, 1))
    return d.node("Squeeze", y, d.constant([0, 1]))


def reduce_(d, x, shape):
    return d.node("ReduceSum", x, d.constant([some_axis(d, shape)]), keepdims=int(len(shape) == 1 or d.chance()))


def multiply(d, x, shape):
    return d.node("MatMul", x, shuffle(d, x, shape))


def by_data(d, x, shape):
    return d.node("Cast", d.node("NonZero", x), to=TensorProto.FLOAT)


def restack(d, x, shape):
    pieces = d.node("SplitToSequence", x, d.maybe(d.constant(d.between(1, 3))), axis=some_axis(d, shape))
    if d.chance(0.3):
        return d.node("SequenceAt", pieces, formula(d, x, shape, 1))
    return d.node("ConcatFromSequence", pieces, axis=some_axis(d, shape), new_axis=d.between(0, 1))


SAME_RANK = [cut, cut, pad, join, join, scale, repeat, shuffle, halve, top, combine, combine, slide]


def give(graph, *names):
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return graph


def branch(d, x, shape):
    branches = {}
    for name in ("then_branch", "else_branch"):
        with d.subgraph() as graph:
            branches[name] = give(graph, d.node("Identity", d.pick(SAME_RANK)(d, x, shape) if d.chance(0.8) else x))
    if d.chance(0.8):
        return d.node("If", condition(d, x, shape), **branches)
    d.is_foreseeable = False
    return d.node("If", d.node("Greater", d.node("ReduceMax", x, keepdims=0), d.constant(1, np.float32)), **branches)


def loop(d, x, shape):
    counter, flag, state = d.name(), d.name(), d.name()
    with d.subgraph(**dict(zip([counter, flag, state], [*SCALAR_TYPES.values(), ANY_FLOATS]))) as body:
        grown = d.node("Concat", state, x, axis=some_axis(d, shape)) if d.chance(0.3) else None
        following = grown or d.pick([cut, pad, shuffle, halve, combine, lambda *_: state])(d, state, shape)
        going_on = d.pick([lambda: flag] * 2 + [lambda: condition(d, following, shape), lambda: before(d, counter)])()
        item = d.node("Gather", x, counter, axis=some_axis(d, shape)) if d.chance() else x
        give(body, *[d.node("Identity", name) for name in (going_on, following, item)])
    count = d.node("Min", formula(d, x, shape, 1), d.constant(5)) if d.chance() else dim_of(d, x, 0)
    entered = condition(d, x, shape) if d.chance(0.2) else d.constant(True, bool)
    return d.pick(d.node("Loop", count, entered, x, body=body, outputs=2))


def collect(d, x, shape):
    """A scripted while loop: it counts in its state, and appends to a list."""
    counter, flag, position, pieces = (d.name() for _ in range(4))
    types = [*SCALAR_TYPES.values(), SCALAR_TYPES[TensorProto.INT64], helper.make_sequence_type_proto(ANY_FLOATS)]
    start, end, axis = d.constant(d.between(0, 2)), formula(d, x, shape, 1), some_axis(d, shape)
    with d.subgraph(**dict(zip([counter, flag, position, pieces], types))) as body:
        following = d.node("Add", position, d.constant(d.between(1, 3)))
        window = [vector(d, number) for number in (position, following, axis)]
        piece = d.node("Slice", x, *window) if d.chance() else d.node("Gather", x, vector(d, position), axis=axis)
        give(body, d.node("Less", following, end), following, d.node("SequenceInsert", pieces, piece))
    limit, entered = d.pick([None, d.constant(INT64_MAX), d.constant(3)]), d.node("Less", start, end)
    _, filled = d.node("Loop", limit, entered, start, d.node("SequenceEmpty"), body=body, outputs=2)
    return d.node("ConcatFromSequence", filled, axis=axis)


def before(d, counter):
    return d.node("Less", counter, d.constant(d.between(0, 3)))


def scan(d, x, shape):
    x = d.node("Pad", x, d.constant([0] * len(shape) + [1] * len(shape)))  # ONNX Runtime crashes on an empty one
    item, axis = d.name(), some_axis(d, shape)
    with d.subgraph(**{item: ANY_FLOATS}) as body:
        rest = shape[:axis] + shape[axis + 1 :]
        result = d.node("Identity", d.pick([join, shuffle])(d, item, rest) if rest else item)
        body.output.append(helper.make_tensor_value_info(result, TensorProto.FLOAT, [None] * len(rest)))
    return d.node("Scan", x, body=body, num_scan_inputs=1, scan_input_axes=[axis], scan_output_axes=[d.pick([0, -1])])


STEPS = [
    *SAME_RANK,
    table_rows,
    table_rows,
    take,
    take,
    partition,
    partition,
    merge,
    merge,
    flatten,
    expand,
    fill,
    reduce_,
    multiply,
]
STEPS += [by_data, restack, branch, branch, loop, loop, collect, scan]


def draft_graph(rng):
    """Steps that fail at the example sizes are mostly taken back; one that is kept ends the graph."""
    d = Draft(rng, rng.choice([13, 17, 18, 21]))
    x = d.tensor(shape := d.numbers(d.between(1, 3), 1, 8), exact=True)
    for _ in range(d.between(2, 6)):
        kept = len(d.nodes)
        y = d.pick(STEPS)(d, x, shape)
        values = Runtime(d).run(d.feeds(d.sizes))
        if isinstance(values, Exception) and d.chance(0.15):
            break
        if isinstance(values, Exception) or not 0 < prod(values[y].shape) < MAX_ELEMENTS or not 0 < values[y].ndim < 4:
            del d.nodes[kept:]
        else:
            x, shape = y, list(values[y].shape)
    d.node("Identity", x)
    return d

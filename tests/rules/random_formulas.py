"""Random integers and index tensors, computed from the sizes of a tensor x with the given example shape."""

import numpy as np
from onnx import TensorProto

ON_INTEGERS = ["Add", "Sub", "Sub", "Mul", "Min", "Max", "Div", "Div", "Mod", "Neg", "Abs", "Sign", "Clip"]
FLOAT_TYPES = [(TensorProto.FLOAT, np.float32)] * 3 + [(TensorProto.DOUBLE, np.float64)]


def some_axis(d, shape):
    return d.between(0, len(shape) - 1)


def dim_of(d, x, axis):
    return d.node("Gather", d.node("Shape", x), d.constant(axis))


def vector(d, *scalars):
    parts = [d.constant([n]) if isinstance(n, int) else d.node("Unsqueeze", n, d.constant([0])) for n in scalars]
    return d.node("Concat", *parts, axis=0)


def dims_with(d, x, shape, axis, *sizes):
    """The shape of x with these in place of one size."""
    if len(sizes) == 1 and d.chance():
        return d.node("ScatterND", d.node("Shape", x), d.constant([[axis]]), vector(d, *sizes))
    dims = [dim_of(d, x, other) for other in range(len(shape))]
    return vector(d, *dims[:axis], *sizes, *dims[axis + 1 :])


def formula(d, x, shape, depth=2):
    """An int64 scalar."""
    kind = d.pick([None, None, _constant, _integer, _integer, _real, _choice, _summary]) if depth else None
    return kind(d, x, shape, depth - 1) if kind else dim_of(d, x, d.between(-len(shape), len(shape) - 1))


def _constant(d, *_):
    return d.constant(d.between(-2, 6))


def _integer(d, x, shape, depth):
    inner, op = formula(d, x, shape, depth), d.pick(ON_INTEGERS)
    if op in ("Div", "Mod"):
        divisor = (
            d.constant(d.pick([2, 2, 3, 4, -2]))
            if d.chance(0.8)
            else d.node("Add", formula(d, x, shape, 0), d.constant(1))
        )
        return d.node(op, inner, divisor, fmod=d.between(0, 1) if op == "Mod" else None)
    arity = 0 if op in ("Neg", "Abs", "Sign") else 2 if op == "Clip" else 1
    return d.node(op, inner, *[formula(d, x, shape, depth) for _ in range(arity)])


def _real(d, x, shape, depth):
    element_type, dtype = d.pick(FLOAT_TYPES)
    real = d.node("Cast", formula(d, x, shape, depth), to=element_type)
    for _ in range(d.between(1, 2)):
        real = d.node(d.pick(["Mul", "Div", "Sub", "Max"]), real, d.constant(d.pick([2, 3, 0.5, 0.7, 1.5]), dtype))
    return d.node("Cast", d.node(d.pick(["Floor", "Ceil", "Round", "Identity"]), real), to=TensorProto.INT64)


def _choice(d, x, shape, depth):
    if d.chance(0.2):
        return d.node("Cast", condition(d, x, shape), to=TensorProto.INT64)
    return d.node("Where", condition(d, x, shape), formula(d, x, shape, depth), formula(d, x, shape, 0))


def _summary(d, x, shape, depth):
    sizes = d.node("Shape", x)
    sizes = d.node("CumSum", sizes, d.constant(0)) if d.chance(0.2) else sizes
    return d.node(d.pick(["ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin"]), sizes, keepdims=0)


def condition(d, x, shape):
    truth = d.node(d.pick(["Less", "Equal", "GreaterOrEqual"]), formula(d, x, shape, 1), d.constant(d.between(0, 5)))
    if d.chance(0.15):
        return d.node(d.pick(["And", "Or", "Xor"]), truth, d.node("Greater", dim_of(d, x, 0), dim_of(d, x, -1)))
    return d.node("Not", truth) if d.chance(0.2) else truth


def indices(d, x, shape):
    """An int64 tensor that starts out as a Range."""
    start, limit = d.constant(0), dim_of(d, x, some_axis(d, shape))
    ends = (start, limit) if d.chance(0.7) else (formula(d, x, shape, 1), formula(d, x, shape, 1))
    found = d.node("Range", *ends, d.constant(d.pick([1, 1, 1, 2, -1])))
    for _ in range(d.between(0, 2)):
        d.is_foreseeable = False  # the least and greatest index may be lost
        found = d.pick([_shifted, _shifted, _sliced, _paired, _rearranged])(d, found, formula(d, x, shape, 1))
    return found


def _shifted(d, found, number):
    op = d.pick(["Add", "Sub", "Mul", "Min", "Max", "Clip", "Neg"])
    return d.node(op, found, None if op == "Neg" else number)


def _sliced(d, found, number):
    window = d.pick([(1, number), (number, 9), (-2, 9), (-1, -9)])
    return d.node("Slice", found, *[vector(d, n) for n in (*window, 0, d.pick([1, 1, 2, -1]))])


def _paired(d, found, number):
    """As for relative positions."""
    rows, columns = (d.node("Reshape", found, d.constant(shape)) for shape in ([-1, 1], [1, -1]))
    return d.node(d.pick(["Add", "Sub"]), rows, d.pick([rows, columns]))


def _rearranged(d, found, number):
    op = d.pick(["Transpose", "Concat", "Expand", "CumSum", "Cast"])
    if op == "Concat":
        return d.node(op, found, _shifted(d, found, number), axis=0)
    if op == "Cast":
        return d.node(op, d.node(op, found, to=TensorProto.INT32), to=TensorProto.INT64)
    return d.node(op, found, {"Expand": d.constant([2, 1]), "CumSum": d.constant(0)}.get(op))

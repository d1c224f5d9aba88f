"""Operators as exporters spell them out. Each function gives the ways to compute a node's result in one node."""

from __future__ import annotations

import math
from collections.abc import Iterator

from shapecheck.graph import dtypes
from shapecheck.passes.dispatch import for_programs
from shapecheck.passes.editor import Editor, replaced
from shapecheck.passes.patterns import Either, Op, Pattern, clip_bounds, matches, reduced_axes, scalar
from shapecheck.typed.graphs import TypedNode


def _half_of_x_times(gate: Pattern) -> Pattern:
    return Either(
        Op("Mul", Op("Mul", "x", gate), 0.5), Op("Mul", Op("Mul", "x", 0.5), gate), Op("Mul", "x", Op("Mul", gate, 0.5))
    )


def _square(x: Pattern) -> Pattern:
    return Either(Op("Pow", x, 2), Op("Mul", x, x))


_X_CUBED = Either(Op("Pow", "x", 3), Op("Mul", "x", _square("x")))
_CUBIC = Op("Mul", Op("Add", "x", Op("Mul", _X_CUBED, 0.044715)), math.sqrt(2 / math.pi))
_GELUS = {
    "none": _half_of_x_times(Op("Add", Op("Erf", Either(Op("Div", "x", 2**0.5), Op("Mul", "x", 0.5**0.5))), 1)),
    "tanh": _half_of_x_times(Op("Add", Op("Tanh", _CUBIC), 1)),
}


def gelu(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for approximate, pattern in _GELUS.items():
        for found in matches(edit, pattern, node.outputs[0]):
            yield replaced(node, for_programs("Gelu", approximate=approximate), [found["x"]])


def swish(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for found in matches(edit, Op("Mul", "x", Op("Sigmoid", "x")), node.outputs[0]):
        yield replaced(node, for_programs("Swish"), [found["x"]])


_RAMP = Op("Clip", Op("Add", "x", 3), name="ramp")
_RAMPED = Either(Op("Div", Op("Mul", "x", _RAMP), 6), Op("Mul", Op("Mul", "x", _RAMP), 1 / 6))
_HARD_SWISH = Either(_RAMPED, Op("Mul", "x", Either(Op("Div", _RAMP, 6), Op("Mul", _RAMP, 1 / 6))))


def hard_swish(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for found in matches(edit, Op("Mul", "x", Op("HardSigmoid", "x", name="gate")), node.outputs[0]):
        gate = edit.producer(found["gate"])
        assert gate
        alpha, beta = gate.attributes.get("alpha", 0), gate.attributes.get("beta", 0.5)
        if math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
            yield replaced(node, for_programs("HardSwish"), [found["x"]])
    for found in matches(edit, _HARD_SWISH, node.outputs[0]):
        clip = edit.producer(found["ramp"])
        assert clip
        if clip_bounds(edit, clip) == [0, 6] and edit.dtype(found["x"]) in dtypes.FLOATS:
            yield replaced(node, for_programs("HardSwish"), [found["x"]])


_ROOT = Op("Sqrt", Op("Add", Op("ReduceMean", _square("x"), name="power"), "epsilon"))
_UNIT_POWER = Either(Op("Div", "x", _ROOT), Op("Mul", "x", Either(Op("Reciprocal", _ROOT), Op("Div", 1, _ROOT))))
_CENTERED = Op("Sub", "x", Op("ReduceMean", "x", name="mean"))


def normalization(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for found in matches(edit, _UNIT_POWER, node.outputs[0]):
        axes, epsilon = reduced_axes(edit, found["power"]), scalar(edit, found["epsilon"])
        if axes and axes == tuple(range(-len(axes), 0)) and epsilon is not None:
            attributes = {"axis": axes[0], "epsilon": epsilon}
            for centered in matches(edit, _CENTERED, found["x"]):
                if reduced_axes(edit, centered["mean"]) == axes:
                    yield replaced(node, for_programs("LayerNormalization", **attributes), [centered["x"]])
            yield replaced(node, for_programs("RMSNormalization", **attributes), [found["x"]])


_SHIFTED = Op("Sub", "x", Op("ReduceMax", "x", name="peak"), name="shifted")
_TOTAL = Op("ReduceSum", Op("Exp", "shifted"), name="total")
_SOFTMAXES = {"Softmax": Op("Div", Op("Exp", _SHIFTED), _TOTAL), "LogSoftmax": Op("Sub", _SHIFTED, Op("Log", _TOTAL))}


def softmax(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for op, pattern in _SOFTMAXES.items():
        for found in matches(edit, pattern, node.outputs[0]):
            axes = reduced_axes(edit, found["peak"])
            if axes and len(axes) == 1 and axes == reduced_axes(edit, found["total"]):
                yield replaced(node, for_programs(op, axis=axes[0]), [found["x"]])

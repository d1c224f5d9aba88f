"""A spelt-out operator as one node, where the model's opset has it."""

from __future__ import annotations

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.passes import spellings
from shapecheck.passes.editor import Editor, Outcome, replaced
from shapecheck.passes.opsets import FIRST_WITH_SOFTMAX_ON_ONE_AXIS
from shapecheck.typed.facts import type_only
from shapecheck.typed.graphs import TypedNode

# Runtimes compute these operators in float32 at most, or have them for no wider type.
_TYPES = frozenset({dtypes.FLOAT, dtypes.FLOAT16})
_SINCE = {"HardSwish": 14, "LayerNormalization": 17, "Gelu": 20, "RMSNormalization": 23, "Swish": 24}
_SPELLINGS = {  # each with the first opset in which it is worth looking for
    "Div": [(spellings.normalization, _SINCE["LayerNormalization"]), (spellings.softmax, 1)],
    "Mul": [
        (spellings.gelu, _SINCE["Gelu"]),
        (spellings.swish, _SINCE["Swish"]),
        (spellings.normalization, _SINCE["LayerNormalization"]),
    ],
    "Sub": [(spellings.softmax, 1)],
}


def fuse_spelling(edit: Editor, node: TypedNode) -> Outcome:
    for spelling, since in _SPELLINGS[node.op] if edit.dtype(node.outputs[0]) in _TYPES else ():
        for fused in spelling(edit, node) if edit.opset >= since else ():
            if standard := _in_opset(edit, fused):
                return standard
    return None


def _in_opset(edit: Editor, fused: TypedNode) -> TypedNode | None:
    op, inputs, attributes = fused.op, [*fused.inputs], dict(fused.attributes)
    if edit.opset < _SINCE.get(op, 1):
        return None
    if op.endswith("Softmax") and edit.opset < FIRST_WITH_SOFTMAX_ON_ONE_AXIS:
        if attributes["axis"] != -1 or not (rank := edit.rank(inputs[0])):
            return None
        attributes["axis"] = rank - 1
    if op.endswith("Normalization"):
        sizes = (edit.shape(inputs[0]) or ())[attributes["axis"] :]
        static = [size for size in sizes if isinstance(size, int) and size]
        if len(static) != 1 or attributes["axis"] != -1:  # its scale has to be stored
            return None
        inputs.append(edit.add_constant(np.ones(static, dtypes.to_numpy(edit.dtype(inputs[0]))), "scale"))
    return replaced(fused, edit.standard(op, **attributes), inputs)


def fuse_hard_swish(edit: Editor, node: TypedNode) -> Outcome:
    for fused in spellings.hard_swish(edit, node) if edit.dtype(node.outputs[0]) in _TYPES else ():
        (x,) = fused.inputs
        if edit.opset >= _SINCE["HardSwish"]:
            return replaced(node, edit.standard("HardSwish"), [x])
        if not any([(gate := edit.producer(name)) and gate.op == "HardSigmoid" for name in node.inputs]):
            sigmoid = edit.add(edit.standard("HardSigmoid", alpha=1 / 6), [x], type_only(edit.fact(x)))
            return replaced(node, edit.standard("Mul"), [x, sigmoid])
    return None

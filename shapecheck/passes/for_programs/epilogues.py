"""What follows a matrix product or convolution becomes part of it.

That is a batch normalization, a bias, a residual and an activation.
"""

from __future__ import annotations

import numpy as np

from shapecheck.passes.absorption import absorb_affine, absorb_padding
from shapecheck.passes.dispatch import for_programs, is_own, is_training, outputs_of
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.passes.patterns import clip_bounds, has_operator
from shapecheck.passes.pruning import prune
from shapecheck.passes.scope import Scope
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_WEIGHT, _BIAS, _RESIDUAL = 1, 2, 3  # positions among the inputs of each of these
_PRODUCTS = ("dense", "conv", "integer_dense", "integer_conv")
_EPILOGUES = frozenset({"Add", "BatchNormalization", "Clip", "Gelu", "HardSwish", "Relu", "Swish"})


def absorb_constants(typed: TypedModel) -> TypedModel:
    """A Pad before a convolution, and a constant scale or shift after it."""

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if node.op == "Conv":
            return absorb_padding(edit, node)
        is_affine = node.op in ("Add", "Sub", "Mul", "Div") and not node.attributes
        follows = is_affine and any([edit.sole_producer(name, "Conv") for name in node.inputs])
        return absorb_affine(edit, node) if follows else None

    return prune(rewrite(typed, rule)) if has_operator(typed, "Conv") else typed


def absorb_epilogues(typed: TypedModel) -> TypedModel:
    def rule(edit: Editor, node: TypedNode) -> Outcome:
        for position in range((node.op in _EPILOGUES) + (node.op == "Add")):
            product = edit.producers.get(node.inputs[position])
            if not product or not _is_open(product) or edit.old.readers[edit.old_node.inputs[position]] > 1:
                continue
            if fused := _absorbed(edit, product, node, position):
                edit.remove(product)  # it moves down to this node's place, where a residual has been computed
                return TypedNode(fused.operation, fused.inputs, node.outputs[:1], product.source)
        return None

    return rewrite(typed, rule)


def _is_open(node: TypedNode) -> bool:
    is_product = node.op == "Conv" or any([is_own(node, kind) for kind in _PRODUCTS])
    return is_product and "activation" not in node.attributes and not node.must_run


def is_bias(scope: Scope, bias: str, matrix: str) -> bool:
    dims, shape = scope.dims(bias), scope.shape(matrix)
    return bool(shape and dims and dims == shape[1:])


def _absorbed(edit: Editor, product: TypedNode, node: TypedNode, position: int) -> TypedNode | None:
    """The product, doing the node's work too."""
    inputs, kind = [*product.inputs, *[""] * (_RESIDUAL + 1 - len(product.inputs))], product.operation.op_type.lower()
    if node.op not in ("Add", "BatchNormalization"):
        if not (activation := _activation(edit, node)):
            return None
        return replaced(product, for_programs(kind, **product.attributes, activation=activation), product.inputs)
    if inputs[_RESIDUAL]:
        return None
    if node.op == "BatchNormalization":
        return _with_batch_norm(edit, product, node) if kind == "conv" else None
    if node.attributes:
        return None
    other = node.inputs[1 - position]
    if kind.endswith("dense") and not inputs[_BIAS] and is_bias(edit, other, inputs[_WEIGHT]):
        inputs[_BIAS] = other
    elif edit.have_one_shape(other, product.outputs[0]):
        inputs[_RESIDUAL] = other
    else:
        return None
    return replaced(product, for_programs(kind, **product.attributes), inputs)


def _activation(scope: Scope, node: TypedNode) -> str:
    """Its name among the kernels' ACTIVATIONS, or ""."""
    match node.op:
        case "Gelu":
            return "gelu" if node.attributes.get("approximate", "none") == "none" else "gelu_tanh"
        case "Clip":
            return "relu6" if clip_bounds(scope, node) == [0, 6] else ""
        case "Swish":
            return "swish" if node.attributes.get("alpha", 1) == 1 else ""
    return {"Relu": "relu", "HardSwish": "hard_swish"}[node.op]


def _with_batch_norm(edit: Editor, conv: TypedNode, norm: TypedNode) -> TypedNode | None:
    x, weight, bias = [*conv.inputs, ""][:3]
    if len(outputs_of(norm)) > 1 or is_training(norm):
        return None
    given = [edit.constant(name) if name else np.zeros((), np.float32) for name in (weight, bias, *norm.inputs[1:])]
    arrays = [array for array in given if array is not None and array.dtype == np.float32]
    if len(arrays) < len(given) or arrays[2].ndim != 1:
        return None
    filters, shift, scale, offset, mean, variance = arrays
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
        scaled, shifted = filters * gain.reshape(-1, *[1] * (filters.ndim - 1)), (shift - mean) * gain + offset
    if not (np.isfinite(scaled).all() and np.isfinite(shifted).all()):
        return None  # an infinite gain does not distribute over a sum
    return replaced(conv, conv.operation, [x, edit.add_constant(scaled, weight), edit.add_constant(shifted, "bias")])

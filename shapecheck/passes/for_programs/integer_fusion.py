"""The ways to spell a product of 8-bit tensors become `integer_dense` or `integer_conv`."""

from __future__ import annotations

from collections.abc import Mapping

import attrs
import numpy as np

from shapecheck.graph import Operation, dtypes
from shapecheck.passes.dispatch import for_programs, is_own
from shapecheck.passes.editor import Editor, Outcome, replaced
from shapecheck.passes.for_programs.dequantizers import Quantized, is_taken, quantized, quantized_weight
from shapecheck.passes.patterns import Op, matches
from shapecheck.passes.scope import Scope
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode

OPERATORS = frozenset(
    {"ConvInteger", "MatMulInteger"}
    | {f"com.microsoft.{op}" for op in ("DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QGemm")}
)
_BYTES = (dtypes.UINT8, dtypes.INT8)
QUANTIZERS = ("QuantizeLinear", "com.microsoft.QuantizeLinear")
_BEFORE_Y_SCALE = 8  # inputs
_SCALED_SUMS = [
    Op("Mul", Op("Cast", Op(op, name="sums")), Op("Mul", "x_scale", "w_scale"))
    for op in ("MatMulInteger", "ConvInteger")
]


def _is_for_all(scope: Scope, scale: str, zero_point: str) -> bool:
    """Is it one float32 scale, and one zero point at most?"""
    are_single = all([scope.shape(name) in ((), (1,)) for name in (scale, zero_point) if name])
    return are_single and scope.dtype(scale) == dtypes.FLOAT


def _product(
    edit: Editor, node: TypedNode, x: Quantized, weight: Quantized, bias: str, window: Mapping[str, object] | None
) -> TypedNode | None:
    """A convolution if it has a `window`. The weight's scale and zero point are for the whole, or for each output."""
    shape, axis = edit.shape(weight.steps), int(window is None)
    are_bytes = edit.dtype(x.steps) in _BYTES and edit.dtype(weight.steps) in _BYTES
    if not are_bytes or not shape or (window is None and len(shape) != 2) or not edit.is_constant(weight.steps):
        return None
    scale, zero_point = edit.constant(weight.scale), edit.constant(weight.zero_point)
    if scale is None or (weight.zero_point and zero_point is None) or scale.dtype != np.float32:
        return None
    if any([array.size not in (1, shape[axis]) for array in (scale, zero_point) if array is not None]):
        return None
    if not _is_for_all(edit, x.scale, x.zero_point) or (bias and edit.shape(bias) != (shape[axis],)):
        return None
    w_scale = edit.add_constant(scale.reshape(-1), weight.scale)
    w_zero_point = ""
    if zero_point is not None and zero_point.any():
        w_zero_point = edit.add_constant(zero_point.reshape(-1), weight.zero_point)
    operation = for_programs("integer_dense") if window is None else for_programs("integer_conv", **window)
    return replaced(node, operation, [x.steps, weight.steps, bias, "", x.scale, w_scale, x.zero_point, w_zero_point])


def scaled_sums(edit: Editor, node: TypedNode) -> Outcome:
    """As dynamic quantization writes it."""
    for found in (found for pattern in _SCALED_SUMS for found in matches(edit, pattern, node.outputs[0])):
        sums, scale_shape = edit.producer(found["sums"]), edit.shape(found["w_scale"])
        assert sums
        (x, weight, x_zero_point, w_zero_point), is_conv = [*sums.inputs, "", ""][:4], sums.op == "ConvInteger"
        rank = edit.rank(found["sums"])
        if not rank or scale_shape is None or edit.rank(node.outputs[0]) != rank or not is_taken(edit, sums):
            continue
        varying = [axis for axis, size in enumerate(scale_shape, rank - len(scale_shape)) if size != 1]
        if varying in ([], [1 if is_conv else rank - 1]):
            operands = Quantized(x, found["x_scale"], x_zero_point), Quantized(weight, found["w_scale"], w_zero_point)
            if fused := _product(edit, node, *operands, "", sums.attributes if is_conv else None):
                return fused
    return None


def matmul_to_float(edit: Editor, node: TypedNode) -> Outcome:
    x, weight, x_scale, w_scale, x_zero_point, w_zero_point, bias = [*node.inputs, "", "", ""][:7]
    operands = Quantized(x, x_scale, x_zero_point), Quantized(weight, w_scale, w_zero_point)
    return _product(edit, node, *operands, bias, None) if is_taken(edit, node) else None


def dynamic_matmul(edit: Editor, node: TypedNode) -> Outcome:
    x, weight, w_scale, w_zero_point, bias = [*node.inputs, "", ""][:5]
    facts = Fact(dtypes.UINT8, edit.shape(x)), Fact(dtypes.FLOAT, ()), Fact(dtypes.UINT8, ())
    steps, scale, zero_point = edit.add_with_outputs(for_programs("DynamicQuantizeLinear"), [x], facts)
    operands = Quantized(steps, scale, zero_point), Quantized(weight, w_scale, w_zero_point)
    return _product(edit, node, *operands, bias, None) if is_taken(edit, node) else None


def untransposed_gemm(edit: Editor, node: TypedNode) -> Outcome:
    """A kernel can keep a repacked copy of a weight, but not of a view that is made in each run."""
    if not node.attributes.get("transB") or (weight := edit.constant(node.inputs[3])) is None:
        return None
    operation = Operation.of("com.microsoft", "QGemm", 1, {**node.attributes, "transB": 0})
    return replaced(node, operation, [*node.inputs[:3], edit.add_constant(weight.T, node.inputs[3]), *node.inputs[4:]])


def is_plain_product(node: TypedNode) -> bool:
    """Is a MatMul or Gemm x @ weight + bias, with a weight that may be transposed?"""
    attributes = node.attributes
    return not attributes.get("transA") and attributes.get("alpha", 1) == attributes.get("beta", 1) == 1


def between_dequantizers(edit: Editor, node: TypedNode) -> Outcome:
    """A Conv, MatMul or Gemm as the QDQ format has it."""
    x, weight, bias = [*node.inputs, ""][:3]
    source, names = quantized(edit, x), quantized(edit, weight)
    if not source or not names or not is_plain_product(node) or not is_taken(edit, node):
        return None
    stored, is_conv, is_transposed = quantized_weight(edit, weight), node.op == "Conv", node.attributes.get("transB")
    if (
        not stored
        or stored.block_size
        or (stored.scale.size > 1 and stored.axis != (not is_conv and not is_transposed))
    ):
        return None
    if is_transposed:
        names = attrs.evolve(names, steps=edit.add_constant(stored.steps.T, names.steps))
    return _product(edit, node, source, names, bias, node.attributes if is_conv else None)


def absorb_quantizer(edit: Editor, node: TypedNode) -> Outcome:
    """A product quantizes its own result."""
    if node.op not in QUANTIZERS or edit.old.readers[edit.old_node.inputs[0]] > 1:
        return None
    (scale, zero_point), product = [*node.inputs, ""][1:3], edit.producers.get(node.inputs[0])
    if not product or not (is_own(product, "integer_dense") or is_own(product, "integer_conv")):
        return None
    is_plain = not node.attributes.get("precision") and (zero_point or not node.attributes.get("output_dtype"))
    if not is_plain or edit.dtype(node.outputs[0]) not in _BYTES or not _is_for_all(edit, scale, zero_point):
        return None
    if not is_taken(edit, node):
        return None
    edit.remove(product)
    inputs = [*product.inputs, "", ""][:_BEFORE_Y_SCALE]
    return TypedNode(product.operation, (*inputs, scale, zero_point), node.outputs, product.source)

"""A Gemm for a MatMul and its bias, and a MatMul for a Gemm that needs two Reshapes."""

from __future__ import annotations

import numpy as np

from shapecheck.passes.absorption import PRECISE
from shapecheck.passes.editor import Editor, Outcome, replaced
from shapecheck.passes.replaceable_weights import replaceable
from shapecheck.passes.shortcuts import RESHAPES
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode


def as_gemm(edit: Editor, add: TypedNode) -> Outcome:
    """A product of matrices and its bias."""
    for product, bias in add.inputs, add.inputs[::-1]:
        layer = edit.sole_producer(product, "MatMul")
        if layer and edit.dtype(product) in PRECISE and edit.is_constant(bias) and edit.is_constant(layer.inputs[1]):
            are_matrices = all([edit.rank(name) == 2 for name in layer.inputs])
            if are_matrices and edit.have_one_shape(product, add.outputs[0]):
                return TypedNode(edit.standard("Gemm"), (*layer.inputs, bias), add.outputs, layer.source)
    return None


def as_batched_product(edit: Editor, reshape: TypedNode) -> Outcome:
    """A Gemm between a node that merges the leading axes and one that restores them."""
    gemm = edit.sole_producer(reshape.inputs[0], "Gemm")
    merge = gemm and edit.producer(gemm.inputs[0])
    if not gemm or not merge or merge.op not in RESHAPES or not edit.is_constant(gemm.inputs[1]):
        return None
    (_, weight, bias), x, attributes = [*gemm.inputs, ""][:3], merge.inputs[0], gemm.attributes
    before, flat = edit.dims(x), edit.dims(gemm.inputs[0])
    product, after = edit.dims(gemm.outputs[0]), edit.dims(reshape.outputs[0])
    if not (before and flat and product and after) or before[-1] != flat[1] or after != (*before[:-1], product[1]):
        return None
    is_plain = attributes.get("alpha", 1) == attributes.get("beta", 1) == 1 and not attributes.get("transA")
    if not is_plain or (bias and edit.dims(bias) != after[-1:]) or not edit.is_at_least(flat[1], 1):
        return None
    if attributes.get("transB"):
        if (matrix := replaceable(edit, weight)) is None:
            return None
        weight = edit.add_constant(np.ascontiguousarray(matrix.T), weight)
    if not bias:
        return replaced(reshape, edit.standard("MatMul"), [x, weight])
    batched = edit.add(edit.standard("MatMul"), [x, weight], Fact(edit.dtype(x), after))
    return replaced(reshape, edit.standard("Add"), [batched, bias])

"""Quantized weights stay as they are stored, and what multiplies by them does so directly."""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from shapecheck.graph import dtypes
from shapecheck.passes.editor import Editor, Rule, first_of, rewrite
from shapecheck.passes.folding import fold
from shapecheck.passes.for_programs import integer_fusion, packed_fusion
from shapecheck.passes.for_programs.dequantizers import DEQUANTIZERS, gather_first, transpose_first
from shapecheck.passes.pruning import prune
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_SMALL_WEIGHT = 1 << 14  # elements, which may as well be floats
# Dequantizing a weight in each run is a small part of the work of these.
_HEAVY = frozenset({"Conv", "ConvTranspose"})


def fold_keeping_quantized(typed: TypedModel) -> TypedModel:
    """Folds constants. A weight behind DequantizeLinear is folded last, and only if it cannot do without."""
    typed = fold(typed, lambda edit, node: not _is_weight(edit, node))
    if not _has_any(typed, {*DEQUANTIZERS, *integer_fusion.OPERATORS, packed_fusion.MATMUL_NBITS}):
        return typed
    heavy_operands = cache(_heavy_operands)

    def may_compute(edit: Editor, node: TypedNode) -> bool:
        is_large = _is_weight(edit, node) and edit.constant(node.inputs[0], _SMALL_WEIGHT) is None
        return not is_large or edit.old_node.outputs[0] not in heavy_operands(edit)

    return fold(prune(rewrite(typed, first_of(_rules()))), may_compute)


def absorb_quantizers(typed: TypedModel) -> TypedModel:
    return rewrite(typed, integer_fusion.absorb_quantizer) if _has_any(typed, integer_fusion.QUANTIZERS) else typed


def _has_any(typed: TypedModel, ops: Container[str]) -> bool:
    return any([node.op in ops for graph in typed.graph.with_all_inside() for node in graph.nodes])


def _rules() -> dict[str, list[Rule]]:
    packed = packed_fusion.PackedProducts()
    return {
        "Conv": [integer_fusion.between_dequantizers],
        "Gather": [gather_first],
        "Gemm": [integer_fusion.between_dequantizers, packed.from_dequantizer],
        "MatMul": [integer_fusion.between_dequantizers, packed.from_dequantizer],
        "Mul": [integer_fusion.scaled_sums],
        "Transpose": [transpose_first],
        "com.microsoft.DynamicQuantizeMatMul": [integer_fusion.dynamic_matmul],
        "com.microsoft.MatMulIntegerToFloat": [integer_fusion.matmul_to_float],
        "com.microsoft.QGemm": [integer_fusion.untransposed_gemm],
        packed_fusion.MATMUL_NBITS: [packed.from_nbits],
    }


def _is_weight(edit: Editor, node: TypedNode) -> bool:
    """Does the node make floats of a matrix or of filters?"""
    return (
        node.op in DEQUANTIZERS
        and (edit.rank(node.inputs[0]) or 0) > 1
        and dtypes.bits(edit.dtype(node.inputs[0])) <= 16
    )


def _heavy_operands(edit: Editor) -> set[str]:
    graphs = edit.old.with_all_inside()
    return {name for graph in graphs for node in graph.nodes if node.op in _HEAVY for name in node.inputs}

"""A product of floats with a quantized matrix becomes `packed_dense`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TypeAlias

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.kernels.arrays import padded
from shapecheck.kernels.microsoft.quantized import by_columns
from shapecheck.passes.dispatch import for_programs
from shapecheck.passes.editor import Editor, Outcome, replaced
from shapecheck.passes.for_programs.dequantizers import QuantizedWeight, is_taken, quantized_weight
from shapecheck.passes.for_programs.integer_fusion import is_plain_product
from shapecheck.passes.for_programs.weight_layout import in_row_order
from shapecheck.typed.graphs import TypedNode

Operands: TypeAlias = tuple[Array, Array, Array | None]  # the matrix, scales and zero points of `packed_dense`

MATMUL_NBITS = "com.microsoft.MatMulNBits"
_SMALL_MATRIX = 1 << 14  # elements, which are quicker to multiply by as floats
_INTEGERS = frozenset({"int8", "uint8", "int4", "uint4", "int2", "uint2"})


class PackedProducts:
    """Rules that lay a matrix out once, however many nodes multiply by it."""

    def __init__(self) -> None:
        self._laid_out: dict[Hashable, Operands] = {}

    def from_nbits(self, edit: Editor, node: TypedNode) -> Outcome:
        (x, *names, groups, bias), sizes = [*node.inputs, "", "", ""][:6], node.attributes
        if not is_taken(edit, node) or not all([edit.is_constant(name) for name in (*names, groups) if name]):
            return None
        block_size, bits = sizes["block_size"], sizes.get("bits", 4)
        order = edit.constant(groups)
        if order is not None and not np.array_equal(order[: sizes["K"]], np.arange(sizes["K"]) // block_size):
            return None
        key = (*[(edit.holder(name), name) for name in names], sizes["N"], bits)
        if key not in self._laid_out:
            self._laid_out[key] = _transposed(edit, names, sizes["N"], bits)
        settings = {"bits": bits, "block_size": block_size, "accuracy_level": sizes.get("accuracy_level", 0)}
        return _product(edit, node, x, bias, self._laid_out[key], settings)

    def from_dequantizer(self, edit: Editor, node: TypedNode) -> Outcome:
        x, name, bias = [*node.inputs, ""][:3]
        weight = quantized_weight(edit, name) if edit.rank(name) == 2 and is_plain_product(node) else None
        if not weight or weight.steps.dtype.name not in _INTEGERS or weight.steps.size <= _SMALL_MATRIX:
            return None
        stored, is_transposed = weight.steps, bool(node.attributes.get("transB"))
        weight = weight.transposed((1, 0)) if is_transposed else weight
        (depth, width), bits = weight.steps.shape, dtypes.bits(dtypes.from_numpy(stored.dtype))
        is_by_columns = weight.scale.size == 1 or weight.axis == (0 if weight.block_size else 1)
        block_size = weight.block_size or depth + -depth % (8 // bits)
        if not is_by_columns or block_size * bits % 8 or (bias and edit.shape(bias) != (width,)):
            return None
        key = edit.producer(name), is_transposed
        if key not in self._laid_out:
            self._laid_out[key] = arrays = _packed(weight, bits, block_size)
            if arrays[0].shape == weight.steps.shape and arrays[0].dtype == stored.dtype:
                edit.source.held.exchange(stored, arrays[0].T if is_transposed else arrays[0])
        return _product(edit, node, x, bias, self._laid_out[key], {"bits": bits, "block_size": block_size})


def _transposed(edit: Editor, names: list[str], width: int, bits: int) -> Operands:
    """Of MatMulNBits. The copies are held in place of what was read."""
    stored = list(map(edit.constant, names))
    weight, scales, zero_points = by_columns(stored[0], stored[1], stored[2], width, bits)
    weight, scales = in_row_order(weight), in_row_order(scales)
    for name, array, laid in zip(names, stored, (weight, scales)):
        holder = edit.holder(name)
        assert holder and array is not None
        edit.source.held.exchange(array, view := laid.T.reshape(array.shape))
        holder.hold(name, view)
    return weight, scales, None if zero_points is None else in_row_order(zero_points)


def _packed(weight: QuantizedWeight, bits: int, block_size: int) -> Operands:
    steps, is_signed = weight.steps, weight.steps.dtype.name.startswith("int")
    shape = (len(weight.scale), steps.shape[1])
    scales, zero_points = (np.broadcast_to(x, shape).copy() for x in (weight.scale, weight.zero_point))
    steps = padded(steps, [0, 0], [-len(steps) % block_size, 0])
    usual = 0 if is_signed else 2 ** (bits - 1)
    is_usual = (zero_points.astype(np.int16) == usual).all()
    if bits < 8:
        steps, zero_points = (
            (x.astype(np.int8) + (2 ** (bits - 1) - usual)).view(np.uint8) for x in (steps, zero_points)
        )
        per_byte = 8 // bits
        steps = np.bitwise_or.reduce([steps[field::per_byte] << (field * bits) for field in range(per_byte)])
    return in_row_order(steps), scales, None if is_usual else zero_points


def _product(
    edit: Editor,
    node: TypedNode,
    x: str,
    bias: str,
    arrays: Operands,
    settings: dict[str, int],
) -> TypedNode:
    hints = (node.inputs[1], "scales", "zero_points")
    weight, *rest = ["" if array is None else edit.add_constant(array, hint) for array, hint in zip(arrays, hints)]
    return replaced(node, for_programs("packed_dense", **settings), [x, weight, bias, *rest])

"""Reading a DequantizeLinear, and moving one past the nodes that only rearrange its result."""

from __future__ import annotations

import attrs
import numpy as np

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.passes.dispatch import for_programs, kernel_of, refusal
from shapecheck.passes.editor import Editor, Outcome, replaced
from shapecheck.passes.scope import Scope
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode

DEQUANTIZERS = frozenset({"DequantizeLinear", "com.microsoft.DequantizeLinear"})


@attrs.frozen
class Quantized:
    """Tensors by name. The zero point may be absent."""

    steps: str
    scale: str
    zero_point: str
    axis: int = 1
    block_size: int = 0


@attrs.frozen(eq=False)
class QuantizedWeight:
    """The scale and the zero point have the rank of the steps. They broadcast, but along an axis of blocks."""

    steps: Array
    scale: Array
    zero_point: Array  # of the scale's shape
    axis: int
    block_size: int

    def transposed(self, perm: tuple[int, ...]) -> QuantizedWeight:
        steps, scale, zero_point = (x.transpose(perm) for x in (self.steps, self.scale, self.zero_point))
        return QuantizedWeight(steps, scale, zero_point, perm.index(self.axis), self.block_size)


def is_taken(scope: Scope, node: TypedNode) -> bool:
    """A node that its kernel refuses must not slip through in a fusion."""
    return (kernel := kernel_of(node)) is not None and not refusal(scope, node, kernel)


def quantized(scope: Scope, tensor: str) -> Quantized | None:
    """What a tensor is dequantized from."""
    node = scope.producer(tensor)
    if not node or node.op not in DEQUANTIZERS or not is_taken(scope, node):
        return None
    steps, scale, zero_point = [*node.inputs, ""][:3]
    if scope.dtype(tensor) != scope.dtype(scale) or scope.dtype(scale) not in dtypes.FLOATS:
        return None
    return Quantized(steps, scale, zero_point, node.attributes.get("axis", 1), node.attributes.get("block_size", 0))


def quantized_weight(scope: Scope, tensor: str) -> QuantizedWeight | None:
    """The same, if that is all constants."""
    found = quantized(scope, tensor)
    if not found or not all([scope.is_constant(x) for x in (found.steps, found.scale, found.zero_point) if x]):
        return None
    steps, scale, zero_point = map(scope.constant, (found.steps, found.scale, found.zero_point))
    assert steps is not None and scale is not None
    if steps.ndim < 2 or not steps.size or (zero_point is not None and zero_point.size != scale.size):
        return None
    axis, block_size, shape = found.axis % steps.ndim, found.block_size * (scale.size > 1), [1] * steps.ndim
    if block_size:
        shape = list(steps.shape)
    if scale.size > 1:
        shape[axis] = -(-steps.shape[axis] // (block_size or 1))
    if np.prod(shape) != scale.size:
        return None
    zero_point = np.zeros(shape, steps.dtype) if zero_point is None else zero_point.reshape(shape)
    return QuantizedWeight(steps, scale.reshape(shape), zero_point, axis, block_size)


def transpose_first(edit: Editor, node: TypedNode) -> Outcome:
    if not (weight := quantized_weight(edit, node.inputs[0])):
        return None
    weight = weight.transposed(tuple(node.attributes.get("perm") or reversed(range(weight.steps.ndim))))
    inputs = [edit.add_constant(x, node.outputs[0]) for x in (weight.steps, weight.scale, weight.zero_point)]
    return replaced(node, for_programs("DequantizeLinear", axis=weight.axis, block_size=weight.block_size), inputs)


def gather_first(edit: Editor, node: TypedNode) -> Outcome:
    """Only the rows that are looked up in a table are dequantized."""
    table, indices = node.inputs
    weight, shape = quantized_weight(edit, table), edit.shape(node.outputs[0])
    if not weight or shape is None or node.attributes.get("axis", 0) or (weight.block_size and not weight.axis):
        return None

    def rows(array: Array) -> str:
        if len(array) == 1 < len(weight.steps):
            return edit.add_constant(array[0], table)
        fact = Fact(dtypes.from_numpy(array.dtype), (*shape[: len(shape) - array.ndim + 1], *array.shape[1:]))
        return edit.add(node.operation, [edit.add_constant(array, table), indices], fact)

    inputs = [rows(weight.steps), rows(weight.scale), rows(weight.zero_point) if weight.zero_point.any() else ""]
    axis = weight.axis - weight.steps.ndim if weight.axis else 0
    return replaced(node, for_programs("DequantizeLinear", axis=axis, block_size=weight.block_size), inputs)

"""The kernel for a node, and what it is given. Some operators exist only in programs."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import SparseTensorProto, TensorProto

from shapecheck.graph import Graph, Operation, dtypes
from shapecheck.kernels import attention, convolution, creation, integer_products, linear, packed_products
from shapecheck.kernels.registry import Kernel, find
from shapecheck.passes.scope import Scope
from shapecheck.typed.graphs import TypedNode

OWN_DOMAIN = "shapecheck"
PROGRAM_OPSET = 2**63  # more than a file can import: each kernel in its newest form, with all that it can do
_OWN_KERNELS = {
    "attend": Kernel(attention.attend),
    "conv": Kernel(convolution.conv),  # with a residual and an activation
    "counted_range": Kernel(creation.counted_range),
    "dense": Kernel(linear.dense),
    "integer_conv": Kernel(integer_products.integer_conv, passes_to=convolution.conv),
    "integer_dense": Kernel(integer_products.integer_dense),
    "packed_dense": Kernel(packed_products.packed_dense),
    "rotate_halves": Kernel(attention.rotate_halves),
}
_COUNTS_ABSENT_OUTPUTS = frozenset({"Split", "Loop", "Scan", "If", "SequenceMap"})


def for_programs(op_type: str, /, **attributes: object) -> Operation:
    """A standard operator, whatever the model's opset, or one of our own. Neither can be written as ONNX."""
    return Operation.of(OWN_DOMAIN if op_type.islower() else "", op_type, PROGRAM_OPSET, attributes)


def is_own(node: TypedNode | None, op_type: str) -> bool:
    """A model may have a domain of the same name, but not this version of it."""
    return node is not None and node.operation.version == PROGRAM_OPSET and node.operation.op_type == op_type


def kernel_of(node: TypedNode) -> Kernel | None:
    operation = node.operation
    if operation.version == PROGRAM_OPSET and operation.domain:
        return _OWN_KERNELS.get(operation.op_type)
    return None if node.is_call else find(operation.domain, operation.op_type, operation.version or 1)


def is_training(node: TypedNode) -> bool:
    """Do a Dropout's or BatchNormalization's attributes put it in training? Before opset 7 that was the default."""
    is_legacy = (node.operation.version or 1) < 7
    return not node.attributes.get("is_test") if is_legacy else bool(node.attributes.get("training_mode"))


def inputs_of(node: TypedNode) -> Sequence[str]:
    return _without_absent_tail(node.inputs)


def outputs_of(node: TypedNode) -> Sequence[str]:
    return node.outputs if node.op in _COUNTS_ABSENT_OUTPUTS else _without_absent_tail(node.outputs)


def _without_absent_tail(names: tuple[str, ...]) -> tuple[str, ...]:
    while names and not names[-1]:
        names = names[:-1]
    return names


def attributes_of(scope: Scope, node: TypedNode, kernel: Kernel | None = None) -> dict[str, object]:
    """As kernels take them."""
    attributes: dict[str, object] = {
        name: scope.source.array(given) if isinstance(given, TensorProto | SparseTensorProto) else given
        for name, given in node.attributes.items()
        if not isinstance(given, Graph) and (node.operation.op_type, name) != ("Optional", "type")
    }
    if kernel and "result_type" in kernel.parameters and (dtype := scope.dtype(node.outputs[0])):
        attributes["result_type"] = dtypes.to_numpy(dtype).name
    return attributes


def refusal(scope: Scope, node: TypedNode, kernel: Kernel) -> str:
    """Why the kernel cannot take the node, or "" if it can."""
    inputs = [name or None for name in inputs_of(node)]
    return kernel.refusal(inputs, attributes_of(scope, node, kernel), len(outputs_of(node)))

"""How many parameters a model stores, and in how many bytes.

This is read from the file's graphs: the subgraphs of an operator such as BeamSearch hold weights, but have no types.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from onnx import SparseTensorProto, TensorProto

from shapecheck.graph import Graph, Model, dtypes
from shapecheck.graph.weights import Weight
from shapecheck.typed.facts import MAX_VALUES

_BOOKKEEPING = frozenset({dtypes.INT64, dtypes.BOOL, dtypes.STRING})  # shapes, indices, masks and labels


def _graphs(model: Model) -> Iterator[Graph]:
    """Each once, however often it is called."""
    pending, seen = [model.graph], set[Graph]()
    while pending:
        yield (graph := pending.pop())
        for operation in {step[0] for step in graph.steps}:
            inner = {*operation.graphs, *filter(None, [model.function_body(operation)])} - seen
            seen |= inner
            pending += inner


def _stored(graph: Graph) -> Iterator[tuple[str, Weight]]:
    """Some exporters keep weights in Constant nodes; a small one is a literal of the computation."""
    yield from graph.initializers.items()
    for operation, _, outputs in graph.steps:
        if operation.op_type == "Constant" and outputs:
            tensor = operation.attributes.get("value", operation.attributes.get("sparse_value"))
            if isinstance(tensor, (TensorProto, SparseTensorProto)) and prod(tensor.dims) > MAX_VALUES:
                yield outputs[0], tensor


def count_weights(model: Model) -> tuple[int, int]:
    """(parameters, bytes)"""
    parameters = size = 0
    for graph in _graphs(model):
        packed = {
            inputs[1]: operation.attributes.get("K", 0) * operation.attributes.get("N", 0)
            for operation, inputs, _ in graph.steps
            if operation.op_type in ("MatMulNBits", "MatMulBnb4") and inputs[1:]
        }
        for name, tensor in _stored(graph):
            dtype = (tensor.values if isinstance(tensor, SparseTensorProto) else tensor).data_type
            count = prod(tensor.dims)
            size += dtypes.byte_size(dtype, count) if dtype in dtypes.NAMES else 0
            if dtype not in _BOOKKEEPING:
                parameters += packed.get(name, count)
    return parameters, size

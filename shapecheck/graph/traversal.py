"""Every node or tensor of a proto, wherever it stands."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from google.protobuf.message import Message
from onnx import NodeProto, TensorProto

# The fields through which a message can hold a tensor.
_HOLDERS = {
    "ModelProto": ("graph", "training_info", "functions"),
    "TrainingInfoProto": ("initialization", "algorithm"),
    "GraphProto": ("initializer", "sparse_initializer", "node"),
    "FunctionProto": ("node", "attribute_proto"),
    "NodeProto": ("attribute",),
    "AttributeProto": ("t", "g", "sparse_tensor", "tensors", "graphs", "sparse_tensors"),
    "SparseTensorProto": ("values", "indices"),
}


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g.node)


def all_tensors(*messages: Message) -> Iterator[TensorProto]:
    """Of models, graphs, functions or nodes: in initializers, attributes and their defaults, at any depth."""
    for message in messages:
        if isinstance(message, TensorProto):
            yield message
            continue
        holders = _HOLDERS[message.DESCRIPTOR.name]
        for field, value in message.ListFields():
            if field.name in holders:
                yield from all_tensors(value) if isinstance(value, Message) else all_tensors(*value)

"""Every tensor of a model, wherever it stands."""

from __future__ import annotations

from collections.abc import Iterator

from google.protobuf.message import Message
from onnx import TensorProto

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

"""Rare operators run through onnx.reference, a node at a time."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from shapecheck.graph import elements
from shapecheck.kernels.arrays import Value

_PACKAGES = {
    "": "onnx.reference.ops",
    "ai.onnx.ml": "onnx.reference.ops.aionnxml",
    "ai.onnx.preview": "onnx.reference.ops.aionnx_preview",
    "ai.onnx.preview.training": "onnx.reference.ops.aionnx_preview_training",
}
# The values of attributes that onnx.reference would take any other value for.
_CHOICES = {("Momentum", "mode"): (b"standard", b"nesterov")}


def has_reference(domain: str, op_type: str) -> bool:
    """Does onnx.reference have this operator, in any version?"""
    if not onnx.defs.has(op_type, domain):
        return False
    try:
        importlib.import_module(_PACKAGES[domain]).load_op(domain, op_type, None)
    except (KeyError, ModuleNotFoundError, NotImplementedError):  # an older onnx has fewer domains
        return False
    except RuntimeError:  # defined as a function, whose body depends on the node's types
        return True
    return True


def single_node_model(
    node: onnx.NodeProto, tensors: Mapping[str, np.ndarray], outputs: int, opsets: Mapping[str, int]
) -> bytes:
    """A model of this node alone, with inputs and outputs named by position. `tensors` are its attributes' data."""
    alone = onnx.NodeProto()
    alone.CopyFrom(node)
    alone.input[:] = [name and f"input {index}" for index, name in enumerate(node.input)]
    alone.output[:] = [f"output {index}" for index in range(outputs)]
    for attribute in alone.attribute:
        if attribute.HasField("t"):
            attribute.t.CopyFrom(elements.to_proto(tensors[attribute.name]))
    given, made = ([onnx.ValueInfoProto(name=name) for name in names if name] for names in (alone.input, alone.output))
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    graph = onnx.helper.make_graph([alone], "node", given, made)
    model: bytes = onnx.helper.make_model(graph, opset_imports=imports).SerializeToString()
    return model


@functools.lru_cache(maxsize=256)
def _evaluator(model: bytes) -> Any:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(onnx.load_model_from_string(model))


def can_run(model: bytes) -> bool:
    """Does onnx.reference have this version of the operator, with these attributes?"""
    (node,) = onnx.load_model_from_string(model).graph.node
    if any(a.s not in _CHOICES.get((node.op_type, a.name), [a.s]) for a in node.attribute):
        return False
    try:
        _evaluator(model)
    except (RuntimeError, TypeError, ValueError):
        return False
    return True


def run_reference(model: np.ndarray, *inputs: Value) -> Value:
    """Run a `single_node_model`, given as an array of its bytes so that it is stored like any weight."""
    feeds = {f"input {index}": _plain(value) for index, value in enumerate(inputs) if value is not None}
    results = [_plain(result) for result in _evaluator(model.tobytes()).run(None, feeds)]
    return results[0] if len(results) == 1 else tuple(results)


def _plain(value: Value) -> Value:
    """Scalars as arrays, and strings as objects."""
    if not isinstance(value, np.ndarray | np.generic):
        return value
    return np.asarray(value, object if value.dtype.kind == "U" else None)

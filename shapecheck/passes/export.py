"""A typed model as ONNX again, whatever passes have done to it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TypeVar

import numpy as np
from google.protobuf.message import Message
from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, ValueInfoProto, helper

from shapecheck.errors import ShapecheckError
from shapecheck.graph import Graph, elements
from shapecheck.graph.format_rules import FIRST_IR_WITH_DEFAULTS
from shapecheck.graph.functions import FunctionKey, function_key
from shapecheck.graph.operations import canonical_domain
from shapecheck.graph.traversal import all_nodes
from shapecheck.graph.weights import Array, Weight
from shapecheck.passes.opsets import means_the_same
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel

M = TypeVar("M", bound=Message)


def exported(typed: TypedModel) -> ModelProto:
    """With the declarations that the file had for the tensors that are left. Large weights are only referred to.

    Raises ShapecheckError at a node that the model's opsets cannot state.
    """
    return _Exporter(typed).model


def _copy_into(copy: M, original: M, *but: str) -> M:
    for field, value in original.ListFields():
        if field.name in but:
            continue
        if isinstance(value, str | bytes | int | float):
            setattr(copy, field.name, value)
        else:
            getattr(copy, field.name).MergeFrom(value)
    return copy


class _Exporter:
    def __init__(self, typed: TypedModel) -> None:
        self._source, original = typed.source, typed.source.file.proto
        if original.training_info:
            raise ShapecheckError("cannot rewrite a model with training_info, which refers to its tensors")
        self._has_defaults = original.ir_version >= FIRST_IR_WITH_DEFAULTS
        self._opsets, self._declarations = dict(typed.source.opsets), cache(_declarations)
        self._names = {name for graph in typed.graph.with_all_inside() for name in graph.facts}
        self.model = model = _copy_into(ModelProto(), original, "graph", "functions")
        model.ir_version = max(original.ir_version, FIRST_IR_WITH_DEFAULTS)
        self._graph(model.graph, typed.graph, is_main=True)
        self._functions()
        imported = {canonical_domain(opset.domain) for opset in model.opset_import}
        model.opset_import.extend([helper.make_opsetid(*x) for x in self._opsets.items() if x[0] not in imported])

    def _functions(self) -> None:
        """Those that are still called."""
        functions, called, pending = self._source.functions, set[FunctionKey](), [self.model.graph.node]
        while functions and pending:
            found = (set(map(function_key, all_nodes(pending.pop()))) & functions.keys()) - called
            called |= found
            pending += [functions[key].node for key in found]
        self.model.functions.extend([function for key, function in functions.items() if key in called])

    def _graph(self, proto: GraphProto, graph: TypedGraph, *, is_main: bool = False) -> None:
        original = graph.source.proto
        contents = "node", "input", "output", "initializer", "sparse_initializer", "value_info"
        _copy_into(proto, original, *contents, "quantization_annotation")
        defaults: dict[str, Weight | Array] = {}
        for value, name in zip(original.input, graph.inputs):
            if name not in graph.constants or (is_main and self._has_defaults):
                _copy_into(proto.input.add(), value).name = name
                if value.name in graph.source.initializers:
                    defaults[name] = graph.source.initializers[value.name]
        for name, weight in {**graph.constants, **defaults}.items():
            _add_initializer(proto, name, weight)
        node_names: set[str] = set()
        for node in graph.nodes:
            self._node(proto.node.add(), node, node_names)
        outputs = graph.outputs if is_main else list(self._own_outputs(proto, graph))
        for value, name in zip(original.output, outputs):
            _copy_into(proto.output.add(), value).name = name
        proto.value_info.extend(self._inner_declarations(graph, set(outputs)))
        for note in original.quantization_annotation:
            if all(
                [x in graph.facts for x in (note.tensor_name, *[e.value for e in note.quant_parameter_tensor_names])]
            ):
                proto.quantization_annotation.append(note)

    def _inner_declarations(self, graph: TypedGraph, outputs: set[str]) -> Iterator[ValueInfoProto]:
        for node in graph.nodes:
            declared = self._declarations(node.source.graph)
            own = [name for name in node.outputs if name in node.source.outputs and name not in outputs]
            yield from [declared[name] for name in own if name in declared]

    def _own_outputs(self, proto: GraphProto, graph: TypedGraph) -> Iterator[str]:
        """Runtimes want each output of a subgraph to be made by one of its nodes, for that output alone."""
        # An old Identity takes only tensors, so any other state passes straight through.
        unused = {*graph.producers, *[name for name in graph.inputs if not isinstance(graph.facts.get(name), Fact)]}
        for name in graph.outputs:
            if name in unused:
                unused.remove(name)
                yield name
            else:
                yield (copy := _unused(name, self._names))
                proto.node.add(op_type="Identity", input=[name], output=[copy])

    def _node(self, proto: NodeProto, node: TypedNode, names: set[str]) -> None:
        operation, template = node.operation, node.source.proto
        if not means_the_same(operation, self._opsets):
            raise ShapecheckError(f"cannot write {node.name}: the model's opsets have no such {node.op}")
        if operation.version is not None:
            self._opsets.setdefault(operation.domain, operation.version)
        _copy_into(proto, template, "input", "output", "attribute", "op_type", "domain", "overload", "name")
        if template.name:
            proto.name = _unused(node.name, names)
        proto.op_type = operation.proto.op_type
        for field in "domain", "overload":
            if operation.proto.HasField(field):
                setattr(proto, field, getattr(operation.proto, field))
        proto.input.extend(node.inputs)
        proto.output.extend(node.outputs)
        for attribute in operation.proto.attribute:
            if attribute.HasField("g") and not node.is_call and attribute.name in node.bodies:
                self._graph(_copy_into(proto.attribute.add(), attribute, "g").g, node.bodies[attribute.name])
            else:
                proto.attribute.append(attribute)
        if not operation.proto.attribute:
            proto.attribute.extend([helper.make_attribute(*item) for item in operation.attributes.items()])


def _declarations(graph: Graph) -> dict[str, ValueInfoProto]:
    return {value.name: value for value in (*graph.proto.output, *graph.proto.value_info) if value.HasField("type")}


def _unused(hint: str, taken: set[str]) -> str:
    name = hint
    while name in taken:
        name = f"{name}_{len(taken)}"
    taken.add(name)
    return name


def _add_initializer(proto: GraphProto, name: str, weight: Weight | Array) -> None:
    if isinstance(weight, SparseTensorProto):
        proto.sparse_initializer.append(weight)
        proto.sparse_initializer[-1].values.name = name
    else:
        tensor = proto.initializer.add()  # `append` would serialize it
        tensor.CopyFrom(elements.to_proto(weight) if isinstance(weight, np.ndarray) else weight)
        tensor.name = name

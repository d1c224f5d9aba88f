"""A model: its main graph, its local functions and access to its weights."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from google.protobuf.message import Message
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, SparseTensorProto

from shapecheck.errors import FileChanged, LimitExceeded, UnreadableModel
from shapecheck.graph import weights
from shapecheck.graph.files import ModelSource, read_model
from shapecheck.graph.graphs import Graph
from shapecheck.graph.held import HeldWeights
from shapecheck.graph.operations import Operation, canonical_domain, text
from shapecheck.graph.structure import Fault
from shapecheck.graph.tensors import all_tensors

MAX_CALL_DEPTH = 48
MAX_EXPANDED_NODES = 2_000_000

FunctionKey = tuple[str, str, str]


def _opsets(imports: Iterable[Any]) -> dict[str, int]:
    return {canonical_domain(opset.domain): opset.version for opset in imports}


def function_key(proto: NodeProto | FunctionProto) -> FunctionKey:
    """Of a function, or of the one that a node calls."""
    name = proto.op_type if isinstance(proto, NodeProto) else proto.name
    return canonical_domain(proto.domain), text(name), text(proto.overload)


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g.node)


class Model:
    def __init__(self, source: ModelSource) -> None:
        self.file = read_model(source)
        proto = self.file.proto
        self.opsets = _opsets(proto.opset_import) or {"": 1}
        self.functions: dict[FunctionKey, FunctionProto] = {function_key(f): f for f in proto.functions}
        self.graph = Graph(proto.graph, self.opsets, overloads=bool(self.functions))
        self._bodies: dict[Any, Graph] = {}
        self.held = HeldWeights({})
        if self.functions:
            self._check_calls()
        for training in proto.training_info:
            self._check_tensors(training, "training_info")

    def array(self, tensor: weights.Weight) -> weights.Array:
        """The data of an initializer or a tensor attribute. Raises FileChanged if its file is not what was checked."""
        if isinstance(tensor, SparseTensorProto):
            return weights.densify(tensor, self.array(tensor.values), self.array(tensor.indices))
        held = self.held.arrays.get(weights.place(self.file, tensor)) if self.held.arrays else None
        return weights.read_array(self.file, tensor) if held is None else held

    def tensor_fault(self, message: Message) -> str | None:
        """What is wrong with the first faulty tensor anywhere in a node, a function or a graph."""
        return next(filter(None, (weights.fault(self.file, tensor) for tensor in all_tensors(message))), None)

    def _check_tensors(self, message: Message, name: str) -> None:
        """Of a part that the solver never visits."""
        if fault := self.tensor_fault(message):
            self.graph.faults.append(Fault("bad-tensor", f"{name} has a faulty tensor: {fault}", None))

    def detached(self) -> Model:
        """This model with its weights read, once, so that it needs its files no more."""
        proto, arrays = self.file.proto, dict(self.held.arrays)
        for tensor in all_tensors(proto.graph, *proto.functions) if self.file.path else ():
            if (place := weights.place(self.file, tensor)) and place not in arrays:
                try:
                    arrays[place] = weights.read_array(self.file, tensor)
                except FileChanged:
                    raise
                except UnreadableModel:  # `array` says so if it turns out to be needed
                    continue
        twin = copy.copy(self)
        twin.held = HeldWeights(arrays)
        return twin

    def function_body(self, operation: Operation) -> Graph | None:
        """The body of the local function that an operation calls, with the call's attributes filled in."""
        function = self.functions.get(function_key(operation.proto)) if self.functions else None
        if function is None:
            return None
        key = function_key(operation.proto), *[attribute.SerializeToString() for attribute in operation.proto.attribute]
        if key not in self._bodies:
            body = GraphProto(node=function.node)
            for values, names in (body.input, function.input), (body.output, function.output):
                for name in names:
                    values.add(name=text(name))
            given = {a.name: a for a in [*function.attribute_proto, *operation.proto.attribute]}
            for node in list(all_nodes(body.node)):
                _bind_attributes(node, given)
            opsets = self.opsets | _opsets(function.opset_import)
            self._bodies[key] = Graph(body, opsets, overloads=True)
        return self._bodies[key]

    def _check_calls(self) -> None:
        """Refuse recursion and explosive expansion before any function is entered."""
        calls = {key: list(map(function_key, all_nodes(function.node))) for key, function in self.functions.items()}
        try:
            order = list(TopologicalSorter(calls).static_order())
        except CycleError as error:
            chain = " -> ".join(repr(name) for _, name, _ in reversed(error.args[1][-9:]))
            self.graph.faults.append(Fault("recursive-function", f"a function calls itself: {chain}", None))
            self.functions = {}
            return
        size: dict[FunctionKey, int] = {}
        depth: dict[FunctionKey, int] = {}
        for key in filter(calls.__contains__, order):
            size[key] = min(1 + sum(size.get(callee, 1) for callee in calls[key]), MAX_EXPANDED_NODES + 1)
            depth[key] = 1 + max((depth.get(callee, 0) for callee in calls[key]), default=0)
        used = list(map(function_key, all_nodes(self.file.proto.graph.node)))
        if any(depth.get(key, 0) > MAX_CALL_DEPTH for key in used):
            raise LimitExceeded(f"functions call each other more than {MAX_CALL_DEPTH} deep")
        if sum(size.get(key, 0) for key in used) > MAX_EXPANDED_NODES:
            raise LimitExceeded(f"the model's functions expand to more than {MAX_EXPANDED_NODES:,} nodes")
        reached = set(used)
        for key in reversed(order):  # callers first
            if key in reached:
                reached.update(calls.get(key, ()))
            elif key in calls:
                self._check_tensors(self.functions[key], f"the function {key[1]!r}")


def _bind_attributes(node: NodeProto, given: dict[str, AttributeProto]) -> None:
    for position in reversed(range(len(node.attribute))):
        attribute = node.attribute[position]
        if attribute.ref_attr_name in given:
            name = text(attribute.name)
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
        elif attribute.ref_attr_name:
            del node.attribute[position]

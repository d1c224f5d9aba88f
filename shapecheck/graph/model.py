"""A model: its main graph, its local functions and access to its weights."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from google.protobuf.message import Message
from onnx import FunctionProto, SparseTensorProto

from shapecheck.errors import FileChanged, LimitExceeded, UnreadableModel
from shapecheck.graph import format_rules, weights
from shapecheck.graph.files import ModelFile, ModelSource, read_model
from shapecheck.graph.functions import FunctionKey, body_of, function_key, read_opsets
from shapecheck.graph.graphs import Graph, StepReader
from shapecheck.graph.held import HeldWeights
from shapecheck.graph.operations import Operation
from shapecheck.graph.structure import MALFORMED, Fault
from shapecheck.graph.traversal import all_nodes, all_tensors

MAX_CALL_DEPTH = 48
MAX_EXPANDED_NODES = 2_000_000


class Model:
    def __init__(self, source: ModelSource | ModelFile) -> None:
        self.file = read_model(source)
        proto = self.file.proto
        self.ir_version: int = proto.ir_version
        self.opsets = read_opsets(proto.opset_import) or {"": 1}
        self.functions: dict[FunctionKey, FunctionProto] = {function_key(f): f for f in proto.functions}
        self.graph = Graph(proto.graph, StepReader(self.opsets, has_overloads=bool(self.functions)))
        self._bodies: dict[tuple[Hashable, ...], Graph] = {}
        self.held = HeldWeights({})
        self.graph.faults += [Fault(MALFORMED, message, None) for message in self._format_faults()]
        if self.functions:
            self._check_calls()
        for training in proto.training_info:
            self._check_tensors(training, "training_info")

    def _format_faults(self) -> Iterator[str]:
        proto, graph = self.file.proto, self.graph
        yield from format_rules.model_faults(proto)
        for _, name, _ in format_rules.repeated([*map(function_key, proto.functions)]):
            yield f"the function {name!r} is defined twice"
        if 0 < proto.ir_version < format_rules.FIRST_IR_WITH_DEFAULTS and (
            unlisted := {tensor.name for tensor in proto.graph.initializer} - {*graph.inputs}
        ):
            which = f"the initializer {min(unlisted)!r} is not among the inputs"
            yield f"{which}, at IR version {proto.ir_version}{format_rules.RUNS_ANYWAY}"

    @cached_property
    def shared_opsets(self) -> dict[str, int]:
        """What every function has to agree with: the model's imports, or else those of the first function."""
        imports = [opset for function in self.file.proto.functions for opset in function.opset_import]
        return read_opsets(reversed(imports)) | self.opsets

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
            given = {a.name: a for a in [*function.attribute_proto, *operation.proto.attribute]}
            self._bodies[key] = body_of(function, given)
        return self._bodies[key]

    def uncalled_functions(self) -> Iterator[tuple[str, Graph]]:
        """The name and body of each function whose body has not been asked for. Its attributes have no values."""
        called = {key[0] for key in self._bodies}
        return ((key[1], body_of(function, None)) for key, function in self.functions.items() if key not in called)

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

"""A graph or function body as a flat list of steps in execution order."""

from __future__ import annotations

import re
from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import attrs
from onnx import GraphProto, NodeProto

from shapecheck.errors import LimitExceeded, UnreadableModel
from shapecheck.graph import structure
from shapecheck.graph.operations import Operation, text
from shapecheck.graph.weights import Weight

if TYPE_CHECKING:
    import networkx as nx

MAX_SUBGRAPH_DEPTH = 30  # protobuf itself reads no file that goes much deeper

# Plain tuples, because the solver visits every one. An operation's captures follow the node's own inputs.
Step: TypeAlias = tuple[Operation, list[str], list[str]]


class Graph:
    def __init__(self, proto: GraphProto, reader: StepReader, depth: int = 0) -> None:
        if depth > MAX_SUBGRAPH_DEPTH:
            raise LimitExceeded(f"subgraphs nest more than {MAX_SUBGRAPH_DEPTH} deep")
        self.proto = proto
        self.inputs = [value.name for value in proto.input]
        self.outputs = [value.name for value in proto.output]
        if "" in self.inputs or "" in self.outputs:
            raise UnreadableModel("the model is damaged: an input or output of a graph has no name")
        weights = proto.initializer[:]
        names = [tensor.name for tensor in weights] + [sparse.values.name for sparse in proto.sparse_initializer]
        self.initializers: dict[str, Weight] = dict(zip(names, [*weights, *proto.sparse_initializer]))
        self.steps, name_hashes, self.has_subgraphs = reader.read(proto, depth)
        self.order: list[int] | None = None  # each step's position in the file, if they differ
        self.captures: list[str] = []
        self.faults: list[structure.Fault] = []
        if len(names) > len(self.initializers) or not structure.is_plain(self):
            structure.untangle(self, names, nested=depth > 0)
        structure.check_names(self, name_hashes, nested=depth > 0)
        structure.check_defaults(self)
        if self.has_subgraphs and not depth:
            structure.check_shadowing(self, [])

    def node(self, index: int) -> Node:
        return Node(self, index)

    @property
    def nodes(self) -> list[Node]:
        return [Node(self, index) for index in range(len(self.steps))]

    @cached_property
    def producers(self) -> dict[str, int]:
        return {name: index for index, (_, _, outputs) in enumerate(self.steps) for name in outputs if name}

    @cached_property
    def network(self) -> nx.DiGraph:
        """Steps by index and tensors by name, with an edge for each read and write."""
        import networkx as nx

        reads = [(name, index) for index, (_, inputs, _) in enumerate(self.steps) for name in inputs if name]
        return nx.DiGraph([*reads, *[(index, name) for name, index in self.producers.items()]])

    def neighbours(self, tensor: str) -> list[int]:
        """The steps that make or read a tensor."""
        network = self.network
        return [*network.predecessors(tensor), *network.successors(tensor)] if tensor in network else []

    @cached_property
    def consumers(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, (_, inputs, _) in enumerate(self.steps):
            for name in inputs:
                found.setdefault(name, []).append(index)
        return found

    def producer(self, tensor: str) -> Node | None:
        return Node(self, self.producers[tensor]) if tensor in self.producers else None


@attrs.frozen
class StepReader:
    """Reads a graph or function and the subgraphs in it, whose like nodes all share one Operation."""

    opsets: dict[str, int]
    has_overloads: bool
    _operations: dict[Hashable, Operation] = attrs.field(factory=dict, init=False)

    def read(self, proto: GraphProto, depth: int) -> tuple[list[Step], set[int], bool]:
        """The steps in the file's order, the hashes of their names (cheaper to keep), and whether one has subgraphs."""

        def subgraph(body: GraphProto) -> Graph:
            return Graph(body, self, depth + 1)

        known, overloads = self._operations, self.has_overloads
        steps, names, has_subgraphs = [], set(), False
        whole = slice(None)  # `[:]` would build one for each field of each node
        for node in proto.node:
            inputs, outputs = node.input[whole], node.output[whole]
            key: tuple[Hashable, ...] = node.op_type, node.domain, len(outputs), overloads and node.overload
            for attribute in node.attribute[whole]:
                key += (attribute.SerializeToString(),)
            operation = known.get(key)
            if operation is None:
                operation = Operation(node, self.opsets, subgraph)
                if operation.graphs:  # their faults depend on where they stand
                    inputs += operation.captures
                    has_subgraphs = True
                else:
                    known[key] = operation
            steps.append((operation, inputs, outputs))
            names.add(hash(node.name))
        return steps, names, has_subgraphs


@attrs.frozen
class Node:
    """A view of one step. An absent optional input or output is the empty name."""

    graph: Graph = attrs.field(repr=False)
    index: int

    @property
    def operation(self) -> Operation:
        return self.graph.steps[self.index][0]

    @property
    def inputs(self) -> list[str]:
        operation, inputs, _ = self.graph.steps[self.index]
        return inputs[: len(inputs) - len(operation.captures)]

    @property
    def outputs(self) -> list[str]:
        return self.graph.steps[self.index][2]

    @property
    def position(self) -> int:
        """In the file."""
        return self.graph.order[self.index] if self.graph.order else self.index

    @property
    def proto(self) -> NodeProto:
        node: NodeProto = self.graph.proto.node[self.position]
        return node

    @property
    def name(self) -> str:
        """Its own, or one made of its operator, position and first output."""
        output = next(filter(None, self.outputs), "nothing")
        return text(self.proto.name) or f"{self.operation.op_type} #{self.position} -> {output}"

    @property
    def source(self) -> str | None:
        """`file:line` of the code that it was exported from, where the exporter recorded that."""
        traces = [entry.value for entry in self.proto.metadata_props if entry.key == "pkg.torch.onnx.stack_trace"]
        trace = text(traces[0] if traces else self.proto.doc_string)[:20000]
        # The dynamo exporter lists the innermost frame last, TorchScript first.
        frames = re.findall(r'File "([^"\n]+)", line (\d+)', trace)[::-1]
        frames = frames or re.findall(r"^(.+?\.py)\((\d+)\):", trace, re.MULTILINE)
        frames.sort(key=lambda frame: "/torch/" in frame[0].replace("\\", "/"))
        return ":".join(frames[0]) if frames else None

"""False declarations inside subgraphs and functions, by where they are in the file."""

from __future__ import annotations

from collections.abc import Iterable

import attrs
from onnx import FunctionProto, GraphProto, ModelProto

from shapecheck.graph import Graph, Node
from shapecheck.graph.functions import FunctionKey, function_key
from shapecheck.typed.facts import AnyFact, Fact, fill
from shapecheck.typed.type_protos import read_type, without_shapes, write_type


@attrs.frozen
class Misdeclared:
    """`route` leads from the `function`, or the main graph, by each node's position and attribute."""

    function: FunctionKey | None
    route: tuple[tuple[int, str], ...]
    tensor: str
    element_type: AnyFact

    @classmethod
    def at(cls, path: tuple[Node, ...], graph: Graph, tensor: str, fact: AnyFact) -> Misdeclared:
        function, route = None, list[tuple[int, str]]()
        for node, inner in zip(path, [*[node.graph for node in path[1:]], graph]):
            if keys := [key for key, attribute in node.operation.attributes.items() if attribute is inner]:
                route.append((node.position, keys[0]))
            else:
                function, route = function_key(node.operation.proto), []
        return cls(function, tuple(route), tensor, without_shapes(fact))


def retract(model: ModelProto, misdeclared: Iterable[Misdeclared]) -> None:
    """Leave of each such declaration only the element type, and make that right."""
    by_graph: dict[tuple[FunctionKey | None, tuple[tuple[int, str], ...]], dict[str, AnyFact]] = {}
    for entry in misdeclared:
        by_graph.setdefault((entry.function, entry.route), {})[entry.tensor] = entry.element_type
    functions = {function_key(function): function for function in model.functions}
    for (function, route), types in by_graph.items():
        holder: GraphProto | FunctionProto = functions[function] if function else model.graph
        for position, key in route:
            graphs = [a.g for a in holder.node[position].attribute if a.name == key] if holder.node else []
            holder = graphs[0] if graphs else GraphProto()  # a function may be given a graph as an attribute
        interface = [*holder.input, *holder.output] if isinstance(holder, GraphProto) else []
        for value in [value for value in (*interface, *holder.value_info) if value.name in types]:
            fact = fill(types[value.name], without_shapes(read_type(value.type)))
            if isinstance(fact, Fact) and value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
            else:
                value.ClearField("type")
            write_type(fact, value.type, str)

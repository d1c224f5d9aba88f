"""An operator with its attributes. Nodes that agree in both share one Operation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeAlias

from onnx import AttributeProto, GraphProto, NodeProto

if TYPE_CHECKING:
    from shapecheck.graph.graphs import Graph


def text(value: str | bytes) -> str:
    """protobuf hands over a string that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")


def canonical_domain(domain: str | bytes) -> str:
    return "" if domain == "ai.onnx" else text(domain)


# An attribute's value: a number, string, tensor, graph or type, or a list of them, as the operator's schema says.
Attribute: TypeAlias = Any

# protobuf copies a slice of a repeated field several times as fast as it iterates over one.
_READERS: dict[int, Callable[[AttributeProto], Attribute]] = {
    AttributeProto.INT: attrgetter("i"),
    AttributeProto.INTS: lambda a: tuple(a.ints[:]),
    AttributeProto.FLOAT: attrgetter("f"),
    AttributeProto.FLOATS: lambda a: tuple(a.floats[:]),
    AttributeProto.STRING: lambda a: text(a.s),
    AttributeProto.STRINGS: lambda a: tuple(map(text, a.strings[:])),
    AttributeProto.TENSOR: attrgetter("t"),
    AttributeProto.TENSORS: lambda a: tuple(a.tensors),
    AttributeProto.SPARSE_TENSOR: attrgetter("sparse_tensor"),
    AttributeProto.TYPE_PROTO: attrgetter("tp"),
}
MICROSOFT = "com.microsoft"  # the domain of ONNX Runtime's own operators
_TYPE_BY_FIELD = {"i": "INT", "ints": "INTS", "f": "FLOAT", "floats": "FLOATS", "s": "STRING", "strings": "STRINGS"}
_TYPE_BY_FIELD |= {"t": "TENSOR", "g": "GRAPH"}


def _implied_type(attribute: AttributeProto) -> int:
    """The first IR version did not record an attribute's type."""
    names = [_TYPE_BY_FIELD[field.name] for field, _ in attribute.ListFields() if field.name in _TYPE_BY_FIELD]
    return AttributeProto.AttributeType.Value(names[0]) if names else 0


class Operation:
    """`attributes` are plain Python values, but for tensors (left as protos) and subgraphs (Graphs).

    `version` is the opset imported for the domain, or None. `captures` are the outer tensors that subgraphs use.
    """

    __slots__ = ("attribute_types", "attributes", "captures", "domain", "graphs", "op_type", "proto", "version")

    def __init__(self, proto: NodeProto, opsets: dict[str, int], subgraph: Callable[[GraphProto], Graph]) -> None:
        self.proto = proto
        self.op_type, self.domain = text(proto.op_type), canonical_domain(proto.domain)
        self.version = opsets.get(self.domain)
        self.attributes: dict[str, Attribute] = {}
        self.attribute_types: dict[str, int] = {}
        self.graphs: list[Graph] = []
        self.captures: tuple[str, ...] = ()
        for attribute in proto.attribute[:]:
            name = text(attribute.name)
            kind = self.attribute_types[name] = attribute.type or _implied_type(attribute)
            if kind == AttributeProto.GRAPH:
                graph = self.attributes[name] = subgraph(attribute.g)
                self.graphs.append(graph)
                self.captures = tuple(dict.fromkeys([*self.captures, *graph.captures]))
            elif kind in _READERS:
                self.attributes[name] = _READERS[kind](attribute)

    @classmethod
    def of(cls, domain: str, op_type: str, version: int | None, attributes: Mapping[str, object]) -> Operation:
        """One that no file has. Its `proto` lacks the attributes, which may be any Python values but subgraphs."""
        made = cls.__new__(cls)
        made.proto = NodeProto(op_type=op_type, domain=domain)
        made.op_type, made.domain, made.version = op_type, domain, version
        made.attributes, made.attribute_types, made.graphs, made.captures = dict(attributes), {}, [], ()
        return made

    @property
    def qualified_name(self) -> str:
        return f"{self.domain}.{self.op_type}" if self.domain else self.op_type

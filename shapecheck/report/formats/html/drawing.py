"""A drawing of a node, what feeds it and what reads it, with whole types on the edges and the clash marked.

It is made of boxes of text, which wrap where a picture would have to shrink or be cut.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from xml.etree.ElementTree import Element

import attrs

from shapecheck.graph import Node
from shapecheck.report.formats.html.markup import link, tag
from shapecheck.report.formats.html.tensors import Catalogue
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.graphs import TypedGraph, TypedNode

_MAX_EDGES = 5  # on each side


@attrs.frozen
class Edge:
    """`end` is the kind and name of what lies at its far end."""

    end: tuple[str, str]
    tensor: str = ""
    types: tuple[str | Element, ...] = ()
    clashes: bool = False


class Drawings:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._readers = catalogue, cache(_readers)

    def of(self, diagnostic: Diagnostic, place: Place) -> Element | None:
        graph = self._catalogue.typed.graph_at(place)
        if graph is None:
            return None
        node, edges = graph.nodes[place.node.index], _Edges(graph, diagnostic)
        return self.figure(place, _fewer(edges.incoming(node)), _fewer(edges.outgoing(node, self._readers(graph))))

    def figure(self, place: Place, incoming: Sequence[Edge], outgoing: Sequence[Edge] = ()) -> Element:
        node, numbers = place.node, self._catalogue.visible_at(place)

        def drawn(edge: Edge) -> Element:
            types = [tag("code.type", text) if isinstance(text, str) else text for text in edge.types]
            label = tag("div.label", link(edge.tensor, numbers.get(edge.tensor)), *types) if types else None
            return tag("li.edge" + ".clash" * edge.clashes, _box("node", *edge.end), label)

        return tag(
            "figure.drawing",
            tag("ul.incoming", *map(drawn, incoming), aria_label="What it reads") if incoming else None,
            _box("node.focus", *_title(node)),
            tag("ul.outgoing", *map(drawn, outgoing), aria_label="What it makes") if outgoing else None,
            aria_label=f"The nodes around {node.name}",
        )


def _readers(graph: TypedGraph) -> dict[str, list[TypedNode]]:
    found: dict[str, list[TypedNode]] = {}
    for node in graph.nodes:
        for name in dict.fromkeys(node.reads):
            found.setdefault(name, []).append(node)
    return found


def _title(node: TypedNode | Node) -> tuple[str, str]:
    return node.operation.op_type, node.name


def source_of(graph: TypedGraph, tensor: str) -> tuple[str, str]:
    if tensor in graph.producers:
        return _title(graph.nodes[graph.producers[tensor]])
    kinds = ("weight", graph.constants), ("input", graph.inputs), ("from outside", graph.captures)
    return next((kind for kind, names in kinds if tensor in names), "undefined"), ""


def _box(style: str, kind: str, name: str) -> Element:
    return tag(f"div.{style}", tag("b", kind), " ", tag("code", name) if name else None)


class _Edges:
    def __init__(self, graph: TypedGraph, diagnostic: Diagnostic) -> None:
        self._graph, self._operands = graph, diagnostic.operands
        traced = {operand.tensor for operand in diagnostic.operands if operand.origin}
        self._clashing = traced or {operand.tensor for operand in diagnostic.operands} or {diagnostic.tensor or ""}

    def _edge(self, tensor: str, end: tuple[str, str]) -> Edge:
        operands = [operand for operand in self._operands if operand.tensor == tensor]
        if len({operand.type for operand in operands}) > 1:
            types = [f"{operand.role} {operand.type}" for operand in operands[:2]]
        elif operands:
            types = [operands[0].type]
        else:
            types = [str(self._graph.type_of(tensor)) if tensor in self._graph.facts else "?"]
        return Edge(end, tensor, tuple(types), tensor in self._clashing)

    def incoming(self, node: TypedNode) -> Iterator[Edge]:
        return (self._edge(tensor, source_of(self._graph, tensor)) for tensor in node.inputs if tensor)

    def outgoing(self, node: TypedNode, readers: dict[str, list[TypedNode]]) -> Iterator[Edge]:
        for tensor in filter(None, node.outputs):
            ends = [("output", "")] * (tensor in self._graph.outputs) + list(map(_title, readers.get(tensor, [])))
            yield from (self._edge(tensor, end) for end in ends or [("unused", "")])


def _fewer(found: Iterator[Edge]) -> list[Edge]:
    """Those that clash are kept first."""
    edges = list(found)
    if len(edges) <= _MAX_EDGES:
        return edges
    kept = sorted(sorted(range(len(edges)), key=lambda index: not edges[index].clashes)[: _MAX_EDGES - 1])
    return [*[edges[index] for index in kept], Edge((f"and {len(edges) - len(kept):,} more", ""))]

"""A drawing of a node, what feeds it and what reads it, with types on the edges and the clash marked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

import attrs

from shapecheck.report.formats.escaping import printable
from shapecheck.report.formats.html.markup import tag
from shapecheck.typed.diagnostics import Diagnostic, Place

if TYPE_CHECKING:
    from shapecheck.typed.graphs import TypedGraph
    from shapecheck.typed.model import TypedModel

_MAX_EDGES = 5  # on each side
_MAX_CHARACTERS = 44
_CHARACTER, _LINE, _PADDING, _GAP = 7.3, 16, 10, 24  # pixels
_BOX = 2 * _LINE + _PADDING
_ROW = 156  # from the middle of one row of boxes to the next


@attrs.frozen
class Edge:
    """`box` is the kind and name of what lies at its far end."""

    box: tuple[str, str]
    label: tuple[str, ...]
    clashes: bool


def drawing(typed: TypedModel, diagnostic: Diagnostic, place: Place) -> Element | None:
    node, graph = place.node, typed.graph_at(place)
    if graph is None:
        return None
    edges = _Edges(graph, diagnostic, node.index)
    rows = [_fewer(list(edges.incoming())), _fewer(list(edges.outgoing()))]
    focus = node.operation.op_type, node.name
    widths = [[_width(*edge.box, *edge.label) + _GAP for edge in row] for row in rows]
    width = max(_width(*focus) + _GAP, *map(sum, widths))
    middle = _BOX / 2 + 2 + _ROW * bool(rows[0])
    height = middle + _BOX / 2 + 2 + _ROW * bool(rows[1])
    shapes = []
    for row, columns, side in zip(rows, widths, (-1, 1)):
        left = (width - sum(columns)) / 2
        spacing = min(28, _width(*focus) / (len(row) + 1))
        for index, (edge, column) in enumerate(zip(row, columns)):
            port = width / 2 + (index - (len(row) - 1) / 2) * spacing
            shapes.append(_edge(edge, left + column / 2, port, middle, side))
            left += column
    shapes.append(_box("focus", width / 2, middle, focus))
    size = {"viewBox": f"0 0 {width:.0f} {height:.0f}", "width": f"{width:.0f}"}
    return tag("svg.drawing", *shapes, role="img", aria_label=f"The nodes around {node.name}", **size)


class _Edges:
    def __init__(self, graph: TypedGraph, diagnostic: Diagnostic, index: int) -> None:
        self._graph, self._index, self._operands = graph, index, diagnostic.operands
        traced = {operand.tensor for operand in diagnostic.operands if operand.origin}
        self._clashing = traced or {operand.tensor for operand in diagnostic.operands} or {diagnostic.tensor or ""}

    def _edge(self, tensor: str, box: tuple[str, str]) -> Edge:
        operands = [operand for operand in self._operands if operand.tensor == tensor]
        if len({operand.type for operand in operands}) > 1:
            types = [f"{operand.role} {operand.type}" for operand in operands[:2]]
        elif operands:
            types = [operands[0].type]
        else:
            types = [str(self._graph.type_of(tensor)) if tensor in self._graph.facts else "?"]
        return Edge(box, (tensor, *types), tensor in self._clashing)

    def _box(self, vertex: int | str) -> tuple[str, str]:
        about = self._graph.network.nodes[vertex]
        return (
            (about.get("kind", "undefined"), vertex)
            if not isinstance(vertex, int)
            else (about["op_type"], about["name"])
        )

    def incoming(self) -> Iterator[Edge]:
        for tensor in filter(None, self._graph.nodes[self._index].inputs):
            yield self._edge(tensor, self._box(self._graph.vertex(tensor)))

    def outgoing(self) -> Iterator[Edge]:
        edges = self._graph.network.out_edges(self._index, keys=True)
        for tensor in filter(None, self._graph.nodes[self._index].outputs):
            boxes = [("output", tensor)] * (tensor in self._graph.outputs)
            boxes += [self._box(reader) for _, reader, name in edges if name == tensor]
            yield from (self._edge(tensor, box) for box in boxes or [("unused", tensor)])


def _fewer(edges: list[Edge]) -> list[Edge]:
    """Those that clash are kept first."""
    if len(edges) <= _MAX_EDGES:
        return edges
    kept = sorted(sorted(range(len(edges)), key=lambda index: not edges[index].clashes)[: _MAX_EDGES - 1])
    return [*[edges[index] for index in kept], Edge(("and", f"{len(edges) - len(kept):,} more"), (), False)]


def _short(text: str) -> str:
    """The end of a name tells the most; the whole is in its tooltip."""
    text = printable(text)
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:12]}\u2026{text[13 - _MAX_CHARACTERS :]}"


def _width(*lines: str) -> float:
    return max([len(_short(line)) for line in lines]) * _CHARACTER + 2 * _PADDING


def _box(kind: str, x: float, y: float, lines: tuple[str, ...]) -> Element:
    """Centred on (x, y)."""
    width, height = _width(*lines), len(lines) * _LINE + _PADDING
    frame = tag("rect", x=f"{x - width / 2:.0f}", y=f"{y - height / 2:.0f}", width=f"{width:.0f}", height=height, rx=6)
    first = y - (len(lines) - 1) * _LINE / 2 + 4
    texts = [tag("text", _short(line), x=f"{x:.0f}", y=f"{first + i * _LINE:.0f}") for i, line in enumerate(lines)]
    return tag(f"g.{kind}", tag("title", "  ".join(map(printable, lines))), frame, *texts)


def _edge(edge: Edge, x: float, port: float, middle: float, side: int) -> Element:
    """From a box in the row above (side -1) to the node's port, or from the port to a box below."""
    near, bend, far = (middle + side * offset for offset in (_BOX / 2, _BOX / 2 + 40, _ROW - _BOX / 2))
    curve = f"C{port:.0f} {bend:.0f} {x:.0f} {near + side * 8:.0f} {x:.0f} {bend:.0f}"
    tip_x, tip_y = (port, near) if side < 0 else (x, far)
    return tag(
        "g.edge" + ".clash" * edge.clashes,
        tag("path.line", d=f"M{port:.0f} {near:.0f}{curve}V{far:.0f}"),
        tag("path.tip", d=f"M{tip_x:.0f} {tip_y:.0f}l-4.5 -8h9z"),
        _box("label", x, (bend + far) / 2 - 3, edge.label) if edge.label else None,
        _box("node", x, middle + side * _ROW, edge.box),
    )

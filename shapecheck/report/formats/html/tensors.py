"""Every tensor and node of a model as data, and the table in which tensors.js lists them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping
from xml.etree.ElementTree import Element

from shapecheck.graph import Node
from shapecheck.report.formats.html.formulas import Formulas, Template
from shapecheck.report.formats.html.markup import headings, tag
from shapecheck.report.outcome import matching
from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.sections import TypeTexts
from shapecheck.symbolic import Dim, to_text
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import AnyFact, Fact, describe
from shapecheck.typed.graphs import Path, TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel, path_text


class Catalogue:
    """Numbers the tensors, at any depth, so that the page can link to them."""

    def __init__(self, typed: TypedModel, formulas: Formulas) -> None:
        self.typed, self._formulas, self._texts = typed, formulas, TypeTexts(typed)
        main = typed.graph
        own = [*typed.inputs, *main.computed, *main.facts]
        self._numbers = {name: number for number, name in enumerate(dict.fromkeys([*own, *typed.inner]))}
        self._graphs: list[tuple[Path, TypedGraph]] = [((), main), *typed.bodies]
        self._defined: dict[Path, dict[str, int]] = {path: {} for path, _ in typed.bodies}
        self._defined[()] = {name: self._numbers[name] for name in main.facts}
        for name, tensor in typed.inner.items():
            self._defined[tensor.path][tensor.name] = self._numbers[name]
        self._paths: dict[tuple[TypedGraph | Node | None, ...], Path] = {
            (graph, *[node.source for node, _ in path]): path for path, graph in self._graphs
        }
        self._types: list[Template] = []
        self._type_numbers: dict[AnyFact, int] = {}

    def visible(self, path: Path) -> Mapping[str, int]:
        """The tensors that a graph's nodes can read, by their own names."""
        if not path:
            return self._defined[path]
        return ChainMap(*[self._defined[path[:depth]] for depth in range(len(path), -1, -1)])

    def visible_at(self, place: Place) -> Mapping[str, int]:
        """None in a body that is not listed."""
        path = self._paths.get((self.typed.graph_at(place), *place.nodes[:-1]))
        return {} if path is None else self.visible(path)

    def output_of(self, place: Place | None) -> int | None:
        """The tensor that a link to a node leads to."""
        if place is None or (graph := self.typed.graph_at(place)) is None:
            return None
        visible = self.visible_at(place)
        return next((visible[name] for name in graph.nodes[place.node.index].outputs if name in visible), None)

    def data(self, filters: tuple[str, ...]) -> dict[str, object]:
        """Tensors and nodes are rows, whose columns tensors.js names. An undefined tensor goes by its name."""
        tensors: list[object] = [None] * len(self._numbers)
        names = list(self._numbers)
        nodes: list[object] = []
        graphs: list[object] = []
        holders: dict[tuple[Path, TypedNode], int] = {}
        for home, (path, graph) in enumerate(self._graphs):
            visible, facts, weights, declared = self.visible(path), graph.facts, graph.constants, graph.declared
            for name, number in self._defined[path].items():
                type_number = self._type_numbers.get(facts[name])
                if type_number is None:
                    type_number = self._add_type(graph, name)
                tensors[number] = printable(names[number]), type_number, home, +(name in weights), +(name in declared)
            for node in graph.nodes:
                if node.bodies:
                    holders[path, node] = len(nodes)
                reads = [visible[name] if name in visible else printable(name) for name in node.reads]
                makes = [visible[name] for name in node.outputs if name in visible]
                nodes.append((printable(node.operation.op_type), printable(node.name), home, reads, makes))
            graphs.append(
                {
                    "path": printable(path_text(path)),
                    "holder": holders[path[:-1], path[-1][0]] if path else None,
                    "guard": self._formulas.add(graph.guard),
                    "guardText": "" if graph.guard is True else to_text(graph.guard),
                    "inputs": [visible[name] for name in graph.inputs if name in visible],
                    "outputs": [visible[name] for name in graph.outputs if name in visible],
                }
            )
        listed = [self._numbers[name] for name in matching(self.typed, filters)] if filters else None
        return {"tensors": tensors, "types": self._types, "nodes": nodes, "graphs": graphs, "listed": listed}

    def _add_type(self, graph: TypedGraph, name: str) -> int:
        self._types.append(self.template(graph, name, self._formulas.size))
        number = self._type_numbers[graph.facts[name]] = len(self._types) - 1
        return number

    def template(self, graph: TypedGraph, name: str, part_for: Callable[[Dim | None], str | int]) -> Template:
        """Of a tensor's type, and of its value if that is short."""
        fact, sizes = graph.facts[name], list[str | int]()

        def gap(size: Dim | None) -> str:
            sizes.append(part_for(size))
            return "{}"

        text = describe(fact, gap)
        if isinstance(fact, Fact) and fact.value and self._texts.parts(graph, name)[1]:
            values = ", ".join(map(gap, fact.value))
            text += f" = [{values}]" if fact.shape else f" = {values}"
        return [part for pair in zip(text.split("{}"), [*sizes, ""]) for part in pair]


def section() -> Element:
    """The script fills in one page of rows at a time."""
    search = tag("input", type="search", placeholder="Name, type or operator", autocomplete="off")
    pager = tag(
        "p.pager",
        tag("button.previous", "Previous", type="button"),
        tag("output.muted", "The table needs JavaScript"),
        tag("button.next", "Next", type="button"),
    )
    return tag(
        "section.tensors",
        tag("h2", "Tensors"),
        tag("div.tools", tag("label.search", "Search ", search), pager),
        tag("p.muted.at-sizes"),
        tag("table.list", headings("Tensor", "Type", "Made by"), tag("tbody")),
    )

"""Drawings of the nodes that can refuse a size, whose types sizes.js works out at the sizes that are typed.

The report's types will not do: they are simplified by the very requirements that such a size breaks. So the model is
solved again without using those.
"""

from __future__ import annotations

import json
from xml.etree.ElementTree import Element

from shapecheck.report.formats.html.drawing import Drawings, Edge, source_of
from shapecheck.report.formats.html.formulas import Formulas
from shapecheck.report.formats.html.markup import tag
from shapecheck.report.formats.html.tensors import Catalogue
from shapecheck.solver.mode import Mode
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Dim, all_of, symbols_of
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import NOTHING, is_resolved
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import TypedModel

_MAX_DRAWINGS, _MAX_INPUTS = 60, 16


class Clashes:
    """`numbers` say which of the `figures` shows a node. The types in them hold where the `premise` does."""

    def __init__(self, catalogue: Catalogue, formulas: Formulas) -> None:
        self._catalogue, self._formulas, self._drawings = catalogue, formulas, Drawings(catalogue)
        self.figures: list[Element] = []
        self.numbers: dict[Place | None, int] = {}
        self.premise = formulas.add(True)
        typed = catalogue.typed
        self._given = {symbol for symbol, origin in typed.symbols.origins.items() if origin.place is None}
        decided = [r.place for r in typed.conditions.required if r.place and r.formula.symbols <= self._given]
        if decided and typed.conditions.requirements:
            self._draw(
                solve(typed.source, typed.given, Mode(learns=False)), list(dict.fromkeys(decided))[:_MAX_DRAWINGS]
            )

    def _draw(self, relaxed: TypedModel, places: list[Place]) -> None:
        self._given &= {symbol for symbol, origin in relaxed.symbols.origins.items() if origin.place is None}
        self.premise = self._formulas.add(all_of([c for c in relaxed.conditions.assumed if c.symbols <= self._given]))
        for place in places:
            graph, inputs = relaxed.graph_at(place), list(filter(None, place.node.inputs))
            if graph and len(inputs) <= _MAX_INPUTS and all([is_resolved(graph.facts.get(x, NOTHING)) for x in inputs]):
                self.numbers[place] = len(self.figures)
                self.figures.append(self._drawings.figure(place, [self._edge(graph, place, name) for name in inputs]))

    def _edge(self, graph: TypedGraph, place: Place, tensor: str) -> Edge:
        template = json.dumps(self._catalogue.template(graph, tensor, self._part))
        walked = self._catalogue.typed.graph_at(place) or graph  # whose nodes have been made already
        return Edge(source_of(walked, tensor), tensor, (tag("code.type", data_template=template),))

    def _part(self, size: Dim | None) -> str | int:
        if size is None or not symbols_of(size) <= self._given:
            return "?"
        return str(size) if isinstance(size, int) else self._formulas.add(size)

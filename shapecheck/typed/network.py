"""The solved model as a networkx graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

import networkx as nx

if TYPE_CHECKING:
    from shapecheck.report.report import Report


def typed_graph(report: Report) -> nx.MultiDiGraph:
    """Operators are numbered in execution order; inputs and weights are named; each edge is a tensor, by its name."""
    source, types = report.model.graph, dict(report.types)
    graph = nx.MultiDiGraph(name=report.name, inputs=report.inputs, outputs=report.outputs)
    graph.add_nodes_from((name, {"kind": "weight", "types": {name: types[name]}}) for name in source.initializers)
    graph.add_nodes_from((name, {"kind": "input", "types": {name: types[name]}}) for name in report.inputs)
    for node in source.nodes:
        operation, used, made = source.steps[node.index]
        graph.add_node(
            node.index,
            kind="operator",
            name=node.name,
            op_type=operation.op_type,
            domain=operation.domain,
            attributes=operation.attributes,
            inputs=node.inputs,
            types={name: types[name] for name in made if name},
        )
        for name in filter(None, used):
            graph.add_edge(source.producers.get(name, name), node.index, name, type=types[name])
    return graph

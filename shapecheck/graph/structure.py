"""Execution order, and the faults of a graph's wiring."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from shapecheck.errors import UnreadableModel

if TYPE_CHECKING:
    from shapecheck.graph.graphs import Graph


class Fault(NamedTuple):
    code: str
    message: str
    step: int | None


def _require_text(names: Iterable[str]) -> None:
    """protobuf hands over a string that is not UTF-8 as bytes."""
    try:
        "".join(names)
    except TypeError:
        raise UnreadableModel("the file is damaged: a tensor's name is not UTF-8") from None


def is_plain(graph: Graph) -> bool:
    """Whether every tensor is defined once, before its use, in this graph: the common case."""
    defined = {"", *graph.inputs, *graph.initializers}
    count = len(defined)
    has_all, define = defined.issuperset, defined.update
    for _, inputs, outputs in graph.steps:
        if not has_all(inputs):
            return False
        define(outputs)
        count += len(outputs)
    _require_text(defined)
    distinct = count == len(defined) and len(set(graph.inputs)) == len(graph.inputs)
    return distinct and defined.issuperset(graph.outputs)


def untangle(graph: Graph, initializers: list[str], *, nested: bool) -> None:
    """Sort the steps, and fill in the graph's captures and faults."""
    sources = {"", *graph.inputs, *initializers}
    producers = {name: i for i, (_, _, outputs) in reversed(list(enumerate(graph.steps))) for name in outputs}
    used = [(name, i) for i, (_, inputs, _) in enumerate(graph.steps) for name in inputs if name not in sources]
    _require_text([*sources, *producers, *graph.outputs, *dict(used)])
    edges = [(producers[name], index) for name, index in used if name in producers]
    if any(producer >= consumer for producer, consumer in edges):
        _sort(graph, edges)

    for kind, names in ("input", graph.inputs), ("initializer", initializers):
        for name in [name for name, count in Counter(names).items() if count > 1]:
            graph.faults.append(Fault("duplicate-tensor", f"the {kind} {name!r} is listed twice", None))
    defined = set(sources)
    missing: dict[str, int | None] = {}
    for index, (_, inputs, outputs) in enumerate(graph.steps):
        for name in inputs:
            if name not in sources and name not in producers:
                missing.setdefault(name, index)
        for name in filter(None, outputs):
            if name in defined:
                graph.faults.append(Fault("duplicate-tensor", f"the tensor {name!r} is defined twice", index))
            defined.add(name)
    missing |= {name: missing.get(name) for name in graph.outputs if name not in defined}
    graph.captures = list(missing)
    if not nested:
        graph.faults += [Fault("undefined-tensor", f"nothing defines {name!r}", i) for name, i in missing.items()]


def _sort(graph: Graph, edges: list[tuple[int, int]]) -> None:
    import networkx as nx

    dependencies = nx.DiGraph(edges)
    dependencies.add_nodes_from(range(len(graph.steps)))
    groups = nx.condensation(dependencies)
    members = {group: sorted(data["members"]) for group, data in groups.nodes.items()}
    graph.order = []
    for group in nx.lexicographical_topological_sort(groups, key=lambda group: members[group][0]):
        first = members[group][0]
        if len(members[group]) > 1 or dependencies.has_edge(first, first):
            cycle = [i for i, _ in nx.find_cycle(dependencies.subgraph(members[group]), first)]
            names = [repr(graph.steps[i][2][0]) for i in cycle[:8]] + ["..."] * (len(cycle) > 8)
            message = f"these tensors depend on each other: {' -> '.join([*names, names[0]])}"
            graph.faults.append(Fault("cycle", message, len(graph.order)))
        graph.order += members[group]
    graph.steps = [graph.steps[position] for position in graph.order]

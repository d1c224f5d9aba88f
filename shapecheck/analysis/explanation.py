"""`shapecheck explain MODEL TENSOR`: where each dim comes from, or where knowledge of it was lost."""

from __future__ import annotations

import networkx as nx

from shapecheck.solver.tracing import size_history
from shapecheck.symbolic import Kind, Symbol
from shapecheck.typed.facts import Fact, is_resolved, symbols_in
from shapecheck.typed.graphs import TypedGraph, TypedNode, Verdict
from shapecheck.typed.model import Located, TypedModel

MAX_NAMESAKES = 8  # inner tensors of one name that are explained together


def explain(typed: TypedModel, name: str) -> list[str]:
    """Lines of text. Names in them are the model's own, unescaped."""
    namesakes = [] if name in typed.facts else [full for full, tensor in typed.inner.items() if tensor.name == name]
    lines = [line for full in namesakes[:MAX_NAMESAKES] or [name] for line in _explain(typed, full)]
    return lines + [f"and {len(namesakes) - MAX_NAMESAKES:,} more of that name"] * (len(namesakes) > MAX_NAMESAKES)


def _explain(typed: TypedModel, name: str) -> list[str]:
    tensor = typed.locate(name)
    graph, place = tensor.graph, tensor.place
    fact = graph.facts[tensor.name]
    lines = [f"{name}  {typed.types[name]}"]
    if place:
        node = place.node
        lines.append(f"  made by {place} ({node.operation.op_type})" + (f", {node.source}" if node.source else ""))
    else:
        of = f" of {tensor.path[-1][0].name}'s {tensor.path[-1][1]}" if tensor.path else ""
        lines.append(f"  a weight{of}" if tensor.name in graph.constants else f"  an input{of}")
    if tensor.name in graph.declared:
        lines.append("  its type rests on the model's own declaration, since an operator before it has no rule")
    for axis, dim in enumerate(fact.shape or () if isinstance(fact, Fact) and place else ()):
        steps = size_history(typed, tensor, axis) if dim is not None else ["unknown"]
        lines += [f"  axis {axis}: {steps[0]}", *[f"      from {step}" for step in steps[1:]]]
    symbols = symbols_in(fact.shape if isinstance(fact, Fact) else fact)
    lines += [f"  {_symbol(typed, symbol)}" for symbol in sorted(symbols, key=lambda symbol: symbol.serial)]
    return lines if is_resolved(fact) else lines + _loss(tensor)


def _symbol(typed: TypedModel, symbol: Symbol) -> str:
    origin = typed.symbols.origins[symbol]
    tensor, axis = origin.tensor, origin.axis
    if symbol.is_input:
        return f"{symbol.name} is axis {axis} of {tensor!r}" if tensor else f"{symbol.name} was given by the caller"
    if origin.place is None:
        return f"{symbol.name} is the value of element {axis} of the input {tensor!r}"
    what = "a value" if symbol.kind is Kind.VALUE else "a size"
    bounds = "".join([f", with {c}" for c in typed.conditions.definitions if symbol in c.symbols][:1])
    if origin.is_lost:
        return f"{symbol.name} is {what} at {origin.place} that the input sizes decide, but no formula states{bounds}"
    return f"{symbol.name} is {what} that only a run of {origin.place} can tell{bounds}"


def _first_unresolved(graph: TypedGraph, name: str) -> str:
    """The earliest of the unresolved tensors that this one is computed from."""

    def passes_it_on(maker: object, reader: int, tensor: str) -> bool:
        return (
            tensor in graph.facts
            and not is_resolved(graph.facts[tensor])
            and graph.nodes[reader].verdict is not Verdict.FAILED
        )

    unresolved = nx.subgraph_view(graph.network, filter_edge=passes_it_on)
    edges = list(nx.edge_dfs(unresolved, graph.vertex(name), orientation="reverse"))
    return min([edge[2] for edge in edges], key=lambda tensor: graph.producers.get(tensor, -1), default=name)


def _loss(tensor: Located) -> list[str]:
    graph, name = tensor.graph, _first_unresolved(tensor.graph, tensor.name)
    if name not in graph.producers and tensor.path:
        holder = tensor.path[-1][0].name
        return [f"  knowledge is missing from the start: {holder} is given no shape for {name!r}"]
    if name not in graph.producers:
        return [
            f"  knowledge is missing from the start: the input {name!r} has no shape",
            f"  give it one: --shape {name}=...",
        ]
    node = graph.nodes[graph.producers[name]]
    stated = "" if tensor.path else f", or state --shape {name}=..."
    if node.verdict is Verdict.FAILED:
        cause, remedy = "it has an error", "mend that error"
    elif node.verdict is Verdict.NO_RULE:
        cause, remedy = f"there is no rule for {', '.join(_without_rule(node))}", f"add one with --rules FILE{stated}"
    else:
        cause = f"the rank of what {node.operation.qualified_name} gives here depends on the sizes or the data"
        remedy = f"pin the sizes with --dim or --assume{stated}"
    return [f"  knowledge is lost at {node.name}: {cause}", f"  to restore it, {remedy}"]


def _without_rule(node: TypedNode) -> list[str]:
    graphs = [graph for body in node.bodies.values() for _, graph in body.walk()]
    inner = [n for graph in graphs for n in graph.nodes if n.verdict is Verdict.NO_RULE and not n.bodies]
    return list(dict.fromkeys([n.operation.qualified_name for n in inner or [node]]))

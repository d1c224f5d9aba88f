"""`shapecheck explain MODEL TENSOR`: where each dim comes from, or where knowledge of it was lost."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count, islice

import attrs

from shapecheck.analysis.meanings import meaning
from shapecheck.solver.solving import solve
from shapecheck.solver.tracing import size_history
from shapecheck.symbolic import Symbol, in_order, to_text
from shapecheck.typed.facts import MAX_RANK, Fact, innermost, is_resolved, symbols_in
from shapecheck.typed.graphs import TypedGraph, Verdict
from shapecheck.typed.model import Located, TypedModel, path_text

MAX_NAMESAKES = 8  # inner tensors of one name that are explained together
_RANKS_TRIED = (2, 3, 4, 1, 5, 0)

ShapeHint = Callable[[str, str], str]  # how a user gives this tensor this shape


def _as_argument(name: str, shape: str) -> str:
    return f"shapes={{{name!r}: {shape!r}}}"


def explain(typed: TypedModel, name: str, hint: ShapeHint = _as_argument) -> list[str]:
    """Lines of text. Names in them are the model's own, unescaped."""
    found = list(typed.find(name).items())
    lines = [line for full, tensor in found[:MAX_NAMESAKES] for line in _explain(typed, full, tensor, hint)]
    return lines + [f"and {len(found) - MAX_NAMESAKES:,} more of that name"] * (len(found) > MAX_NAMESAKES)


def _explain(typed: TypedModel, name: str, tensor: Located, hint: ShapeHint) -> list[str]:
    graph, place, fact = tensor.graph, tensor.place, tensor.fact
    lines = [f"{name}  {graph.type_of(tensor.name)}"]
    if place:
        node = place.node
        lines.append(f"  made by {place} ({node.operation.op_type})" + (f", {node.source}" if node.source else ""))
    else:
        of = f" of {path_text(tensor.path)}" if tensor.path else ""
        lines.append(f"  a weight{of}" if tensor.name in graph.constants else f"  an input{of}")
    guards = [node.bodies[key].guard for node, key in tensor.path]
    if entered := [to_text(guard) for guard in guards if guard is not True]:
        lines.append(f"  only where {', and '.join(entered)}")
    if tensor.name in graph.declared:
        lines.append("  its type rests on the model's own declaration, since an operator before it has no rule")
    has_history = isinstance(fact, Fact) and (place or _outside(typed, tensor))
    for axis, dim in enumerate(innermost(fact).shape or () if has_history else ()):
        steps = size_history(typed, tensor, axis) if dim is not None else ["unknown"]
        lines += [f"  axis {axis}: {steps[0]}", *[f"      from {step}" for step in steps[1:]]]
    symbols = symbols_in(fact.shape if isinstance(fact, Fact) else fact)
    lines += [f"  {_symbol(typed, symbol)}" for symbol in in_order(symbols)]
    return lines if is_resolved(fact) else lines + _loss(typed, tensor, hint)


def _symbol(typed: TypedModel, symbol: Symbol) -> str:
    definitions = typed.conditions.definitions if typed.symbols.origins[symbol].place else ()
    bounds = "".join([f", with {c}" for c in definitions if symbol in c.symbols][:1])
    return f"{symbol.name} {meaning(typed, symbol)}{bounds}"


def _first_unresolved(graph: TypedGraph, name: str) -> str:
    """The earliest of the unresolved tensors that this one is computed from."""
    import networkx as nx

    def passes_it_on(maker: object, reader: int, tensor: str) -> bool:
        return (
            tensor in graph.facts
            and not is_resolved(graph.facts[tensor])
            and graph.nodes[reader].verdict is not Verdict.FAILED
        )

    unresolved = nx.subgraph_view(graph.network, filter_edge=passes_it_on)
    edges = list(nx.edge_dfs(unresolved, graph.vertex(name), orientation="reverse"))
    return min([edge[2] for edge in edges], key=lambda tensor: graph.producers.get(tensor, -1), default=name)


def _holding(typed: TypedModel, tensor: Located, name: str) -> Located:
    """The tensor of this name in the graph around an inner one."""
    path = tensor.path[:-1]
    return Located(name, path[-1][0].bodies[path[-1][1]] if path else typed.graph, path)


def _outside(typed: TypedModel, tensor: Located) -> Located | None:
    """The tensor that a body captures, or that a call passes, under this name."""
    if not tensor.path:
        return None
    holder, graph = tensor.path[-1][0], tensor.graph
    passed = dict(zip(graph.inputs, holder.inputs)) if holder.is_call else dict(zip(graph.captures, graph.captures))
    outer = _holding(typed, tensor, passed.get(tensor.name, ""))
    return outer if outer.name in outer.graph.facts else None


def _earlier(typed: TypedModel, tensor: Located) -> list[Located]:
    """What a tensor comes from across the border of a body."""
    graph, name = tensor.graph, tensor.name
    if name in graph.producers:
        node = graph.nodes[graph.producers[name]]
        skipped = int(node.operation.qualified_name == "Loop")  # its body gives the condition first
        results = [(key, body, body.outputs[skipped + node.outputs.index(name) :]) for key, body in node.bodies.items()]
        inside = [Located(names[0], body, (*tensor.path, (node, key))) for key, body, names in results if names]
        return [x for x in inside if x.graph.completes and node.verdict is not Verdict.FAILED]
    if outer := _outside(typed, tensor):
        return [outer]
    if not tensor.path or name not in graph.inputs:
        return []
    holder, from_the_end = tensor.path[-1][0], graph.inputs.index(name) - len(graph.inputs)
    first = [_holding(typed, tensor, x) for x in holder.inputs[from_the_end:][:1]]
    is_carried = holder.operation.qualified_name == "Loop"
    fed_back = graph.outputs[graph.inputs.index(name) - 1 :][:1] if is_carried else ()
    return [*first, *[attrs.evolve(tensor, name=x) for x in fed_back]]


def _source_of_loss(typed: TypedModel, tensor: Located) -> Located:
    """The first unresolved tensor on the way to this one, in whichever graph."""
    seen: set[Located] = set()
    while True:
        first = attrs.evolve(tensor, name=_first_unresolved(tensor.graph, tensor.name))
        if first in seen:  # a loop's state, which the body may lose at a node without a rule
            return _made_without_rule(first) or first
        seen.add(first)
        lost = [x for x in _earlier(typed, first) if x.name in x.graph.facts and not is_resolved(x.fact)]
        if not lost:
            return first
        tensor = lost[0]


def _made_without_rule(tensor: Located) -> Located | None:
    unruled = [name for node in tensor.graph.nodes if node.verdict is Verdict.NO_RULE for name in node.outputs]
    return next((attrs.evolve(tensor, name=name) for name in unruled if name in tensor.graph.unresolved), None)


def _example_shape(typed: TypedModel, name: str) -> str | None:
    """New names for its unknown sizes, in a rank at which the model runs."""
    fact = typed.graph.facts[name]
    if not isinstance(fact, Fact) or not typed.runs or name in typed.given.shapes:
        return None
    if fact.shape is not None and None not in fact.shape:  # only the element type is unknown
        return None
    unused = (label for number in count() if not typed.symbols.find(label := f"d{number}"))
    labels = list(islice(unused, MAX_RANK))
    for dims in [(None,) * rank for rank in _RANKS_TRIED] if fact.shape is None else [fact.shape]:
        shape = ",".join([label if dim is None else "?" for label, dim in zip(labels, dims)])
        if solve(typed.source, attrs.evolve(typed.given, shapes={**typed.given.shapes, name: shape})).runs:
            return shape
    return None


def _loss(typed: TypedModel, tensor: Located, hint: ShapeHint) -> list[str]:
    source = _source_of_loss(typed, tensor)
    graph, name, place = source.graph, source.name, source.place
    pin = "pin the sizes with --dim or --assume"
    if place is None and source.path:
        return [
            f"  knowledge is lost at {path_text(source.path)}: no one shape of {name!r} is found for all turns",
            f"  to restore it, {pin}",
        ]
    shape = None if source.path else _example_shape(typed, name)
    example = "" if shape is None else f", as in {hint(name, shape)}"
    if place is None:
        return [
            f"  knowledge is missing from the start: the input {name!r} has no shape",
            f"  give it one with --shape{example}",
        ]
    node = graph.nodes[graph.producers[name]]
    stated = "" if shape is None else f", or state its shape{example}"
    if node.verdict is Verdict.FAILED:
        cause, remedy = "it has an error", "mend that error"
    elif node.verdict is Verdict.NO_RULE and not node.bodies:
        cause, remedy = f"there is no rule for {node.operation.qualified_name}", f"add one with --rules{stated}"
    else:
        cause = f"the rank of what {node.operation.qualified_name} gives here depends on the sizes or the data"
        remedy = pin + stated
    return [f"  knowledge is lost at {place}: {cause}", f"  to restore it, {remedy}"]

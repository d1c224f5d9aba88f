"""Keeping the nodes that refuse a request.

Types hold only in runs that succeed. By them a Reshape may change nothing, though it is what refuses all other sizes.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping

import attrs

from shapecheck.graph import Node
from shapecheck.symbolic import Symbol, negate
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import Fact, symbols_in
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel


class Keep(enum.IntEnum):
    """How much is left as it is."""

    NOTHING = 0
    NODE = 1
    SIZES = 2  # and what is known of the arithmetic that gives it its sizes is not used
    EVERYTHING = 3  # with all that leads up to it, so that it is sure to fail wherever it did


def always_kept(typed: TypedModel) -> dict[Node, Keep]:
    """The nodes whose conditions are not in the inputs' symbols, so that we could not look for them in a result."""
    listed, comparable = typed.conditions, _input_symbols(typed)
    kept = {doubt.place.node: Keep.NODE for doubt in (*listed.provisos, *listed.unchecked) if doubt.place}
    return kept | {r.place.node: Keep.SIZES for r in listed.required if r.place and r.formula.symbols - comparable}


def keeping_more(typed: TypedModel, kept: Mapping[Node, Keep], result: TypedModel) -> dict[Node, Keep]:
    """What to keep in another attempt, for the result to require all that the model does. The same if it does."""
    comparable, known = _input_symbols(typed), result.graph.known()
    held = [requirement.formula for requirement in result.conditions.required]
    on_inputs = [condition for condition in (*held, *result.conditions.stated) if condition.symbols <= comparable]
    more = dict(kept)
    for requirement in typed.conditions.required:
        condition, place = requirement.formula, requirement.place
        if not place or condition.symbols - comparable or condition in held or known.entails(condition):
            continue
        level = kept.get(place.node, Keep.NOTHING)
        if level < Keep.SIZES:
            more[place.node] = max(more.get(place.node, level), Keep.SIZES)
        elif level is Keep.SIZES and find_sizes([*on_inputs, negate(condition)], {}, default=1) is not None:
            more |= dict.fromkeys(place.nodes, Keep.EVERYTHING)
    return more


def _input_symbols(typed: TypedModel) -> frozenset[Symbol]:
    return symbols_in(tuple([typed.graph.facts[name] for name in typed.inputs]))


def with_kept_nodes(typed: TypedModel, kept: Mapping[Node, Keep]) -> TypedModel:
    return attrs.evolve(typed, graph=_marked(typed.graph, kept, Keep.NOTHING, {})) if kept else typed


def _marked(graph: TypedGraph, kept: Mapping[Node, Keep], least: Keep, outer: dict[str, Keep]) -> TypedGraph:
    """Adds to `outer` how much is to be kept of what leads up to each tensor that the graph captures."""
    fixed, facts = _same_in_every_run(graph), dict(graph.facts)
    wanted: dict[str, Keep] = {}
    nodes: list[TypedNode] = []
    for node in reversed(list(graph.nodes)):
        level = own = kept.get(node.source, Keep.NOTHING)
        for name in filter(None, node.outputs):
            inherited = max(least, wanted.get(name, Keep.NOTHING))
            if inherited and name not in fixed and (inherited is Keep.EVERYTHING or _has_values(graph, name)):
                level = max(level, inherited)
        if node.bodies:
            inside = level if level is Keep.EVERYTHING else Keep.NOTHING
            bodies = {key: _marked(body, kept, inside, wanted) for key, body in node.bodies.items()}
            holds_some = any([inner.must_run for body in bodies.values() for inner in body.nodes])
            node = attrs.evolve(node, bodies=bodies, must_run=holds_some)
        if level >= Keep.SIZES:
            for name in filter(None, node.inputs):
                wanted[name] = max(level, wanted.get(name, level))
                if name not in fixed and _has_values(graph, name):
                    facts[name] = _without_values(graph, name)
        nodes.append(attrs.evolve(node, must_run=True) if own or level is Keep.EVERYTHING else node)
    outer |= {name: max(wanted[name], outer.get(name, Keep.NOTHING)) for name in graph.captures if name in wanted}
    return attrs.evolve(graph, nodes=tuple(reversed(nodes)), facts=facts)


def _same_in_every_run(graph: TypedGraph) -> set[str]:
    fixed = set(graph.constants)
    for node in graph.nodes:
        if fixed.issuperset(node.reads):
            fixed.update(node.outputs)
    return fixed


def _has_values(graph: TypedGraph, name: str) -> bool:
    fact = graph.facts.get(name)
    return isinstance(fact, Fact) and fact.value is not None


def _without_values(graph: TypedGraph, name: str) -> Fact:
    fact = graph.facts.get(name)
    return Fact(fact.dtype, fact.shape) if isinstance(fact, Fact) else Fact()

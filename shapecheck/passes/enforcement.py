"""Keeping the nodes that refuse a request.

Types hold only in runs that succeed. By them a Reshape may change nothing, though it is what refuses all other sizes.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping

import attrs

from shapecheck.graph import Node
from shapecheck.symbolic import Symbol
from shapecheck.typed.conditions import Requirement
from shapecheck.typed.facts import Fact, symbols_in
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel


class Keep(enum.IntEnum):
    """How much is left as it is."""

    NOTHING = 0
    NODE = 1
    SIZES = 2  # with the arithmetic that gives it its sizes
    EVERYTHING = 3  # with all that leads up to it, so that it is sure to fail wherever it did


def always_kept(typed: TypedModel) -> dict[Node, Keep]:
    """The nodes whose conditions are not in the inputs' symbols, so that we could not look for them in a result."""
    listed, comparable = typed.conditions, _input_symbols(typed)
    kept = {doubt.place.node: Keep.NODE for doubt in (*listed.provisos, *listed.unchecked) if doubt.place}
    return kept | {r.place.node: Keep.SIZES for r in listed.required if r.place and r.formula.symbols - comparable}


def unenforced(typed: TypedModel, result: TypedModel) -> list[Requirement]:
    """What the model requires of its inputs, and the result is not known to."""
    comparable, known = _input_symbols(typed), result.graph.known()
    held = {requirement.formula for requirement in result.conditions.required}
    listed = [r for r in typed.conditions.required if r.formula.symbols <= comparable and r.formula not in held]
    return [requirement for requirement in listed if not known.entails(requirement.formula)]


def keeping_more(kept: Mapping[Node, Keep], lost: Iterable[Requirement]) -> dict[Node, Keep]:
    """The same, if these are enforced for sure, though the solver does not find them again."""
    more = dict(kept)
    for place in filter(None, [requirement.place for requirement in lost]):
        if kept.get(place.node, Keep.NOTHING) < Keep.SIZES:
            more[place.node] = max(more.get(place.node, Keep.NOTHING), Keep.SIZES)
        else:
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
            if node.op == "If" and (own or level is Keep.EVERYTHING) and node.inputs[0] not in fixed:
                facts[node.inputs[0]] = _without_values(graph, node.inputs[0])  # or its branch would be taken
        nodes.append(attrs.evolve(node, must_run=True) if level else node)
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

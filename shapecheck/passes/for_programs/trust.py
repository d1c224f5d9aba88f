"""Keeping only the types that hold once a request has passed the program's own tests."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import attrs
import networkx as nx

from shapecheck.contract.admission import Admission
from shapecheck.graph import Node
from shapecheck.passes.dispatch import kernel_of
from shapecheck.passes.forgetting import element_types_only, with_element_types_inside, without_sizes
from shapecheck.symbolic import Symbol, Truth, symbols_of
from shapecheck.symbolic.conditions import Zero
from shapecheck.typed.conditions import Conditions
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import symbols_in
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel


def at_any_size(typed: TypedModel, overridden: Collection[str] = ()) -> TypedModel:
    """Only element types, with these inputs fed in place of their defaults. It assumes and requires nothing."""
    constants = {name: weight for name, weight in typed.graph.constants.items() if name not in overridden}
    graph = element_types_only(attrs.evolve(typed.graph, constants=constants))
    return attrs.evolve(typed, graph=graph, inputs=(*typed.inputs, *overridden), conditions=Conditions())


def as_far_as_tested(typed: TypedModel) -> TypedModel:
    """For requests that meet the tests of an `Admission` of the result, whose assumptions may be more."""
    admission, graph, listed = Admission(typed), typed.graph, typed.conditions
    axes = admission.bindings.axes.keys()
    # A declaration may be stale, and a size that is only given inside a formula cannot be read off an input.
    shapes = tuple([getattr(typed.facts[name], "shape", None) for name in (*typed.inputs, *typed.given.shapes)])
    if graph.declared or not {symbol for symbol in symbols_in(shapes) if symbol.is_input} <= axes:
        return attrs.evolve(typed, graph=element_types_only(graph))

    # What is assumed of a size that the data decides, or equated with it, cannot be tested beforehand.
    equated = [r.formula for r in listed.required if isinstance(r.formula, Zero)]
    untested = [c for c in (*listed.assumed, *listed.stated, *equated) if not admission.can_test(c)]
    doubtful = _downstream(typed, symbols_in(tuple(untested)) - axes)
    if untested:  # such a condition may have told the solver that an input is not empty
        nonempty = [symbol >= 1 for symbol in axes]
        listed = attrs.evolve(listed, assumed=tuple(dict.fromkeys([*listed.assumed, *nonempty])))  # type: ignore[list-item]
    hosts = {index for index in doubtful if isinstance(index, int)} | _with_untested_bodies(typed, admission)
    unchecked = {node for item in listed.unchecked if item.place for node in item.place.nodes}
    if hosts or unchecked or doubtful:
        names = {name for name in graph.facts if graph.vertex(name) in doubtful}.difference(typed.inputs)
        graph = _with_nodes_that_must_run(graph, unchecked)
        nodes = [with_element_types_inside(node) if i in hosts else node for i, node in enumerate(graph.nodes)]
        graph = attrs.evolve(graph, nodes=tuple(nodes), facts=without_sizes(graph, names))
    return attrs.evolve(typed, graph=graph, conditions=listed)


def _downstream(typed: TypedModel, symbols: Iterable[Symbol]) -> set[int | str]:
    """The vertices of the main graph at and after which these symbols arise."""
    origins = [typed.symbols.origins[symbol] for symbol in symbols]
    starts = {origin.place.nodes[0].index if origin.place else origin.tensor for origin in origins}
    return {vertex for layer in nx.bfs_layers(typed.graph.network, starts) for vertex in layer} if starts else set()


def _with_untested_bodies(typed: TypedModel, admission: Admission) -> set[int]:
    """A body's types rest on its conditions. Where nothing tests one, its nodes have to, as they run."""
    extremes = {symbol for pair in typed.symbols.extremes.values() for symbol in pair}  # they are in no shape
    listed = typed.conditions
    conditions: list[tuple[Place | None, Truth]] = [(r.place, r.formula) for r in listed.required]
    conditions += [(doubt.place, doubt.enough) for doubt in listed.provisos]
    conditions += [(doubt.place, False) for doubt in listed.unchecked]
    return {
        place.nodes[0].index
        for place, condition in conditions
        if place and (condition is False or not symbols_of(condition) - extremes <= admission.readable)
    }


def _with_nodes_that_must_run(graph: TypedGraph, unchecked: set[Node]) -> TypedGraph:
    """Only running a node with an unchecked condition tests it, even if no more than its shape is needed."""

    def marked(node: TypedNode) -> TypedNode:
        if node.source not in unchecked or not (node.bodies or kernel_of(node)):
            return node
        bodies = {key: _with_nodes_that_must_run(body, unchecked) for key, body in node.bodies.items()}
        return attrs.evolve(node, bodies=bodies, must_run=True)

    return attrs.evolve(graph, nodes=tuple(map(marked, graph.nodes))) if unchecked else graph

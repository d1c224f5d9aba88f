"""Dropping the nodes and constants that no output needs."""

from __future__ import annotations

import attrs

from shapecheck.passes.editor import Editor, Outcome, captures_of, rewrite
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel


def prune(typed: TypedModel) -> TypedModel:
    """Inputs stay, with their defaults."""
    return attrs.evolve(typed, graph=_pruned(typed.graph))


def _pruned(graph: TypedGraph) -> TypedGraph:
    if not graph.is_flat:  # first, so that they capture less
        graph = attrs.evolve(graph, nodes=tuple(map(_with_pruned_bodies, graph.nodes)))
    needed, kept = {*graph.inputs, *graph.outputs}, []
    for node in reversed(graph.nodes):
        if node.must_run or not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.reads)
    nodes = tuple(reversed(kept))
    constants = {name: weight for name, weight in graph.constants.items() if name in needed}
    captures = captures_of(nodes, graph.outputs, {*graph.inputs, *constants}) if graph.captures else ()
    names = [*graph.inputs, *constants, *captures, *[name for node in nodes for name in node.outputs]]
    facts = {name: graph.facts[name] for name in names if name in graph.facts}
    return attrs.evolve(graph, nodes=nodes, constants=constants, captures=captures, facts=facts)


def _with_pruned_bodies(node: TypedNode) -> TypedNode:
    if not node.operation.graphs:
        return node
    return attrs.evolve(node, bodies={key: _pruned(body) for key, body in node.bodies.items()})


def drop_output_copies(typed: TypedModel) -> TypedModel:
    """Where an Identity only gives an output of the model its name, the node before it takes that name."""
    graph, outputs = typed.graph, set(typed.outputs)
    copies = {
        node.inputs[0]: node
        for node in graph.nodes
        if node.op == "Identity" and node.outputs[0] in outputs
        if node.inputs[0] in graph.producers and node.inputs[0] not in outputs
    }
    if not copies:
        return typed
    dropped = set(copies.values())
    makers = {node.outputs: node for node in graph.nodes if not copies.keys().isdisjoint(node.outputs)}

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if edit.outer or node.outputs not in makers:
            return None
        renamed = edit.rename(node, [copies[name].outputs[0] if name in copies else name for name in node.outputs])
        return attrs.evolve(renamed, must_run=makers[node.outputs].must_run)

    # No rule is shown a node that must run, though it may well have another name.
    nodes = [node for node in graph.nodes if node not in dropped]
    shown = [attrs.evolve(node, must_run=False) if node.outputs in makers else node for node in nodes]
    return rewrite(attrs.evolve(typed, graph=attrs.evolve(graph, nodes=tuple(shown))), rule)

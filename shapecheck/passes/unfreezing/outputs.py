"""The outputs of graphs: a node of their own at which the batch can be put in place, and where that place is."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import attrs
from onnx import ModelProto

from shapecheck.graph import Operation
from shapecheck.graph.traversal import all_nodes
from shapecheck.passes.unfreezing.following import Follower, Plan
from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.sites import Obstacle
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedGraph, TypedNode


def with_output_copies(graph: TypedGraph, opset: int, *, is_main: bool = True) -> TypedGraph:
    """Each tensor that a graph gives, at any depth, is made by an Identity and read by no node."""
    copy, facts, outputs = Operation.of("", "Identity", opset, {}), dict(graph.facts), list(graph.outputs)
    nodes = list(graph.nodes)
    for index, node in enumerate(nodes):
        if node.operation.graphs:
            bodies = {key: with_output_copies(body, opset, is_main=False) for key, body in node.bodies.items()}
            nodes[index] = attrs.evolve(node, bodies=bodies)
    for position, name in enumerate(graph.outputs):
        if is_main and name in graph.outputs[:position]:
            outputs[position] = outputs[graph.outputs.index(name)]
        elif isinstance(facts.get(name), Fact) and graph.source.steps and not (is_main and name in graph.inputs):
            while outputs[position] in facts:
                outputs[position] += "_inner"
            facts[outputs[position]] = facts[name]
            source = nodes[graph.producers[name]].source if name in graph.producers else graph.source.node(0)
            nodes.append(TypedNode(copy, (name,), (outputs[position],), source))
    return attrs.evolve(graph, nodes=tuple(nodes), outputs=tuple(outputs), facts=facts)


def rename_tensors(proto: ModelProto, names: Mapping[str, str]) -> None:
    for node in all_nodes(proto.graph.node):
        for listed in node.input, node.output:
            listed[:] = [names.get(name, name) for name in listed]
    for value in (*proto.graph.output, *proto.graph.initializer):
        value.name = names.get(value.name, value.name)


def output_placement(
    follower: Follower, name: str, label: str, fed: Collection[str], original: TypedGraph
) -> Placement | None:
    """Callers must be able to tell the samples apart: the batch has an axis of its own, or starts the first.

    `label` is the output's name in the `original`, whose inputs `fed` have the batch.
    """
    frozen = follower.frozen
    node = original.nodes[original.producers[label]] if label in original.producers else None
    if not isinstance(follower.scope.fact(name), Fact):
        return follower.options[name][0] if name in follower.options else None
    if name not in follower.options:
        if (follower.scope.shape(name) or ())[:1] == (frozen,) and name not in follower.graph.inputs:
            if follower.shared.repeats(name, Placement(0)):
                return Placement(0)
            raise Obstacle(f"gives {label!r}, which may differ with a sample's place in the batch", node)
        import networkx as nx  # which takes longer than freeing most models

        if not nx.ancestors(original.network, original.vertex(label)).isdisjoint(fed):
            raise Obstacle(f"gives {label!r}, which is made of sizes and has no axis for the batch", node)
        return None
    dims, options = follower.scope.dims(name), follower.options[name]
    if dims is None:
        raise Obstacle(f"gives {label!r}, whose shape is not known", node)
    alone = [place for place in options if place.is_alone(dims, frozen)]
    leading = [place for place in options if place.axis == 0 and place.outer(dims, frozen) == 1]
    if not alone + leading:
        raise Obstacle(f"gives {label!r}, in which the samples would be interleaved", node)
    return Placement(0) if Placement(0) in alone else [*alone, *leading][0]


def require_axes_kept(plan: Plan) -> None:
    """An output from which the batch's axis was squeezed away has no room for more samples."""
    follower, dropped = plan.follower, dict[str, TypedNode]()
    for node in [node for node in follower.graph.nodes if node in plan.ways]:
        way = plan.ways[node]
        is_dropping = node.op == "Squeeze" and all([follower.is_alone(*read) for read in way.reads.items()])
        cause = node if is_dropping else next(filter(None, map(dropped.get, way.reads)), None)
        for name, place in zip(node.outputs, way.step.outputs):
            if cause and place and not follower.is_alone(name, place):
                dropped[name] = cause
    for name in dropped.keys() & follower.graph.outputs:
        raise Obstacle("drops the axis that holds the batch, and an output is left without one", dropped[name])

"""Typed graphs that claim less."""

from __future__ import annotations

from collections.abc import Collection

import attrs
import numpy as np
from onnx import SparseTensorProto

from shapecheck.graph import Graph, dtypes
from shapecheck.graph.weights import Array, Weight
from shapecheck.symbolic import Constraints
from shapecheck.typed.facts import AnyFact, Fact, innermost
from shapecheck.typed.graphs import TypedGraph, TypedNode


def weight_type(weight: Weight | Array) -> Fact:
    if isinstance(weight, np.ndarray):
        return Fact(dtypes.from_numpy(weight.dtype), weight.shape)
    return Fact((weight.values if isinstance(weight, SparseTensorProto) else weight).data_type, tuple(weight.dims))


def element_types_only(graph: TypedGraph) -> TypedGraph:
    """What holds at any size, here and in every graph inside."""
    nodes = graph.nodes if graph.is_flat else tuple(map(with_element_types_inside, graph.nodes))
    return attrs.evolve(graph, facts=without_sizes(graph, graph.facts), nodes=nodes)


def with_element_types_inside(node: TypedNode) -> TypedNode:
    bodies = {key: element_types_only(body) for key, body in node.bodies.items()}
    return attrs.evolve(node, bodies=bodies) if bodies else node


def without_sizes(graph: TypedGraph, names: Collection[str]) -> dict[str, AnyFact]:
    """The graph's facts, with only the element types of these tensors. A constant keeps its shape."""
    facts = {name: Fact(innermost(fact).dtype) if name in names else fact for name, fact in graph.facts.items()}
    return facts | {name: weight_type(weight) for name, weight in graph.constants.items() if name in names}


def untyped(graph: Graph) -> TypedGraph:
    """A graph of the file, of which only the constants' types are known."""
    nodes = tuple([TypedNode(node.operation, tuple(node.inputs), tuple(node.outputs), node) for node in graph.nodes])
    facts = {name: weight_type(weight) for name, weight in graph.initializers.items()}
    inputs, outputs, captures = map(tuple, (graph.inputs, graph.outputs, graph.captures))
    return TypedGraph(graph, inputs, outputs, captures, graph.initializers, nodes, facts, Constraints())

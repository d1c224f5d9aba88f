"""How many nodes of each operator a model has."""

from __future__ import annotations

from collections import Counter

from shapecheck.graph import Model
from shapecheck.graph.operations import canonical_domain, text
from shapecheck.graph.traversal import all_nodes


def operator_counts(model: Model) -> Counter[str]:
    """Through subgraphs and functions. A Constant is a weight, and not counted."""
    proto = model.file.proto
    nodes = all_nodes([node for graph in (proto.graph, *proto.functions) for node in graph.node])
    counts = Counter([f"{canonical_domain(node.domain)}.{text(node.op_type)}".removeprefix(".") for node in nodes])
    del counts["Constant"]
    return counts

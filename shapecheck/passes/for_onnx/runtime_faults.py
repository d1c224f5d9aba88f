"""Keeping clear of a form that ONNX Runtime optimizes wrongly, and that other passes may have laid bare."""

from __future__ import annotations

from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.typed.facts import type_only
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel


def shield_ranges(typed: TypedModel) -> TypedModel:
    """It makes a Slice of a Gather that alone reads a Range, though a negative end means something else to that."""
    indices = {
        node.inputs[1]
        for graph in typed.graph.with_all_inside()
        for node in graph.nodes
        if node.op == "Gather" and graph.readers[node.inputs[1]] == 1
        if node.inputs[1] in graph.producers and graph.nodes[graph.producers[node.inputs[1]]].op == "Range"
    }

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if node.op != "Range" or edit.old_node.outputs[0] not in indices:
            return None
        if all([_is_not_negative(edit, end) for end in node.inputs[:2]]):
            return None
        numbers = edit.add(node.operation, node.inputs, type_only(edit.fact(node.outputs[0])))
        return replaced(node, edit.standard("Reshape"), [numbers, edit.add_integers([-1], "shape")])

    return rewrite(typed, rule) if indices else typed


def _is_not_negative(edit: Editor, name: str) -> bool:
    values = edit.elements(name)
    return values is not None and all([edit.is_at_least(value, 0) for value in values])

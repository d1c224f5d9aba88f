"""Putting a function's body in the place of its call, and the branch that is sure to run in the place of its If."""

from __future__ import annotations

from collections.abc import Mapping

from shapecheck.graph import Graph, Model
from shapecheck.passes.editor import Editor, Outcome, rewrite
from shapecheck.passes.forgetting import untyped
from shapecheck.passes.opsets import means_the_same
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import CALLED, TypedNode
from shapecheck.typed.model import TypedModel


def inline_calls(typed: TypedModel) -> TypedModel:
    """Each node keeps the opset of the function that it came from."""
    return rewrite(typed, _called) if typed.source.functions or not typed.graph.is_flat else typed


def inline_portable_calls(typed: TypedModel) -> TypedModel:
    """But for those of functions that need another opset than the model's, which could not be written back."""
    source = typed.source
    opsets = {x.domain: x.version for function in source.functions.values() for x in function.opset_import}
    opsets |= source.opsets

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        body = source.function_body(node.operation)
        return _called(edit, node) if body and _is_portable(source, body, opsets) else None

    return rewrite(typed, rule) if source.functions else typed


def _called(edit: Editor, node: TypedNode) -> Outcome:
    if (graph := edit.source.function_body(node.operation)) is None:
        return None
    body = node.bodies.get(CALLED) or untyped(graph)
    return edit.splice(body, dict.fromkeys(body.inputs, "") | dict(zip(body.inputs, node.inputs)))


def _is_portable(source: Model, graph: Graph, opsets: Mapping[str, int]) -> bool:
    return all(
        means_the_same(operation, opsets) and all(_is_portable(source, inner, opsets) for inner in operation.graphs)
        for operation, _, _ in graph.steps
    )


def inline_branches(typed: TypedModel) -> TypedModel:
    return typed if typed.graph.is_flat else rewrite(typed, taken_branch)


def taken_branch(edit: Editor, node: TypedNode) -> Outcome:
    if node.op != "If":
        return None
    fact, constant = edit.fact(node.inputs[0]), edit.constant(node.inputs[0], most=1)
    elements = constant.ravel().tolist() if constant is not None else fact.value if isinstance(fact, Fact) else None
    if not elements or len(elements) > 1 or not isinstance(elements[0], int):
        return None
    return edit.splice(edit.body(node, "then_branch" if elements[0] else "else_branch"))

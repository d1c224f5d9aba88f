"""Dropping the nodes that change nothing, and making one Transpose of a run of them."""

from __future__ import annotations

from shapecheck.graph import Operation
from shapecheck.passes.dispatch import inputs_of, is_training, outputs_of
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.passes.scope import Scope
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

RESHAPES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})


def take_shortcuts(typed: TypedModel) -> TypedModel:
    return rewrite(typed, _shortcut)


def _shortcut(edit: Editor, node: TypedNode) -> Outcome:
    if node.op == "Transpose" and "perm" in node.attributes:
        source, perm = transposed_once(edit, node.inputs[0], node.attributes["perm"])
        if perm is None:
            return [source]
        if source != node.inputs[0]:
            return replaced(node, Operation.of("", "Transpose", node.operation.version, {"perm": perm}), [source])
    return node.inputs[:1] if _changes_nothing(edit, node) else None


def transposed_once(scope: Scope, x: str, perm: tuple[int, ...]) -> tuple[str, tuple[int, ...] | None]:
    """The tensor to transpose in place of `x`, and how; None if it is right as it is."""
    if (inner := scope.producer(x)) and inner.op == "Transpose" and len(inner.attributes.get("perm", ())) == len(perm):
        x, perm = inner.inputs[0], tuple([inner.attributes["perm"][axis] for axis in perm]) if perm else perm
    return x, None if perm and perm == tuple(range(len(perm))) else perm


def _changes_nothing(scope: Scope, node: TypedNode) -> bool:
    op = node.op
    if op in RESHAPES or op in ("Expand", "Tile"):
        return scope.have_one_shape(node.outputs[0], node.inputs[0])
    if op in ("Cast", "CastLike"):
        return scope.dtype(node.inputs[0]) == scope.dtype(node.outputs[0]) != 0
    if op == "Dropout":
        return len(outputs_of(node)) == 1 and len(inputs_of(node)) < 3 and not is_training(node)
    return op == "Identity" or (op in ("Concat", "Sum", "Max", "Min") and len(node.inputs) == 1)

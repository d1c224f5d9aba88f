"""Computing once what several nodes of a graph compute, and keeping equal small constants once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from functools import cache

import attrs
from google.protobuf.message import Message

from shapecheck.graph import Operation
from shapecheck.graph.weights import Array
from shapecheck.passes.dispatch import inputs_of, kernel_of
from shapecheck.passes.editor import Editor, Outcome, rewrite
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_SMALL = 16  # elements of a constant that is compared with others


def share(typed: TypedModel, most: int = _SMALL) -> TypedModel:
    """Nodes that are random, or of which we cannot tell, are left alone, as are constants of over `most` elements."""
    results: dict[Editor, dict[Hashable, tuple[str, ...]]] = defaultdict(dict)
    constants: dict[Editor, dict[Hashable, str]] = defaultdict(dict)
    key_of = cache(_operation_key)

    @cache
    def first_like(edit: Editor, name: str) -> str:
        array = edit.constant(name, most)
        key = None if array is None else content_key(array, most)
        return name if key is None else constants[edit].setdefault(key, name)

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        inputs = tuple([first_like(edit, name) for name in inputs_of(node)])
        if (kernel := kernel_of(node)) and kernel.foldable:
            key = kernel, key_of(node.operation), inputs, *map(bool, node.outputs)
            if (first := results[edit].setdefault(key, node.outputs)) is not node.outputs:
                return first
        absent = node.inputs[len(inputs) :]
        return None if inputs + absent == node.inputs else attrs.evolve(node, inputs=inputs + absent)

    return rewrite(typed, rule)


def content_key(array: Array, most: int = _SMALL) -> Hashable | None:
    """What small arrays of numbers have in common if they are equal bit for bit."""
    return (array.dtype, array.shape, array.tobytes()) if array.size <= most and array.dtype != object else None


def _operation_key(operation: Operation) -> Hashable:
    """repr keeps 0.0 and -0.0 apart."""
    items = sorted(operation.attributes.items())
    return tuple([(name, x.SerializeToString() if isinstance(x, Message) else repr(x)) for name, x in items])

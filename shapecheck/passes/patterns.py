"""Matching the nodes that produce a tensor against a pattern.

A pattern is a name, which captures a tensor; a number, which matches a constant scalar; an `Op`; or `Either` of some.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from shapecheck.graph import dtypes
from shapecheck.passes.scope import Scope
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

Pattern: TypeAlias = "str | float | Op | Either"
Captures: TypeAlias = dict[str, str]

_COMMUTATIVE = frozenset({"Add", "Mul"})
# Exporters round constants such as sqrt(2 / pi) to their type; by bits in an element.
_TOLERANCE = {16: 4e-3, 32: 1e-6, 64: 1e-7}
# Runtimes find a quantized operator by these around it.
_QUANTIZERS = frozenset({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})


class Op:
    """The first output of a node of this operator whose first inputs match. `name` captures it."""

    def __init__(self, op: str, *inputs: Pattern, name: str = "") -> None:
        self.op, self.inputs, self.name = op, inputs, name


class Either:
    def __init__(self, *choices: Pattern) -> None:
        self.choices = choices


def matches(scope: Scope, pattern: Pattern, tensor: str, captures: Captures | None = None) -> Iterator[Captures]:
    """Each way that the tensor matches, as these captures with more added."""
    captures = captures or {}
    if not tensor:
        return
    if isinstance(pattern, str):
        if captures.get(pattern, tensor) == tensor:
            yield {**captures, pattern: tensor}
    elif isinstance(pattern, Either):
        for choice in pattern.choices:
            yield from matches(scope, choice, tensor, captures)
    elif isinstance(pattern, Op):
        node = scope.producer(tensor)
        if not node or node.op != pattern.op or node.outputs[0] != tensor or len(node.inputs) < len(pattern.inputs):
            return
        if pattern.name and captures.get(pattern.name, tensor) != tensor:
            return
        named = {**captures, pattern.name: tensor} if pattern.name else captures
        for inputs in (node.inputs, node.inputs[::-1])[: 1 + (pattern.op in _COMMUTATIVE)]:
            for found in _all_match(scope, pattern.inputs, inputs, named):
                if _broadcasts_plainly(scope, node):
                    yield found
    elif _is_about(scope, tensor, pattern):
        yield captures


def _is_about(scope: Scope, tensor: str, wanted: float) -> bool:
    if (number := scalar(scope, tensor)) is None:
        return False
    if float(wanted * 2).is_integer():  # every type holds 0.5, 1 and 2 exactly, and a power near 2 is no square
        return number == wanted
    return math.isclose(number, wanted, rel_tol=_TOLERANCE.get(dtypes.bits(scope.dtype(tensor)), 0))


def _all_match(
    scope: Scope, patterns: Sequence[Pattern], tensors: Sequence[str], captures: Captures
) -> Iterator[Captures]:
    if not patterns:
        yield captures
        return
    for partial in matches(scope, patterns[0], tensors[0], captures):
        yield from _all_match(scope, patterns[1:], tensors[1:], partial)


def _broadcasts_plainly(scope: Scope, node: TypedNode) -> bool:
    """False where a one-element operand may add axes to the other, or the old rules of broadcasting apply."""
    if node.op not in ("Add", "Sub", "Mul", "Div", "Pow"):
        return True
    ranks = [(scope.rank(name) or 0, scope.constant(name, most=1) is None) for name in node.inputs]
    return not node.attributes and not max(ranks)[0] > max([rank for rank, is_big in ranks if is_big], default=0)


def has_operator(typed: TypedModel, op: str) -> bool:
    return any([node.op == op for graph in typed.graph.with_all_inside() for node in graph.nodes])


def is_quantizer(node: TypedNode) -> bool:
    return node.operation.op_type in _QUANTIZERS


def scalar(scope: Scope, tensor: str) -> float | None:
    """The number in a numeric constant of one element."""
    constant = scope.constant(tensor, most=1)
    return None if constant is None or constant.size != 1 or constant.dtype == object else float(constant.item())


def clip_bounds(scope: Scope, clip: TypedNode) -> list[float | None]:
    """None for one that is absent or no constant."""
    return [scalar(scope, name) for name in clip.inputs[1:]] or [*map(clip.attributes.get, ("min", "max"))]


def unscaled(scope: Scope, tensor: str) -> tuple[str, float]:
    """Another tensor, and the constant factor that makes this one of it."""
    node = scope.producer(tensor)
    if node and node.op in ("Mul", "Div") and _broadcasts_plainly(scope, node):
        for other, number in [node.inputs, node.inputs[::-1]][: 2 if node.op == "Mul" else 1]:
            if (factor := scalar(scope, number)) and scope.dtype(number) in dtypes.FLOATS and math.isfinite(factor):
                core, inner = unscaled(scope, other)
                return core, inner * factor if node.op == "Mul" else inner / factor
    return tensor, 1.0


def reduced_axes(scope: Scope, tensor: str) -> tuple[int, ...] | None:
    """The axes, counted from the end, that the reduction which gives this tensor keeps with size 1."""
    node = scope.producer(tensor)
    assert node
    axes, rank = node.attributes.get("axes"), scope.rank(node.inputs[0])
    if len(node.inputs) > 1 and (given := scope.constant(node.inputs[1])) is not None:
        axes = given.reshape(-1).tolist()
    if not axes or not node.attributes.get("keepdims", 1) or (rank is None and max(axes) >= 0):
        return None
    return tuple(sorted(axis if axis < 0 else axis - (rank or 0) for axis in axes))

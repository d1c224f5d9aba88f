"""Making constants of the tensors that are the same in every run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache

import attrs
import numpy as np

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array, Weight
from shapecheck.passes.dispatch import attributes_of, inputs_of, kernel_of, outputs_of, refusal
from shapecheck.passes.editor import Editor, Outcome, rewrite
from shapecheck.passes.inlining import taken_branch
from shapecheck.passes.scope import Scope
from shapecheck.typed.facts import AnyFact, Fact, is_plain
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_EXACT = frozenset({dtypes.INT64, dtypes.INT32, dtypes.BOOL})  # the solver's elements of these types are the run's
GENERATORS = frozenset({"ConstantOfShape", "Expand", "Tile", "Range"})
# A larger tensor that a few numbers generate is made in each run, and not stored.
_MAX_GENERATED_ELEMENTS = 1 << 20


def fold(typed: TypedModel, may_compute: Callable[[Editor, TypedNode], bool] = lambda edit, node: True) -> TypedModel:
    """`may_compute` is asked of each node whose inputs are all constants, before any weight is read for it."""

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if node.must_run:
            return None
        results: Sequence[Weight | Array] | None = _known(edit, node)
        if results is None and node.op == "Constant" and "value" in node.attributes:
            results = [node.attributes["value"]]  # not read, so that it can be streamed
        if results is None and all([not x or edit.is_constant(x) for x in node.inputs]) and may_compute(edit, node):
            results = _computed(edit, node)
        if results is None:
            return taken_branch(edit, node)
        for name, result in zip(node.outputs, results):
            if name:
                edit.make_constant(name, result)
        return node.outputs

    return rewrite(typed, rule)


def with_given_values(typed: TypedModel) -> TypedModel:
    """Nodes read constants in place of the inputs whose elements the caller gave. The inputs stay."""

    @cache
    def constant(edit: Editor, name: str) -> str:
        return edit.add_constant(typed.values[name], name) if name in typed.values else name

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if typed.values.keys().isdisjoint(node.inputs):
            return None
        return attrs.evolve(node, inputs=tuple([constant(edit, name) for name in node.inputs]))

    return rewrite(typed, rule) if typed.values else typed


def has_elements(fact: AnyFact) -> bool:
    """Whether the fact has a number or a formula for each integer of a tensor."""
    if not isinstance(fact, Fact) or fact.value is None or fact.dtype not in _EXACT or fact.shape is None:
        return False
    return None not in fact.value and all([type(size) is int for size in fact.shape])


def is_known(fact: AnyFact) -> bool:
    """Whether those are all numbers."""
    return isinstance(fact, Fact) and has_elements(fact) and is_plain(fact.value)


def array_of(fact: Fact) -> Array:
    """Of one that `is_known`."""
    return np.array(fact.value, dtypes.to_numpy(fact.dtype)).reshape(fact.shape)  # type: ignore[arg-type]


def _known(scope: Scope, node: TypedNode) -> list[Array] | None:
    arrays = []
    for name in outputs_of(node):
        fact = scope.fact(name)
        if not (isinstance(fact, Fact) and is_known(fact)):
            return None
        arrays.append(array_of(fact))
    return arrays


def _computed(scope: Scope, node: TypedNode) -> list[Array] | None:
    kernel = kernel_of(node)
    if kernel is None or not kernel.foldable or refusal(scope, node, kernel):
        return None
    inputs = list(map(scope.constant, inputs_of(node)))
    try:
        given = [array for array in inputs if array is not None]
        if node.op in GENERATORS and _generated_size(node.op, given) > _MAX_GENERATED_ELEMENTS:
            return None
        with np.errstate(all="ignore"):
            results = kernel.call(inputs, attributes_of(scope, node, kernel), len(outputs_of(node)))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None  # it fails when it is run, which in a branch may be never
    return list(map(np.asarray, results))


def _generated_size(op: str, inputs: list[Array]) -> float:
    if op == "Range":
        start, limit, delta = (float(x.item()) for x in inputs)
        return (limit - start) / delta if delta else math.inf
    return math.prod(map(float, inputs[-1].flat)) * (1 if op == "ConstantOfShape" else inputs[0].size)

"""Shape arithmetic as formulas in the inputs' sizes, which need no tensor."""

from __future__ import annotations

from functools import cache

import numpy as np

from shapecheck.contract.binding import Bindings
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.passes.dispatch import for_programs, is_own, outputs_of
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.passes.folding import array_of, has_elements
from shapecheck.passes.scope import Scope
from shapecheck.passes.shortcuts import RESHAPES
from shapecheck.symbolic import Dim
from shapecheck.typed.facts import Fact, is_plain, symbols_in
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_RESHAPE = for_programs("Reshape", allowzero=1)
_RANGE = for_programs("counted_range")
_SIZED = RESHAPES | {"Range"}


def state_formulas(typed: TypedModel) -> TypedModel:
    """With its result's shape known, any run of reshapes is also one."""
    axes = Bindings(typed).axes.keys()
    tensor = cache(_stated)

    @cache
    def is_bound(sizes: tuple[object, ...] | None) -> bool:
        return symbols_in(sizes) <= axes

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if node.must_run:
            return None
        facts = list(map(edit.fact, outputs_of(node)))
        stated = [fact for fact in facts if isinstance(fact, Fact) and has_elements(fact) and is_bound(fact.value)]
        if len(stated) == len(facts):
            return [tensor(edit, fact) for fact in stated]
        if node.op not in _SIZED or (dims := edit.dims(node.outputs[0])) is None or not is_bound(dims):
            return None
        if node.op == "Range":
            return replaced(node, _RANGE, [*node.inputs[::2], tensor(edit, Fact(dtypes.INT64, (), dims))])
        source = _before_reshapes(edit, node.inputs[0])
        if edit.have_one_shape(source, node.outputs[0]):
            return [source]
        return replaced(node, _RESHAPE, [source, tensor(edit, Fact(dtypes.INT64, (len(dims),), dims))])

    return rewrite(typed, rule)


def _stated(edit: Editor, fact: Fact) -> str:
    if not is_plain(fact.value):
        return edit.add(for_programs("formula", fact=fact), [], fact)
    return edit.add_constant(array_of(fact), "sizes")


def _before_reshapes(scope: Scope, x: str) -> str:
    while (before := scope.producer(x)) and before.op in RESHAPES:
        x = before.inputs[0]
    return x


def reshaped(edit: Editor, x: str, dims: tuple[Dim, ...]) -> str:
    """The sizes must be formulas in the inputs' sizes."""
    if edit.dims(x := _before_reshapes(edit, x)) == dims:
        return x
    return edit.add(_RESHAPE, [x, _stated(edit, Fact(dtypes.INT64, (len(dims),), dims))], Fact(edit.dtype(x), dims))


def formula_of(scope: Scope, name: str) -> Array | None:
    """A tensor's elements as an array of formulas, if they were stated."""
    node = scope.producer(name)
    if node is None or not is_own(node, "formula"):
        return None
    fact = node.attributes["fact"]
    elements = np.empty(len(fact.value), object)
    elements[:] = fact.value
    return np.asarray(elements.reshape(fact.shape))

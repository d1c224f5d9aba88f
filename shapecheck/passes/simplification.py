"""The same function in fewer nodes: the passes for ONNX, with what makes their result safe to write."""

from __future__ import annotations

from collections.abc import Callable

import attrs
from onnx import ModelProto

from shapecheck.contract.generality import without_assumptions
from shapecheck.errors import ShapecheckError
from shapecheck.graph import Model, writing
from shapecheck.passes.export import exported
from shapecheck.passes.folding import with_given_values
from shapecheck.passes.for_onnx.enforcement import (
    always_kept,
    before_hindsight,
    every_condition_kept,
    hidden_requirements,
    keeping_more,
    with_kept_nodes,
    without_failing_branches,
)
from shapecheck.passes.inlining import inline_portable_calls
from shapecheck.passes.pipeline import Target, optimized
from shapecheck.solver.solving import solve
from shapecheck.typed.model import TypedModel


def simplified(typed: TypedModel, on_step: Callable[[], object] = lambda: None) -> TypedModel:
    """The result as a checked model of its own, which shares the weights that no pass has touched.

    Raises ShapecheckError if the model has errors, other than in its declarations.
    """
    if not typed.runs:
        raise ShapecheckError(f"cannot simplify a model with errors: {typed.errors[0].message}")
    general = without_assumptions(_without_declared_shapes(typed))
    if not general.runs:
        raise ShapecheckError(f"cannot simplify a model that fails without assumptions: {general.errors[0].message}")
    kept, trusted = always_kept(general), before_hindsight(general) if hidden_requirements(general) else general
    while True:
        start = with_given_values(without_failing_branches(inline_portable_calls(trusted), general))
        proto = exported(optimized(with_kept_nodes(start, kept), Target.ONNX, on_step))
        result = _solved(typed, _with_declared_shapes(typed, proto))
        if result.runs:
            more = keeping_more(general, kept, without_assumptions(_without_declared_shapes(result), like=general))
        else:  # what holds only where a condition is met has been used before the node that tests it
            more = kept | every_condition_kept(general)
        if more == kept:
            break
        kept, trusted = more, before_hindsight(general)
    if not result.runs:
        raise ShapecheckError(f"cannot simplify this model: the result has an error: {result.errors[0].message}")
    return result


def _without_declared_shapes(typed: TypedModel) -> TypedModel:
    """What follows an operator without a rule rests on declarations, which may be stale."""
    if not typed.graph.declared:
        return typed
    proto = ModelProto()
    proto.CopyFrom(typed.source.file.proto)
    for value in (*proto.graph.value_info, *proto.graph.output):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    return _solved(typed, proto)


def _with_declared_shapes(typed: TypedModel, proto: ModelProto) -> ModelProto:
    """The result gets them back: they are all that a runtime has to go by."""
    if typed.graph.declared:
        original = typed.source.file.proto.graph
        declared = {value.name: value for value in (*original.value_info, *original.output)}
        for value in (*proto.graph.value_info, *proto.graph.output):
            value.CopyFrom(declared.get(value.name, value))  # an inlined body has its own
    return proto


def _solved(typed: TypedModel, proto: ModelProto) -> TypedModel:
    """An edited copy of the model, given what the caller gave of the tensors that it still has."""
    model = Model(writing.edited(typed.source.file, proto))
    names = {*model.graph.inputs, *model.graph.producers} if typed.given.shapes else set()
    shapes = {name: shape for name, shape in typed.given.shapes.items() if name in names}
    return solve(model, attrs.evolve(typed.given, shapes=shapes), name=typed.name)

"""A model that is fixed at one batch size becomes one that takes any, and gives each sample the result that it had."""

from __future__ import annotations

from collections.abc import Mapping

import attrs
from onnx import ModelProto, TypeProto

from shapecheck.contract.generality import without_assumptions
from shapecheck.errors import CannotUnfreeze
from shapecheck.graph import Model, writing
from shapecheck.graph.traversal import all_nodes
from shapecheck.passes.export import exported
from shapecheck.passes.folding import fold, with_given_values
from shapecheck.passes.inlining import inline_portable_calls
from shapecheck.passes.opsets import OLDEST_REWRITTEN
from shapecheck.passes.pruning import drop_output_copies, prune
from shapecheck.passes.unfreezing import rules  # noqa: F401  # importing registers them
from shapecheck.passes.unfreezing.batches import Batch, Shapes, find_batch
from shapecheck.passes.unfreezing.confirming import confirm
from shapecheck.passes.unfreezing.following import Follower, Plan
from shapecheck.passes.unfreezing.outputs import output_placement, rename_tensors, require_axes_kept, with_output_copies
from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.rewriting import rewritten
from shapecheck.passes.unfreezing.sites import Obstacle
from shapecheck.solver.mode import Assuming, Mode
from shapecheck.solver.solving import solve
from shapecheck.typed.model import TypedModel

_NOT_EMPTY = Mode(Assuming.NONEMPTY | Assuming.NONZERO | Assuming.EXACT_FLOATS | Assuming.NO_OVERFLOW)


@attrs.frozen
class Unfrozen:
    """`frozen` is the original with its batch declared as it is. `output_axes` are None where there is no batch."""

    result: TypedModel
    frozen: TypedModel
    batch: Batch
    output_axes: Mapping[str, int | None]


def unfrozen(typed: TypedModel, shapes: Shapes) -> Unfrozen:
    """`typed` was solved without the `shapes`, which may name the batch. Raises CannotUnfreeze."""
    _require_running(typed)
    if typed.source.opsets.get("", OLDEST_REWRITTEN) < OLDEST_REWRITTEN:
        raise CannotUnfreeze(
            f"its opset is older than {OLDEST_REWRITTEN}; convert it with onnx.version_converter first"
        )
    batch = find_batch(typed, shapes)
    copy = ModelProto()
    copy.CopyFrom(typed.source.file.proto)
    frozen = _solved_at_batch(typed, copy, batch, batch.frozen)
    _require_running(frozen)
    try:
        plan = _plan(without_assumptions(frozen), batch)
    except CannotUnfreeze:  # a size that may be 0 has two meanings in a Reshape's target
        if not frozen.conditions.assumed:
            raise
        plan = _plan(solve(frozen.source, frozen.given, _NOT_EMPTY, frozen.name), batch)
    names = dict(zip(plan.follower.graph.outputs, frozen.outputs))
    proto = exported(drop_output_copies(prune(rewritten(plan, *next(iter(batch.axes.items()))))))
    rename_tensors(proto, names | {old: new for new, old in names.items()})
    result = _solved_at_batch(typed, proto, batch, batch.name)
    confirm(plan, frozen, result, batch.name, names)
    return Unfrozen(
        result,
        frozen,
        batch,
        {name: place.axis if place else None for name, place in zip(frozen.outputs, plan.outputs)},
    )


def _require_running(typed: TypedModel) -> None:
    if not typed.runs:
        raise CannotUnfreeze(f"the model has an error: {typed.errors[0].message}")


def _plan(frozen: TypedModel, batch: Batch) -> Plan:
    # Sizes become constants, so that only those which are dynamic are still computed from shapes.
    typed = prune(fold(with_given_values(inline_portable_calls(frozen)), may_compute=lambda edit, node: False))
    typed = attrs.evolve(typed, graph=with_output_copies(typed.graph, typed.source.opsets.get("", OLDEST_REWRITTEN)))
    follower = Follower(typed, typed.graph, batch.frozen)
    try:
        follower.follow({name: Placement(axis) for name, axis in batch.axes.items()})
        outputs = zip(typed.outputs, frozen.outputs)
        plan = follower.plan([output_placement(follower, *names, batch.axes, frozen.graph) for names in outputs])
        require_axes_kept(plan)
    except Obstacle as obstacle:
        culprit = f"{obstacle.node.op} node {obstacle.node.name!r}" if obstacle.node else "the model"
        raise CannotUnfreeze(f"{culprit} {obstacle}", obstacle.node.name if obstacle.node else None) from None
    return plan


def _solved_at_batch(typed: TypedModel, proto: ModelProto, batch: Batch, size: int | str) -> TypedModel:
    """An edited copy of the model, with this batch in its inputs and no other shape declared."""
    declared = [*proto.graph.output, *[x for holder in (proto.graph, *proto.functions) for x in holder.value_info]]
    for node in all_nodes(proto.graph.node):
        for body in [attribute.g for attribute in node.attribute if attribute.HasField("g")]:
            # ONNX Runtime reads the rank of a Loop's counter and condition from their declarations.
            declared += [*body.input[2 if node.op_type == "Loop" else 0 :], *body.output, *body.value_info]
    for value in declared:
        _clear_shape(value.type)
    for value in proto.graph.input:
        if value.name in batch.axes:
            dim = value.type.tensor_type.shape.dim[batch.axes[value.name]]
            setattr(dim, "dim_value" if isinstance(size, int) else "dim_param", size)
    return solve(Model(writing.edited(typed.source.file, proto)), batch.given, name=typed.name)


def _clear_shape(proto: TypeProto) -> None:
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        proto.tensor_type.ClearField("shape")
    elif kind in ("sequence_type", "optional_type"):
        _clear_shape(getattr(proto, kind).elem_type)

"""Every pass, in the order in which they run.

A pass is a function from a typed model to one that gives the same results in every run that succeeds within its
assumptions. It relies on all the types that it is given. For a result that holds at every size, start from
`contract.generality.without_assumptions`; programs start from `for_programs.trust`.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from functools import partial

import attrs

from shapecheck.passes.for_onnx.merging import merge_neighbours
from shapecheck.passes.for_onnx.projections import join_products, split_late
from shapecheck.passes.for_onnx.reshapes import merge_reshapes
from shapecheck.passes.for_onnx.runtime_faults import shield_ranges
from shapecheck.passes.for_onnx.sizes import compute_sizes_once
from shapecheck.passes.for_onnx.thrifty_folding import fold_thriftily
from shapecheck.passes.for_programs.epilogues import absorb_constants, absorb_epilogues
from shapecheck.passes.for_programs.fusion import fuse
from shapecheck.passes.for_programs.quantized import absorb_quantizers, fold_keeping_quantized
from shapecheck.passes.for_programs.rotations import fuse_rotations
from shapecheck.passes.for_programs.size_formulas import state_formulas
from shapecheck.passes.for_programs.weight_layout import align_operands, join_projections, lay_out_for_steps
from shapecheck.passes.inlining import inline_branches, inline_calls, inline_portable_calls
from shapecheck.passes.pruning import drop_output_copies, prune
from shapecheck.passes.replaceable_weights import SMALL_WEIGHT
from shapecheck.passes.sharing import share
from shapecheck.passes.shortcuts import take_shortcuts
from shapecheck.typed.model import TypedModel

_MAX_ROUNDS = 5
_LEAST_GAIN = 0.02  # the share of the nodes that a round must remove to be followed by another


class Target(enum.Flag):
    """What the result is for."""

    ONNX = enum.auto()
    NUMPY = enum.auto()
    TORCH = enum.auto()
    PROGRAMS = NUMPY | TORCH
    ALL = ONNX | PROGRAMS


class State(enum.Flag):
    """What is true of a typed model. One that comes from the solver is STANDARD."""

    ANY = 0
    STANDARD = enum.auto()  # every node is an ONNX operator of the model's opsets, so it can be written
    INLINED = enum.auto()  # no call is left that the target can do without
    FOLDED = enum.auto()  # what is the same in every run is among the constants
    SHARED = enum.auto()  # equal results are one tensor
    PRUNED = enum.auto()  # every node is needed
    FUSED = enum.auto()  # a product with a matrix is a `dense`


@attrs.frozen
class Pass:
    run: Callable[[TypedModel], TypedModel]
    targets: Target
    requires: State = State.ANY
    ensures: State = State.ANY
    spoils: State = State.ANY
    is_last: bool = False  # it would be in the way of another round


PIPELINE = (
    Pass(inline_portable_calls, Target.ONNX, ensures=State.INLINED, spoils=State.PRUNED),
    Pass(inline_calls, Target.PROGRAMS, ensures=State.INLINED, spoils=State.PRUNED | State.STANDARD),
    Pass(inline_branches, Target.ALL, requires=State.INLINED, spoils=State.PRUNED),
    Pass(fold_thriftily, Target.ONNX, requires=State.INLINED, ensures=State.FOLDED, spoils=State.PRUNED),
    Pass(take_shortcuts, Target.ALL, requires=State.INLINED, spoils=State.PRUNED),
    Pass(fold_keeping_quantized, Target.PROGRAMS, State.INLINED, State.FOLDED, spoils=State.PRUNED | State.STANDARD),
    Pass(state_formulas, Target.PROGRAMS, requires=State.FOLDED, spoils=State.PRUNED | State.STANDARD),
    Pass(prune, Target.ONNX, ensures=State.PRUNED),
    Pass(merge_reshapes, Target.ONNX, requires=State.FOLDED | State.PRUNED, spoils=State.PRUNED),
    Pass(prune, Target.ONNX, ensures=State.PRUNED),
    Pass(compute_sizes_once, Target.ONNX, requires=State.FOLDED | State.PRUNED, spoils=State.PRUNED),
    Pass(partial(share, most=SMALL_WEIGHT), Target.ONNX, State.FOLDED, State.SHARED, spoils=State.PRUNED),
    Pass(share, Target.PROGRAMS, requires=State.FOLDED, ensures=State.SHARED, spoils=State.PRUNED),
    Pass(fuse, Target.PROGRAMS, State.FOLDED | State.SHARED, State.FUSED, spoils=State.PRUNED | State.STANDARD),
    Pass(fuse_rotations, Target.PROGRAMS, State.FOLDED | State.SHARED, spoils=State.PRUNED | State.STANDARD),
    Pass(prune, Target.ALL, ensures=State.PRUNED),
    Pass(merge_neighbours, Target.ONNX, requires=State.SHARED | State.PRUNED, spoils=State.PRUNED),
    Pass(prune, Target.ONNX, ensures=State.PRUNED),
    Pass(join_products, Target.ONNX, requires=State.PRUNED, spoils=State.PRUNED, is_last=True),
    Pass(prune, Target.ONNX, ensures=State.PRUNED, is_last=True),
    Pass(split_late, Target.ONNX, requires=State.PRUNED, spoils=State.PRUNED, is_last=True),
    Pass(prune, Target.ONNX, ensures=State.PRUNED, is_last=True),
    Pass(shield_ranges, Target.ONNX, requires=State.PRUNED, is_last=True),
    Pass(drop_output_copies, Target.ONNX, requires=State.PRUNED, is_last=True),
    Pass(absorb_constants, Target.PROGRAMS, requires=State.FOLDED | State.PRUNED),
    Pass(absorb_epilogues, Target.PROGRAMS, requires=State.FUSED | State.PRUNED, spoils=State.STANDARD),
    Pass(absorb_quantizers, Target.PROGRAMS, requires=State.FUSED | State.PRUNED, spoils=State.STANDARD),
    Pass(join_projections, Target.PROGRAMS, requires=State.FUSED | State.PRUNED, spoils=State.STANDARD),
    Pass(align_operands, Target.NUMPY, requires=State.FUSED | State.PRUNED),
    Pass(lay_out_for_steps, Target.TORCH, requires=State.FUSED | State.PRUNED, spoils=State.STANDARD),
)


def passes_for(target: Target) -> list[Pass]:
    return [listed for listed in PIPELINE if target in listed.targets]


def state_after(passes: Iterable[Pass]) -> State:
    """Raises ValueError if they are in an order in which one lacks what it requires."""
    state = State.STANDARD
    for listed in passes:
        if lacking := listed.requires & ~state:
            raise ValueError(f"{listed.run!r} requires a model that is {lacking.name}")
        state = state & ~listed.spoils | listed.ensures
    return state


def optimized(typed: TypedModel, target: Target, on_step: Callable[[], object] = lambda: None) -> TypedModel:
    """The model must run. For ONNX, where one pass makes work for another, they are repeated while that pays."""
    state_after(passes := passes_for(target))

    def after(model: TypedModel, *, is_last: bool) -> TypedModel:
        for listed in [listed for listed in passes if listed.is_last == is_last]:
            model = listed.run(model)
            on_step()
        return model

    for _ in range(_MAX_ROUNDS if target is Target.ONNX else 1):
        before, typed = typed, after(typed, is_last=False)
        if _node_count(typed) >= _node_count(before) * (1 - _LEAST_GAIN):
            break
    return after(typed, is_last=True)


def _node_count(typed: TypedModel) -> int:
    return sum([len(graph.nodes) for graph in typed.graph.with_all_inside()])

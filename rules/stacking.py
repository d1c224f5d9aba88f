"""The outputs of Loop and Scan that list one item for each turn."""

from __future__ import annotations

from collections.abc import Mapping

from shapecheck.solver import AnyFact, Cause, Fact, Size, Solver, Tensor, Trial, Unknown
from shapecheck.symbolic import Dim, Symbol, eq, is_on_inputs, symbols_of
from shapecheck.symbolic.conditions import NonNegative
from shapecheck.typed.facts import at_sizes, is_resolved

ONE_SHAPE = "its output {} to have one shape in every turn"


def steady_item(s: Solver, trial: Trial, position: int, first: Mapping[Symbol, Dim], count: Size) -> AnyFact:
    """The type that one of the body's outputs has in every turn. `first` has what varies, as it is in the first."""
    item, name = trial.outputs[position], repr(trial.output(position).name)
    if not isinstance(item, Fact) or item.shape is None or trial.fails:
        return item
    dims: list[Dim | None] = []
    for dim in item.shape:
        if dim is None or not (local := list(filter(trial.is_local, symbols_of(dim)))):
            dims.append(at_first := None if dim is None else at_sizes(dim, first))
            if dim is not None and at_first is not None and at_first is not dim:
                trial.require(eq(dim, at_first), ONE_SHAPE, name)
            continue
        cause = s.scope.symbols.cause_of(local)
        if s.decide(count <= 1) is not True:
            s.doubt(ONE_SHAPE, name, cause=cause)
        dims.append(s.symbol("item_size", cause))
    return Fact(item.dtype, tuple(dims))


def common_item(s: Solver, turns: list[Trial], position: int) -> AnyFact:
    """The same, from turns that were solved one by one."""
    item = Tensor("item", Fact())
    for turn in turns:
        output = turn.output(position)
        s.same_dtype(item, output)
        if len(turns) > 1 and output.container is None and not is_resolved(output.fact):
            s.doubt(ONE_SHAPE, repr(output.name), cause=Cause.SIZES)
        s.equal(item.shape, output.shape, "sizes of an output in every turn")
    return item.fact


def stack(s: Solver, output: Tensor, item: AnyFact, count: Size, axis: int, declared: AnyFact | None) -> None:
    """Without any turn, ONNX Runtime has only what a Loop's body has `declared` to go by."""
    if not isinstance(item, Fact):
        return
    s.assign(output, Fact(item.dtype))
    stated = declared.shape if isinstance(declared, Fact) else None
    shape = item.shape
    is_declared = declared is None or shape == () or (stated == shape and None not in (shape or ()))
    if not is_declared and not isinstance(count, Unknown) and not _assume_runs(s, count):
        if count == 0:
            s.warn("a Loop of no turns stacks nothing; ONNX Runtime gives that the shape it inferred at load, or [0]")
        shape = stated if count == 0 or (stated and shape and len(stated) == len(shape)) else None
        if shape and item.shape and count != 0:
            shape = tuple([a if a == b else None for a, b in zip(shape, item.shape)])
    if shape is not None:
        axis, dims = s.axis(axis, len(shape) + 1), [Unknown() if dim is None else dim for dim in shape]
        s.equal(output.shape, [*dims[:axis], count, *dims[axis:]])


def _assume_runs(s: Solver, count: Dim) -> bool:
    """Only where that is a bound or concerns the inputs: it may not pin a size that depends on the data."""
    runs = s.simplify(count >= 1)
    is_mild = isinstance(runs, NonNegative) or is_on_inputs(runs)
    return is_mild and s.assume_nonzero(count)

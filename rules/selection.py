"""Operators that choose elements by their values."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import minimum
from shapecheck_rules import scalars


def _along(s: Solver, x: Tensor, axis: int | None) -> tuple[list[Size], Size, list[Size]]:
    """The dims before, on and after an axis. Without one, the tensor is flattened."""
    if axis is None:
        return [], x.size if x.shape.known else Unknown(), []
    axis = s.axis(axis, s.same_rank(x, s.output))
    return x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]


@rule("Compress")
def compress(s: Solver, x: Tensor, condition: Tensor, *, axis: int | None = None) -> None:
    (length,) = s.rank(condition, 1)
    before, size, after = _along(s, x, axis)
    flags = s.computed(condition)
    if flags is not None and (isinstance(size, int) or s.decide(size >= length)):
        count: Size = int(flags[: size if isinstance(size, int) else None].sum())
    else:
        count = s.fresh(
            "kept", 0, minimum(size, length), of=condition if s.decide(size >= length) else None, by=[condition]
        )
    s.equal(s.output.shape, [*before, count, *after])


@rule("Unique")
def unique(s: Solver, x: Tensor, *, axis: int | None = None) -> None:
    before, size, after = _along(s, x, axis)
    if s.fold():
        return
    count = size if s.decide(size <= 1) else s.fresh("unique", s.simplify(minimum(size, 1)), size)
    for output, shape in zip(s.outputs, ([*before, count, *after], [count], [size], [count])):
        s.equal(output.shape, shape)


@rule("OneHot")
def one_hot(s: Solver, indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> list[Size]:
    s.equal(values.shape, [2], "counts of values")
    classes = s.scalar(depth)
    s.require(not depth.shape.known or depth.rank <= 1, "a scalar depth, not {}", depth.shape, code=codes.RANK_MISMATCH)
    if depth.dtype in dtypes.FLOATS and not isinstance(classes, Unknown):
        classes = scalars.convert(s, classes, depth.dtype, dtypes.INT64)
        classes = Unknown() if classes is None else classes
    s.require(classes >= 1, "a depth of 1 or more, not {}", classes)
    if s.output.shape.known:
        s.rank(indices, s.min_rank(s.output, 1) - 1)
    axis = s.axis(axis, indices.rank + 1)
    return [*indices.shape[:axis], classes, *indices.shape[axis:]]


@rule("ReverseSequence")
def reverse_sequence(s: Solver, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> None:
    s.valid({batch_axis, time_axis} == {0, 1}, "0 and 1 as its batch_axis and time_axis")
    s.equal(s.output.shape, x.shape)
    s.min_rank(x, 2)
    s.equal(lengths.shape, [x.shape[batch_axis]], "batch sizes")
    s.require_within(lengths, 0, x.shape[time_axis] + 1, "a length ({}) from 0 to below {}")

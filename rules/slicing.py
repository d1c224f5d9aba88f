"""Slice."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import Condition, Expr, ceil_divide, is_on_inputs, maximum, minimum, ne, select
from shapecheck.symbolic.arithmetic import Select
from shapecheck_rules import spans

TO_THE_END = 2**31 - 1  # exporters write the greatest int32 or int64 for an open end
_NEAR_THE_END = 10**9  # or a round number, or the greatest int32 with a size of -1 added


@rule("Slice", since=10)
def slice_(
    s: Solver, x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> None:
    s.same_rank(x, s.output)
    for operand in filter(None, (starts, ends, axes, steps)):
        s.equal(s.rank(operand, 1)[0], starts.shape[0], "counts of starts, ends, axes and steps")
    first, last = s.values(starts), s.values(ends)
    listed = s.ints(axes) if axes else list(range(len(first)))
    if listed is not None:
        _slice(s, x, first, last, listed, s.values(steps) if steps else [1] * len(first))


@rule("Slice")
def slice_by_attributes(
    s: Solver, x: Tensor, *, starts: tuple[int, ...], ends: tuple[int, ...], axes: tuple[int, ...] | None = None
) -> None:
    s.same_rank(x, s.output)
    s.valid(len(starts) == len(ends) == len(axes or starts), "as many starts as ends and axes")
    _slice(s, x, starts, ends, axes or range(len(starts)), [1] * len(starts))


def _slice(
    s: Solver,
    x: Tensor,
    starts: Sequence[Size],
    ends: Sequence[Size],
    axes: Sequence[int],
    steps: Sequence[Size],
) -> None:
    dims, taken = x.shape[:], {}
    for axis, start, end, step in zip(s.axes(axes, x.rank), starts, ends, steps):
        s.require(ne(step, 0), "steps that are not 0", code=codes.BAD_ARGUMENT)
        first, count = _window(s, dims[axis], start, end, step)
        if isinstance(count, Unknown) and not isinstance(dims[axis], Unknown):
            count = s.unknown_size("slice_length", 0, dims[axis])
        dims[axis], taken[axis] = count, (first, count, step)
    s.equal(s.output.shape, dims)
    if x.has_value and len(indices := dict(_concrete_indices(taken))) == len(taken):
        array = x.array
        for axis, kept in indices.items():
            array = array.take(kept or [], axis)
        s.output.value = array
    elif (x.span or x.has_value) and (span := spans.span_of(x)) and span.step is not None:
        cut = [window for axis, window in taken.items() if x.shape[axis] == x.size]
        if len(taken) == len(cut) == 1 and isinstance(step := cut[0][2], int):
            first, count, _ = cut[0]
            origin = (span.low if span.step >= 0 else span.high) + first * span.step
            s.output.span = spans.make(origin, origin + (count - 1) * step * span.step, step * span.step)


def _concrete_indices(taken: Mapping[int, tuple[Size, Size, Size]]) -> Iterator[tuple[int, range]]:
    """Of the axes whose first index, count and step are numbers."""
    for axis, (first, count, step) in taken.items():
        if isinstance(first, int) and isinstance(count, int) and isinstance(step, int):
            yield axis, range(first, first + count * step, step)


def _window(s: Solver, size: Size, start: Size, end: Size, step: Size) -> tuple[Size, Size]:
    """The first index taken, and how many are."""
    if not isinstance(step, int):
        return Unknown(), Unknown()
    if isinstance(end, Select) and step > 0:  # one of its cases is mostly a sentinel
        return _position(s, start, size, 0, size), s.by_cases(end, lambda case: _window(s, size, start, case, step)[1])
    if step > 0:
        if start == 0 and step == 1 and isinstance(end, int) and end >= TO_THE_END:
            return 0, size
        first, stop = _position(s, start, size, 0, size), _position(s, end, size, 0, size)
        return first, s.simplify(maximum(ceil_divide(stop - first, step), 0))
    if end in (TO_THE_END, 2**63 - 1):
        s.warn("a backward Slice to the greatest integer is empty by the spec, but ONNX Runtime runs it to the start")
    first, stop = _position(s, start, size, 0, size - 1), _position(s, end, size, -1, size - 1)
    return first, s.simplify(maximum(ceil_divide(first - stop, -step), 0))


def _position(s: Solver, index: Size, size: Size, low: int, high: Size) -> Size:
    """An index counted from the front and clamped."""
    if isinstance(index, int) and abs(index) >= TO_THE_END and not isinstance(size, int):
        return high if index > 0 else s.simplify(minimum(low, high))
    is_sentinel = isinstance(index, int) and _NEAR_THE_END <= index < TO_THE_END and isinstance(size, Expr)
    if is_sentinel and s.assume_fits(size + TO_THE_END - index, dtypes.INT32):  # that is, size <= index
        return high
    from_end = s.simplify(index < 0)
    if isinstance(from_end, Condition) and not is_on_inputs(from_end):
        return Unknown()  # one bounded symbol reads better than a formula with four cases
    counted = s.simplify(maximum(select(from_end, index + size, index), low))
    return s.simplify(minimum(counted, high))

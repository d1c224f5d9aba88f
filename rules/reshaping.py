"""Operators that keep the elements in order and change the shape."""

from __future__ import annotations

from math import prod

from shapecheck.solver import Pending, Size, Solver, Tensor, Unknown, codes, rule
from shapecheck.symbolic import Expr, Kind, all_of, any_of, eq, implies, maximum, negate, select
from shapecheck.symbolic.element_counts import same_count, without_shared
from shapecheck_rules import spans

CODE = codes.RESHAPE_MISMATCH
MAX_REMAINDER = 64


def keep_elements(s: Solver, x: Tensor, shape: list[Size]) -> None:
    s.equal(s.output.shape, shape)
    if x.has_value and s.output.is_small:
        s.output.value = x.value
    elif x.span or x.has_value:
        s.output.span = spans.rearranged(x, in_order=True)


@rule("Reshape", since=5)
def reshape(s: Solver, data: Tensor, shape: Tensor, *, allowzero: int = 0) -> None:
    s.rank(shape, 1)
    _reshape(s, data, s.values(shape), allowzero)


@rule("Reshape")
def reshape_by_attribute(s: Solver, data: Tensor, *, shape: tuple[int, ...] = ()) -> None:
    _reshape(s, data, list(shape), 0)


def _reshape(s: Solver, data: Tensor, target: list[Size], allowzero: int) -> None:
    _check_target(s, target, allowzero)
    s.rank(s.output, len(target))
    dims = [_target_size(s, data, axis, size, allowzero) for axis, size in enumerate(target)]
    free = [axis for axis, dim in enumerate(dims) if dim == -1 or isinstance(dim, Unknown)]
    fixed = [dim for axis, dim in enumerate(dims) if axis not in free]
    s.equal([s.output.shape[axis] for axis in range(len(dims)) if axis not in free], fixed)
    source, rest, shared = without_shared(data.shape[:], fixed)
    have, want = prod(source), prod(rest)
    if not free:
        same = have is want or same_count(
            source, rest, lambda x, y: s.decide(x <= y) is True and s.simplify(y >= 1) is True
        )
        fits = same is True or any_of([same, *[eq(dim, 0) for dim in shared]])
        s.require(fits, "as many elements in {} as in its target {}", data.shape, dims, code=CODE)
    elif allowzero and s.is_lenient and [dims[axis] for axis in free] == [-1]:
        _infer_size_beside_zeros(s, data, target, fixed, free[0])
    elif len(free) == 1 and (dims[free[0]] == -1 or all([s.simplify(dim >= 1) is True for dim in fixed])):
        _infer_size(s, data, target, dims, free[0], allowzero)
    else:
        s.doubt("as many elements in {} as in its target {}", data.shape, target)
    _infer_source(s, data)
    keep_elements(s, data, s.output.shape[:])


def _check_target(s: Solver, target: list[Size], allowzero: int) -> None:
    s.require(target.count(-1) <= 1, "at most one -1 in its target {}", target, code=CODE)
    s.require(not (allowzero and 0 in target and -1 in target), "no -1 beside a 0 in its target {}", target, code=CODE)
    for size in target:
        if isinstance(size, Expr) and (-1 in target or target.count(size) > 1):  # so this one is not the -1
            s.require(size >= 0, "sizes that are not negative, not {}", size, code=CODE)
        else:
            s.require(size >= -1, "no size below -1 in its target, not {}", size, code=CODE)


def _infer_size(s: Solver, data: Tensor, target: list[Size], dims: list[Size], free: int, allowzero: int) -> None:
    """One entry takes what the others leave. If it may be something other than -1, it has to say the same."""
    what = "the elements of {} to divide evenly into its target {}"
    for axis, dim in enumerate(dims):
        if axis != free:
            may_copy = not allowzero and axis < data.rank and dim is target[axis]  # in place of an assumed nonzero
            s.require(any_of([dim >= 1, may_copy and data.shape[axis] >= 1]), what, data.shape, target, code=CODE)
    source, rest, _ = without_shared(data.shape[:], [dim for axis, dim in enumerate(dims) if axis != free])
    have, want = prod(source), prod(rest)
    s.require(eq(have % want, 0), what, data.shape, target, code=CODE)
    s.equal(s.output.shape[free], size := have // want)
    if (entry := target[free]) != -1:
        copies = not allowzero and free < data.rank and all_of([eq(entry, 0), eq(data.shape[free], size)])
        states = all_of([eq(entry, size), bool(allowzero) or entry >= 1])
        s.require(
            any_of([eq(entry, -1), copies, states]),
            "as many elements in {} as in its target {}",
            data.shape,
            target,
            code=CODE,
        )


def _infer_size_beside_zeros(s: Solver, data: Tensor, target: list[Size], fixed: list[Size], free: int) -> None:
    """Where a 0 stands beside the -1, ONNX Runtime infers it from the sizes that are not 0."""
    source, rest, _ = without_shared(data.shape[:], fixed)
    has_zero, is_empty = (s.simplify(any_of([eq(dim, 0) for dim in dims])) for dims in (fixed, data.shape))
    have, want = (prod([maximum(dim, 1) for dim in dims]) for dims in (source, rest))
    is_zero = all_of([negate(has_zero), any_of([eq(dim, 0) for dim in source])])
    fits = all_of([implies(has_zero, is_empty), any_of([is_zero, eq(have % want, 0)])])
    s.require(fits, "the elements of {} to divide evenly into its target {}", data.shape, target, code=CODE)
    s.equal(s.output.shape[free], select(s.simplify(is_zero), 0, have // want))


def _target_size(s: Solver, data: Tensor, axis: int, size: Size, allowzero: int) -> Size:
    """What an entry of the target means: a size, -1, or unknown if it may be either."""
    copied = data.shape[axis] if data.shape.known and axis < data.rank else None
    if isinstance(size, int):
        if size == 0 and not allowzero:
            if copied is None and data.shape.known:
                s.fail("an axis {} to copy from {}", axis, data.shape, code=CODE)
            return Unknown() if copied is None else copied
    elif isinstance(size, Expr) and size is not copied:
        is_runtime = any([symbol.kind is Kind.VALUE for symbol in size.symbols])
        if s.simplify(size >= 0) is not True and (is_runtime or not s.assume_nonzero(size)):
            return Unknown()
        if not allowzero and (_is_often_zero(s, size) or not s.assume_nonzero(size)):
            if copied is not None:
                return select(eq(size, 0), copied, size)
            if not data.shape.known:
                return Unknown()
            s.require(size >= 1, "an axis {} to copy from {}", axis, data.shape, code=CODE)
    return size


def _is_often_zero(s: Solver, size: Expr) -> bool:
    """Most sizes are 0 for tiny inputs alone. One that stays small however large they are is a remainder."""
    if s.simplify(size >= 1) is True:
        return False
    return all([symbol.kind is not Kind.DATA for symbol in size.symbols]) and s.decide(size < MAX_REMAINDER) is True


def _infer_source(s: Solver, data: Tensor) -> None:
    """One unknown input size follows from the output's."""
    missing = [dim for dim in data.shape if isinstance(dim, Unknown)]
    others = prod([dim for dim in data.shape if not isinstance(dim, Unknown)]) if len(missing) == 1 else 0
    if missing and s.decide(others >= 1):
        s.equal(missing[0], s.output.size // others)


@rule("Flatten")
def flatten(s: Solver, x: Tensor, *, axis: int = 1) -> None:
    s.valid(axis >= 0 or s.version >= 11, "an axis that is not negative, before opset 11")
    s.rank(s.output, 2)
    s.require(
        -x.rank <= axis <= x.rank, "an axis from {} to {}, not {}", -x.rank, x.rank, axis, code=codes.BAD_ARGUMENT
    )
    for size, part in zip(s.output.shape, (x.shape[:axis], x.shape[axis:])):
        s.equal(size, part[0] if len(part) == 1 else prod(part))
    _infer_source(s, x)
    keep_elements(s, x, s.output.shape[:])


def axes_of(s: Solver, tensor: Tensor | None) -> list[int] | None:
    """Axes from an input or, in older opsets, the attribute; None if only the run can tell them."""
    return list(s.attributes.get("axes", ())) if tensor is None else s.ints(tensor)


@rule("Unsqueeze")
def unsqueeze(s: Solver, x: Tensor, axes: Tensor | None = None) -> None:
    if axes:
        s.require(axes.rank <= 1, "a list of axes, not {}", axes.shape, code=codes.RANK_MISMATCH)
    listed = axes_of(s, axes)
    count = len(listed) if listed is not None else len(s.values(axes))  # type: ignore[arg-type]
    if s.output.shape.known and not x.shape.known:
        s.rank(x, s.min_rank(s.output, count) - count)
    dims = s.rank(s.output, x.rank + count)
    if listed is None:
        s.doubt("distinct axes that its output has")
        return keep_elements(s, x, [1] * len(dims) if x.size == 1 else dims)
    dims = x.shape[:]
    for axis in sorted(s.axes(listed, s.output.rank)):
        dims.insert(axis, 1)
    keep_elements(s, x, dims)


@rule("Squeeze")
def squeeze(s: Solver, x: Tensor, axes: Tensor | None = None) -> None:
    if axes:
        s.rank(axes, 1)
    listed = axes_of(s, axes)
    if listed is None:
        count = len(s.values(axes))  # type: ignore[arg-type]
        s.doubt("axes of size 1 to squeeze")
        listed = _unit_axes(s, x)
        if listed is None or len(listed) != count:
            s.rank(s.output, s.min_rank(x, count) - count)
            return
    elif not listed:
        listed = _unit_axes(s, x)
        if listed is None:
            s.split_on(next(unit for dim in x.shape if s.decide(unit := eq(dim, 1)) is None))
            raise Pending  # the rank depends on the sizes
    elif s.output.shape.known:
        s.rank(x, s.output.rank + len(set(listed)))
    removed = {s.axis(axis, x.rank) for axis in listed}
    for axis in removed:
        s.equal(x.shape[axis], 1, "sizes on a squeezed axis")
    keep_elements(s, x, [dim for axis, dim in enumerate(x.shape) if axis not in removed])


def _unit_axes(s: Solver, x: Tensor) -> list[int] | None:
    """The axes of size 1, if that can be told of each."""
    is_unit = [s.decide(eq(dim, 1)) for dim in x.shape]
    return None if None in is_unit else [axis for axis, unit in enumerate(is_unit) if unit]

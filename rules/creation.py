"""Operators that make a tensor from attributes, sizes or another tensor's shape."""

from __future__ import annotations

from shapecheck.graph.weights import Weight
from shapecheck.solver import Element, Fact, Size, Solver, Span, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import Expr, ceil_divide, floats, maximum, ne, select, symbols_of
from shapecheck_rules import scalars, spans
from shapecheck_rules.elements import expect_scalar

_LITERALS = {"value_float": dtypes.FLOAT, "value_int": dtypes.INT64, "value_string": dtypes.STRING}


def listed_sizes(s: Solver, shape: Tensor) -> list[Size]:
    """The sizes that a tensor lists."""
    s.require(shape.rank <= 1, "a list of sizes, not {}", shape.shape, code=codes.RANK_MISMATCH)
    sizes = s.values(shape)
    for size in sizes:
        s.require(size >= 0, "sizes that are not negative, not {}", size)
    return sizes


def sizes_from(s: Solver, shape: Tensor) -> list[Size]:
    """The entries of a vector that has one for each axis of the output."""
    s.rank(shape, 1)
    if s.output.shape.known:
        s.equal(shape.shape, [s.output.rank])
    return listed_sizes(s, shape)


@rule("Constant")
def constant(s: Solver) -> None:
    s.valid(len(s.attributes) == 1, "exactly one value attribute, not {}", len(s.attributes))
    ((name, value),) = s.attributes.items()
    if name in ("value", "sparse_value"):
        s.output.dtype, _, s.output.value, s.output.span = fact = s.fact_of(value)
        s.equal(s.output.shape, Tensor("", fact).shape)
    else:
        s.dtype(s.output, _LITERALS[name.removesuffix("s")])
        s.equal(s.output.shape, [len(value)] if name.endswith("s") else [])
        if s.output.is_small and s.output.dtype != dtypes.STRING:
            s.output.value = value if name.endswith("s") else [value]


@rule("ConstantOfShape")
def constant_of_shape(s: Solver, shape: Tensor, *, value: Weight | None = None) -> None:
    filler = Fact(dtypes.FLOAT, (1,), (0.0,)) if value is None else s.fact_of(value)
    s.valid(set(filler.shape or ()) <= {1}, "a value of one element, not {}", filler.shape)
    if filler.shape != (1,):
        s.runtime_refuses("a value of shape {}, not [1]", filler.shape, on_load=True)
    s.dtype(s.output, filler.dtype)
    s.equal(s.output.shape, sizes_from(s, shape))
    if filler.value and s.output.is_small:
        s.output.value = filler.value * s.output.concrete_size
    elif filler.value and filler.dtype == dtypes.INT64:
        s.output.span = Span(filler.value[0], filler.value[0], 0)


@rule("Shape")
def shape_of(s: Solver, x: Tensor, *, start: int = 0, end: int | None = None) -> None:
    s.rank(s.output, 1)
    s.output.value = dims = x.shape[start:end]
    s.equal(s.output.shape, [len(dims)])


@rule("Size")
def size_of(s: Solver, x: Tensor) -> None:
    s.rank(s.output, 0)
    s.output.value = [scalars.fit_integer(s, x.size, dtypes.INT64) if isinstance(x.size, int) else x.size]


@rule("Range")
def range_(s: Solver, start: Tensor, limit: Tensor, delta: Tensor) -> None:
    s.rank(s.output, 1)
    for operand in (start, limit, delta):
        s.require(operand.rank <= 1, "scalars, not {}", operand.shape, code=codes.RANK_MISMATCH)
        expect_scalar(s, operand)
    first, stop, step = (whole_number(s.scalar(x)) for x in (start, limit, delta))
    if all([isinstance(x, (int, Expr)) for x in (first, stop, step)]):
        s.require(ne(step, 0), "a delta that is not 0")
        steps = select(s.simplify(step > 0), ceil_divide(stop - first, step), ceil_divide(first - stop, -step))
        count = s.simplify(maximum(steps, 0))
        if sum([not symbol.is_input for symbol in symbols_of(count)]) > 2:
            count = s.unknown_size("range_size")  # it reads better than such a formula
        s.equal(s.output.shape, [count])
        if start.dtype in dtypes.INTEGERS and s.output.is_small:
            s.output.value = [first + step * position for position in range(s.output.concrete_size)]
        elif start.dtype in dtypes.INTEGERS and isinstance(step, int):
            s.output.span = spans.make(first, first + step * (count - 1), step)
    elif all([isinstance(x, (int, float)) for x in (first, stop, step)]):
        s.require(step != 0, "a delta that is not 0")
        count = scalars.to_integer(s, (stop - first) / step, "ceil")  # in float64, whatever the tensors hold
        s.equal(s.output.shape, [Unknown() if count is None else max(count, 0)])
    elif isinstance(step, (int, float)) and start.dtype == dtypes.FLOAT:
        s.require(step != 0, "a delta that is not 0")
        # float64 has the digits to divide one float32 by another without crossing an integer.
        begin, end, pace = (None if isinstance(x, Unknown) else scalars.exact(x) for x in (first, stop, step))
        if begin is not None and end is not None and pace is not None:
            s.equal(s.output.shape, [maximum(floats.ceil(floats.real("/", floats.real("-", end, begin), pace)), 0)])


def whole_number(x: Element) -> Element:
    """A float that holds an integer, as that integer."""
    if isinstance(x, floats.Real) and (ratio := floats.as_ratio(x)) and ratio[1] == 1:
        return ratio[0]
    return int(x) if isinstance(x, float) and x.is_integer() and abs(x) < floats.FLOAT32_EXACT else x

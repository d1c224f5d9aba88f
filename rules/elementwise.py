"""Operators that work element by element, and the values that they carry."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import attrgetter

import numpy as np

from shapecheck.solver import Element, Solver, Tensor, Unknown, dtypes, rule
from shapecheck.symbolic import any_of, eq, ne
from shapecheck_rules import scalars, spans
from shapecheck_rules.element_formulas import chosen, element

SAME_SHAPE = """
    Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Cos Cosh Elu Erf Exp Expm1 Gelu HardSigmoid HardSwish IsInf IsNaN
    LeakyRelu Log Log1p Mish Reciprocal Round Selu Shrink Sigmoid Sin Sinh Softplus Softsign Sqrt Swish
    Tan Tanh ThresholdedRelu
"""

_has_value = attrgetter("has_value")


def carry(s: Solver, function: Callable[..., Element], *tensors: Tensor) -> None:
    """Give the output `function` of the inputs' elements, where those are known."""
    if not all(map(_has_value, tensors)) or not s.output.is_small:
        return
    count, columns = s.output.concrete_size, []
    for x in tensors:
        if (value := x.value) is None:  # a weight whose file is missing
            return
        if value and len(value) in (1, count):
            columns.append(value * (count // len(value)))
        else:
            columns.append(np.broadcast_to(x.array, s.output.concrete_shape).ravel().tolist())
    s.output.value = [None if None in row else function(*row) for row in zip(*columns)]


def compute(s: Solver, *tensors: Tensor) -> None:
    """Carry values through a node whose output shape is known."""
    if all(map(_has_value, tensors)):
        carry(s, partial(element, s, s.op_type, tensors[0].dtype), *tensors)
        if s.output.value and None in s.output.value:
            s.fold()


@rule(*SAME_SHAPE.split(), "Abs", "Ceil", "Floor", "Neg", "Not", "Relu", "Sign")
def unary(s: Solver, x: Tensor) -> None:
    s.equal(s.output.shape, x.shape)
    compute(s, x)


@rule("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater", since=7)
@rule("Max", "Min", "Sum", "Mean", since=8)
@rule("LessOrEqual", "GreaterOrEqual", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "StringConcat")
def broadcasting(s: Solver, *operands: Tensor) -> None:
    _broadcast_operands(s, *operands)
    if s.op_type == "Mod" and s.version < 28 and s.output.dtype in dtypes.FLOATS:
        s.valid(s.attributes.get("fmod") == 1, "fmod = 1 for floats, before opset 28")
    if s.op_type in ("Div", "Mod") and s.output.dtype in dtypes.INTEGERS:
        _require_divisor(s, operands[1])
    compute(s, *operands)
    if s.op_type in ("Add", "Sub", "Mul") and not s.output.has_value and s.output.dtype in dtypes.INDICES:
        s.output.span = spans.shifted_or_scaled(s, *operands)


def _require_divisor(s: Solver, divisor: Tensor) -> None:
    """The specification is silent, and ONNX Runtime refuses a 0 even where there is nothing to divide."""
    what, is_empty = "a divisor ({}) that is not 0", any_of([eq(dim, 0) for dim in divisor.shape])
    elements = divisor.value
    if elements is None or None in elements:
        extent = s.extent(divisor)
        if s.decide(is_empty) or s.decide(extent.low >= 1) or s.decide(extent.high <= -1):
            return
        if (data := s.computed(divisor)) is None:
            return s.doubt(what, repr(divisor.name), of=[divisor])
        elements = (int(data.all()),)
    for number in dict.fromkeys(elements):
        s.require(ne(number, 0) is True or any_of([is_empty, ne(number, 0)]), what, number)


def _broadcast_operands(s: Solver, *operands: Tensor) -> None:
    output = s.output.shape
    if output.known and len(open_ones := [x for x in operands if not x.shape.known]) == 1:
        _infer_operand(s, open_ones[0], [x for x in operands if x.shape.known])
    shape = s.broadcast(*[x.shape for x in operands])
    s.equal(output, shape)
    for axis in range(-len(shape), 0) if Unknown in map(type, shape) else ():
        sizes = [x.shape[axis] for x in operands if x.rank >= -axis and x.shape[axis] != 1]
        if len(sizes) == 1:  # the others are 1, so this one is the output's
            s.equal(sizes[0], output[axis])


def _infer_operand(s: Solver, operand: Tensor, others: list[Tensor]) -> None:
    """Only an operand of the output's rank can have given it that rank."""
    if all(x.rank < s.output.rank for x in others) or s.output.rank == 0:
        s.rank(operand, s.output.rank)


@rule("Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater")
def legacy_broadcasting(s: Solver, a: Tensor, b: Tensor, *, broadcast: int = 0, axis: int | None = None) -> None:
    """Before opset 7, only the second operand could be broadcast, along a run of the first one's axes."""
    s.equal(s.output.shape, a.shape)
    if not broadcast:
        s.equal(a.shape, b.shape)
    elif b.size != 1:
        start = a.rank - b.rank if axis is None else s.axis(axis, a.rank)
        s.broadcast_to(b.shape, a.shape[: max(start + b.rank, 0)][start:])


@rule("Max", "Min", "Sum", "Mean")
def same_shapes(s: Solver, *operands: Tensor) -> None:
    for operand in operands:
        s.equal(s.output.shape, operand.shape)


@rule("BitShift")
def bit_shift(s: Solver, x: Tensor, y: Tensor, *, direction: str) -> None:
    s.valid(direction in ("LEFT", "RIGHT"), "the direction LEFT or RIGHT, not {}", repr(direction))
    broadcasting(s, x, y)


@rule("Where")
def where(s: Solver, condition: Tensor, x: Tensor, y: Tensor) -> None:
    _broadcast_operands(s, condition, x, y)
    carry(s, partial(chosen, x.dtype), condition, x, y)


@rule("Clip")
def clip(s: Solver, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> None:
    s.equal(s.output.shape, x.shape)
    limits = {"Max": s.attributes.get("min"), "Min": s.attributes.get("max")}
    for choice, limit in ("Max", low), ("Min", high):
        if limit:
            s.require(limit.rank <= 1 and eq(limit.size, 1), "limits that hold one element, not {}", limit.shape)
            limits[choice] = s.scalar(limit) if x.has_value else None

    def clipped(value: Element) -> Element:
        for choice, limit in limits.items():
            if limit is not None and value is not None:
                value = None if isinstance(limit, Unknown) else element(s, choice, x.dtype, value, limit)
        return value

    carry(s, clipped, x)
    if s.output.value and None in s.output.value:
        s.fold()


@rule("PRelu")
def prelu(s: Solver, x: Tensor, slope: Tensor) -> None:
    s.equal(s.output.shape, x.shape)
    if s.version >= 7:
        s.broadcast_to(slope.shape, x.shape)


@rule("GeGLU", "SwiGLU")
def gated(s: Solver, gate: Tensor, value: Tensor, *, approximate: str = "none") -> None:
    s.valid(approximate in ("none", "tanh"), "the approximation none or tanh, not {}", repr(approximate))
    s.equal(gate.shape, value.shape)
    s.equal(s.output.shape, gate.shape)
    s.equal(s.output.shape, value.shape)


@rule("Identity")
def identity(s: Solver, x: Tensor) -> None:
    s.assign(s.output, x.fact)
    s.equal(x.shape, s.output.shape)


@rule("Cast")
def cast(s: Solver, x: Tensor, *, to: int | str) -> None:
    _cast(s, x, dtypes.BY_NAME.get(to.lower(), -1) if isinstance(to, str) else to)


@rule("CastLike")
def cast_like(s: Solver, x: Tensor, like: Tensor) -> None:
    s.equal(s.output.shape, x.shape)
    if like.dtype:
        _cast(s, x, like.dtype)


def _cast(s: Solver, x: Tensor, dtype: int) -> None:
    s.dtype(s.output, dtype)
    if s.attributes.get("saturate") == 0 and not dtypes.name(dtype).startswith("float8"):
        s.runtime_refuses("saturate = 0 for a type other than float8", on_load=True)
    if s.attributes.get("round_mode", "up") != "up" and dtypes.name(dtype) != "float8e8m0":
        s.runtime_refuses("a round_mode for a type other than float8e8m0", on_load=True)
    s.equal(s.output.shape, x.shape)
    if dtype == x.dtype or (dtype == dtypes.INT64 and x.dtype == dtypes.INT32):
        s.output.value, s.output.span = x.value, x.span
    else:
        carry(s, lambda value: scalars.convert(s, value, x.dtype, dtype), x)
        s.output.span = spans.held(s, x.span, dtype)

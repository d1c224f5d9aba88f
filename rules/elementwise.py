"""Operators that work element by element, and the values that they carry."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from shapecheck.solver import Solver, Tensor, Unknown, dtypes, rule
from shapecheck.symbolic import Expr, Term, all_of, any_of, either, eq, floats, maximum, minimum, ne, negate, select
from shapecheck_rules import scalars, spans

SAME_SHAPE = """
    Acos Acosh Asin Asinh Atan Atanh BitwiseNot Celu Cos Cosh Elu Erf Exp Expm1 Gelu HardSigmoid HardSwish IsInf IsNaN
    LeakyRelu Log Log1p Mish Reciprocal RegexFullMatch Round Selu Shrink Sigmoid Sin Sinh Softplus Softsign Sqrt Swish
    Tan Tanh ThresholdedRelu
"""
_SIGNS = {"Add": "+", "Sum": "+", "Sub": "-", "Mul": "*", "Div": "/"}
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sum": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Max": maximum,
    "Min": minimum,
    "Equal": eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Neg": operator.neg,
    "Abs": lambda x: maximum(x, -x),
    "Relu": lambda x: maximum(x, 0),
    "Sign": lambda x: maximum(-1, minimum(x, 1)),
}
# Attention computes its scale with these. Other constants are folded by the kernels, which take time to import.
_ON_CONSTANTS: dict[str, Callable[..., float]] = {"Sqrt": math.sqrt, "Pow": math.pow, "Log": math.log}
_ON_TRUTHS: dict[str, Callable[..., Any]] = {
    "And": lambda a, b: all_of([a, b]),
    "Or": lambda a, b: any_of([a, b]),
    "Xor": lambda a, b: either(a, negate(b), b),
    "Equal": lambda a, b: either(a, b, negate(b)),
    "Not": negate,
}


def carry(s: Solver, function: Callable[..., Any], *tensors: Tensor) -> None:
    """Give the output `function` of the inputs' elements, where those are known."""
    if all([x.has_value for x in tensors]) and s.output.is_small and all([x.value is not None for x in tensors]):
        shape, count = s.output.shape[:], s.output.size
        columns = [
            x.value * (count // len(x.value))
            if x.value and len(x.value) in (1, count)
            else np.broadcast_to(x.array, shape).ravel().tolist()
            for x in tensors
        ]
        s.output.value = [None if None in row else function(*row) for row in zip(*columns)]


def _on_integers(s: Solver, *row: Any) -> Any:
    if s.op_type == "Div":
        return scalars.toward_zero(s, *row)
    if s.op_type == "Mod":
        return row[0] - row[1] * scalars.toward_zero(s, *row) if s.attributes.get("fmod") else row[0] % row[1]
    if s.op_type == "Pow":
        return row[0] ** row[1] if row[1] in range(5) and isinstance(row[1], int) and isinstance(row[0], Expr) else None
    function = _ON_INTEGERS.get(s.op_type)
    return function and (reduce(function, row) if s.op_type == "Sum" else function(*row))


def _on_floats(s: Solver, dtype: int, *row: Any) -> Any:
    if s.op_type in _SIGNS and len(row) == 2:
        return scalars.float_operation(s, _SIGNS[s.op_type], row[0], row[1], dtype)
    if s.op_type in ("Floor", "Ceil") and isinstance(row[0], Term):
        return scalars.to_integer(s, row[0], s.op_type.lower())
    if s.op_type == "Neg":
        return floats.opposite(row[0])
    if (
        s.op_type in _ON_CONSTANTS
        and all([isinstance(x, (int, float)) and 0 < x < 1e4 for x in row])
        and max(row[1:], default=0) < 8
    ):
        return scalars.rounded_constant(_ON_CONSTANTS[s.op_type](*row), dtype)
    # Whole numbers compare, and have extremes, as integers do.
    whole = [int(x) if isinstance(x, float) and x.is_integer() else x for x in row]
    if s.op_type in _ON_INTEGERS and s.op_type not in _SIGNS and all([isinstance(x, (int, Expr)) for x in whole]):
        return _on_integers(s, *whole)
    return None


def compute(s: Solver, *tensors: Tensor) -> None:
    """Carry values through a node whose output shape is known."""
    if not all([x.has_value for x in tensors]):
        return
    dtype, result = tensors[0].dtype, s.output.dtype
    if dtype == dtypes.BOOL and s.op_type in _ON_TRUTHS:
        carry(s, _ON_TRUTHS[s.op_type], *tensors)
    elif dtype in dtypes.INTEGERS and result == dtypes.BOOL:
        carry(s, lambda *row: _on_integers(s, *row), *tensors)
    elif dtype in dtypes.INTEGERS:
        carry(s, lambda *row: scalars.fit_integer(s, _on_integers(s, *row), dtype), *tensors)
    elif dtype in dtypes.FLOATS:
        carry(s, lambda *row: _on_floats(s, dtype, *row), *tensors)
    if s.output.value and None in s.output.value and s.op_type not in ("Div", "Mod"):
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
    if s.op_type in ("Div", "Mod") and s.output.dtype in dtypes.INTEGERS:
        _require_divisor(s, operands[1])
    compute(s, *operands)
    if s.op_type in ("Add", "Sub", "Mul") and not s.output.has_value and s.output.dtype in dtypes.INDICES:
        s.output.span = spans.shifted_or_scaled(s, *operands)


def _require_divisor(s: Solver, divisor: Tensor) -> None:
    what, is_empty = "a divisor ({}) that is not 0", any_of([eq(dim, 0) for dim in s.output.shape])
    elements = divisor.value
    if elements is None or None in elements:
        extent = s.extent(divisor)
        if s.decide(is_empty) or s.decide(extent.low >= 1) or s.decide(extent.high <= -1):
            return
        if (data := s.computed(divisor)) is None:
            return s.doubt(what, repr(divisor.name), of=[divisor])
        elements = (int(data.all()),)
    for element in dict.fromkeys(elements):
        s.require(ne(element, 0) is True or any_of([is_empty, ne(element, 0)]), what, element)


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
    def choose(truth: Any, a: Any, b: Any) -> Any:
        if isinstance(truth, bool):
            return a if truth else b
        return (
            either(truth, a, b)
            if x.dtype == dtypes.BOOL
            else select(truth, a, b)
            if x.dtype in dtypes.INTEGERS
            else None
        )

    _broadcast_operands(s, condition, x, y)
    carry(s, choose, condition, x, y)


@rule("Clip")
def clip(s: Solver, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> None:
    s.equal(s.output.shape, x.shape)
    limits = [(limit, pick) for limit, pick in [(low, maximum), (high, minimum)] if limit]
    for limit, _ in limits:
        s.require(eq(limit.size, 1), "limits that hold one element, not {}", limit.shape)
    if x.dtype in dtypes.INTEGERS:

        def clipped(element: Any) -> Any:
            return reduce(lambda value, step: step[1](value, s.scalar(step[0])), limits, element)

        carry(s, clipped, x)
    elif x.has_value:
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
    s.equal(s.output.shape, x.shape)
    if dtype == x.dtype or (dtype == dtypes.INT64 and x.dtype == dtypes.INT32):
        s.output.value, s.output.span = x.value, x.span
    else:
        carry(s, lambda element: scalars.convert(s, element, x.dtype, dtype), x)
        s.output.span = spans.held(s, x.span, dtype)

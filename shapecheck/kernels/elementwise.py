"""Arithmetic, comparison and logic, element by element."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Literal

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    astype,
    beside,
    is_float,
    largest_finite,
    namespace,
    specialisable,
    specialises,
    widened,
)
from shapecheck.kernels.devices import divided, raised
from shapecheck.kernels.registry import kernel

# erf(x) is tanh(x * P(x * x)) to within 1e-7. A minimax fit on [0, 4], constant term first; it keeps rising beyond.
ERF_SERIES = (1.12837933, 0.102767853, -1.88629403e-4, -6.2264022e-4, 8.87003593e-5, -5.83730608e-6, 1.51184432e-7)


def _standard(op_type: str, function: str, name: str = "") -> Callable[[Array], Array]:
    """The kernel that is one function of the array API."""

    def apply(x: Array) -> Array:
        return getattr(namespace(x), function)(x)

    apply.__name__ = apply.__qualname__ = name or function
    return kernel(op_type)(apply)


absolute = _standard("Abs", "abs", "absolute")
acos = _standard("Acos", "acos")
acosh = _standard("Acosh", "acosh")
asin = _standard("Asin", "asin")
asinh = _standard("Asinh", "asinh")
atan = _standard("Atan", "atan")
atanh = _standard("Atanh", "atanh")
ceil = _standard("Ceil", "ceil")
cos = _standard("Cos", "cos")
cosh = _standard("Cosh", "cosh")
exp = _standard("Exp", "exp")
expm1 = _standard("Expm1", "expm1")
floor = _standard("Floor", "floor")
is_nan = _standard("IsNaN", "isnan", "is_nan")
log = _standard("Log", "log")
log1p = _standard("Log1p", "log1p")
round_even = _standard("Round", "round", "round_even")
sign = _standard("Sign", "sign")
sin = _standard("Sin", "sin")
sinh = _standard("Sinh", "sinh")
sqrt = _standard("Sqrt", "sqrt")
tan = _standard("Tan", "tan")
tanh = _standard("Tanh", "tanh")


@kernel("Add", since=7)
def add(a: Array, b: Array) -> Array:
    return a + b


@kernel("Sub", since=7)
def sub(a: Array, b: Array) -> Array:
    return a - b


@kernel("Mul", since=7)
def mul(a: Array, b: Array) -> Array:
    return a * b


@kernel("And", "BitwiseAnd", since=7)
def bitwise_and(a: Array, b: Array) -> Array:
    return a & b


@kernel("Or", "BitwiseOr", since=7)
def bitwise_or(a: Array, b: Array) -> Array:
    return a | b


@kernel("Xor", "BitwiseXor", since=7)
def bitwise_xor(a: Array, b: Array) -> Array:
    return a ^ b


@kernel("Equal", since=7)
def equal(a: Array, b: Array) -> Array:
    return a == b


@kernel("Greater", since=7)
def greater(a: Array, b: Array) -> Array:
    return a > b


@kernel("GreaterOrEqual", since=7)
def greater_equal(a: Array, b: Array) -> Array:
    return a >= b


@kernel("Less", since=7)
def less(a: Array, b: Array) -> Array:
    return a < b


@kernel("LessOrEqual", since=7)
def less_equal(a: Array, b: Array) -> Array:
    return a <= b


@kernel("Neg")
def neg(x: Array) -> Array:
    return -x


@kernel("Not", "BitwiseNot")
def invert(x: Array) -> Array:
    return ~x


@kernel("Reciprocal")
def reciprocal(x: Array) -> Array:
    return astype(1 / x, x.dtype)


@kernel("IsInf")
def is_inf(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return namespace(x).isinf(x) & (((x < 0) & bool(detect_negative)) | ((x > 0) & bool(detect_positive)))


def tanh_of_series(x: Array, coefficients: tuple[float, ...]) -> Array:
    """tanh(x * P(x * x)), in a new array, for the polynomial P with these coefficients."""
    square = x * x
    total = square * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= square
    total += coefficients[0]
    total *= x
    return namespace(x).tanh(total)


@kernel("Erf")
@widened
@specialisable
def erf(x: Array) -> Array:
    return tanh_of_series(x, ERF_SERIES)


@specialises(erf, "numpy")
def _erf_beyond_float32(x: Array) -> Array:
    return NotImplemented if x.dtype == np.float32 else np.vectorize(math.erf, otypes=[x.dtype])(x)


@kernel("Div", since=7)
def div(a: Array, b: Array) -> Array:
    return a / b if is_float(a) else (a - mod(a, b, fmod=1)) // b  # integers round toward zero


@kernel("Mod")
def mod(a: Array, b: Array, *, fmod: Literal[0, 1] = 0) -> Array:
    xp = namespace(a)
    if fmod:
        return xp.fmod(a, b)
    return xp.copysign(a % b, b) if is_float(a) else a % b


@kernel("Pow", since=7)
@widened
def power(x: Array, exponent: Array) -> Array:
    xp = namespace(x)
    if is_float(x):
        return raised(x, astype(exponent, x.dtype))
    if is_float(exponent):
        return astype(raised(astype(x, xp.float64), astype(exponent, xp.float64)), x.dtype)
    exponent = astype(exponent, xp.int64)
    result = astype(x, xp.int64) ** xp.abs(exponent)
    return astype(result * ((exponent >= 0) | (xp.abs(x) == 1)), x.dtype)  # a fraction rounds to 0


@kernel("BitShift", host=True)
def bit_shift(x: Array, amount: Array, *, direction: Literal["LEFT", "RIGHT"]) -> Array:
    # NumPy defines shifts by a negative or too large amount as ONNX does.
    return x << amount if direction == "LEFT" else x >> amount


@kernel("Max")
def maximum(*inputs: Array) -> Array:
    return functools.reduce(namespace(inputs[0]).maximum, inputs)


@kernel("Min")
def minimum(*inputs: Array) -> Array:
    return functools.reduce(namespace(inputs[0]).minimum, inputs)


@kernel("Sum")
def add_all(*inputs: Array) -> Array:
    return functools.reduce(operator.add, inputs)


@kernel("Mean")
@widened
def mean(*inputs: Array) -> Array:
    return divided(add_all(*inputs), len(inputs))


@specialisable
def clip(x: Array, min: Array = None, max: Array = None) -> Array:
    """The bounds are tensors or, as attributes, numbers. Where they cross, the upper one wins."""
    xp = namespace(x)
    for bound, limit in ((min, xp.maximum), (max, xp.minimum)):
        if bound is not None:
            x = limit(x, beside(x, bound, x.dtype).reshape(()))
    return x


@kernel("Clip")
def clip_to_finite(x: Array, min: Array = None, max: Array = None) -> Array:
    """A bound that is left out is the type's own, so an infinity does not pass it."""
    if not is_float(x) or (min is not None and max is not None):
        return clip(x, min, max)
    largest = largest_finite(x, x.dtype)
    return clip(x, -largest if min is None else min, largest if max is None else max)


@kernel("Where")
def where(condition: Array, x: Array, y: Array) -> Array:
    return namespace(x).where(condition, x, y)


def _before_opset_7(op_type: str, function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """Back then the second operand was lined up with the first at `axis`."""

    def apply(a: Array, b: Array, *, axis: int | None = None, broadcast: int = 0) -> Array:
        if broadcast and axis is not None:
            b = b.reshape((*b.shape, *[1] * (a.ndim - axis % a.ndim - b.ndim)))
        return function(a, b)

    apply.__name__ = apply.__qualname__ = f"legacy_{op_type.lower()}"
    return kernel(op_type)(apply)


legacy_add = _before_opset_7("Add", add)
legacy_sub = _before_opset_7("Sub", sub)
legacy_mul = _before_opset_7("Mul", mul)
legacy_and = _before_opset_7("And", bitwise_and)
legacy_or = _before_opset_7("Or", bitwise_or)
legacy_xor = _before_opset_7("Xor", bitwise_xor)
legacy_equal = _before_opset_7("Equal", equal)
legacy_greater = _before_opset_7("Greater", greater)
legacy_less = _before_opset_7("Less", less)
legacy_div = _before_opset_7("Div", div)
legacy_pow = _before_opset_7("Pow", power)

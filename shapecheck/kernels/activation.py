"""Activation functions and the softmax family."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    arange,
    astype,
    namespace,
    on_axis,
    specialisable,
    specialises,
    widened,
)
from shapecheck.kernels.elementwise import ERF_SERIES, clip, erf, tanh, tanh_of_series
from shapecheck.kernels.movement import flatten
from shapecheck.kernels.registry import kernel

Approximation: TypeAlias = Literal["none", "tanh"]

# Both forms of Gelu are x * (1 + tanh(x * P(x * x))) / 2.
_GELU_SERIES = {
    "none": tuple(coefficient * 0.5 ** (power + 0.5) for power, coefficient in enumerate(ERF_SERIES)),
    "tanh": (math.sqrt(2 / math.pi), 0.044715 * math.sqrt(2 / math.pi)),
}
_CACHED_ELEMENTS = 1 << 16  # a few float32 temporaries of this size stay in a core's own cache


@kernel("Relu")
@specialisable
def relu(x: Array) -> Array:
    return clip(x, 0)


@kernel("LeakyRelu")
@widened
@specialisable
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    xp = namespace(x)
    return xp.maximum(x, x * alpha) if 0 < alpha <= 1 else xp.where(x < 0, x * alpha, x)


@kernel("PRelu", since=7)
def prelu(x: Array, slope: Array) -> Array:
    return namespace(x).where(x < 0, x * slope, x)


@kernel("PRelu")
def prelu_by_channel(x: Array, slope: Array) -> Array:
    return prelu(x, on_axis(slope, 1, x.ndim) if slope.ndim == 1 < x.ndim else slope)


@kernel("ThresholdedRelu")
def thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    xp = namespace(x)
    return xp.where(x > alpha, x, xp.zeros_like(x))


@kernel("Elu")
@widened
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    xp = namespace(x)
    return xp.where(x < 0, alpha * xp.expm1(x), x)


@kernel("Selu", since=6)
@widened
def selu(x: Array, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Array:
    return gamma * elu(x, alpha=alpha)


@kernel("Selu")
def selu_1(x: Array, *, alpha: float = 1.6732, gamma: float = 1.0507) -> Array:
    return selu(x, alpha=alpha, gamma=gamma)


@kernel("Celu")
@widened
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return relu(x) + clip(alpha * namespace(x).expm1(x / alpha), None, 0)


@kernel("Shrink")
def shrink(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    xp = namespace(x)
    return astype(xp.where(x < -lambd, x + bias, xp.where(x > lambd, x - bias, 0.0)), x.dtype)


@kernel("Sigmoid")
@widened
@specialisable
def sigmoid(x: Array) -> Array:
    return 1 / (1 + namespace(x).exp(-x))


@kernel("HardSigmoid")
@widened
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return clip(x * alpha + beta, 0, 1)


@kernel("HardSwish")
@widened
@specialisable
def hard_swish(x: Array) -> Array:
    return x * hard_sigmoid(x, alpha=1 / 6)


@kernel("Swish")
@widened
@specialisable
def swish(x: Array, *, alpha: float = 1.0) -> Array:
    return x / (1 + namespace(x).exp(x * -alpha))


@kernel("Softplus")
@widened
def softplus(x: Array) -> Array:
    xp = namespace(x)
    return relu(x) + xp.log1p(xp.exp(-xp.abs(x)))


@kernel("Softsign")
@widened
def softsign(x: Array) -> Array:
    return x / (1 + namespace(x).abs(x))


@kernel("Mish")
@widened
def mish(x: Array) -> Array:
    return x * namespace(x).tanh(softplus(x))


@kernel("Gelu")
@widened
@specialisable
def gelu(x: Array, *, approximate: Approximation = "none") -> Array:
    exact = approximate == "none" and x.dtype.itemsize > 4
    y = erf(x * math.sqrt(0.5)) if exact else tanh_of_series(x, _GELU_SERIES[approximate])
    y += 1
    y *= 0.5
    y *= x
    return y


@specialises(gelu, "numpy")
def _gelu_in_pieces(x: Array, *, approximate: Approximation = "none") -> Array:
    """The series passes over its operand many times, which is far quicker in the cache."""
    if x.size <= _CACHED_ELEMENTS:
        return NotImplemented
    flat, y = x.reshape(-1), np.empty(x.size, x.dtype)
    for start in range(0, x.size, _CACHED_ELEMENTS):
        piece = slice(start, start + _CACHED_ELEMENTS)
        y[piece] = gelu(flat[piece], approximate=approximate)
    return y.reshape(x.shape)


@kernel("SwiGLU")
@widened
def swiglu(gate: Array, value: Array, *, alpha: float = 1.0) -> Array:
    return swish(gate, alpha=alpha) * value


@kernel("GeGLU")
@widened
def geglu(gate: Array, value: Array, *, approximate: Approximation = "none") -> Array:
    return gelu(gate, approximate=approximate) * value


def _affine(x: Array, alpha: float = 1.0, beta: float = 0.0) -> Array:
    return alpha * x + beta


def _scaled_tanh(x: Array, alpha: float = 1.0, beta: float = 1.0) -> Array:
    return alpha * tanh(beta * x)


# Activations that other operators name in an attribute, with the parameters that take an alpha and a beta.
_BY_NAME: dict[str, tuple[Callable[..., Array], tuple[str, ...]]] = {
    "relu": (relu, ()),
    "tanh": (tanh, ()),
    "sigmoid": (sigmoid, ()),
    "softsign": (softsign, ()),
    "softplus": (softplus, ()),
    "hardswish": (hard_swish, ()),
    "leakyrelu": (leaky_relu, ("alpha",)),
    "thresholdedrelu": (thresholded_relu, ("alpha",)),
    "elu": (elu, ("alpha",)),
    "selu": (selu, ("alpha", "gamma")),
    "hardsigmoid": (hard_sigmoid, ("alpha", "beta")),
    "affine": (_affine, ("alpha", "beta")),
    "scaledtanh": (_scaled_tanh, ("alpha", "beta")),
}


def named_activation(name: str, alphas: list[float], betas: list[float]) -> Callable[[Array], Array]:
    """The activation of this name. It takes the parameters that it needs off the front of the lists."""
    if name.lower() not in _BY_NAME:
        raise ValueError(f"unknown activation {name!r}")
    function, parameters = _BY_NAME[name.lower()]
    return functools.partial(
        function, **{key: given.pop(0) for key, given in zip(parameters, (alphas, betas)) if given}
    )


@kernel("Softmax", since=13)
@widened
@specialisable
def softmax(x: Array, *, axis: int = -1) -> Array:
    if 0 in x.shape:
        return x
    xp = namespace(x)
    y = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    y /= xp.sum(y, axis=axis, keepdims=True)
    return y


@kernel("LogSoftmax", since=13)
@widened
def log_softmax(x: Array, *, axis: int = -1) -> Array:
    if 0 in x.shape:
        return x
    xp = namespace(x)
    y = x - xp.max(x, axis=axis, keepdims=True)
    # Leave one peak's 1 out of the sum, or it would swallow the small terms that decide a confident prediction's loss.
    peaks = astype(y == 0, y.dtype)
    others = xp.sum(xp.exp(y) - peaks, axis=axis, keepdims=True)
    y -= xp.log1p(others + (xp.sum(peaks, axis=axis, keepdims=True) - 1))
    return y


@kernel("Hardmax", since=13)
def hardmax(x: Array, *, axis: int = -1) -> Array:
    if 0 in x.shape:
        return x
    winners = namespace(x).argmax(x, axis=axis, keepdims=True)
    return astype(on_axis(arange(x, x.shape[axis]), axis, x.ndim) == winners, x.dtype)


def _before_opset_13(op_type: str, function: Callable[..., Array]) -> Callable[..., Array]:
    """Back then these worked on all the axes from `axis` on, as one."""

    def apply(x: Array, *, axis: int = 1) -> Array:
        return function(flatten(x, axis=axis)).reshape(x.shape)

    apply.__name__ = apply.__qualname__ = f"flat_{function.__name__}"
    return kernel(op_type)(apply)


flat_softmax = _before_opset_13("Softmax", softmax)
flat_log_softmax = _before_opset_13("LogSoftmax", log_softmax)
flat_hardmax = _before_opset_13("Hardmax", hardmax)

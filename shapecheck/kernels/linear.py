"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable

from shapecheck.kernels.activation import gelu, hard_swish, relu, swish
from shapecheck.kernels.arrays import (
    Array,
    as_index,
    astype,
    full,
    is_numpy,
    namespace,
    specialisable,
    transposed,
    widened,
)
from shapecheck.kernels.devices import product
from shapecheck.kernels.elementwise import clip
from shapecheck.kernels.registry import kernel

# What `dense` and `conv` can apply to their result.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "": lambda x: x,
    "relu": relu,
    "relu6": lambda x: clip(x, 0, 6),
    "swish": swish,
    "hard_swish": hard_swish,
    "gelu": gelu,
    "gelu_tanh": lambda x: gelu(x, approximate="tanh"),
}


@product
@specialisable
def dense(x: Array, weight: Array, bias: Array = None, residual: Array = None, *, activation: str = "") -> Array:
    """activation(x @ weight + bias + residual), for a matrix, a vector and a tensor of the result's shape."""
    if x.ndim < 3 or x.shape[:-2] == (1,):
        y = x @ weight
    else:  # one large product is much quicker than one for each item of a batch
        y = (x.reshape((math.prod(x.shape[:-1]), x.shape[-1])) @ weight).reshape((*x.shape[:-1], weight.shape[1]))
    return finish(y, bias, residual, activation)


def finish(y: Array, bias: Array, residual: Array, activation: str) -> Array:
    """What follows a product, in place where it can be."""
    if bias is not None:
        y += bias
    if residual is not None:
        y += residual
    return ACTIVATIONS[activation](y)


@kernel("MatMul")
@product
def matmul(a: Array, b: Array) -> Array:
    return dense(a, b) if b.ndim == 2 else a @ b


@kernel("Gemm")
@widened
def gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Array:
    y = dense(transposed(a) if transA and a.ndim > 1 else a, transposed(b) if transB else b)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        y = y + (c if beta == 1 else c * beta)
    return astype(y, a.dtype)


@kernel("Einsum")
@widened  # it may have several steps
@product
def einsum(*inputs: Array, equation: str) -> Array:
    xp = namespace(inputs[0])
    options = {"optimize": len(inputs) > 1} if is_numpy(inputs[0]) else {}
    return astype(xp.einsum(equation.replace(" ", ""), *inputs, **options), inputs[0].dtype)


@kernel("Det")
@widened
def det(x: Array) -> Array:
    return namespace(x).linalg.det(x)


@kernel("GroupedMatMul")
@widened
def grouped_matmul(x: Array, weights: Array, groups: Array, bias: Array = None, *, transB: int = 0) -> Array:
    xp = namespace(x)
    weights = transposed(weights) if transB else weights
    y = full(x, (*groups.shape, weights.shape[-1]), 0)
    for group in xp.unique_values(as_index(groups)).tolist():
        rows, choices = xp.nonzero(groups == group)
        y[rows, choices] = dense(x[rows], weights[group], None if bias is None else bias[group])
    return y

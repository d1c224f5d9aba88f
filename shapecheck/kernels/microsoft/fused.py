"""Activations, and products fused with them."""

from __future__ import annotations

from shapecheck.kernels import activation as functions
from shapecheck.kernels.arrays import Array, Floats, Setting, namespace, transposed, widened
from shapecheck.kernels.convolution import conv
from shapecheck.kernels.elementwise import clip
from shapecheck.kernels.linear import dense, gemm, matmul
from shapecheck.kernels.registry import MICROSOFT, kernel

kernel("Gelu", domain=MICROSOFT)(functions.gelu)


def _activate(x: Array, name: str, alpha: float | None = None, beta: float | None = None) -> Array:
    if name == "Clip":
        return clip(x, alpha, beta)
    return functions.named_activation(name, [] if alpha is None else [alpha], [] if beta is None else [beta])(x)


@kernel("BiasGelu", domain=MICROSOFT)
@widened
def bias_gelu(x: Array, bias: Array) -> Array:
    return functions.gelu(x + bias)


@kernel("FastGelu", domain=MICROSOFT)
@widened
def fast_gelu(x: Array, bias: Array = None) -> Array:
    return functions.gelu(x if bias is None else x + bias, approximate="tanh")


@kernel("QuickGelu", domain=MICROSOFT)
def quick_gelu(x: Array, *, alpha: float = 1.702) -> Array:
    return functions.swish(x, alpha=alpha)


@kernel("BiasSplitGelu", domain=MICROSOFT)
@widened
def bias_split_gelu(x: Array, bias: Array) -> Array:
    x, half = x + bias, x.shape[-1] // 2
    return functions.geglu(x[..., half:], x[..., :half])


@kernel("GemmFastGelu", domain=MICROSOFT)
def gemm_fast_gelu(x: Array, weight: Array, bias: Array = None) -> Array:
    return dense(x, weight, bias, activation="gelu_tanh")


@kernel("BiasAdd", domain=MICROSOFT)
def bias_add(x: Array, bias: Array, skip: Array) -> Array:
    return x + bias + skip


@kernel("FusedConv", domain=MICROSOFT, passes_to=conv)
def fused_conv(
    x: Array,
    weight: Array,
    bias: Array = None,
    residual: Array = None,
    *,
    activation: str = "",
    activation_params: Floats = (),
    **window: Setting,
) -> Array:
    if activation in ("", "Relu"):
        return conv(x, weight, bias, residual, activation=activation.lower(), **window)
    return _activate(conv(x, weight, bias, residual, **window), activation, *activation_params)


@kernel("FusedGemm", domain=MICROSOFT, passes_to=gemm)
def fused_gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **product: Setting,
) -> Array:
    y = gemm(a, b, c, **product)
    second = activation_gamma if activation == "Selu" else activation_beta
    return _activate(y, activation, activation_alpha, second) if activation else y


@kernel("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
@widened
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    y = matmul(_operand(a, transA, transBatchA), _operand(b, transB, transBatchB))
    return y if alpha == 1 else y * alpha


def _operand(x: Array, transpose: int, batch_inside: int) -> Array:
    if batch_inside:
        x = namespace(x).moveaxis(x, 0, -2)
    return transposed(x) if transpose and x.ndim > 1 else x

"""Matrix products and convolutions on torch.

On a CPU they call oneDNN, as torch's own compiler does. It applies the bias, residual and Gelu while the result
is in registers, and it uses AVX-512 on processors where the default BLAS does not.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.nn import functional

from shapecheck.kernels import convolution, linear
from shapecheck.kernels.arrays import Array, Ints, specialises
from shapecheck.kernels.windows import Window

_ONEDNN = torch.ops.mkldnn if torch.backends.mkldnn.is_available() else None
# oneDNN's name, parameters and algorithm for the activations that it applies. Its Relu turns NaN into 0.
_POST_OPS: dict[str, tuple[str, list[float], str]] = {
    "": ("none", [], ""),
    "gelu": ("gelu", [], "none"),
    "gelu_tanh": ("gelu", [], "tanh"),
}
_SMALL_PRODUCT = 1 << 17  # multiplications; below this oneDNN's set-up costs more than it saves
_CONVOLUTIONS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_TRANSPOSED = {1: functional.conv_transpose1d, 2: functional.conv_transpose2d, 3: functional.conv_transpose3d}


def mark_constant(tensor: Array) -> Array:
    """Let kernels keep a repacked copy of this tensor between runs."""
    tensor.repacked = {}
    return tensor


def _suits_onednn(x: Array) -> bool:
    return _ONEDNN is not None and x.is_cpu and x.dtype == torch.float32 and not torch.is_grad_enabled()


@specialises(linear.dense, "torch")
def dense(x: Array, weight: Array, bias: Array = None, residual: Array = None, *, activation: str = "") -> Array:
    if x.ndim < 2 or x.numel() * weight.shape[1] < _SMALL_PRODUCT or not _suits_onednn(x):
        return NotImplemented
    if x.numel() == x.shape[-1] and weight.is_contiguous():
        return linear.finish(_weighted_rows(x, weight), bias, residual, activation)
    onednn: Any = _ONEDNN
    transposed = weight.mT if weight.is_contiguous() else weight.mT.contiguous()
    bias = None if bias is None else bias.contiguous()
    if residual is not None:
        return _activated(onednn._linear_pointwise.binary(x, residual, transposed, bias, "add"), activation)
    if activation in _POST_OPS:
        return onednn._linear_pointwise.default(x, transposed, bias, *_POST_OPS[activation])
    return _activated(onednn._linear_pointwise.default(x, transposed, bias, *_POST_OPS[""]), activation)


def _activated(product: Array, activation: str) -> Array:
    return product.relu_() if activation == "relu" else linear.ACTIVATIONS[activation](product)


def _weighted_rows(x: Array, weight: Array) -> Array:
    """One vector times a matrix, as in a decoder's step, is as fast as the matrix can be read.

    embedding_bag reads it in order, a share of the rows on each thread; the matrix routines stride through it.
    """
    rows, shares = _shares(weight.shape[0], torch.get_num_threads())
    sums = torch.embedding_bag(weight, rows, shares, False, 0, False, x.reshape(-1).contiguous())[0]
    return sums.sum(0).view((*x.shape[:-1], -1))


@functools.lru_cache(maxsize=64)
def _shares(rows: int, threads: int) -> tuple[Array, Array]:
    return torch.arange(rows, device="cpu"), torch.arange(0, rows, -(-rows // threads), device="cpu")


@specialises(convolution.convolve, "torch")
def convolve(
    x: Array, weight: Array, bias: Array, residual: Array, window: Window, group: int, activation: str
) -> Array:
    if x.ndim - 2 not in _CONVOLUTIONS or 0 in (*x.shape, *window.counts):
        return NotImplemented
    pads = window.before
    if pads != window.after:
        x, pads = window.pad(x), (0,) * len(pads)
    if x.ndim == 4 and _suits_onednn(x) and hasattr(weight, "repacked"):
        return _convolve_image(x, weight, bias, residual, (pads, window.strides, window.dilations, group), activation)
    y = _CONVOLUTIONS[x.ndim - 2](x, weight, bias, window.strides, pads, window.dilations, group)
    return linear.finish(y, None, residual, activation)


def _convolve_image(
    x: Array, weight: Array, bias: Array, residual: Array, geometry: tuple[object, ...], activation: str
) -> Array:
    """The result keeps its channels last in memory, which is what the next convolution wants."""
    onednn: Any = _ONEDNN
    version, packed = weight.repacked.get(geometry, (None, None))
    if version != weight._version:  # it moves when a state dict is loaded
        packed = onednn._reorder_convolution_weight(weight, *geometry, list(x.shape))
        weight.repacked[geometry] = weight._version, packed
    operands = (packed, None if bias is None else bias.contiguous(), *geometry)
    x = x.contiguous(memory_format=torch.channels_last)
    if residual is not None:
        y = onednn._convolution_pointwise.binary(x, residual, *operands, "add", None, None, [], None)
        return _activated(y, activation)
    if activation in _POST_OPS:
        return onednn._convolution_pointwise.default(x, *operands, *_POST_OPS[activation])
    return _activated(onednn._convolution_pointwise.default(x, *operands, *_POST_OPS[""]), activation)


@specialises(convolution.spread, "torch")
def spread(x: Array, weight: Array, strides: Ints, dilations: Ints, group: int) -> Array:
    if x.ndim - 2 not in _TRANSPOSED or 0 in x.shape:
        return NotImplemented
    return _TRANSPOSED[x.ndim - 2](x, weight, stride=strides, dilation=dilations, groups=group)

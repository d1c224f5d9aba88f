"""Matrix products and convolutions on torch: for each size, the quickest of its CPU routines."""

from __future__ import annotations

import functools
import math

import torch
from torch.nn import functional

from shapecheck.kernels import convolution, linear
from shapecheck.kernels.arrays import Array, Ints, specialises
from shapecheck.kernels.movement import identity
from shapecheck.kernels.on_torch import accelerators, onednn, winograd
from shapecheck.kernels.on_torch.onednn import ONEDNN, POINTWISE, finished, suits_onednn
from shapecheck.kernels.windows import Window

_SMALL_PRODUCT = 1 << 22  # multiplications; below this oneDNN's set-up costs more than it saves
_SMALL_MATRIX = 1 << 17  # elements; below this a second thread costs more than it saves
_READING = 8  # reading a matrix from memory takes as long as multiplying so many rows by it
# Elsewhere the default BLAS may not use the widest instructions.
_BLAS_KEEPS_UP = torch.backends.cpu.get_cpu_capability() == "AVX2"
_CONVOLUTIONS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_TRANSPOSED = {1: functional.conv_transpose1d, 2: functional.conv_transpose2d, 3: functional.conv_transpose3d}


@specialises(linear.dense, "torch")
def dense(x: Array, weight: Array, bias: Array = None, residual: Array = None, *, activation: str = "") -> Array:
    if not x.is_cpu and bias is not None:  # halves are rounded only once they have their bias
        return finished(functional.linear(x, weight.mT, bias), residual, activation)
    if not suits_onednn(x):
        return NotImplemented
    depth, width = weight.shape
    rows = x.numel() // depth
    if rows == 1 and depth * width >= _SMALL_MATRIX:
        y = _vector_product(x, weight, bias)
    elif (rows + _READING) * depth * width < _SMALL_PRODUCT:
        y = _blas_product(x, weight, bias)
    elif not getattr(weight, "is_held_once", True):
        # As a 1x1 convolution it runs a tenth quicker than as a product, packed or not.
        filters = onednn.packed_filters(weight, torch.t, (width, depth, 1, 1), POINTWISE, (1, depth, 1, rows))
        x, added, shape = _as_image(x, rows), _as_image(residual, rows), x.shape[:-1]
        y = onednn.filtered(x, filters, bias, added, POINTWISE, activation)
        return y.permute(0, 2, 3, 1).reshape(*shape, width)
    elif _BLAS_KEEPS_UP:
        y = _blas_product(x, weight, bias)
    else:
        transposed = weight.mT if weight.is_contiguous() else weight.mT.contiguous()
        operands = (x, transposed, None if bias is None else bias.contiguous())
        return onednn.fused(ONEDNN._linear_pointwise.default, operands, residual, activation)
    return finished(y, residual, activation)


def _as_image(x: Array, rows: int) -> Array:
    return None if x is None else x.reshape(1, 1, rows, -1).permute(0, 3, 1, 2)


def _blas_product(x: Array, weight: Array, bias: Array) -> Array:
    return x.contiguous() @ weight if bias is None else functional.linear(x.contiguous(), weight.mT, bias)


def _vector_product(x: Array, weight: Array, bias: Array) -> Array:
    """One vector times a matrix, as in a decoder's step, is as fast as the matrix can be read.

    The matrix routines stride through it or leave threads idle. As a batch, each thread reads one piece in order.
    """
    (depth, width), threads = weight.shape, torch.get_num_threads()
    if weight.stride(0) == 1 and (pieces := _pieces(width, threads)) >= threads > 1:
        y = torch.bmm(x.reshape(depth).expand(pieces, 1, depth), weight.mT.view(pieces, -1, depth).mT)
    elif (pieces := _pieces(depth, threads)) > 1:
        y = torch.bmm(x.reshape(pieces, 1, -1), weight.view(pieces, -1, width)).sum(0)
    else:
        return _blas_product(x, weight, bias)
    y = y.view(*x.shape[:-1], width)
    return y if bias is None else y.add_(bias)


@functools.lru_cache(maxsize=256)
def _pieces(length: int, threads: int) -> int:
    """How many equal ones get done soonest."""
    counts = [count for count in range(1, 8 * threads) if length % count == 0]
    return min(counts, key=lambda count: math.ceil(count / threads) / count)


@specialises(convolution.convolve, "torch")
def convolve(
    x: Array, weight: Array, bias: Array, residual: Array, window: Window, group: int, activation: str
) -> Array:
    if x.ndim - 2 not in _CONVOLUTIONS or 0 in x.shape or 0 in window.counts:
        return NotImplemented
    pads = window.before
    if pads != window.after or _may_miss(x.shape[2:], window):
        x, pads = window.pad(x), (0,) * len(pads)
    if x.ndim <= 4 and suits_onednn(x) and weight.numel():
        rest = (bias, residual, (pads, window.strides, window.dilations, group), activation)
        is_signal = x.ndim == 3 or (x.shape[3], window.kernel[1], pads[1]) == (1, 1, 0)
        y = _convolve_signal(x, weight, *rest) if is_signal else _convolve_image(x, weight, window.kernel, *rest)
        if y is not None:
            return y
    operands = x, weight, bias, window.strides, pads, window.dilations, group
    y = _CONVOLUTIONS[x.ndim - 2](*operands) if x.is_cpu else accelerators.convolved(*operands, transposed=False)
    return finished(y, residual, activation)


def _may_miss(sizes: Ints, window: Window) -> bool:
    """May a window hold nothing but padding? oneDNN can crash on that."""
    axes = zip(sizes, window.before, window.kernel, window.dilations)
    return any([pad and (pad > (taps - 1) * dilation or size < dilation) for size, pad, taps, dilation in axes])


def _convolve_signal(
    x: Array, weight: Array, bias: Array, residual: Array, geometry: onednn.Geometry, activation: str
) -> Array:
    """As an image of one row. So is an image of one column, as oneDNN works along rows."""
    (pad, *_), (stride, *_), (dilation, *_), group = geometry
    geometry = ((0, pad), (1, stride), (1, dilation), group)
    row, added = [t if t is None else t.flatten(2).unsqueeze(2) for t in (x, residual)]
    y = _convolve_image(row, weight, (1, weight.shape[2]), bias, added, geometry, activation)
    return y if y is None else y.squeeze(2) if x.ndim == 3 else y.transpose(2, 3)


def _convolve_image(
    x: Array, weight: Array, kernel: Ints, bias: Array, residual: Array, geometry: onednn.Geometry, activation: str
) -> Array:
    """None if the filters cannot be packed."""
    count, depth = weight.shape[:2]
    is_product = geometry == POINTWISE and weight.numel() == count * depth
    if is_product and (x.numel() + _READING * depth) * count < _SMALL_PRODUCT:
        y = functional.linear(x.permute(0, 2, 3, 1).contiguous(), weight.reshape(count, depth), bias)
        return finished(y.permute(0, 3, 1, 2), residual, activation)
    if winograd.pays(x, weight, geometry) and (y := winograd.convolved(x, weight, bias, geometry[0])) is not None:
        return finished(y, residual, activation)
    filters = onednn.packed_filters(weight, identity, (count, depth, *kernel), geometry, x.shape)
    return None if filters is None else onednn.filtered(x, filters, bias, residual, geometry, activation)


@specialises(convolution.spread, "torch")
def spread(x: Array, weight: Array, strides: Ints, dilations: Ints, group: int) -> Array:
    if x.ndim - 2 not in _TRANSPOSED or 0 in x.shape:
        return NotImplemented
    if not x.is_cpu:
        return accelerators.convolved(x, weight, None, strides, (0,) * len(strides), dilations, group, transposed=True)
    return _TRANSPOSED[x.ndim - 2](x, weight, stride=strides, dilation=dilations, groups=group)

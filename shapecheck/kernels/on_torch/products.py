"""Matrix products on torch: for each size, the quickest of its CPU routines."""

from __future__ import annotations

import functools
import math

import torch
from torch.nn import functional

from shapecheck.kernels import linear
from shapecheck.kernels.arrays import Array, Ints, specialises
from shapecheck.kernels.on_torch import onednn
from shapecheck.kernels.on_torch.onednn import ONEDNN, POINTWISE, Routine, finished, suits_onednn
from shapecheck.kernels.on_torch.repacking import planned

_SMALL_PRODUCT = 1 << 22  # multiplications; below this oneDNN's set-up costs more than it saves
_SMALL_MATRIX = 1 << 17  # elements; below this a second thread costs more than it saves
_READING = 8  # reading a matrix from memory takes as long as multiplying so many rows by it
# Elsewhere the default BLAS may not use the widest instructions.
_BLAS_KEEPS_UP = torch.backends.cpu.get_cpu_capability() == "AVX2"


@specialises(linear.dense, "torch")
def dense(x: Array, weight: Array, bias: Array = None, residual: Array = None, *, activation: str = "") -> Array:
    if routine := planned(_plan, x, (weight,), activation):
        return routine(x, bias, residual)
    if not x.is_cpu and bias is not None:  # halves are rounded only once they have their bias
        return finished(functional.linear(x, weight.mT, bias), residual, activation)
    return NotImplemented


def is_small(rows: int, weight: Array) -> bool:
    """Is the default BLAS done with this product before oneDNN would be?"""
    return bool((rows + _READING) * weight.numel() < _SMALL_PRODUCT)


def _plan(x: Array, weight: Array, activation: str) -> Routine | None:
    if not suits_onednn(x) or x.shape[-1] != len(weight):
        return None
    rows, shape = x.numel() // len(weight), (*x.shape[:-1], weight.shape[1])
    if rows == 1 and weight.numel() >= _SMALL_MATRIX and (routine := _in_pieces(weight.detach(), shape, activation)):
        return routine
    if rows > 1 and not is_small(rows, weight):
        if not getattr(weight, "is_held_once", True):
            return _as_convolution(weight, shape, activation)
        if not _BLAS_KEEPS_UP:
            return _by_onednn(weight.detach().mT, activation)
    columns = weight.detach().mT
    return lambda x, bias, residual: finished(functional.linear(x.contiguous(), columns, bias), residual, activation)


def _as_convolution(weight: Array, shape: Ints, activation: str) -> Routine:
    """With 1x1 filters it runs a tenth quicker than as a product, packed or not."""
    (depth, width), rows = weight.shape, math.prod(shape[:-1])
    image, strides = (1, depth, 1, rows), (rows * depth, 1, rows * depth, depth)
    filters = onednn.packed_filters(weight, torch.t, (width, depth, 1, 1), POINTWISE, image)

    def routine(x: Array, bias: Array, residual: Array) -> Array:
        inside, after = (activation, "") if residual is None else ("", activation)
        y = onednn.filtered(x.contiguous().as_strided(image, strides), filters, bias, None, POINTWISE, inside)
        return finished(y.permute(0, 2, 3, 1).reshape(shape), residual, after)

    return routine


def _by_onednn(columns: Array, activation: str) -> Routine:
    def routine(x: Array, bias: Array, residual: Array) -> Array:
        dense = columns if columns.mT.is_contiguous() else columns.contiguous()
        operands = (x, dense, None if bias is None else bias.contiguous())
        return onednn.fused(ONEDNN._linear_pointwise.default, operands, residual, activation)

    return routine


def _in_pieces(weight: Array, shape: Ints, activation: str) -> Routine | None:
    """One vector times a matrix, as in a decoder's step, is as fast as the matrix can be read.

    The matrix routines stride through it or leave threads idle. As a batch, each thread reads one piece in order.
    """
    (depth, width), threads = weight.shape, torch.get_num_threads()
    if by_columns := weight.stride(0) == 1 and (count := _pieces(width, threads)) >= threads > 1:
        pieces = weight.mT.view(count, -1, depth).mT
    elif (count := _pieces(depth, threads)) > 1:
        pieces = weight.view(count, -1, width)
    else:
        return None

    def routine(x: Array, bias: Array, residual: Array) -> Array:
        if by_columns:
            y = torch.bmm((x if x.ndim <= 3 else x.reshape(depth)).expand(count, 1, depth), pieces)
        else:
            y = torch.bmm(x.reshape(count, 1, -1), pieces).sum(0, True)
        y = y if y.shape == shape else y.view(shape)
        return finished(y if bias is None else y.add_(bias), residual, activation)

    return routine


@functools.lru_cache(maxsize=256)
def _pieces(length: int, threads: int) -> int:
    """How many equal ones get done soonest."""
    counts = [count for count in range(1, 8 * threads) if length % count == 0]
    return min(counts, key=lambda count: math.ceil(count / threads) / count)

"""Products of floats with a matrix of 2, 4 or 8 bits, which is expanded a tile at a time and never as a whole."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from shapecheck.kernels.arrays import (
    Array,
    as_float32,
    copy,
    full,
    is_float,
    is_numpy,
    namespace,
    padded,
    specialisable,
    widened,
)
from shapecheck.kernels.linear import dense

# MatMulNBits' `accuracy_level` is the least precision that the floats may be given. Lower levels are more precise.
BFLOAT16_ACCURACY, INT8_ACCURACY = 3, 4

_FEW_ROWS = 8  # up to here, scaling the sums of each block is less work than scaling its weights
_TILE, _TILE_WIDTH = 1 << 18, 4096  # weights, and columns, that stay in a core's cache as floats
_SHORT_SUM = 32  # products of an int8 with a number from -8 to 7, whose sum fits in an int16
_LEAST_COLUMNS = 64
_BAND = 1 << 20  # weights that are expanded for one matrix product


def fields(packed: Array, bits: int) -> Iterator[Array]:
    """The first number of each byte, then the second, from the low bits up."""
    for shift in range(0, 8, bits):
        field = packed >> shift if shift else packed
        yield field & (2**bits - 1) if shift + bits < 8 else field


@widened
def rounded_by_blocks(x: Array, block_size: int) -> Array:
    """Each block of a row rounded to int8, with a scale of its own."""
    if 0 in x.shape:
        return x
    steps, scales = _in_int8(x, block_size)
    return (steps * scales).reshape((*x.shape[:-1], -1))[..., : x.shape[-1]]


def _in_int8(x: Array, block_size: int) -> tuple[Array, Array]:
    """Whole numbers as floats, with a block in each row, and a column of their scales."""
    xp, blocks = namespace(x), padded(x, [0], [-x.shape[-1] % block_size]).reshape((-1, block_size))
    peak = xp.max(xp.abs(blocks), axis=1, keepdims=True)
    return xp.round(blocks * (127 / xp.where(peak == 0, 1.0, peak))), peak / 127


@specialisable
def packed_dense(
    x: Array,
    weight: Array,
    bias: Array,
    scales: Array,
    zero_points: Array = None,
    *,
    bits: int,
    block_size: int,
    accuracy_level: int = 0,
) -> Array:
    """x @ ((weight - zero_points) * scales) + bias, with a row of scales and zero points for each block of rows.

    A uint8 of the weight holds consecutive rows, and the zero point is mid-range unless given. An int8 is one row.
    """
    return _expanding(x, weight, bias, scales, zero_points, bits, block_size, accuracy_level)


@widened
def _expanding(
    x: Array, weight: Array, bias: Array, scales: Array, zero_points: Array, bits: int, block_size: int, accuracy: int
) -> Array:
    (blocks, width), count = scales.shape, math.prod(x.shape[:-1])
    y = full(x, (count, width), 0)
    if not (count and blocks and width):
        pass
    elif is_numpy(x) and (count, bits, accuracy) == (1, 4, INT8_ACCURACY) and np.isfinite(x).all():
        y += _in_integers(*_in_int8(x, block_size), weight, scales, zero_points)
    else:
        rows = rounded_by_blocks(x, block_size) if accuracy == INT8_ACCURACY else x
        rows = padded(rows, [0], [blocks * block_size - x.shape[-1]])
        # By field, row, block, and byte of the block.
        rows = namespace(x).moveaxis(rows.reshape((count, blocks, -1, 8 // bits)), -1, 0)
        multiply = _by_tiles if count <= _FEW_ROWS else _by_bands
        multiply(y, rows, weight.reshape((blocks, -1, width)), scales[:, None], zero_points, bits)
    if bias is not None:
        y += bias
    return y.reshape((*x.shape[:-1], width))


def _steps(weight: Array, zero_points: Array, tile: tuple[slice, slice, slice], bits: int) -> Iterator[Array]:
    """For each field of a tile, its numbers less their zero points, as new floats."""
    xp = namespace(weight)
    zero = 2 ** (bits - 1) if zero_points is None else zero_points[:, None][tile]
    for field in fields(weight[tile], bits):
        if zero_points is None and field.dtype == xp.int8:
            yield as_float32(field)
        elif zero_points is None or (bits < 8 and not is_float(zero)):  # the difference fits in a byte
            yield as_float32((field - zero).view(xp.int8))
        else:
            yield as_float32(field) - as_float32(zero)


def _room(x: Array) -> int:
    """How many times as large the pieces are. On an accelerator, each call costs more than a missed cache."""
    return 1 if is_numpy(x) or x.is_cpu else 64


def _by_tiles(y: Array, rows: Array, weight: Array, scales: Array, zero_points: Array, bits: int) -> None:
    (blocks, depth, width), rows = weight.shape, copy(rows.swapaxes(1, 2))
    most = _TILE * _room(y)
    columns = min(width, _TILE_WIDTH * _room(y), max(most // depth, _LEAST_COLUMNS))
    height = max(most // (depth * columns), 1)
    for left in range(0, width, columns):
        for top in range(0, blocks, height):
            tile = (slice(top, top + height), slice(None), slice(left, left + columns))
            parts = (part[tile[0]] @ steps for part, steps in zip(rows, _steps(weight, zero_points, tile, bits)))
            sums = sum(parts, next(parts))
            sums *= scales[tile]
            y[:, tile[2]] += sums.sum(0)


def _in_integers(steps: Array, gains: Array, weight: Array, scales: Array, zero_points: Array) -> Array:
    """One row of int8 times 4 bits on NumPy, which is twice as quick in 16 bits as in floats.

    It computes modulo 2**16. A byte is low + 16 * high, so a * low + b * high is a * byte + (b - 16 * a) * high.
    """
    runs = steps.reshape((-1, math.gcd(steps.shape[1], _SHORT_SUM))).astype(np.int16)
    for_bytes, for_highs = runs[:, ::2].copy().view(np.uint16), (runs[:, 1::2] - 16 * runs[:, ::2]).view(np.uint16)
    weight = weight.reshape((*for_bytes.shape, -1))
    sums = np.empty((len(runs), weight.shape[2]), np.uint16)
    height = max(_TILE // weight[0].size, 1)
    for top in range(0, len(runs), height):
        some = slice(top, top + height)
        tile = weight[some].astype(np.uint16)
        np.einsum("rk,rkn->rn", for_bytes[some], tile, out=sums[some])
        tile >>= 4
        sums[some] += np.einsum("rk,rkn->rn", for_highs[some], tile)
    sums -= 8 * runs.sum(1, np.int16, keepdims=True).view(np.uint16)
    totals = sums.view(np.int16).astype(np.float32)
    if len(totals) > len(steps):
        totals = totals.reshape((len(steps), -1, totals.shape[1])).sum(1)
    if zero_points is not None:
        totals -= (as_float32(zero_points) - 8) * steps.sum(1, keepdims=True)
    totals *= scales
    return gains[:, 0] @ totals


def _by_bands(y: Array, rows: Array, weight: Array, scales: Array, zero_points: Array, bits: int) -> None:
    blocks, depth, width = weight.shape
    rows = copy(rows).reshape((*rows.shape[:2], -1))
    columns = max(_BAND * _room(y) // (blocks * depth), _LEAST_COLUMNS)
    for left in range(0, width, columns):
        band = (slice(None), slice(None), slice(left, left + columns))
        for part, steps in zip(rows, _steps(weight, zero_points, band, bits)):
            steps *= scales[band]
            y[:, band[2]] += dense(part, steps.reshape((blocks * depth, -1)))

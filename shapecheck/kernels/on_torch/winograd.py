"""3x3 convolutions in a quarter of the multiplications, by Winograd's method.

A patch of 6x6 pixels gives a tile of 4x4 results. Patch and filter are polynomials, which are evaluated at 36 points,
multiplied there, and interpolated. The first and last step are weighted sums of whole pixels, which is what
embedding_bag computes. The products are one 1x1 convolution with a group for each point.
"""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple, TypeAlias

import numpy as np
import torch

from shapecheck.kernels.arrays import Array, Ints
from shapecheck.kernels.on_torch import onednn

# Weighted sums of rows: which rows, where each sum starts among them, and their weights.
Sums: TypeAlias = tuple[Array, Array, Array]

_TILE, _PATCH = 4, 6
_POINTS = _PATCH**2
_AT_EACH_POINT: onednn.Geometry = ((0, 0), (1, 1), (1, 1), _POINTS)
_ROOTS = (0, 0.625, -0.625, 1.5, -1.5)  # with infinity. These round far less than whole numbers would
_FEWEST_CHANNELS = 64  # below this the sums cost more than is saved
_FEWEST_PIXELS = 14 * 14  # below this the filters, four times as large, take too long to read
_FEWEST_ELEMENTS = 50_000
_MOST_FILTERS = 512 * 512
_BAND = 256  # tiles that are worked on at a time, to stay in the cache


def _powers(count: int) -> Array:
    return np.vstack([np.vander(_ROOTS, count, increasing=True), np.eye(count)[-1]])


_OF_FILTER, _OF_PATCH, _TO_TILE = [
    np.kron(matrix, matrix) for matrix in (_powers(3), np.linalg.inv(_powers(_PATCH)).T, _powers(_TILE).T)
]


def pays(shape: Ints, weight: Array, geometry: onednn.Geometry) -> bool:
    (count, depth, *kernel), (pads, *steps) = weight.shape, geometry
    if kernel != [3, 3] or steps != [(1, 1), (1, 1), 1] or max(pads) > 1 or getattr(weight, "is_held_once", True):
        return False
    height, width = [size + 2 * pad - 2 for size, pad in zip(shape[2:], pads)]
    pixels, channels = height * width, min(count, depth)
    is_large = pixels >= _FEWEST_PIXELS and pixels * channels >= _FEWEST_ELEMENTS and min(height, width) >= 2 * _TILE
    return bool(is_large and channels >= _FEWEST_CHANNELS and count * depth <= _MOST_FILTERS)


class _Band(NamedTuple):
    seen: slice  # of an image's pixels
    made: slice  # of its result's
    evaluation: Sums
    filters: Array
    interpolation: Sums


def plan(shape: Ints, weight: Array, pads: Ints, activation: str) -> onednn.Routine:
    """The routine gives None for a NaN or an infinity, which would fill its whole tile."""
    (batch, depth, rows, columns), count = shape, len(weight)
    height, width = rows + 2 * pads[0] - 2, columns + 2 * pads[1] - 2
    down, across = -(-height // _TILE), -(-width // _TILE)
    step = _TILE * math.ceil(down / math.ceil(down * across / _BAND))

    def band(top: int) -> _Band:
        start = top - pads[0]
        first, last, made = max(start, 0), min(start + step + 2, rows), min(step, height - top)
        evaluation, interpolation = _both_sums(last - first, columns, first - start, pads[1], made, width)
        values = (1, _POINTS * depth, 1, -(-made // _TILE) * across)
        filters = onednn.packed_filters(weight, _at_each_point, (_POINTS * count, depth, 1, 1), _AT_EACH_POINT, values)
        pixels = slice(first * columns, last * columns), slice(top * width, (top + made) * width)
        return _Band(*pixels, evaluation, filters, interpolation)

    bands = [band(top) for top in range(0, height, step)]

    def routine(x: Array, bias: Array, residual: Array) -> Array:
        pixels = x.permute(0, 2, 3, 1).contiguous().view(batch, -1, depth)
        y = x.new_empty(batch, height * width, count)
        for item, (seen, made, evaluation, filters, interpolation) in itertools.product(range(batch), bands):
            values = _summed(pixels[item, seen], evaluation).view(1, 1, -1, _POINTS * depth).permute(0, 3, 1, 2)
            products = onednn.filtered(values, filters, None, None, _AT_EACH_POINT, "")
            sums = _summed(products.permute(0, 2, 3, 1).reshape(-1, count), interpolation)
            torch.add(sums, 0 if bias is None else bias, out=y[item, made])
        if not math.isfinite(y.sum()):
            return None
        return onednn.finished(y.view(batch, height, width, count).permute(0, 3, 1, 2), residual, activation)

    return routine


def _at_each_point(weight: Array) -> Array:
    return torch.from_numpy(_OF_FILTER).float() @ weight.reshape(-1, 9).T


def _summed(rows: Array, sums: Sums) -> Array:
    return torch.embedding_bag(rows, sums[0], sums[1], False, 0, False, sums[2], True)[0]


@functools.lru_cache(maxsize=32)
def _both_sums(rows: int, columns: int, top: int, left: int, height: int, width: int) -> tuple[Sums, Sums]:
    """From the pixels of a band with this padding to its tiles' points, and from those to its results."""
    down, across = -(-height // _TILE), -(-width // _TILE)
    pixels = np.full((down * _TILE + 2, across * _TILE + 2), -1, np.int32)
    pixels[top : top + rows, left : left + columns] = np.arange(rows * columns).reshape(rows, columns)
    patches = np.lib.stride_tricks.sliding_window_view(pixels, (_PATCH, _PATCH))[::_TILE, ::_TILE]
    row, column = np.mgrid[:height, :width].reshape(2, -1, 1).astype(np.int32)
    points = (row // _TILE * across + column // _TILE) * _POINTS + np.arange(_POINTS, dtype=np.int32)
    shares = _TO_TILE.astype(np.float32)[(row % _TILE * _TILE + column % _TILE)[:, 0]]
    return _sums(patches.reshape(-1, 1, _POINTS), _OF_PATCH.astype(np.float32)), _sums(points, shares)


def _sums(rows: Array, weights: Array) -> Sums:
    """One along each last axis, without the terms that add nothing. A row of -1 is padding."""
    counts = (rows >= 0) & (abs(weights) > 1e-9)
    starts = np.concatenate([[0], counts.sum(-1).cumsum()]).astype(np.int32)
    rows, weights = [np.broadcast_to(terms, counts.shape)[counts] for terms in (rows, weights)]
    return torch.from_numpy(rows), torch.from_numpy(starts), torch.from_numpy(weights)

"""A few rows times a packed matrix, as in a decoder's step, by CPU kernels that read the packed bytes."""

from __future__ import annotations

import math
import platform
import sys
from collections.abc import Callable

import torch

from shapecheck.kernels import packed_products
from shapecheck.kernels.arrays import Array, specialises
from shapecheck.kernels.on_torch import bags
from shapecheck.kernels.on_torch.onednn_int8 import HAS_X86_VECTORS
from shapecheck.kernels.on_torch.repacking import is_at_hand, planned, repacked

_SMALL_MATRIX = 1 << 14  # bytes; it is not worth a copy, nor a loss of precision
_CHUNK = 1024  # columns that are repacked at a time. torch packs them in runs of up to 64

# Elsewhere torch's int4 product is a scalar loop, as it is on x86 for anything but bfloat16.
_HAS_INT4 = (HAS_X86_VECTORS and sys.platform != "win32") or platform.machine() in ("aarch64", "arm64")
_INT4_BLOCKS, _INT4_COLUMNS = (32, 64, 128, 256), 16  # the block sizes that it takes, and what divides the width
_INT4_ROWS = 64  # with more, it is quicker to expand the weights once than for every four rows

_BAG_ROWS = 6  # each reads the whole matrix


def _as_int4(
    weight: Array, scales: Array, zero_points: Array, depth: int, block_size: int
) -> tuple[Array, Array] | None:
    """The numbers, and a scale and a shift for each block and column: a weight is (its number - 8) * scale + shift."""
    if block_size not in _INT4_BLOCKS or depth != 2 * len(weight) or weight.shape[1] % _INT4_COLUMNS:
        return None
    packed = torch.empty(weight.shape[::-1], dtype=torch.uint8, device="cpu")
    for source, target in zip(weight.T.split(_CHUNK), packed.split(_CHUNK)):
        numbers = torch.stack(list(packed_products.fields(source.contiguous(), 4)), -1).flatten(1)
        target.copy_(torch._convert_weight_to_int4pack_for_cpu(numbers.int(), 1))
    pairs = torch.zeros((*scales.shape, 2), dtype=torch.bfloat16, device="cpu")
    pairs[..., 0] = scales
    if zero_points is not None:
        pairs[..., 1] = (8 - zero_points.float()) * pairs[..., 0]
    return packed, pairs


def _plan(
    x: Array, weight: Array, scales: Array, zero_points: Array, bits: int, block_size: int, accuracy_level: int
) -> Callable[[Array], Array] | None:
    """The routine gives None for what it leaves to the general kernel."""
    if not is_at_hand(x) or weight.numel() < _SMALL_MATRIX:
        return None
    (*leading, depth), dtype, constants = x.shape, x.dtype, (weight, scales, zero_points)
    count, shape = math.prod(leading), (*leading, weight.shape[1])
    may_round = accuracy_level >= packed_products.BFLOAT16_ACCURACY or dtype == torch.bfloat16
    suits_int4 = _HAS_INT4 and may_round and bits == 4 and count <= _INT4_ROWS
    if suits_int4 and (int4 := repacked(_as_int4, constants, depth, block_size)):

        def in_bfloat16(x: Array) -> Array:
            rows = x.bfloat16().contiguous().view(count, depth)
            return torch._weight_int4pack_mm_for_cpu(rows, int4[0], block_size, int4[1]).to(dtype).view(shape)

        return in_bfloat16
    if bags.HAS_BAGS and count <= _BAG_ROWS and (table := repacked(bags.as_table, constants, block_size, bits)):
        # A bag centers its numbers after it has weighted them, which would make NaN of an infinity.
        return lambda x: table.times(x.float().contiguous()).to(dtype) if math.isfinite(x.sum()) else None
    return None


@specialises(packed_products.packed_dense, "torch")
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
    routine = planned(_plan, x, (weight, scales, zero_points), bits, block_size, accuracy_level)
    if not routine or (y := routine(x)) is None:
        return NotImplemented
    return y if bias is None else y.add_(bias)

"""A few rows times a packed matrix, as in a decoder's step, by CPU kernels that read the packed bytes."""

from __future__ import annotations

import attrs
import torch

from shapecheck.kernels import packed_products
from shapecheck.kernels.arrays import Array, specialises
from shapecheck.kernels.on_torch.repacking import is_at_hand, repacked

_HAS_INT4 = hasattr(torch, "_weight_int4pack_mm_for_cpu")
_INT4_BLOCKS, _INT4_COLUMNS = (32, 64, 128, 256), 16  # the block sizes that it takes, and what divides the width
_INT4_ROWS = 32  # with more, it is quicker to expand the weights once than for every four rows
_SMALL_MATRIX = 1 << 14  # bytes; it is not worth a copy, nor a loss of precision
_CHUNK = 1024  # columns that are repacked at a time. torch packs them in runs of up to 64


@attrs.frozen(eq=False)
class _Int4:
    packed: Array
    scales_and_shifts: Array  # [block, column, 2]; a weight is (its number - 8) * scale + shift


def _pack_int4(weight: Array, scales: Array, zero_points: Array, depth: int, block_size: int) -> _Int4 | None:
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
    return _Int4(packed, pairs)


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
    if not is_at_hand(x) or weight.numel() < _SMALL_MATRIX:
        return NotImplemented
    shape = x.shape
    rows = x.numel() // shape[-1]
    if accuracy_level < packed_products.BFLOAT16_ACCURACY or bits != 4 or rows > _INT4_ROWS or not _HAS_INT4:
        return NotImplemented
    if not (int4 := repacked(_pack_int4, (weight, scales, zero_points), shape[-1], block_size)):
        return NotImplemented
    narrow = x.bfloat16().contiguous().view(rows, -1)
    y = torch._weight_int4pack_mm_for_cpu(narrow, int4.packed, block_size, int4.scales_and_shifts)
    y = y.type_as(x).view(*shape[:-1], -1)
    return y if bias is None else y.add_(bias)

"""A few rows times a packed matrix, as in a decoder's step, by CPU kernels that read the packed bytes."""

from __future__ import annotations

import math
import platform
import sys

import attrs
import torch

from shapecheck.kernels import packed_products
from shapecheck.kernels.arrays import Array, padded, specialises
from shapecheck.kernels.on_torch.onednn_int8 import HAS_X86_VECTORS
from shapecheck.kernels.on_torch.repacking import is_at_hand, repacked

_SMALL_MATRIX = 1 << 14  # bytes; it is not worth a copy, nor a loss of precision
_CHUNK = 1024  # columns that are repacked at a time. torch packs them in runs of up to 64

# Elsewhere torch's int4 product is a scalar loop, as it is on x86 for anything but bfloat16.
_HAS_INT4 = (HAS_X86_VECTORS and sys.platform != "win32") or platform.machine() in ("aarch64", "arm64")
_INT4_BLOCKS, _INT4_COLUMNS = (32, 64, 128, 256), 16  # the block sizes that it takes, and what divides the width
_INT4_ROWS = 32  # with more, it is quicker to expand the weights once than for every four rows

_HAS_BAGS = "fbgemm" in torch.backends.quantized.supported_engines
_BAGS = {bits: f"embedding_bag_{name}_rowwise_offsets" for bits, name in ((2, "2bit"), (4, "4bit"), (8, "byte"))}
_BAG_ROWS = 6  # each reads the whole matrix


@attrs.frozen(eq=False)
class _Int4:
    """For products in bfloat16."""

    packed: Array
    scales_and_shifts: Array  # [block, column, 2]; a weight is (its number - 8) * scale + shift
    block_size: int

    def times(self, rows: Array) -> Array:
        narrow = rows.bfloat16().contiguous()
        return torch._weight_int4pack_mm_for_cpu(narrow, self.packed, self.block_size, self.scales_and_shifts)


def _as_int4(weight: Array, scales: Array, zero_points: Array, depth: int, block_size: int) -> _Int4 | None:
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
    return _Int4(packed, pairs, block_size)


@attrs.frozen(eq=False)
class _Table:
    """For products in float32. An embedding bag sums weighted rows of a table, here those of each block."""

    packed: Array  # each row's numbers, then a scale of 1 and a shift that centers them
    scales: Array
    shifts: Array  # what the zero points leave to add to those numbers, or None
    indices: Array
    starts: Array
    bits: int
    block_size: int

    def times(self, rows: Array) -> Array:
        return torch.stack([self._times_one(row) for row in rows.float().contiguous()])

    def _times_one(self, row: Array) -> Array:
        bag = getattr(torch.ops.quantized, _BAGS[self.bits])
        sums = bag(self.packed, self.indices, self.starts, per_sample_weights=row)[:, : self.scales.shape[1]]
        if self.shifts is not None:
            blocks = padded(row, [0], [-len(row) % self.block_size]).view(-1, self.block_size)
            sums.addcmul_(self.shifts, blocks.sum(1, keepdim=True))
        return sums.mul_(self.scales).sum(0)


def _as_table(weight: Array, scales: Array, zero_points: Array, depth: int, block_size: int, bits: int) -> _Table:
    middle, per_byte, is_signed = 2 ** (bits - 1), 8 // bits, weight.dtype == torch.int8
    pieces = []
    for columns in weight.split(_CHUNK, 1):
        unsigned = columns.view(torch.uint8) ^ 128 if is_signed else columns
        numbers = torch.stack(list(packed_products.fields(unsigned, bits)), 1).flatten(0, 1)[:depth]
        numbers = padded(numbers, [0], [-numbers.shape[1] % per_byte])
        pieces.append(sum([numbers[:, field::per_byte] << (field * bits) for field in range(per_byte)]))
    ending = torch.tensor([1, -middle], dtype=torch.float32 if bits == 8 else torch.float16, device="cpu")
    packed = torch.cat([*pieces, ending.view(torch.uint8).expand(depth, -1)], 1)
    shifts = None if zero_points is None else (0 if is_signed else middle) - zero_points.float()
    indices = torch.arange(depth, device="cpu")
    return _Table(packed, scales, shifts, indices, indices[::block_size].clone(), bits, block_size)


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
    *leading, depth = x.shape
    count, constants = math.prod(leading), (weight, scales, zero_points)
    may_round = accuracy_level >= packed_products.BFLOAT16_ACCURACY or x.dtype == torch.bfloat16
    matrix: _Int4 | _Table | None = None
    if _HAS_INT4 and may_round and bits == 4 and count <= _INT4_ROWS:
        matrix = repacked(_as_int4, constants, depth, block_size)
    # A bag centers its numbers after it has weighted them, which would make NaN of an infinity.
    if matrix is None and _HAS_BAGS and count <= _BAG_ROWS and math.isfinite(x.sum()):
        matrix = repacked(_as_table, constants, depth, block_size, bits)
    if matrix is None:
        return NotImplemented
    y = matrix.times(x.reshape(count, depth)).type_as(x).view(*leading, -1)
    return y if bias is None else y.add_(bias)

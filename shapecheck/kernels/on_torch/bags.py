"""A few rows times a quantized matrix, in float32, by fbgemm's embedding bags.

A bag sums weighted rows of a table of bytes, and each thread takes some of the bags. Its set-up costs a tenth of
oneDNN's. The matrix is cut into strips of as many columns as the registers hold, so that memory is read in order.
The bags for fewer than 8 bits are slow and have one thread, so those numbers are spread over bytes, a tile at a time.
"""

from __future__ import annotations

from typing import NamedTuple

import attrs
import torch

from shapecheck.kernels.arrays import Array, padded

HAS_BAGS = "fbgemm" in torch.backends.quantized.supported_engines
_STRIPS = (96, 64)  # columns
_TILE = 1 << 22  # weights
_LONGEST_BAG = 256  # float32 sums so many products of bytes exactly
_ENDING = 8  # bytes after each row of a table: a scale and a shift, as float32


class _Tile(NamedTuple):
    """Some strips, each with a bag for every block of its rows."""

    packed: Array  # the strips' rows; below 8 bits, as [bag, 1, byte]
    indices: Array
    starts: Array
    scales: Array  # [strip, block, column], or [strip, column] if all blocks have the same
    shifts: Array  # what the zero points leave to add to the centered numbers, or None


@attrs.frozen(eq=False)
class Table:
    tiles: list[_Tile]
    masks: Array  # for each field of a byte, what leaves of a bag's rows their numbers and endings. None for 8 bits
    blocks: int
    depth: int  # with the padding of the last block
    width: int

    def times(self, x: Array) -> Array:
        """For contiguous float32 rows that are finite."""
        leading = x.shape[:-1]
        if x.shape[-1] < self.depth:
            x = padded(x, [0], [self.depth - x.shape[-1]])
        rows = x.view(-1, self.depth).unbind() if x.numel() > self.depth else [x.view(-1)]
        by_tile = [self._times_tile(rows, *tile) for tile in self.tiles]
        parts = [part for of_row in zip(*by_tile) for part in of_row]
        y = (torch.cat(parts) if parts[1:] else parts[0]).view(*leading, -1)
        return y if y.shape[-1] == self.width else y[..., : self.width].contiguous()

    def _times_tile(
        self, rows: list[Array], table: Array, indices: Array, starts: Array, scales: Array, shifts: Array
    ) -> list[Array]:
        bag, strips, products = torch.ops.quantized.embedding_bag_byte_rowwise_offsets.default, len(scales), []
        if self.masks is not None:
            table = (table & self.masks).view(len(indices), -1)
        for row in rows:
            sums = bag(table, indices, starts, False, 0, False, row.expand(strips, -1).contiguous().view(-1))
            sums = sums.view(strips, self.blocks, -1)
            if shifts is not None:
                sums.addcmul_(shifts, row.view(self.blocks, -1).sum(1, keepdim=True))
            products.append(sums.sum(1).mul_(scales) if scales.ndim == 2 else sums.mul_(scales).sum(1))
        return products


def as_table(weight: Array, scales: Array, zero_points: Array, block_size: int, bits: int) -> Table:
    """Of a matrix as `packed_dense` takes it. The scales and zero points broadcast to [block, column]."""
    (stored, width), per_byte, is_signed = weight.shape, 8 // bits, weight.dtype == torch.int8
    blocks = -(-stored * per_byte // block_size)
    bags = blocks if blocks > 1 else -(-stored * per_byte // _LONGEST_BAG)
    height, strip = -(-stored // bags) * bags, next((size for size in _STRIPS if width % size == 0), _STRIPS[0])
    depth, strips = height * per_byte, -(-width // strip)
    step = -(-strips // -(-depth * width // _TILE)) if bits < 8 else strips
    positions = torch.arange(step * depth, dtype=torch.int32, device="cpu").view(step * bags, per_byte, -1)
    indices, starts = positions.mT.flatten(), positions[:, 0, 0].clone()  # a bag is spread field by field
    masks = torch.stack([_mask(strip, bits, shift) for shift in range(0, 8, bits)])

    def in_strips(x: Array, rows: int) -> Array:
        return padded(x, [0, 0], [rows - len(x), strips * strip - width]).unflatten(1, (-1, strip)).transpose(0, 1)

    packed = (masks[0] if bits == 8 else masks.new_full((1,), 255)).expand(strips, height, strip + _ENDING).clone()
    packed[..., :strip] = in_strips(weight.view(torch.uint8), height)
    if is_signed:
        packed[..., :strip] ^= 128
    scales = in_strips(scales.float().expand(blocks, width), blocks).clone(memory_format=torch.contiguous_format)
    shifts = None if zero_points is None else (0 if is_signed else 2 ** (bits - 1)) - zero_points.float()
    shifts = None if shifts is None else in_strips(shifts.expand(blocks, width), blocks).contiguous()

    def tile(some: slice) -> _Tile:
        count = len(packed[some])
        rows = packed[some].flatten(0, 1) if bits == 8 else packed[some].view(count * bags, 1, -1)
        factors = scales[some].squeeze(1), None if shifts is None else shifts[some]
        return _Tile(rows, indices[: count * depth], starts[: count * bags], *factors)

    tiles = [tile(slice(first, first + step)) for first in range(0, strips, step)]
    return Table(tiles, None if bits == 8 else masks.repeat(1, height // bags), bags, depth, width)


def _mask(width: int, bits: int, shift: int) -> Array:
    """Of these bits in a row of bytes, with the ending that makes centered numbers of them."""
    ending = torch.tensor([2.0**-shift, -(2 ** (bits - 1))], dtype=torch.float32, device="cpu").view(torch.uint8)
    return torch.cat([ending.new_full((width,), (2**bits - 1) << shift), ending])

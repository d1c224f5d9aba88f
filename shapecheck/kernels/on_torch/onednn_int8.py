"""8-bit weights as oneDNN takes them on x86, where it sums their products in int32.

It multiplies unsigned by signed bytes that have no zero point. Without VNNI it also adds each two neighbouring products
in 16 bits, and saturates. So input channels whose weights are too large for either are repeated, and the copy takes
the excess. That keeps the sums exact.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, TypeAlias

import attrs
import torch
from torch.nn import functional

from shapecheck.kernels.arrays import Array, DType, on_axis, padded
from shapecheck.kernels.on_torch.onednn import POST_OPS, PostOp, layout_of
from shapecheck.kernels.windows import Sizes

Geometry: TypeAlias = tuple[Sizes, Sizes, Sizes, int]  # strides, pads, dilations and groups
Repeat: TypeAlias = Array | int  # the channels that are repeated, or the step between them

_ONEDNN: Any = torch.ops.onednn
HAS_X86_VECTORS = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
# Elsewhere oneDNN may have nothing but its slow reference code.
IS_USABLE = torch.backends.mkldnn.is_available() and HAS_X86_VECTORS and hasattr(_ONEDNN, "qconv2d_pointwise")

_QUAD = 4  # channels that oneDNN multiplies in one step
_LARGEST_PAIR = 2**15 // 255  # of two weights' sum, at which their products with any bytes fit in an int16
_CHUNK = 64  # channels that are shared out at a time
_USUAL_ROWS = 128  # for which a matrix is laid out; it serves any number
_POINTWISE: Geometry = ((1, 1), (0, 0), (1, 1), 1)
_ONE, _ZERO = torch.ones(1, dtype=torch.float32, device="cpu"), torch.zeros(1, dtype=torch.int64, device="cpu")


class Ending(NamedTuple):
    """What oneDNN does to the sums."""

    x_scale: float = 1.0
    w_scale: Array = _ONE
    bias: Array = None
    post_op: PostOp = POST_OPS[""]
    y_scale: float = 1.0
    y_zero: int = 0
    dtype: DType = torch.float32


@attrs.frozen(eq=False)
class Weights:
    """Its products take uint8 and a zero point."""

    packed: Array
    geometry: Geometry | None  # None for oneDNN's matrix product
    repeats: list[Repeat]

    def multiply(self, x: Array, zero: int, end: Ending) -> Array:
        rows = _repeated(x.contiguous(), self.repeats)
        if self.geometry is None:
            return self._call(rows if x.ndim > 1 else rows[None], zero, end).view(*x.shape[:-1], -1)
        depth, count = rows.shape[-1], rows.numel()
        image = rows.as_strided((1, depth, 1, count // depth), (count, 1, count, depth))
        return self._call(image, zero, end).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)

    def convolve(self, x: Array, zero: int, end: Ending) -> Array:
        """The result keeps its channels last in memory."""
        if x.ndim == 3:
            return self.convolve(x[:, :, None], zero, end)[:, :, 0]
        if self.repeats or (x.shape[1] % _QUAD and self.geometry and self.geometry[-1] == 1):
            x = _repeated(x.permute(0, 2, 3, 1).contiguous(), self.repeats).permute(0, 3, 1, 2)
        return self._call(x.contiguous(memory_format=torch.channels_last), zero, end)

    def _call(self, x: Array, zero: int, end: Ending) -> Array:
        call = _ONEDNN.qconv2d_pointwise.default if self.geometry else _ONEDNN.qlinear_pointwise.default
        operands = (x, end.x_scale, zero, self.packed, end.w_scale, _ZERO, end.bias)
        return call(*operands, *self.geometry or (), end.y_scale, end.y_zero, end.dtype, *end.post_op)


def _trials(end: Ending) -> list[Array]:
    """The greatest bytes, less 1, times the greatest weights, as a matrix product and as a convolution."""
    x = torch.full((64, 64), 255, dtype=torch.uint8, device="cpu")
    weight = torch.full_like(x, 127, dtype=torch.int8)
    both = Weights(_ONEDNN.qlinear_prepack(weight, None), None, []), _as_pointwise(weight, [], True)
    return [weights.multiply(x, 1, end) for weights in both]


@functools.cache
def saturates() -> bool:
    """It is tried, because oneDNN can be held to fewer instructions than the processor has."""
    return any([(sums != 64 * 254 * 127).any() for sums in _trials(Ending())])


@functools.cache
def gives(dtype: DType) -> bool:
    """torch 2.6 gives uint8 when it is asked for int8."""
    return all([result.dtype == dtype for result in _trials(Ending(dtype=dtype))])


def pack_matrix(weight: Array, zero_point: Array, has_x_zero: bool) -> Weights:
    shares, repeats = _shared_out(weight, zero_point)
    shares = shares.T.contiguous()
    if saturates():  # its matrix product may cut the channels anywhere, and so pair them otherwise
        return _as_pointwise(shares, repeats, has_x_zero)
    return Weights(_ONEDNN.qlinear_prepack(shares, [_USUAL_ROWS, shares.shape[1]]), None, repeats)


def _as_pointwise(weight: Array, repeats: list[Repeat], has_x_zero: bool) -> Weights:
    # torch remembers a layout by the image, without the zero point that it depends on too.
    image = (1, weight.shape[1], 1, _USUAL_ROWS + has_x_zero)
    packed = _ONEDNN.qconv_prepack(weight[:, :, None, None], _ONE, 1.0, int(has_x_zero), *_POINTWISE, image)
    return Weights(packed, _POINTWISE, repeats)


class Filters:
    """The layout that oneDNN wants may depend on the image. Given another, it would repack them in every call."""

    def __init__(self, weight: Array, zero_point: Array, geometry: Geometry, has_x_zero: bool) -> None:
        alias = weight.detach()  # the weight keeps this object, and a view of it would keep the weight
        self._weight = alias[:, :, None] if weight.ndim == 3 else alias
        self._zero_point, self._geometry, self._x_zero = zero_point, geometry, int(has_x_zero)
        self._shape: Sizes | None = None  # once it is known; empty if oneDNN cannot take them
        self._kept: dict[bytes, Weights] = {}

    def for_image(self, shape: Sizes) -> Weights | None:
        arranged = None
        if self._shape is None:
            arranged = self._arranged()
            self._shape = tuple(arranged[0].shape) if arranged else ()
        if not self._shape:
            return None
        image = (shape[0], self._shape[1] * self._geometry[-1], *[1] * (4 - len(shape)), *shape[2:])
        settings = (self._x_zero, *self._geometry, image)
        layout = _layout(self._shape, settings, torch.get_num_threads())
        if (weights := self._kept.get(layout)) is None and (arranged := arranged or self._arranged()):
            weights = Weights(_ONEDNN.qconv_prepack(arranged[0], _ONE, 1.0, *settings), self._geometry, arranged[1])
            self._kept = dict(list(self._kept.items())[-1:]) | {layout: weights}  # two at most
        return weights

    def _arranged(self) -> tuple[Array, list[Repeat]] | None:
        """As int8, and their repeats. None for groups that oneDNN has no quick and exact code for."""
        weight, groups = self._weight, self._geometry[-1]
        if groups > 1 and weight.shape[:2] == (groups, 1):  # depthwise, which it multiplies in 32 bits
            steps = less_zero_points(weight, self._zero_point, 0)
            return (filters, []) if ((filters := steps.to(torch.int8)) == steps).all() else None
        shares, repeats = _shared_out(weight.transpose(0, 1), self._zero_point)
        if groups > 1 and (repeats or weight.shape[1] % _QUAD or len(weight) // groups % _QUAD):
            return None
        return shares.transpose(0, 1).contiguous(), repeats


@functools.lru_cache(maxsize=1 << 12)
def _layout(shape: Sizes, settings: tuple[object, ...], threads: int) -> bytes:
    """oneDNN tells only by packing something."""
    packed = _ONEDNN.qconv_prepack(torch.zeros(shape, dtype=torch.int8, device="cpu"), _ONE, 1.0, *settings)
    return layout_of(packed)


def less_zero_points(weight: Array, zero_point: Array, axis: int) -> Array:
    steps = weight.to(torch.int16, memory_format=torch.contiguous_format)
    return steps if zero_point is None else steps.sub_(on_axis(zero_point, axis, steps.ndim))


def _shared_out(weight: Array, zero_point: Array) -> tuple[Array, list[Repeat]]:
    """Weights of [channel, filter, ...] as int8 that oneDNN can take, and the repeats that follow x's own channels."""
    rest = padded(less_zero_points(weight, zero_point, 1).flatten(1), [0, 0], [-len(weight) % _QUAD, 0])
    shares, repeats = [_take_share(rest)], []
    while len(channels := torch.stack(rest.aminmax(dim=1)).any(0).nonzero()[:, 0]):
        step = 1 if len(rest) % (2 * _QUAD) or (channels % 2).any() else 2
        if 2 * step * len(channels) > len(rest):  # picking them out would cost more than multiplying by the others
            shares.append(_take_share(rest[::step]))
            repeats.append(step)
        else:
            some = padded(rest[channels], [0, 0], [-len(channels) % _QUAD, 0])
            shares.append(_take_share(some))
            repeats.append(padded(channels, [0], [len(some) - len(channels)]))
            rest[channels] = some[: len(channels)]
    return torch.cat(shares).view(-1, *weight.shape[1:]), repeats


def _take_share(steps: Array) -> Array:
    """As much of each weight as oneDNN can take. The excess is left in `steps`, a pair's in its first channel."""
    shares = []
    for some in steps.split(_CHUNK):
        share = some.clamp(-128, 127)
        if saturates():
            sums = share[::2] + share[1::2]
            share[::2] -= sums - sums.clamp(-_LARGEST_PAIR, _LARGEST_PAIR)
        some -= share
        shares.append(share.to(torch.int8))
    return torch.cat(shares)


def _repeated(x: Array, repeats: list[Repeat]) -> Array:
    """The channels are the last axis of x, which is contiguous, as the result is."""
    if x.shape[-1] % _QUAD or x.storage_offset() % 2:
        x = functional.pad(x, (0, -x.shape[-1] % _QUAD))
    parts = [x]
    for repeat in repeats:
        if not isinstance(repeat, int):
            parts.append(x.gather(-1, repeat.expand(*x.shape[:-1], -1)))
        elif repeat == 2:  # torch narrows integers far quicker than it takes every other one
            parts.append(x.view(-1).view(torch.int16).to(torch.uint8).view(*x.shape[:-1], -1))
        else:
            parts.append(x)
    return torch.cat(parts, -1).contiguous() if repeats else x

"""Convolutions on torch. On a CPU their results keep the channels last in memory, as the next one wants them."""

from __future__ import annotations

import torch
from torch.nn import functional

from shapecheck.kernels import convolution
from shapecheck.kernels.arrays import Array, Ints, Setting, specialises
from shapecheck.kernels.movement import identity
from shapecheck.kernels.on_torch import accelerators, onednn, products, winograd
from shapecheck.kernels.on_torch.onednn import POINTWISE, Geometry, Routine, finished, suits_onednn
from shapecheck.kernels.on_torch.repacking import planned
from shapecheck.kernels.windows import Window

_CONVOLUTIONS = {1: functional.conv1d, 2: functional.conv2d, 3: functional.conv3d}
_TRANSPOSED = {1: functional.conv_transpose1d, 2: functional.conv_transpose2d, 3: functional.conv_transpose3d}


@specialises(convolution.conv, "torch")
def conv(x: Array, weight: Array, bias: Array = None, residual: Array = None, **settings: Setting) -> Array:
    """On a CPU, in float32, with a model's own filters."""
    routine = planned(_plan, x, (weight,), settings)
    return y if routine and (y := routine(x, bias, residual)) is not None else NotImplemented


@specialises(convolution.convolve, "torch")
def convolve(
    x: Array, weight: Array, bias: Array, residual: Array, window: Window, group: int, activation: str
) -> Array:
    if x.ndim - 2 not in _CONVOLUTIONS or 0 in x.shape or 0 in window.counts:
        return NotImplemented
    x, pads = (x, window.before) if _can_pad(x, window) else (window.pad(x), (0,) * len(window.before))
    operands = x, weight, bias, window.strides, pads, window.dilations, group
    convolved = accelerators.convolved if accelerators.is_accelerated(x) else _CONVOLUTIONS[x.ndim - 2]
    return finished(convolved(*operands), residual, activation)


def windowed(x: Array, weight: Array, settings: dict[str, Setting]) -> tuple[Array, Window]:
    geometry = {name: given for name, given in settings.items() if name not in ("group", "activation")}
    return convolution.windowed(x, weight, **geometry)


def _can_pad(x: Array, window: Window) -> bool:
    """torch pads both ends alike, and oneDNN can crash on a window that holds nothing but padding."""
    axes = zip(x.shape[2:], window.before, window.kernel, window.dilations)
    may_miss = any([pad and (pad > (taps - 1) * dilation or size < dilation) for size, pad, taps, dilation in axes])
    return window.before == window.after and not may_miss


def _plan(x: Array, weight: Array, settings: dict[str, Setting]) -> Routine | None:
    if x.ndim not in (3, 4) or not suits_onednn(x) or not weight.numel():
        return None
    group, activation = settings.get("group", 1), settings.get("activation", "")
    seen, window = windowed(x, weight, settings)
    if 0 in window.counts or seen.shape != x.shape:
        return None
    shape, pads, is_padded_first = tuple(x.shape), window.before, not _can_pad(x, window)
    if is_padded_first:
        shape, pads = (*shape[:2], *map(sum, zip(pads, shape[2:], window.after))), (0,) * len(pads)
    is_signal = x.ndim == 3 or (shape[3], window.kernel[1], pads[1]) == (1, 1, 0)
    plan = _for_signal if is_signal else _for_image
    routine = plan(shape, weight, window.kernel, (pads, window.strides, window.dilations, group), activation)
    if routine and is_padded_first:
        return lambda x, bias, residual: routine(window.pad(x), bias, residual)
    return routine


def _for_signal(shape: Ints, weight: Array, kernel: Ints, geometry: Geometry, activation: str) -> Routine | None:
    """As an image of one row. So is an image of one column, as oneDNN works along rows."""
    (pad, *_), (stride, *_), (dilation, *_), group = geometry
    geometry = ((0, pad), (1, stride), (1, dilation), group)
    if not (of_row := _for_image((*shape[:2], 1, shape[2]), weight, (1, kernel[0]), geometry, activation)):
        return None

    def as_row(x: Array) -> Array:
        return x.unsqueeze(2) if len(shape) == 3 else x.transpose(2, 3)

    def routine(x: Array, bias: Array, residual: Array) -> Array:
        y = of_row(as_row(x), bias, None if residual is None else as_row(residual))
        return y.squeeze(2) if len(shape) == 3 else y.transpose(2, 3)

    return routine


def _for_image(shape: Ints, weight: Array, kernel: Ints, geometry: Geometry, activation: str) -> Routine | None:
    """None if the filters cannot be packed."""
    count, depth = weight.shape[:2]
    if geometry == POINTWISE and kernel == (1, 1) and products.is_small(shape[0] * shape[2] * shape[3], weight):
        return _as_product(weight.detach().flatten(1), activation)
    if winograd.pays(shape, weight, geometry):
        return winograd.plan(shape, weight, geometry[0], activation)
    if (filters := onednn.packed_filters(weight, identity, (count, depth, *kernel), geometry, shape)) is None:
        return None
    return lambda x, bias, residual: onednn.filtered(x, filters, bias, residual, geometry, activation)


def _as_product(matrix: Array, activation: str) -> Routine:
    def routine(x: Array, bias: Array, residual: Array) -> Array:
        y = functional.linear(x.permute(0, 2, 3, 1).contiguous(), matrix, bias)
        return finished(y.permute(0, 3, 1, 2), residual, activation)

    return routine


@specialises(convolution.spread, "torch")
def spread(x: Array, weight: Array, strides: Ints, dilations: Ints, group: int) -> Array:
    if x.ndim - 2 not in _TRANSPOSED or 0 in x.shape:
        return NotImplemented
    if accelerators.is_accelerated(x):
        return accelerators.convolved(x, weight, None, strides, (0,) * len(strides), dilations, group, transposed=True)
    if x.ndim == 3 and suits_onednn(x):
        return spread(x.unsqueeze(2), weight.unsqueeze(2), (1, *strides), (1, *dilations), group).squeeze(2)
    if x.ndim == 4 and suits_onednn(x):
        x = x.to(memory_format=torch.channels_last)
    return _TRANSPOSED[x.ndim - 2](x, weight, stride=strides, dilation=dilations, groups=group)

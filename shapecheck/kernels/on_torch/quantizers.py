"""To and from 8 bits on a CPU, in few passes over the tensor. The results are the general kernels', bit for bit."""

from __future__ import annotations

import math

import numpy as np
import torch

from shapecheck.kernels import quantization
from shapecheck.kernels.arrays import Array, DType, specialises
from shapecheck.kernels.on_torch.repacking import is_at_hand, scalar

BYTES = {torch.uint8: (0, 255), torch.int8: (-128, 127)}
# Adding this to a float32 rounds it to even, and leaves the whole number in its low bits.
_ROUNDER = 3.0 * 2**22


def is_for_all(*parameters: Array) -> bool:
    """Is each of these scales and zero points one number, or absent?"""
    return all([parameter is None or parameter.numel() == 1 for parameter in parameters])


def zero_of(zero_point: Array) -> int:
    return 0 if zero_point is None else int(zero_point.item())


def extremes(x: Array) -> tuple[float, float]:
    """aminmax would copy an image whose channels are last."""
    least, greatest = torch.aminmax(x.movedim(1, -1) if x.ndim > 2 and x.stride(1) == 1 else x)
    return least.item(), greatest.item()


def _bytes(steps: Array, zero: int, dtype: DType, *, may_overflow: bool = True) -> Array:
    """It writes to `steps`. torch is several times as quick to narrow an integer as a float."""
    (low, high), odd = BYTES[dtype], zero % 2
    steps.add_(scalar(_ROUNDER + zero - odd))  # an odd number would send ties the other way
    if may_overflow:
        steps.clamp_(_ROUNDER + low - odd, _ROUNDER + high - odd)
    y = steps.view(torch.int32).to(dtype)
    return y.add_(scalar(1, dtype)) if odd else y


@specialises(quantization.saturated, "torch")
def saturated(steps: Array, zero_point: Array, dtype: DType) -> Array:
    if dtype not in BYTES or steps.dtype != torch.float32 or not is_at_hand(steps) or not is_for_all(zero_point):
        return NotImplemented
    return _bytes(steps, zero_of(zero_point), dtype)


@specialises(quantization.quantize, "torch")
def quantize(x: Array, scale: Array, zero_point: Array = None, **settings: int) -> Array:
    dtype = torch.uint8 if zero_point is None else zero_point.dtype
    is_plain = x.dtype is scale.dtype is torch.float32 and not (
        settings.get("precision") or settings.get("output_dtype")
    )
    if not is_plain or dtype not in BYTES or not is_at_hand(x) or not is_for_all(scale, zero_point):
        return NotImplemented
    return _bytes(x / (scale.reshape(()) if scale.ndim else scale), zero_of(zero_point), dtype)


@specialises(quantization.dequantize, "torch")
def dequantize(x: Array, scale: Array, zero_point: Array = None, *, output_dtype: int = 0, **axes: int) -> Array:
    is_plain = x.dtype in BYTES and scale.dtype == torch.float32 and not output_dtype
    if not is_plain or not is_at_hand(x) or not is_for_all(scale, zero_point):
        return NotImplemented
    y, zero = x.float(), zero_of(zero_point)
    return (y.sub_(scalar(zero)) if zero else y).mul_(scale.item() if scale.ndim else scale)


@specialises(quantization.dynamic_quantize, "torch")
def dynamic_quantize(x: Array) -> tuple[Array, Array, Array]:
    if x.dtype != torch.float32 or not is_at_hand(x):
        return NotImplemented  # type: ignore[no-any-return]
    least, greatest = extremes(x)
    low, high = np.float32(min(least, 0)), np.float32(max(greatest, 0))
    scale = (high - low) / np.float32(255)
    if not 0 < scale < math.inf:
        return NotImplemented  # type: ignore[no-any-return]
    zero = round(-low / scale)
    if zero > 255:  # a subnormal scale is coarse
        return NotImplemented  # type: ignore[no-any-return]
    step = torch.scalar_tensor(float(scale), dtype=torch.float32, device="cpu")
    y = _bytes(x / step, zero, torch.uint8, may_overflow=round(high / scale) + zero > 255)
    return y, step, torch.scalar_tensor(zero, dtype=torch.uint8, device="cpu")

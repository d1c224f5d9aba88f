"""Kernels that torch has as one call."""

from __future__ import annotations

import math

import torch
from torch.nn import functional

from shapecheck.kernels import activation, arrays, elementwise, indexing, normalization, ordering, scatter
from shapecheck.kernels.arrays import Array, Ints, Results, Scalar, Setting, as_index, specialises
from shapecheck.kernels.on_torch.accelerators import require_inside
from shapecheck.kernels.on_torch.onednn import keeps_infinities
from shapecheck.kernels.on_torch.repacking import is_at_hand, is_traced, scalar

specialises(elementwise.erf, "torch")(torch.erf)
specialises(activation.relu, "torch")(torch.relu)
specialises(activation.sigmoid, "torch")(torch.sigmoid)
specialises(activation.hard_swish, "torch")(functional.hardswish)

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
_LARGEST_FLOAT32 = torch.finfo(torch.float32).max


@specialises(elementwise.clip, "torch")
def clip(x: Array, min: Array = None, max: Array = None) -> Array:
    bounds = [bound for bound in (min, max) if bound is not None]
    if not bounds or x.dtype is not torch.float32 or not is_at_hand(x):
        return NotImplemented
    if not all([abs(float(bound)) <= _LARGEST_FLOAT32 for bound in bounds]):
        return NotImplemented
    return x.clamp(*[bound if bound is None else float(bound) for bound in (min, max)])


@specialises(arrays.padded, "torch")
def padded(x: Array, before: Ints, after: Ints, value: Scalar = 0) -> Array:
    """It keeps the channels last in memory if they are."""
    if is_traced(x) or not any((*before, *after)):
        return NotImplemented
    return torch.constant_pad_nd(x, [amount for pair in zip(before[::-1], after[::-1]) for amount in pair], value)


@specialises(activation.gelu, "torch")
def gelu(x: Array, *, approximate: activation.Approximation = "none") -> Array:
    y = functional.gelu(x, approximate=approximate)
    return y if approximate != "none" or not is_at_hand(x) or keeps_infinities(y) else NotImplemented


@specialises(activation.leaky_relu, "torch")
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return functional.leaky_relu(x, alpha)


@specialises(activation.swish, "torch")
def swish(x: Array, *, alpha: float = 1.0) -> Array:
    return functional.silu(x) if alpha == 1 else x * torch.sigmoid(x * alpha)


@specialises(activation.softmax, "torch")
def softmax(x: Array, *, axis: int = -1) -> Array:
    return torch.softmax(x, axis)


@specialises(indexing.gather, "torch")
def gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    """Whole rows, as from an embedding table, are copied quicker than they are indexed."""
    if not indices.ndim and is_traced(x):  # as a subscript, it would have to be read
        return indexing.gather(x, indices[None], axis=axis).squeeze(axis)
    if axis or x.ndim < 2 or not indices.ndim:
        return NotImplemented
    rows = indices.reshape(-1)
    require_inside(x, (rows,))
    return x.index_select(0, torch.where(rows < 0, rows + x.shape[0], rows)).reshape((*indices.shape, *x.shape[1:]))


@specialises(indexing.gather_elements, "torch")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    if not is_at_hand(indices) or indices.amin() < 0:
        return NotImplemented
    return x.gather(axis, as_index(indices))


@specialises(scatter.accumulate, "torch")
def accumulate(x: Array, subscript: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    positions = torch.arange(x.numel(), device=x.device).reshape(x.shape)[subscript]
    x.view(-1).scatter_reduce_(0, positions.reshape(-1), updates.reshape(-1), _REDUCTIONS[reduction])
    return x


@specialises(normalization.standardize, "torch")
def standardize(x: Array, scale: Array, bias: Array, axis: int, epsilon: float) -> Array:
    shape = x.shape[axis:]
    if all(p is None or (p.shape == shape and p.dtype == x.dtype) for p in (scale, bias)):
        return torch.layer_norm(x, shape, scale, bias, epsilon)
    return normalization.affine(torch.layer_norm(x, shape, None, None, epsilon), scale, bias)


@specialises(normalization.unit_power, "torch")
def unit_power(x: Array, axis: int, epsilon: float) -> Array:
    if not x.is_cpu or is_traced(x):
        return torch.rms_norm(x, x.shape[axis:], None, epsilon)
    # On a CPU that call is a longer run of steps than this.
    norm = torch.linalg.vector_norm(x, dim=tuple(range(axis, x.ndim)), keepdim=True)
    return x * torch.addcmul(scalar(epsilon, x.dtype), norm, norm, value=1 / (math.prod(x.shape[axis:]) or 1)).rsqrt_()


@specialises(ordering.top_k, "torch")
def top_k(x: Array, *inputs: Setting, **attributes: Setting) -> Results:
    """NumPy runs it several times as fast."""
    if not is_at_hand(x):
        return NotImplemented
    return tuple(map(torch.from_numpy, ordering.top_k(x.numpy(force=True), *inputs, **attributes)))

"""oneDNN's convolution, called as torch's own compiler calls it.

It takes filters that were repacked beforehand, applies the bias and activation while the result is in registers,
and uses AVX-512 on processors where the default BLAS does not.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from shapecheck.kernels import linear
from shapecheck.kernels.arrays import Array, Ints
from shapecheck.kernels.on_torch.repacking import is_at_hand, repacked

Geometry: TypeAlias = tuple[Ints, Ints, Ints, int]  # pads, strides, dilations and groups
Arrange: TypeAlias = Callable[[Array], Array]
PostOp: TypeAlias = tuple[str, list[float], str]  # oneDNN's name, parameters and algorithm for an activation
Routine: TypeAlias = Callable[[Array, Array, Array], Array]  # a product for an operand, a bias and a residual

ONEDNN: Any = torch.ops.mkldnn if torch.backends.mkldnn.is_available() else None
POINTWISE: Geometry = ((0, 0), (1, 1), (1, 1), 1)
# There its Gelu makes NaN of an infinity. torch's own Gelu calls it too.
_GELU_LOSES_INFINITY = torch.backends.cpu.get_cpu_capability() == "AVX512"

# Its Relu and Clip turn NaN into 0.
POST_OPS: dict[str, PostOp] = {
    "": ("none", [], ""),
    "gelu": ("gelu", [], "none"),
    "gelu_tanh": ("gelu", [], "tanh"),
    "hard_swish": ("hardswish", [], ""),
    "swish": ("swish", [], ""),
}
_IN_PLACE: dict[str, Callable[[Array], Array]] = {
    "relu": torch.relu_,
    "relu6": lambda y: y.clamp_(0, 6),
    "hard_swish": lambda y: torch.nn.functional.hardswish(y, inplace=True),
    "swish": lambda y: torch.nn.functional.silu(y, inplace=True),
}


def suits_onednn(x: Array) -> bool:
    return ONEDNN is not None and is_at_hand(x) and x.dtype is torch.float32 and not torch.is_grad_enabled()


def finished(product: Array, residual: Array, activation: str) -> Array:
    """In place where torch can."""
    if residual is not None:
        product.add_(residual)
    return (_IN_PLACE.get(activation) or linear.ACTIVATIONS[activation])(product) if activation else product


def keeps_infinities(gelu: Array) -> bool:
    """Can this result of oneDNN's Gelu be trusted?"""
    return not _GELU_LOSES_INFINITY or math.isfinite(gelu.sum())


def fused(call: Callable[..., Array], operands: tuple[object, ...], residual: Array, activation: str) -> Array:
    """One of oneDNN's products, and what follows it. Its own addition of a residual is no quicker than torch's."""
    if residual is None and activation in POST_OPS:
        y = call(*operands, *POST_OPS[activation])
        if activation != "gelu" or keeps_infinities(y):
            return y
    return finished(call(*operands, *POST_OPS[""]), residual, activation)


def filtered(x: Array, filters: Array, bias: Array, residual: Array, geometry: Geometry, activation: str) -> Array:
    """The result keeps its channels last in memory, which is what the next convolution wants."""
    x, bias = x.contiguous(memory_format=torch.channels_last), None if bias is None else bias.contiguous()
    return fused(ONEDNN._convolution_pointwise.default, (x, filters, bias, *geometry), residual, activation)


def packed_filters(weight: Array, arrange: Arrange, shape: Ints, geometry: Geometry, image: Ints) -> Array:
    """`arrange(weight)` as filters of this shape, for images of that one. None unless the weight is a constant.

    The layout depends on the image, and oneDNN takes a hundred times as long over filters in the wrong one.
    """
    if (kept := repacked(_no_layouts_yet, (weight,), arrange, shape, geometry)) is None:
        return None
    layout = _layout(shape, geometry, image, torch.get_num_threads())
    for other, packed in kept:
        if other == layout:
            return packed
    packed = ONEDNN._reorder_convolution_weight(arrange(weight).reshape(shape), *geometry, list(image))
    kept[:] = [(layout, packed), *kept[:1]]  # two at most
    return packed


def _no_layouts_yet(weight: Array, *settings: object) -> list[tuple[bytes, Array]]:
    return []


@functools.lru_cache(maxsize=1 << 12)
def _layout(shape: Ints, geometry: Geometry, image: Ints, threads: int) -> bytes:
    """oneDNN tells only by packing something."""
    blank = torch.empty(shape, dtype=torch.float32, device="cpu")
    packed = ONEDNN._reorder_convolution_weight(blank, *geometry, list(image))
    return layout_of(packed)


def layout_of(packed: Array) -> bytes:
    return bytes(ONEDNN._get_mkldnn_serialized_md(packed).numpy())

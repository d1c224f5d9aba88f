"""The blocked layout in models that ONNX Runtime saves at its highest optimization level.

Shapes stay channels first, with the channels padded to a block of 4, 8 or 16, as the processor likes it.
"""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck.symbolic import ceil_divide, eq
from shapecheck_rules.microsoft.common import channels_first, in_layout, typed
from shapecheck_rules.microsoft.convolution import fused_conv, pool
from shapecheck_rules.pooling import global_pool

DOMAIN = "com.microsoft.nchwc"
_LARGEST_BLOCK = 16

rule("Conv", domain=DOMAIN)(fused_conv)


@rule("ReorderInput", domain=DOMAIN)
def reorder_input(s: Solver, x: Tensor, *, channels_last: int = 0) -> list[Size]:
    typed(s, dtypes.FLOAT, x, s.output)
    batch, channels, *sizes = channels_first(s, x, channels_last)
    if not s.decide(eq(channels % _LARGEST_BLOCK, 0)):
        channels = s.unknown_size("padded_channels", channels, ceil_divide(channels, _LARGEST_BLOCK) * _LARGEST_BLOCK)
    return [batch, channels, *sizes]


@rule("ReorderOutput", domain=DOMAIN)
def reorder_output(s: Solver, x: Tensor, *, channels: int = 0, channels_last: int = 0) -> list[Size]:
    typed(s, dtypes.FLOAT, x, s.output)
    batch, padded, *sizes = channels_first(s, x, 0)
    s.require(channels <= padded, "to keep ({}) no more channels than it has ({})", channels, padded)
    s.require(
        padded < channels + _LARGEST_BLOCK, "its {} channels to be {} with less than a block added", padded, channels
    )
    return in_layout([batch, channels, *sizes], channels_last)


@rule("AveragePool", "MaxPool", domain=DOMAIN)
def blocked_pool(s: Solver, x: Tensor, *, kernel_shape: tuple[int, ...], ceil_mode: int = 0) -> list[Size]:
    typed(s, dtypes.FLOAT, x, s.output)
    return pool(s, x, kernel_shape, ceil_mode, 0)


@rule("GlobalAveragePool", "GlobalMaxPool", domain=DOMAIN)
def blocked_global_pool(s: Solver, x: Tensor) -> list[Size]:
    typed(s, dtypes.FLOAT, x, s.output)
    return global_pool(s, x)


@rule("Upsample", domain=DOMAIN)
def upsample(s: Solver, x: Tensor, *, scales: tuple[int, ...] = ()) -> list[Size]:
    typed(s, dtypes.FLOAT, x, s.output)
    s.valid(len(scales) == 4 and min(scales) >= 1, "4 scales of 1 or more, not {}", scales)
    return [size * scale for size, scale in zip(s.rank(x, 4), scales)]

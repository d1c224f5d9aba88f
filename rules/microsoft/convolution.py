"""Convolutions and pools: fused, quantized, or with the channels last."""

from __future__ import annotations

from bisect import bisect_left
from math import prod

import numpy as np

from shapecheck.solver import Size, Solver, Tensor, Unknown, dtypes, rule
from shapecheck.symbolic import all_of, any_of, ne
from shapecheck_rules.convolution import conv, conv_transpose, convolved
from shapecheck_rules.microsoft.common import (
    BYTES,
    DOMAIN,
    channels_first,
    floats,
    in_layout,
    one_of,
    same_shape,
    shaped,
    typed,
)
from shapecheck_rules.microsoft.quantized import quantized
from shapecheck_rules.pooling import pooled
from shapecheck_rules.quantization import per_channel

_ACTIVATION_PARAMETERS = {"LeakyRelu": 1, "Clip": 2, "HardSigmoid": 2}
# What ONNX Runtime's quantized global pool can do: the elements of an image, and the factor that scales their sum.
_IMAGE_SIZES, _FACTORS = range(1, 2**24), (2.0**-32, 256.0)
_OUT_OF_RANGE = "an average of {} elements at this ratio of its scales"


def _check_activation(s: Solver) -> None:
    name, given = s.attributes.get("activation", ""), s.attributes.get("activation_params", ())
    count = _ACTIVATION_PARAMETERS.get(name, len(given))
    s.valid(len(given) == count, "{} activation_params for {}, not {}", count, name, len(given))


@rule("FusedConv", domain=DOMAIN)
def fused_conv(s: Solver, x: Tensor, w: Tensor, bias: Tensor | None = None, residual: Tensor | None = None) -> None:
    _check_activation(s)
    floats(s, x, w, bias, residual, s.output)
    s.equal(s.output.shape, conv(s, x, w, bias))
    same_shape(s, s.output, residual)


@rule("NhwcConv", domain=DOMAIN)
def nhwc_conv(s: Solver, x: Tensor, w: Tensor, bias: Tensor | None = None) -> list[Size]:
    """The weight has its channels last too."""
    floats(s, x, w, bias, s.output)
    return in_layout(convolved(s, channels_first(s, x, 1), channels_first(s, w, 1), bias), 1)


@rule("NhwcFusedConv", domain=DOMAIN)
def nhwc_fused_conv(
    s: Solver, x: Tensor, w: Tensor, bias: Tensor | None = None, residual: Tensor | None = None
) -> None:
    _check_activation(s)
    floats(s, x, w, bias, residual, s.output)
    s.same_rank(w, x)
    s.equal(s.output.shape, in_layout(convolved(s, channels_first(s, x, 1), w.shape[:], bias), 1))
    same_shape(s, s.output, residual)


@rule("QLinearConv", domain=DOMAIN)
def quantized_conv(
    s: Solver,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    *,
    channels_last: int = 0,
) -> list[Size]:
    quantized(s, (x, x_scale, x_zero))
    quantized(s, (s.output, scale, zero))
    one_of(s, BYTES, w, w_zero)
    s.dtype(w_scale, dtypes.FLOAT)
    s.dtype(bias, dtypes.INT32)
    s.same_rank(w, x)
    dims = channels_first(s, x, channels_last)
    per_channel(s, w.shape[0], w_scale, w_zero)
    return in_layout(convolved(s, dims, w.shape[:], bias), channels_last)


@rule("ConvTransposeWithDynamicPads", domain=DOMAIN)
def conv_transpose_with_dynamic_pads(
    s: Solver, x: Tensor, w: Tensor, pads: Tensor | None = None, bias: Tensor | None = None, *, auto_pad: str = "NOTSET"
) -> list[Size]:
    floats(s, x, w, bias, s.output)
    s.dtype(pads, dtypes.INT64)
    batch, maps, *sizes = conv_transpose(s, x, w, bias)
    shaped(s, pads, 2 * len(sizes))
    if pads and auto_pad == "NOTSET":
        amounts = s.values(pads)
        for amount in amounts:
            s.require(amount >= 0, "pads that are not negative, not {}", amount)
        sizes = [size - before - after for size, before, after in zip(sizes, amounts, amounts[len(sizes) :])]
    for size in sizes:
        s.require(size >= 1, "an output size ({}) of 1 or more", size)
    return [batch, maps, *sizes]


def pool(s: Solver, x: Tensor, kernel: tuple[int, ...], ceil_mode: int, channels_last: int) -> list[Size]:
    s.rank(x, len(kernel) + 2)
    return in_layout(pooled(s, channels_first(s, x, channels_last), kernel, ceil_mode), channels_last)


@rule("NhwcMaxPool", domain=DOMAIN)
def nhwc_max_pool(s: Solver, x: Tensor, *, kernel_shape: tuple[int, ...], ceil_mode: int = 0) -> list[Size]:
    one_of(s, BYTES, x, s.output)
    return pool(s, x, kernel_shape, ceil_mode, 1)


@rule("MaxpoolWithMask", domain=DOMAIN)
def max_pool_with_mask(s: Solver, x: Tensor, mask: Tensor, *, kernel_shape: tuple[int, ...] = ()) -> list[Size]:
    typed(s, dtypes.FLOAT, x, s.output)
    s.dtype(mask, dtypes.INT32)
    s.same_rank(x, mask)
    s.equal(mask.shape[2:], x.shape[2:], "sizes in its input and mask")
    return pool(s, x, kernel_shape, 0, 0)


@rule("QLinearAveragePool", domain=DOMAIN)
def average_pool(
    s: Solver,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    kernel_shape: tuple[int, ...],
    ceil_mode: int = 0,
    channels_last: int = 0,
) -> list[Size]:
    quantized(s, (x, x_scale, x_zero), (s.output, scale, zero))
    result = pool(s, x, kernel_shape, ceil_mode, channels_last)
    is_padded = any(s.attributes.get("pads", ())) or s.attributes.get("auto_pad", "").startswith("SAME")
    if (
        not is_padded
        and (counts := _averaged_counts(s, x_scale, scale)) is not None
        and prod(kernel_shape) not in counts
    ):
        # A window of the whole image is handed to the global pool.
        sizes = channels_first(s, x, channels_last)[2:]
        is_local = any_of([ne(size, side) for size, side in zip(sizes, kernel_shape)])
        s.runtime_refuses(_OUT_OF_RANGE, prod(kernel_shape), unless=is_local, is_likely=True)
    return result


def _averaged_counts(s: Solver, x_scale: Tensor, scale: Tensor) -> range | None:
    """The numbers of elements that ONNX Runtime can average, by the factor of their sum. None if that is not known."""
    before, after = s.computed(x_scale), s.computed(scale)
    if before is None or after is None:
        return None

    def factor(count: int) -> float:
        with np.errstate(all="ignore"):
            return float(before.flat[0] / (after.flat[0] * np.float32(count)))

    first = bisect_left(_IMAGE_SIZES, True, key=lambda count: not factor(count) >= _FACTORS[1])
    return _IMAGE_SIZES[first : bisect_left(_IMAGE_SIZES, True, first, key=lambda count: factor(count) < _FACTORS[0])]


@rule("QLinearGlobalAveragePool", domain=DOMAIN)
def global_average_pool(
    s: Solver, x: Tensor, x_scale: Tensor, x_zero: Tensor, scale: Tensor, zero: Tensor, *, channels_last: int = 0
) -> list[Size]:
    quantized(s, (x, x_scale, x_zero), (s.output, scale, zero))
    batch, channels, *sizes = channels_first(s, x, channels_last)
    count = prod(sizes)
    if (counts := _averaged_counts(s, x_scale, scale)) is None:
        s.runtime_refuses(_OUT_OF_RANGE, count, unless=Unknown())
    else:
        fits = bool(counts) and all_of([count >= counts.start, count < counts.stop])
        s.runtime_refuses(_OUT_OF_RANGE, count, unless=fits, is_likely=counts.start > 1)
    return in_layout([batch, channels, *[1] * len(sizes)], channels_last)

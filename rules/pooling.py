"""Pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shapecheck.solver import Solver, Tensor, rule
from shapecheck.symbolic import Expr, ceil_divide
from shapecheck_rules.creation import sizes_from
from shapecheck_rules.windows import Window, windows


def pooled(s: Solver, x: Sequence[Any], kernel: Sequence[int], ceil_mode: int) -> list[Any]:
    """The output shape, channels first."""
    return [*x[:2], *[_count(s, size, w, k, ceil_mode) for size, w, k in zip(x[2:], windows(s, kernel), kernel)]]


def _count(s: Solver, size: Any, window: Window, kernel: int, ceil_mode: int) -> Any:
    reach, stride, before, after, auto_pad = window
    count = window.positions(size)
    # A last window that would start in the padding is dropped.
    rounded_up = ceil_divide(size + before + min(after - reach + stride, 0), stride)
    if auto_pad == "NOTSET" and ceil_mode:
        count = rounded_up
    elif auto_pad == "VALID" and ceil_mode and s.simplify(rounded_up - count) != 0:
        s.warn("this pool gives {} by the spec, but {} in ONNX Runtime", count, rounded_up)
    elif window.is_same and reach != kernel:
        s.warn("this pool gives {} by the spec, but less in ONNX Runtime, which pads as if it had no dilation", count)
    elif window.is_same and stride > reach and not s.decide((count - 1) * stride + reach >= size):
        s.warn("this pool gives {} by the spec, but ONNX Runtime may fail where its last window ends early", count)
    s.require(size >= 1, "an input that is not empty")
    s.require(count >= 0, "its input ({}) with padding to cover its kernel ({})", size, reach)
    if isinstance(count, Expr):
        s.assume_nonzero(count)
    elif count == 0 and not ceil_mode and size + before + after - reach > -stride:
        s.warn("a kernel of {} over a size of {} gives 0 by the spec, but 1 in ONNX Runtime", reach, size)
    return count


@rule("AveragePool", "LpPool", "MaxPool")
def pool(s: Solver, x: Tensor, *, kernel_shape: tuple[int, ...] = (), ceil_mode: int = 0) -> None:
    s.valid(len(kernel_shape) > 0, "a kernel_shape")
    shape = pooled(s, s.rank(x, len(kernel_shape) + 2), kernel_shape, ceil_mode)
    for output in s.outputs:
        s.equal(output.shape, shape)


@rule("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(s: Solver, x: Tensor) -> list[Any]:
    s.same_rank(x, s.output)
    s.min_rank(x, 3)
    for size in x.shape[1:]:
        s.require(size >= 1, "an input that is not empty")
    return [*x.shape[:2], *[1] * (x.rank - 2)]


@rule("MaxUnpool")
def max_unpool(
    s: Solver, x: Tensor, indices: Tensor, output_shape: Tensor | None = None, *, kernel_shape: tuple[int, ...]
) -> list[Any]:
    batch, channels, *sizes = s.rank(x, len(kernel_shape) + 2)
    s.equal(indices.shape, x.shape, "sizes of its input and indices")
    s.same_rank(x, s.output)
    if output_shape:
        shape = sizes_from(s, output_shape)
        s.equal(shape[:2], [batch, channels], "batch sizes and channels in its input and output_shape")
        return shape
    sizes = [(n - 1) * w.stride + w.reach - w.before - w.after for n, w in zip(sizes, windows(s, kernel_shape))]
    for size in sizes:
        s.require(size >= 1, "an output size ({}) of 1 or more", size)
    return [batch, channels, *sizes]

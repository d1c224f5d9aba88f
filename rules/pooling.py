"""Pools."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from shapecheck.solver import RUNS_ANYWAY, Size, Solver, Tensor, rule
from shapecheck.symbolic import Expr, all_of, ceil_divide, maximum, select
from shapecheck_rules.creation import sizes_from
from shapecheck_rules.windows import Window, windows


def _check_pads(s: Solver, kernel: Sequence[int]) -> None:
    pads = s.attributes.get("pads", ())
    if any([pad >= size > 0 for pad, size in zip(pads, (*kernel, *kernel))]):
        s.runtime_refuses("pads ({}) as large as its kernel ({})", pads, kernel, on_load=True)


def pooled(s: Solver, x: Sequence[Size], kernel: Sequence[int], ceil_mode: int) -> list[Size]:
    """The output shape, channels first."""
    pads, auto_pad = s.attributes.get("pads", ()), s.attributes.get("auto_pad") or "NOTSET"
    s.valid(auto_pad == "NOTSET" or not any(pads), "no pads beside the auto_pad {}" + RUNS_ANYWAY, auto_pad)
    _check_pads(s, kernel)
    return [*x[:2], *[_count(s, size, w, k, ceil_mode) for size, w, k in zip(x[2:], windows(s, kernel), kernel)]]


def _count(s: Solver, size: Size, window: Window, kernel: int, ceil_mode: int) -> Size:
    reach, stride, before, after = window.reach, window.stride, window.before, window.after
    count = window.positions(size)
    if ceil_mode and not window.is_same:
        # A last window that would start in the padding is dropped.
        rounded_up = ceil_divide(size + (before + min(after - reach + stride, 0)), stride)
        if window.auto_pad == "NOTSET":
            count = rounded_up
        elif window.auto_pad == "VALID" and s.simplify(rounded_up - count) != 0:
            s.warn("this pool gives {} by the spec, but {} in ONNX Runtime", count, rounded_up)
    elif window.is_same and reach != kernel:
        s.warn("this pool gives {} by the spec, but less in ONNX Runtime, which pads as if it had no dilation", count)
    elif window.is_same and stride > reach and not s.decide((count - 1) * stride + reach >= size):
        s.warn("this pool gives {} by the spec, but ONNX Runtime may fail where its last window ends early", count)
    s.require(size >= 1, "an input that is not empty")
    what, room = "its input ({}) with padding to cover its kernel ({})", size + (before + after - reach)
    # The spec is silent on a window larger than its input. ONNX Runtime and onnx's inference round toward zero.
    may_overhang = not (ceil_mode or window.is_same or stride == 1)
    s.require(room > -2 * stride if may_overhang else count >= 0, what, size, reach)
    always_fits = may_overhang and bool(reach - before - after <= stride)
    if (isinstance(count, Expr) and s.assume_nonzero(count, is_moot=always_fits)) or not may_overhang:
        return count
    if s.decide(room >= 0):
        return count
    if s.decide(all_of([room < 0, room > -stride])):
        s.warn("a kernel of {} over a size of {} gives 1 in ONNX Runtime, but 0 by the spec's formula", reach, size)
    return maximum(count, select(s.simplify(room > -stride), 1, 0))


def _spatial_axes(s: Solver, count: int) -> None:
    if count > 3:
        s.runtime_refuses("{} spatial axes, which is more than 3", count)


@rule("AveragePool", "LpPool", "MaxPool")
def pool(s: Solver, x: Tensor, *, kernel_shape: tuple[int, ...] = (), ceil_mode: int = 0) -> None:
    s.valid(len(kernel_shape) > 0, "a kernel_shape")
    _spatial_axes(s, len(kernel_shape))
    shape = pooled(s, s.rank(x, len(kernel_shape) + 2), kernel_shape, ceil_mode)
    for output in s.outputs:
        s.equal(output.shape, shape)


@rule("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(s: Solver, x: Tensor) -> list[Size]:
    s.same_rank(x, s.output)
    _spatial_axes(s, s.min_rank(x, 3) - 2)
    for size in x.shape[1:]:
        s.require(size >= 1, "an input that is not empty")
    return [*x.shape[:2], *[1] * (x.rank - 2)]


@rule("MaxUnpool")
def max_unpool(
    s: Solver, x: Tensor, indices: Tensor, output_shape: Tensor | None = None, *, kernel_shape: tuple[int, ...]
) -> None:
    _check_pads(s, kernel_shape)
    batch, channels, *sizes = s.rank(x, len(kernel_shape) + 2)
    s.equal(indices.shape, x.shape, "sizes of its input and indices")
    s.same_rank(x, s.output)
    sizes = [(n - 1) * w.stride + w.reach - w.before - w.after for n, w in zip(sizes, windows(s, kernel_shape))]
    if output_shape:
        shape = sizes_from(s, output_shape)
        s.equal(shape[:2], [batch, channels], "batch sizes and channels in its input and output_shape")
        s.runtime_refuses(
            "an output_shape ({}) smaller than {}", shape[2:], sizes, unless=prod(shape[2:]) >= prod(sizes)
        )
    else:
        shape = [batch, channels, *sizes]
        for size in sizes:
            s.require(size >= 1, "an output size ({}) of 1 or more", size)
    s.equal(s.output.shape, shape)
    s.require_indices(indices, prod(shape), from_end=False)

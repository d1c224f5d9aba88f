"""Convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from shapecheck.solver import Size, Solver, Tensor, codes, rule
from shapecheck.symbolic import eq
from shapecheck_rules.windows import Window, per_axis, windows


def _kernel_windows(s: Solver, weight: Sequence[Size]) -> list[Window]:
    kernel, auto_pad = s.attributes.get("kernel_shape"), s.attributes.get("auto_pad", "NOTSET")
    unset = ["NOTSET"] if s.op_type == "ConvTranspose" else ["NOTSET", ""]
    s.valid(auto_pad in unset or "pads" not in s.attributes, "no pads beside the auto_pad {}", repr(auto_pad))
    if kernel:
        s.equal(weight[2:], kernel, "sizes in its weight and kernel_shape")
    return windows(s, kernel or weight[2:])


def _groups(s: Solver) -> int:
    group: int = s.attributes.get("group", 1)
    s.valid(group >= 1, "a group of 1 or more, not {}", group)
    return group


def convolved(s: Solver, x: Sequence[Size], weight: Sequence[Size], bias: Tensor | None) -> list[Size]:
    """The output shape, all three being of one rank and channels first."""
    group, maps = _groups(s), weight[0]
    s.equal(x[1], weight[1] if group == 1 else weight[1] * group, "channels in its input and weight")
    if group > 1:
        s.require(eq(maps % group, 0), "its {} feature maps to divide into {} groups", maps, group)
    if bias:
        s.equal(s.rank(bias, 1)[0], maps, "feature maps in its bias and weight")
    sizes = []
    for size, window in zip(x[2:], _kernel_windows(s, weight)):
        sizes.append(window.positions(size))
        if window.is_same and max(s.attributes.get("dilations") or [1]) > 1:
            s.runtime_refuses("dilations beside the auto_pad {}", window.auto_pad)
        s.require(sizes[-1] >= 1, "its input ({}) with padding to cover its kernel ({})", size, window.reach)
    return [x[0], maps, *sizes]


@rule("Conv")
def conv(s: Solver, x: Tensor, w: Tensor, b: Tensor | None = None) -> list[Size]:
    s.same_rank(w, x, s.output)
    s.min_rank(x, 3)
    return convolved(s, x.shape[:], w.shape[:], b)


@rule("ConvTranspose")
def conv_transpose(
    s: Solver, x: Tensor, w: Tensor, b: Tensor | None = None, *, output_shape: tuple[int, ...] = ()
) -> list[Size]:
    s.same_rank(w, x, s.output)
    count, group = s.min_rank(x, 3) - 2, _groups(s)
    maps = w.shape[1] * group
    s.equal(x.shape[1], w.shape[0], "channels in its input and weight")
    s.require(eq(x.shape[1] % group, 0), "its {} channels to divide into {} groups", x.shape[1], group)
    if b:
        s.equal(s.rank(b, 1)[0], maps, "feature maps in its bias and weight")
    fits = len(output_shape) in (0, count)
    s.require(fits, "an output_shape of {} sizes, not {}", count, output_shape, code=codes.BAD_ARGUMENT)
    extras, wanted = per_axis(s, "output_padding", count, 0), output_shape or (None,) * count
    for extra, stride, dilation in zip(extras, per_axis(s, "strides", count, 1), per_axis(s, "dilations", count, 1)):
        s.valid(extra < max(stride, dilation), "an output_padding ({}) below its stride or dilation", extra)
        if extra >= stride and not output_shape and not s.attributes.get("auto_pad", "").startswith("SAME"):
            s.runtime_refuses("an output_padding ({}) that is not below its stride ({})", extra, stride)
    axes = zip(x.shape[2:], _kernel_windows(s, w.shape[:]), extras, wanted)
    return [x.shape[0], maps, *[_spread(s, *axis) for axis in axes]]


def _spread(s: Solver, size: Size, window: Window, extra: int, wanted: int | None) -> Size:
    """A transposed convolution's output size on one axis."""
    if wanted is not None or extra:  # otherwise an empty input gives the bias alone
        s.require(size >= 1, "an input that is not empty")
    full = size * window.stride + (window.reach + extra - window.stride)
    if wanted is not None:
        result: Size = wanted
        s.require(wanted < full + window.stride, "its input ({}) to reach its output_shape ({})", size, wanted)
    elif window.is_same:
        result = size * window.stride
        if s.decide(full < result):
            s.warn("ConvTranspose gives {} by the spec, but {} in ONNX Runtime", result, full)
    else:
        result = full - (window.before + window.after)
    s.require(result >= 1, "an output size ({}) of 1 or more", result)
    return result


@rule("DeformConv")
def deform_conv(
    s: Solver,
    x: Tensor,
    w: Tensor,
    offset: Tensor,
    b: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    offset_group: int = 1,
) -> list[Size]:
    s.valid(offset_group >= 1, "an offset_group of 1 or more, not {}", offset_group)
    batch, maps, *sizes = conv(s, x, w, b)
    s.require(eq(x.shape[1] % offset_group, 0), "its {} channels to divide into {} groups", x.shape[1], offset_group)
    taps = offset_group * prod(w.shape[2:])
    s.equal(offset.shape, [batch, taps * len(sizes), *sizes], "sizes of its offsets and output")
    if mask:
        s.equal(mask.shape, [batch, taps, *sizes], "sizes of its mask and output")
    return [batch, maps, *sizes]


@rule("CausalConvWithState")
def causal_conv(
    s: Solver,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    past: Tensor | None = None,
    *,
    dilation: int = 1,
) -> None:
    s.valid(dilation >= 1, "a dilation of 1 or more, not {}", dilation)
    y, present = s.outputs
    s.equal(y.shape, x.shape)
    (batch, channels, _), kernel = s.rank(x, 3), s.rank(w, 3)[2]
    s.equal(w.shape[:2], [channels, 1], "channels in its input and weight")
    s.require(kernel >= 1, "a kernel that is not empty")
    if b:
        s.equal(b.shape, [channels], "channels in its input and bias")
    for state in filter(None, (present, past)):
        s.equal(state.shape, [batch, channels, (kernel - 1) * dilation], "sizes of its state and inputs")

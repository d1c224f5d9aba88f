"""Rarer convolutions, pools and products."""

from __future__ import annotations

from math import prod
from typing import Any

from shapecheck.solver import Solver, Tensor, rule
from shapecheck.symbolic import eq
from shapecheck_rules import spans
from shapecheck_rules.convolution import conv
from shapecheck_rules.creation import sizes_from
from shapecheck_rules.windows import windows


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
) -> list[Any]:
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
    activation: str = "none",
) -> None:
    s.valid(activation in ("none", "silu", "swish"), "a known activation, not {}", repr(activation))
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


@rule("MaxUnpool")
def max_unpool(
    s: Solver, x: Tensor, indices: Tensor, output_shape: Tensor | None = None, *, kernel_shape: tuple[int, ...]
) -> list[Any]:
    batch, channels, *sizes = s.rank(x, len(kernel_shape) + 2)
    s.equal(indices.shape, x.shape, "sizes of its input and indices")
    s.same_rank(x, s.output)
    if output_shape:
        return sizes_from(s, output_shape)
    sizes = [(n - 1) * w.stride + w.reach - w.before - w.after for n, w in zip(sizes, windows(s, kernel_shape))]
    for size in sizes:
        s.require(size >= 1, "an output size ({}) of 1 or more", size)
    return [batch, channels, *sizes]


@rule("GroupedMatMul")
def grouped_matmul(
    s: Solver, x: Tensor, weights: Tensor, indices: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> list[Any]:
    groups, *matrix = s.rank(weights, 3)
    inner, columns = matrix[:: -1 if transB else 1]
    s.equal(s.rank(x, 2)[1], inner, "inner sizes", "matmul-mismatch")
    s.equal(s.rank(indices, 2)[0], x.shape[0], "counts of rows in its input and indices")
    spans.require_inside(s, indices, spans.span_of(indices), groups)
    if bias:
        s.equal(bias.shape, [groups, columns], "sizes of its bias and weights")
    return [*indices.shape, columns]


@rule("GeGLU", "SwiGLU")
def gated(s: Solver, gate: Tensor, value: Tensor, *, approximate: str = "none") -> None:
    s.valid(approximate in ("none", "tanh"), "the approximation none or tanh, not {}", repr(approximate))
    s.equal(gate.shape, value.shape)
    s.equal(s.output.shape, gate.shape)
    s.equal(s.output.shape, value.shape)


@rule("LogCumSumExp")
def log_cum_sum_exp(s: Solver, x: Tensor, *, axis: int = 0) -> None:
    s.equal(s.output.shape, x.shape)
    s.axis(axis, x.rank)

"""Normalizations, most of them fused with a residual sum or a gate."""

from __future__ import annotations

from shapecheck.solver import Solver, Tensor, dtypes, rule
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    channels_first,
    check_epsilon,
    divided,
    floats,
    last_size,
    outputs,
    rank_among,
    same_shape,
    shaped,
    shaped_as_any,
    typed,
)


@rule("SimplifiedLayerNormalization")
def simplified_layer_normalization(s: Solver, x: Tensor, scale: Tensor, *, axis: int = -1, stash_type: int = 1) -> None:
    output, inverse_deviation = outputs(s, 2)
    floats(s, x)
    floats(s, scale, output)
    s.dtype(inverse_deviation, stash_type)
    same_shape(s, x, output)
    axis = s.axis(axis, x.rank)
    shaped(s, inverse_deviation, *x.shape[:axis], *[1] * (x.rank - axis))
    s.broadcast_to(scale.shape, x.shape)


@rule("SkipLayerNormalization", domain=DOMAIN)
def skip_layer_normalization(
    s: Solver, x: Tensor, skip: Tensor, gamma: Tensor, beta: Tensor | None = None, bias: Tensor | None = None
) -> None:
    output, mean, inverse_deviation, total = outputs(s, 4)
    check_epsilon(s)
    floats(s, x, skip, gamma, beta, bias, output, total)
    typed(s, dtypes.FLOAT, mean, inverse_deviation)
    same_shape(s, x, output, total)
    rank_among(s, x, 2, 3)
    for vector in gamma, beta, bias:
        shaped(s, vector, x.shape[-1])
    for statistic in mean, inverse_deviation:
        shaped(s, statistic, *x.shape[:-1], 1)
    s.equal(skip.shape[-2:], x.shape[-2:], "sizes in its input and skip")
    s.broadcast_to(skip.shape, x.shape)


@rule("SkipSimplifiedLayerNormalization", domain=DOMAIN)
def skip_simplified(s: Solver, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None) -> None:
    skip_layer_normalization(s, x, skip, gamma, None, bias)


@rule("GatedRMSNorm", domain=DOMAIN)
def gated_rms_norm(s: Solver, x: Tensor, scale: Tensor, gate: Tensor) -> None:
    floats(s, x, scale, gate, s.output)
    same_shape(s, x, gate, s.output)
    divided(s, last_size(s, x), scale.size, "channels of a group")


@rule("GroupNorm", domain=DOMAIN)
def group_norm(s: Solver, x: Tensor, gamma: Tensor, beta: Tensor, *, groups: int, channels_last: int = 1) -> None:
    floats(s, x, s.output)
    floats(s, gamma, beta)
    shaped(s, s.output, *s.rank(x, 4))
    channels = channels_first(s, x, channels_last)[1]
    divided(s, channels, groups, "groups")
    for vector in gamma, beta:
        shaped(s, vector, channels)


@rule("SkipGroupNorm", domain=DOMAIN)
def skip_group_norm(
    s: Solver,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    groups: int,
    channels_last: int = 1,
) -> None:
    total = outputs(s, 2)[1]
    floats(s, x, skip, bias, total)
    group_norm(s, x, gamma, beta, groups=groups, channels_last=channels_last)
    same_shape(s, x, total)
    batch, channels = channels_first(s, x, channels_last)[:2]
    shaped(s, bias, channels)
    shaped_as_any(s, skip, x.shape[:], [batch, 1, 1, channels], [batch, channels])

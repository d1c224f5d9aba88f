"""Hyper-connections: several residual streams, on an axis of their own or side by side on the last."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, rule
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    divided,
    floats,
    last_size,
    outputs,
    same_shape,
    shaped,
    shaped_as_any,
    together,
)


def _streams(s: Solver, x: Tensor, count: int) -> tuple[list[Size], Size, Size]:
    """The leading axes, the number of streams and the size of each. A `count` means that they are side by side."""
    if count:
        return x.shape[:-1], count, divided(s, last_size(s, x), count, "streams")
    s.min_rank(x, 2)
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def _gates(s: Solver, gates: Tensor, x: Tensor, tokens: list[Size], count: Size, size: Size) -> None:
    floats(s, gates)
    shaped_as_any(s, gates, [*tokens, count], [*tokens, count, 1], [*tokens, count, size], x.shape[:])


@rule("BranchwiseRMSNorm", domain=DOMAIN)
def branchwise_rms_norm(s: Solver, x: Tensor, scale: Tensor | None = None, *, num_branches: int = 0) -> None:
    floats(s, x, s.output)
    floats(s, scale)
    same_shape(s, x, s.output)
    _, count, size = _streams(s, x, num_branches)
    shaped_as_any(s, scale, [count * size], [count, size], [size])


@rule("HyperConnectionPreMix", domain=DOMAIN)
def pre_mix(s: Solver, x: Tensor, gates: Tensor, *, num_branches: int = 0) -> list[Size]:
    floats(s, x, s.output)
    tokens, count, size = _streams(s, x, num_branches)
    _gates(s, gates, x, tokens, count, size)
    return [*tokens, size]


@rule("HyperConnectionPostMix", domain=DOMAIN)
def post_mix(
    s: Solver, x: Tensor, block: Tensor, gates: Tensor, mixing: Tensor | None = None, *, num_branches: int = 0
) -> None:
    floats(s, x, block, s.output)
    floats(s, gates, mixing)
    same_shape(s, x, s.output)
    tokens, count, size = _streams(s, x, num_branches)
    shaped(s, block, *tokens, size)
    shaped(s, mixing, *tokens, count, count)
    _gates(s, gates, x, tokens, count, size)


@rule("HyperConnectionLowRankMix", domain=DOMAIN)
def low_rank_mix(
    s: Solver,
    x: Tensor,
    scale: Tensor,
    down: Tensor,
    up: Tensor,
    inject: Tensor,
    last_block: Tensor | None = None,
    last_gates: Tensor | None = None,
    *,
    num_branches: int,
) -> None:
    output, gates, mixed = outputs(s, 3)
    floats(s, *s.inputs, output, gates, mixed)
    together(s, "the last block's output and gates", last_block, last_gates)
    tokens, count, size = _streams(s, x, num_branches)
    same_shape(s, x, mixed)
    for tensor, width in (output, size), (last_block, size), (gates, count), (last_gates, count):
        shaped(s, tensor, *tokens, width)
    shaped(s, scale, count * size)
    shaped(s, down, count * size, s.rank(up, 2)[0])
    shaped(s, up, *down.shape[::-1])
    shaped(s, inject, count * size, count)


@rule("EngramGate", domain=DOMAIN)
def engram_gate(
    s: Solver,
    key: Tensor,
    query: Tensor,
    value: Tensor,
    key_scale: Tensor,
    query_scale: Tensor,
    value_scale: Tensor | None = None,
) -> None:
    floats(s, *s.inputs, *outputs(s, 2))
    batch, length, count, size = s.rank(key, 4)
    same_shape(s, key, query, *s.outputs)
    shaped(s, value, batch, length, size)
    for scale in key_scale, query_scale, value_scale:
        shaped(s, scale, count, size)

"""Activations, and the biases, gates and dropouts that are fused with them."""

from __future__ import annotations

from math import prod

from shapecheck.solver import Size, Solver, Tensor, dtypes, rule
from shapecheck.symbolic import ceil_divide, eq
from shapecheck_rules.elements import require_share
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    divided,
    floats,
    holds,
    last_size,
    outputs,
    same_shape,
    shaped,
    shaped_as_any,
)


@rule("Gelu", "QuickGelu", domain=DOMAIN)
def activation(s: Solver, x: Tensor) -> None:
    floats(s, x, s.output)
    same_shape(s, x, s.output)


@rule("FastGelu", domain=DOMAIN)
def fast_gelu(s: Solver, x: Tensor, bias: Tensor | None = None) -> None:
    activation(s, x)
    floats(s, x, bias)
    shaped(s, bias, last_size(s, x))


@rule("BiasGelu", domain=DOMAIN)
def bias_gelu(s: Solver, x: Tensor, bias: Tensor) -> None:
    fast_gelu(s, x, bias)


@rule("BiasSplitGelu", domain=DOMAIN)
def bias_split_gelu(s: Solver, x: Tensor, bias: Tensor) -> list[Size]:
    floats(s, x, bias, s.output)
    batch, length, width = s.rank(x, 3)
    shaped(s, bias, width)
    return [batch, length, divided(s, width, 2, "halves")]


@rule("SwiGLU", domain=DOMAIN)
def swiglu(s: Solver, gate: Tensor, up: Tensor | None = None) -> list[Size]:
    floats(s, gate, up, s.output)
    same_shape(s, gate, up)
    return gate.shape[:] if up else [*gate.shape[:-1], divided(s, last_size(s, gate), 2, "halves")]


@rule("ScaledSiLU", domain=DOMAIN)
def scaled_silu(s: Solver, x: Tensor, scale: Tensor | None = None) -> None:
    activation(s, x)
    floats(s, scale)
    shaped(s, scale)


@rule("BiasAdd", domain=DOMAIN)
def bias_add(s: Solver, x: Tensor, bias: Tensor, skip: Tensor) -> None:
    floats(s, x, bias, skip, s.output)
    shaped(s, bias, s.rank(x, 3)[2])
    same_shape(s, x, skip, s.output)


@rule("GatedAdd", domain=DOMAIN)
def gated_add(s: Solver, x: Tensor, y: Tensor, gate: Tensor, gate_weight: Tensor | None = None) -> None:
    floats(s, x, y, gate, gate_weight, s.output)
    same_shape(s, x, y, s.output)
    s.min_rank(x, 1)
    width = s.rank(gate_weight, 2)[0] if gate_weight else 1
    shaped(s, gate_weight, width, 1)
    shaped(s, gate, *x.shape[:-1], width)


@rule("BiasSoftmax", domain=DOMAIN)
def bias_softmax(s: Solver, x: Tensor, bias: Tensor, *, is_inner_broadcast: int, axis: int = 1) -> None:
    activation(s, x)
    floats(s, x, bias)
    row = prod(x.shape[s.axis(axis, x.rank) :])
    s.require(row >= 1, "rows that are not empty")
    s.require(eq(bias.size % row, 0), "a bias ({} elements) of whole rows of {}", bias.size, row)


def _dropout(s: Solver, x: Tensor, ratio: Tensor | None, training: Tensor | None) -> None:
    mask = outputs(s, 2)[1]
    activation(s, x)
    floats(s, ratio)
    s.dtype(training, dtypes.BOOL)
    require_share(s, ratio, "a ratio", below_one=True)
    holds(s, training, 1)
    packed = s.op_type.startswith("Bitmask")
    s.dtype(mask, dtypes.UINT32 if packed else dtypes.BOOL)
    s.equal(mask.shape, [ceil_divide(x.size, 32)] if packed else x.shape)


@rule("BitmaskDropout", domain=DOMAIN)
def bitmask_dropout(s: Solver, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None) -> None:
    _dropout(s, x, ratio, training)


@rule("BiasDropout", "BitmaskBiasDropout", domain=DOMAIN)
def bias_dropout(
    s: Solver,
    x: Tensor,
    bias: Tensor,
    residual: Tensor | None = None,
    ratio: Tensor | None = None,
    training: Tensor | None = None,
) -> None:
    floats(s, x, bias, residual)
    same_shape(s, x, residual)
    _dropout(s, x, ratio, training)
    shaped_as_any(s, bias, x.shape[-1:], x.shape[:])

"""Mixtures of experts."""

from __future__ import annotations

from math import prod
from typing import Any

from shapecheck.solver import Solver, Tensor, Unknown
from shapecheck_rules.microsoft.common import floats, holds, microsoft, rank_among, same_shape, shaped


def _route(s: Solver, x: Tensor, router: Tensor, weights: list[Tensor | None], k: int) -> Any:
    """Gives the number of experts."""
    same_shape(s, x, s.output)
    rank_among(s, x, 2, 3)
    shaped(s, router, prod(x.shape[:-1]), Unknown())
    experts = router.shape[1]
    s.require(k <= experts, "to choose ({}) no more experts than it has ({})", k, experts)
    for weight in weights:
        shaped(s, weight, experts, Unknown(), Unknown())
    return experts


@microsoft("MoE")
def mixture_of_experts(
    s: Solver,
    x: Tensor,
    router: Tensor,
    up: Tensor,
    up_bias: Tensor | None,
    down: Tensor,
    down_bias: Tensor | None = None,
    gate: Tensor | None = None,
    gate_bias: Tensor | None = None,
    *,
    k: int = 1,
) -> None:
    """Older files store each expert's matrices transposed, so only their sizes are held to each other."""
    floats(s, *s.inputs, s.output)
    experts, hidden = _route(s, x, router, [up, down, gate], k), x.shape[-1]
    holds(s, up, down.size, 2 * down.size)
    holds(s, gate, down.size)
    for bias, weight in (up_bias, up), (gate_bias, down):
        if bias:
            s.equal(bias.size * hidden, weight.size, "sizes in its weights and biases")
    shaped(s, down_bias, experts, hidden)


@microsoft("QMoE")
def quantized_mixture_of_experts(
    s: Solver,
    x: Tensor,
    router: Tensor,
    up: Tensor,
    up_scales: Tensor | None,
    up_bias: Tensor | None,
    down: Tensor,
    down_scales: Tensor | None = None,
    down_bias: Tensor | None = None,
    gate: Tensor | None = None,
    *options: Tensor | None,
    k: int = 1,
) -> None:
    floats(s, x, router, up_bias, down_bias, s.output)
    s.same_dtype(up, down, gate)
    experts = _route(s, x, router, [up, down, gate], k)
    shaped(s, up_bias, experts, Unknown())
    shaped(s, down_bias, experts, x.shape[-1])

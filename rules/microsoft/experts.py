"""Mixtures of experts. Older files store each expert's matrices transposed, so only their sizes are compared."""

from __future__ import annotations

from math import prod

from shapecheck.solver import Size, Solver, Tensor, Unknown, dtypes, rule
from shapecheck_rules.linear import product_shape
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    divided,
    floats,
    holds,
    last_size,
    outputs,
    positive,
    rank_among,
    same_shape,
    shaped,
    typed,
)


def _route(s: Solver, x: Tensor, router: Tensor, k: int, *weights: Tensor | None) -> tuple[Size, Size]:
    """Gives the number of experts and the hidden size."""
    same_shape(s, x, s.output)
    rank_among(s, x, 2, 3)
    shaped(s, router, prod(x.shape[:-1]), Unknown())
    experts = router.shape[1]
    positive(s, k=k)
    s.valid(s.attributes.get("swiglu_limit", 0) >= 0, "a swiglu_limit that is not negative")
    s.require(k <= experts, "to choose ({}) no more experts than it has ({})", k, experts)
    for weight in weights:
        shaped(s, weight, experts, Unknown(), Unknown())
    return experts, x.shape[-1]


def _width(s: Solver, weight: Tensor, hidden: Size, bits: int) -> Size:
    """The size of the side of an expert's matrix that is not the hidden one."""
    return divided(s, prod(weight.shape[1:]) * 8, hidden * bits, "inputs")


def _up_width(s: Solver, up: Tensor, gate: Tensor | None, inner: Size, hidden: Size, bits: int) -> Size:
    """A gated activation without weights of its own has them in the first layer."""
    is_fused = s.attributes.get("activation_type") in ("swiglu", "geglu") and not gate
    holds(s, up, (2 if is_fused else 1) * up.shape[0] * inner * hidden * bits // 8)
    return _width(s, up, hidden, bits)


@rule("MoE", domain=DOMAIN)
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
    floats(s, *s.inputs, s.output)
    experts, hidden = _route(s, x, router, k, up, down, gate)
    inner = _width(s, down, hidden, 8)
    holds(s, gate, down.size)
    for bias, width in (up_bias, _up_width(s, up, gate, inner, hidden, 8)), (down_bias, hidden), (gate_bias, inner):
        shaped(s, bias, experts, width)


@rule("QMoE", domain=DOMAIN)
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
    quant_type: str = "int",
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
) -> None:
    floats(s, x, router, up_bias, down_bias, s.output)
    s.same_dtype(up, down, gate)
    experts, hidden = _route(s, x, router, k, up, down, gate)
    shaped(s, down_bias, experts, hidden)
    if quant_type != "int":  # the float formats are laid out for one device
        return
    up_bits, down_bits = fc1_expert_weight_bits or expert_weight_bits, fc2_expert_weight_bits or expert_weight_bits
    positive(s, expert_weight_bits=min(up_bits, down_bits))
    width = _up_width(s, up, gate, _width(s, down, hidden, down_bits), hidden, up_bits)
    shaped(s, up_bias, experts, width)
    for scales, rows in (up_scales, width), (down_scales, hidden):
        if scales and rank_among(s, scales, 2, 3):
            s.equal(scales.shape[:2], [experts, rows], "sizes in its weights and scales")


@rule("MoEGroupRouter", domain=DOMAIN)
def group_router(
    s: Solver, x: Tensor, bias: Tensor, weight: Tensor | None = None, *, top_k: int, n_group: int = 1
) -> None:
    """Without a weight, x holds the logits."""
    probabilities, scores, weights = outputs(s, 3)
    floats(s, x, weight, probabilities)
    typed(s, dtypes.FLOAT, bias, scores, weights)
    (experts,) = s.rank(bias, 1)
    divided(s, experts, n_group, "groups")
    s.valid(s.attributes.get("topk_group", 1) <= n_group, "to keep no more groups than its {}", n_group)
    s.require(top_k <= experts, "to choose ({}) no more experts than it has ({})", top_k, experts)
    if weight:
        shaped(s, weight, experts, s.rank(x, 2)[1])
    else:
        s.equal(last_size(s, x), experts, "numbers of experts")
    for output in probabilities, scores, weights:
        shaped(s, output, prod(x.shape[:-1]), experts)


@rule("RouterGateUpProj", domain=DOMAIN)
def router_gate_up_projection(s: Solver, x: Tensor, weight: Tensor, *, router_size: int) -> None:
    logits, activated = outputs(s, 2)
    floats(s, x, weight, logits, activated)
    *tokens, width = product_shape(s, x.shape[:], s.rank(weight, 2))
    shaped(s, logits, *tokens, router_size)
    shaped(s, activated, *tokens, divided(s, width - router_size, 2, "halves"))

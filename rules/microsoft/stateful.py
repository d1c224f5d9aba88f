"""The layers of linear-attention and state-space models, which carry a state of fixed size."""

from __future__ import annotations

from math import prod

from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck_rules.attention import check_gates
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    divided,
    floats,
    last_size,
    outputs,
    positive,
    rank_among,
    same_shape,
    shaped,
    shaped_as_any,
    typed,
)
from shapecheck_rules.microsoft.unpadded import require_rising_ends


@rule("LinearAttention", domain=DOMAIN)
def linear_attention(
    s: Solver,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    state_window: int = 0,
) -> None:
    output, present = outputs(s, 2)
    update_rule = s.attributes.get("update_rule", "gated_delta")
    for gate, word, name in (decay, "gated", "decay"), (beta, "delta", "beta"):
        s.valid(bool(gate) or word not in update_rule, "a {} for the update_rule {}", name, update_rule)
    floats(s, query, key, value, decay, beta, output)
    floats(s, past or query, present)
    batch, length, hidden = s.rank(query, 3)
    for tensor in key, value:
        s.equal(s.rank(tensor, 3)[:2], [batch, length], "sizes in its queries, keys and values")
    size, value_size = divided(s, hidden, q_num_heads, "heads"), divided(s, value.shape[2], kv_num_heads, "heads")
    divided(s, key.shape[2], size, "values of a head")
    shaped(s, output, batch, length, max(q_num_heads, kv_num_heads) * value_size)
    shaped(s, present, *[state_window] * (state_window > 0), batch, kv_num_heads, size, value_size)
    same_shape(s, past, present)
    shaped_as_any(s, decay, [batch, length, kv_num_heads], [batch, length, kv_num_heads * size])
    shaped_as_any(s, beta, [batch, length, kv_num_heads], [batch, length, 1])


def _delta_heads(
    s: Solver, query: Tensor, key: Tensor | None, value: Tensor | None, state: Tensor | None
) -> tuple[list[Size], Size, Size, Size, Size]:
    """The token axes, the numbers of key and value heads, and the sizes of each."""
    if key and value:
        s.same_rank(query, key, value)
        rank_among(s, query, 3, 4)
        same_shape(s, query, key)
        s.equal(value.shape[:-2], query.shape[:-2], "numbers of tokens")
        return query.shape[:-2], query.shape[-2], value.shape[-2], query.shape[-1], value.shape[-1]
    if key or value or not state:
        s.fail("keys and values, or else an initial state", code=codes.BAD_ARITY)
    rank_among(s, query, 2, 3)
    _, heads, value_size, size = s.rank(state, 4)
    key_heads = divided(s, query.shape[-1] - heads * value_size, 2 * size, "values of a query and a key")
    return query.shape[:-1], key_heads, heads, size, value_size


def _check_captures(s: Solver, count: Tensor | None) -> None:
    fits = bool(count) == bool(s.attributes.get("state_update_capacity"))
    s.valid(fits, "a capture_count and a state_update_capacity together")


@rule("GatedDeltaNet", domain=DOMAIN)
def gated_delta_net(
    s: Solver,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    cumulative_lengths: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    past: Tensor | None = None,
    *options: Tensor | None,
) -> None:
    output, present, update = outputs(s, 3)
    given, (a_log, dt_bias, captures) = s.attributes, [*options, None, None, None][:3]
    check_gates(s, given.get("update_rule", "gated_delta"), decay, beta)
    s.valid(given.get("gate_activation", "none") == "none" or bool(a_log and dt_bias), "a_log and dt_bias for its gate")
    s.valid(given.get("gate_lower_bound", -1) < 0, "a negative gate_lower_bound")
    _check_captures(s, captures)
    floats(s, query, key, value, output)
    floats(s, decay, beta)
    typed(s, dtypes.FLOAT, past, present, update)
    s.dtype(cumulative_lengths, dtypes.INT32)
    tokens, key_heads, heads, size, value_size = _delta_heads(s, query, key, value, past)
    divided(s, heads, key_heads, "key heads")
    batch = s.rank(cumulative_lengths, 1)[0] - 1 if cumulative_lengths else tokens[0] if tokens[1:] else Unknown()
    shaped(s, output, *tokens, heads, value_size)
    for state in past, present:
        shaped(s, state, batch, heads, value_size, size)
    shaped(s, update, batch, Unknown())
    shaped(s, beta, *tokens, heads)
    shaped_as_any(s, decay, [*tokens, heads], [*tokens, heads, size])
    if past and not cumulative_lengths:
        divided(s, prod(tokens), past.shape[0], "sequences")
    require_rising_ends(s, cumulative_lengths, prod(tokens))


@rule("LinearAttentionGate", domain=DOMAIN)
def linear_attention_gate(s: Solver, a: Tensor, bias: Tensor, scale: Tensor, b: Tensor | None = None) -> None:
    floats(s, a, b, *outputs(s, 2))
    typed(s, dtypes.FLOAT, bias, scale)
    same_shape(s, a, b, *s.outputs)
    for vector in bias, scale:
        shaped(s, vector, last_size(s, a))


@rule("CausalConvWithState", domain=DOMAIN)
def causal_conv_with_state(
    s: Solver,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    ndim: int = 1,
    dilation: int = 1,
    channels_last: int = 0,
    input_channels: int = 0,
    state_length: int = 0,
    state_channels_last: int = -1,
    state_window: int = 0,
    state_update_capacity: int = 0,
) -> None:
    output, present, update = outputs(s, 3)
    floats(s, x, weight, bias, past, output, present, update)
    positive(s, ndim=ndim, dilation=dilation)
    is_sliced = input_channels or s.attributes.get("input_channel_offset")
    if is_sliced or state_length or state_update_capacity or state_channels_last >= 0:
        s.valid((channels_last, ndim, state_window) == (1, 1, 0), "one spatial axis, channels last and no state_window")
        s.rank(x, 3)
    s.min_rank(x, 3)
    result = [*x.shape[:-1], input_channels or x.shape[-1]]
    batch, *others = [result[0], *result[2:]] if channels_last else s.rank(x, ndim + 2)[:-1]
    channels = prod(others) if channels_last else others[0]
    shaped(s, weight, channels, 1, *s.unknown_dims(ndim))
    shaped(s, bias, channels)
    kept = state_length or (weight.shape[-1] - 1) * dilation
    time_first = channels_last if state_channels_last < 0 else state_channels_last
    shaped(s, output, *result)
    shaped(
        s, present, *[state_window] * (state_window > 0), batch, *([kept, *others] if time_first else [*others, kept])
    )
    same_shape(s, past, present)
    shaped(s, update, batch, state_update_capacity, channels)


@rule("VarlenCausalConvWithState", domain=DOMAIN)
def packed_causal_conv_with_state(
    s: Solver,
    x: Tensor,
    weight: Tensor,
    cumulative_lengths: Tensor,
    bias: Tensor | None,
    past: Tensor,
    *options: Tensor | None,
    dilation: int = 1,
    state_update_capacity: int = 0,
) -> None:
    output, present, update = outputs(s, 3)
    floats(s, x, weight, bias, past, output, present, update)
    captures, kernel_delta = [*options, None, None][:2]
    _check_captures(s, captures)
    is_grouped = s.attributes.get("group_size", 1) != 1 or s.attributes.get("delta_offset")
    s.valid(not is_grouped or bool(kernel_delta), "a kernel_delta beside group_size or delta_offset")
    s.dtype(cumulative_lengths, dtypes.INT32)
    channels, kernel, batch = s.rank(x, 2)[1], s.rank(weight, 3)[2], s.rank(past, 3)[0]
    shaped(s, weight, channels, 1, kernel)
    shaped(s, bias, channels)
    shaped(s, cumulative_lengths, batch + 1)
    shaped(s, past, batch, channels, (kernel - 1) * dilation)
    same_shape(s, x, output)
    same_shape(s, past, present)
    shaped(s, update, batch, state_update_capacity, channels)
    require_rising_ends(s, cumulative_lengths, x.shape[0])

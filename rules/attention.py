"""Attention, and the operators that prepare its inputs and caches."""

from __future__ import annotations

from shapecheck.solver import Fact, Graph, Size, Solver, Tensor, Unknown, codes, dtypes, rule
from shapecheck.symbolic import all_of, any_of, eq
from shapecheck_rules.elements import require_data


def _head_size(s: Solver, hidden: Size, heads: int) -> Size:
    s.require(heads >= 1, "a number of heads for an input of rank 3", code=codes.BAD_ARGUMENT)
    s.require(eq(hidden % heads, 0), "its hidden size ({}) to divide into {} heads", hidden, heads)
    return hidden // heads


def _by_head(s: Solver, x: Tensor, heads: int) -> list[Size]:
    """As (batch, heads, length, head size), whether or not the heads are packed into the last axis."""
    if x.rank != 3:
        return s.rank(x, 4)
    batch, length, hidden = x.shape
    return [batch, heads, length, _head_size(s, hidden, heads)]


def _match_heads(s: Solver, query: list[Size], key: list[Size], value: list[Size]) -> None:
    s.equal(query[0], key[0], "batch sizes")
    s.equal(query[3], key[3], "head sizes of query and key")
    s.equal(key[:3], value[:3], "sizes of key and value")
    s.require(key[1] >= 1, "a key head")
    s.require(eq(query[1] % key[1], 0), "its {} query heads to share {} key heads evenly", query[1], key[1])


def _extended(s: Solver, past: Tensor | None, new: list[Size]) -> list[Size]:
    """The shape of a cache with these entries appended."""
    if past is None:
        return new
    cached = Unknown()
    s.equal(past.shape, [*new[:2], cached, new[3]], "sizes of its cache and new entries")
    return [*new[:2], past.shape[2] + new[2], new[3]]


def _mask(s: Solver, mask: Tensor, scores: list[Size]) -> None:
    s.broadcast_to(mask.shape[:-1], scores[:-1])
    if s.version < 24:
        s.broadcast_to(mask.shape[-1:], scores[-1:])
    elif mask.rank:  # a shorter one is padded
        s.require(mask.shape[-1] <= scores[-1], "a mask ({}) no longer than its keys ({})", mask.shape[-1], scores[-1])
    is_whole = mask.rank >= 2 and all_of([eq(size, whole) for size, whole in zip(mask.shape[-2:], scores[-2:])])
    s.runtime_refuses("a mask ({}) whose last two sizes are not {}", mask.shape, scores[-2:], unless=is_whole)


@rule("Attention")
def attention(
    s: Solver,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> None:
    s.valid(min(left_window_size, right_window_size) >= -1, "window sizes of -1 or more")
    if s.attributes.get("scale", 1) <= 0:
        s.runtime_refuses("a scale that is not above 0", on_load=True)
    s.require(not (lengths and past_key), "no nonpad_kv_seqlen beside a past", code=codes.BAD_ARITY)
    s.require((past_key is None) == (past_value is None), "past_key and past_value together", code=codes.BAD_ARITY)
    packed = s.same_rank(q, k, v, s.output) == 3
    query, key, value = _by_head(s, q, q_num_heads), _by_head(s, k, kv_num_heads), _by_head(s, v, kv_num_heads)
    _match_heads(s, query, key, value)
    keys, values = _extended(s, past_key, key), _extended(s, past_value, value)
    s.equal(keys[2], values[2], "counts of keys and values")
    batch, heads, length, _ = query
    y = [batch, length, heads * value[3]] if packed else [batch, heads, length, value[3]]
    scores = [batch, heads, length, keys[2]]
    for output, shape in zip(s.outputs, (y, keys, values, scores)):
        s.equal(output.shape, shape)
    if lengths:
        s.equal(lengths.shape, [batch], "batch sizes")
        covered = mask.shape[-1] if mask and mask.rank else keys[2]
        s.require_within(lengths, 0, covered + 1, "the count {} of keys that are no padding to be below {}")
    if mask:
        _mask(s, mask, scores)
    for name, count in ("q_num_heads", heads), ("kv_num_heads", key[1]):
        if (stated := s.attributes.get(name, 0)) > 0 and not packed:
            s.runtime_refuses("a {} ({}) that its input ({}) lacks", name, stated, count, unless=eq(count, stated))


@rule("FlexAttention", domain="ai.onnx.preview")
def flex_attention(
    s: Solver,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    score_mod: Graph | None = None,
    prob_mod: Graph | None = None,
    softmax_precision: int = 0,
) -> list[Size]:
    query, key, value = s.rank(q, 4), s.rank(k, 4), s.rank(v, 4)
    _match_heads(s, query, key, value)
    scores = Tensor("scores", Fact())
    s.dtype(scores, softmax_precision or (dtypes.DOUBLE if q.dtype == dtypes.DOUBLE else dtypes.FLOAT))
    s.equal(scores.shape, [*query[:3], key[2]])
    for modifier in filter(None, (score_mod, prob_mod)):
        s.require(len(modifier.outputs) == 1, "a modifier with one output", code=codes.BAD_ARITY)
        trial = s.subgraph(modifier, [scores.snapshot(None)])
        trial.accept()
        s.assign(scores, trial.forget(trial.outputs[0]))
    return [*query[:3], value[3]]


def _linear_heads(s: Solver, query_heads: int, key_heads: int, value_heads: int) -> tuple[int, int]:
    """The heads of the state and of the output."""
    s.valid(min(query_heads, key_heads) >= 1 and value_heads >= 0, "1 or more heads")
    s.valid(not value_heads or query_heads == key_heads, "as many query heads as key heads, beside v_num_heads")
    output_heads = value_heads or query_heads
    s.valid(output_heads % key_heads == 0, "its {} heads to share {} key heads evenly", output_heads, key_heads)
    return value_heads or key_heads, output_heads


def check_gates(s: Solver, update_rule: str, decay: Tensor | None, beta: Tensor | None) -> None:
    fits = (bool(decay), bool(beta)) == ("gated" in update_rule, "delta" in update_rule)
    s.valid(fits, "just the inputs of its update_rule, {}", update_rule)


@rule("LinearAttention")
def linear_attention(
    s: Solver,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
) -> None:
    heads, output_heads = _linear_heads(s, q_num_heads, kv_num_heads, v_num_heads)
    s.same_dtype(past or q, *s.outputs[1:])
    batch, length, hidden = s.rank(q, 3)
    key_size, value_size = _head_size(s, hidden, q_num_heads), _head_size(s, s.rank(v, 3)[2], heads)
    s.equal(k.shape, [batch, length, kv_num_heads * key_size], "sizes of query and key")
    s.equal(v.shape[:2], [batch, length], "sizes of query and value")
    check_gates(s, update_rule, decay, beta)
    for gate, widths in (decay, (heads, heads * key_size)), (beta, (heads, 1)):
        if gate:
            *leading, width = s.rank(gate, 3)
            s.equal(leading, [batch, length], "sizes of query and gates")
            s.require(any_of([eq(width, w) for w in widths]), "a gate of width {} or {}, not {}", *widths, width)
    state = [heads, key_size, value_size]
    if past:
        s.equal(past.shape, [batch, *state], "sizes of its state and inputs")
    shapes = [batch, length, output_heads * value_size], [batch, *state], [batch, length, *state]
    for output, shape in zip(s.outputs, shapes):
        s.equal(output.shape, shape)


@rule("RotaryEmbedding")
def rotary_embedding(
    s: Solver,
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> None:
    s.equal(s.output.shape, x.shape)
    s.equal(cos.shape, sin.shape, "sizes of its cosines and sines")
    batch, _, length, head_size = _by_head(s, x, num_heads)
    rotated = rotary_embedding_dim or head_size
    s.require(rotated <= head_size, "to rotate no more ({}) than a head has ({})", rotated, head_size)
    s.require(eq(rotated % 2, 0), "an even size to rotate, not {}", rotated)
    *leading, angles = s.rank(cos, 2 if positions else 3)
    s.equal(angles, rotated // 2, "counts of angles and rotated pairs")
    s.equal(positions.shape if positions else leading, [batch, length], "sizes of its input and positions")
    if positions:
        s.require_indices(positions, leading[0], from_end=False)
        s.runtime_refuses(
            "more tokens ({}) than rows in its caches ({})", length, leading[0], unless=length <= leading[0]
        )


@rule("TensorScatter")
def tensor_scatter(
    s: Solver, cache: Tensor, update: Tensor, offsets: Tensor | None = None, *, axis: int = -2, mode: str = "linear"
) -> None:
    s.equal(s.output.shape, cache.shape)
    axis = s.axis(axis, s.same_rank(cache, update))
    s.require(axis > 0, "an axis other than that of the batch", code=codes.BAD_ARGUMENT)
    s.equal_except(axis, cache.shape, update.shape, "sizes of its cache and update")
    end = update.shape[axis]
    if offsets:
        s.equal(offsets.shape, cache.shape[:1], "batch sizes")
        if mode == "linear":
            s.require_within(offsets, 0, cache.shape[axis] - end + 1, "its update at {} to start before {}")
        elif not s.decide(s.extent(offsets).low >= 0):
            require_data(s, "write_indices that are not negative", lambda starts: starts.min() >= 0, offsets)
    s.require(end <= cache.shape[axis], "its update to end ({}) within its cache ({})", end, cache.shape[axis])

"""GroupQueryAttention for one new token, where the masks and indices of the general kernel outweigh the arithmetic."""

from __future__ import annotations

from shapecheck.kernels.arrays import Array, Results, Setting, first, namespace, specialisable
from shapecheck.kernels.attention import attend, rotate


def plain_step(
    query: Array,
    key: Array,
    value: Array,
    past_key: Array,
    past_value: Array,
    last_positions: Array,
    total_length: int,
    cos: Array = None,
    sin: Array = None,
    *extras: Array,
    num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = -1,
    softcap: float = 0.0,
    outputs: int = 1,
    **others: Setting,
) -> Results:
    """NotImplemented unless the sequences have no padding, and their caches are full and all in sight."""
    if extras or softcap or smooth_softmax == 1 or past_key is None:
        return NotImplemented
    (batch, length, _), (_, _, position, size) = query.shape, past_key.shape
    if length != 1 or position != total_length - 1 or 0 <= local_window_size <= position or not batch:
        return NotImplemented
    if last_positions.tolist() != [position] * batch:
        return NotImplemented
    joined = query if key is None else namespace(query).concat([query, key, value], axis=2)
    angles = (cos, sin, rotary_interleaved) if do_rotary else None
    results = next_token(
        joined.reshape(batch, -1, 1, size), past_key, past_value, angles, num_heads, scale or size**-0.5
    )
    return first(outputs, *results)


@specialisable
def next_token(
    heads: Array, past_key: Array, past_value: Array, angles: tuple[Array, Array, int] | None, count: int, scale: float
) -> tuple[Array, Array, Array]:
    """`heads` are `count` queries, the keys and the values. `angles` are two tables, and whether pairs interleave."""
    xp, (batch, shared, position, _) = namespace(heads), past_key.shape
    turned = heads[:, : count + shared]
    if angles:
        turned = rotate(turned, angles[0][None, position], angles[1][None, position], angles[2])
    key = xp.concat([past_key, turned[:, count:]], axis=2)
    value = xp.concat([past_value, heads[:, count + shared :]], axis=2)
    return attend(turned[:, :count], key, value, scale=scale, groups=count // shared).reshape(batch, 1, -1), key, value

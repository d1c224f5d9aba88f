"""Loops inside loops that hand their state inwards, deeper than the other steps go."""

import attrs
from blocks import FLAG, SIZE, TENSOR, TYPES, Value
from control_steps import next_state
from size_steps import natural


def nest(b):
    """The last tensor and size."""
    return _level(b, [b.tensor(), b.dim(b.tensor(), 0) if b.chance(0.5) else b.constant(0)], b.choice(4, 4, 5, 6))


def _level(b, firsts, depth):
    dims = (b.label(), *firsts[0].dims[1:])
    states = [Value(b.draft.name("state"), TENSOR, dims), Value(b.draft.name("state"), SIZE)]
    turn, going = natural(b.draft.name("turn")), b.draft.name("going")
    body = b.inner(turn, *states)
    nexts = _changed(body, states)
    if depth > 1:
        nexts = _changed(body, _level(body, nexts, depth - 1))
    elif body.chance(0.6):
        body.grow(TENSOR)
    turns = b.choice(1, 2, 2) if b.chance(0.4) else b.op("Min", b.pick(SIZE) or b.dim(firsts[0], 0), 2)
    continues = body.some(FLAG, 0.8) if b.chance(0.1) else going
    inputs = [f"int64 {turn}", f"bool {going}", *[f"{TYPES[state.kind]} {state}" for state in states]]
    names = b.node(
        "Loop", turns, b.constant(1, "bool"), *firsts, outputs=2, body=body.graph(inputs, [continues, *nexts])
    )
    results = [attrs.evolve(state, name=name) for state, name in zip(states, names)]
    b.values += results
    return results


def _changed(body, states):
    return [attrs.evolve(x, name=str(next_state(body, x, False))) if body.chance(0.3) else x for x in states]

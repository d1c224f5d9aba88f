"""Loops. A body is a Python function that returns a tuple: the next states, then this turn's outputs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from shapecheck.kernels.arrays import Array, Ints, Scalar, Value, along, as_int, namespace, normal_axis, padded

Body = Callable[..., tuple[Value, ...]]
# For each gathered output, what it is when the body never runs.
Empties = Callable[[], Sequence[Array]]


def _stacked(turns: Sequence[Sequence[Array]], empties: Empties) -> list[Array]:
    return [namespace(items[0]).stack(items) for items in zip(*turns)] if turns else list(empties())


def loop(
    body: Body, limit: Array, going: Array, *states: Value, empties: Empties, tensor: Callable[[Scalar, str], Array]
) -> tuple[Value, ...]:
    """`tensor` makes the backend's scalars. As in ONNX Runtime, the body's condition always counts."""
    going, turns = tensor(True, "bool") if going is None else going, []
    for turn in itertools.count() if limit is None else range(as_int(limit)):
        if not going.item():
            break
        going, *results = body(tensor(turn, "int64"), going, *states)
        states = tuple(results[: len(states)])
        turns.append(results[len(states) :])
    return (*states, *_stacked(turns, empties))


def scan(
    body: Body,
    *inputs: Array,
    empties: Empties,
    num_scan_inputs: int,
    scan_input_axes: Ints = (),
    scan_input_directions: Ints = (),
    scan_output_axes: Ints = (),
    scan_output_directions: Ints = (),
) -> tuple[Array, ...]:
    states, turns = inputs[:-num_scan_inputs], []
    slices = []
    for x, axis, backward in itertools.zip_longest(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions):
        axis = normal_axis(axis or 0, x.ndim)
        slices.append([x[(*along(axis, index), ...)] for index in range(x.shape[axis])[:: -1 if backward else 1]])
    for items in zip(*slices, strict=True):
        results = body(*states, *items)
        states = results[: len(states)]
        turns.append(results[len(states) :])
    gathered = []
    for y, axis, backward in itertools.zip_longest(_stacked(turns, empties), scan_output_axes, scan_output_directions):
        xp = namespace(y)
        gathered.append(xp.moveaxis(xp.flip(y, axis=0) if backward else y, 0, axis or 0))
    return (*states, *gathered)


def batched_scan(
    body: Body, lengths: Array, *inputs: Array, empties: Empties, num_scan_inputs: int, directions: Ints = ()
) -> tuple[Array, ...]:
    """Scan before opset 9: every tensor has a batch axis, and each item may have its own length."""
    count, (batch, longest) = len(inputs) - num_scan_inputs, inputs[-1].shape[:2]
    items = []
    for item in range(batch):
        length = longest if lengths is None else as_int(lengths[item])
        given = [x[item, ...] if index < count else x[item, :length] for index, x in enumerate(inputs)]
        results = scan(body, *given, empties=empties, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        filled = (padded(y, [0] * y.ndim, [longest - length, *[0] * (y.ndim - 1)]) for y in results[count:])
        items.append((*results[:count], *filled))
    return tuple(namespace(parts[0]).stack(parts) for parts in zip(*items))


def sequence_map(body: Body, *inputs: Value, outputs: int) -> tuple[list[Array], ...]:
    columns = [x if isinstance(x, list) else [x] * len(inputs[0]) for x in inputs]
    turns = [body(*items) for items in zip(*columns, strict=True)]
    return tuple([turn[index] for turn in turns] for index in range(outputs))

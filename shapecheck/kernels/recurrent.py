"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

from shapecheck.kernels.activation import named_activation
from shapecheck.kernels.arrays import Array, Floats, Results, first, full, namespace, specialisable, transposed, widened
from shapecheck.kernels.elementwise import clip as clip_to
from shapecheck.kernels.linear import dense
from shapecheck.kernels.movement import identity
from shapecheck.kernels.registry import kernel

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
States = tuple[Array, ...]
# From a direction's index, one step's projected input and the states, the next states; the hidden one first.
Cell = Callable[[int, Array, States], States]


def _activations(names: Sequence[str], alphas: Floats, betas: Floats) -> list[Callable[[Array], Array]]:
    unused_alphas, unused_betas = list(alphas), list(betas)
    return [named_activation(name, unused_alphas, unused_betas) for name in names]


def _limited(x: Array, clip: float | None) -> Array:
    return x if clip is None else clip_to(x, -clip, clip)


def _biases(bias: Array, weight: Array) -> tuple[Array, Array]:
    """The input's and the recurrence's."""
    size = weight.shape[1]
    bias = full(weight, (weight.shape[0], 2 * size), 0) if bias is None else bias
    return bias[:, :size], bias[:, size:]


def _unroll(
    cell: Cell,
    x: Array,
    weight: Array,
    bias: Array,
    lengths: Array,
    initial: States,
    size: int,
    direction: str,
    layout: int,
) -> States:
    """Every step's hidden state, then the last states."""
    xp = namespace(x)
    if layout:
        x, *swapped = (None if tensor is None else xp.moveaxis(tensor, 0, 1) for tensor in (x, *initial))
        initial = tuple(swapped)
    (steps, batch), directions = x.shape[:2], weight.shape[0]
    y, finals = full(x, (steps, directions, batch, size), 0), []
    for way in range(directions):
        projected = dense(x, transposed(weight[way]), bias[way])
        states = tuple(full(x, (batch, size), 0) if state is None else state[way] for state in initial)
        for step in reversed(range(steps)) if way or direction == "reverse" else range(steps):
            following = cell(way, projected[step], states)
            if lengths is None:
                states, y[step, way] = following, following[0]
            else:
                running = (step < lengths)[:, None]
                states = tuple(xp.where(running, new, old) for new, old in zip(following, states))
                y[step, way] = xp.where(running, following[0], 0.0)
        # ONNX Runtime gives zeros for an empty sequence, not its initial state.
        finals.append(states if lengths is None else [xp.where((lengths > 0)[:, None], s, 0.0) for s in states])
    return xp.moveaxis(y, 2, 0) if layout else y, *(xp.stack(state, axis=layout) for state in zip(*finals))


@kernel("RNN")
@widened
@specialisable
def rnn(
    x: Array,
    weight: Array,
    recurrence: Array,
    bias: Array = None,
    lengths: Array = None,
    hidden: Array = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Sequence[str] = ("Tanh",) * 2,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: Literal[0, 1] = 0,
    outputs: int = 1,
) -> Results:
    functions = _activations(activations, activation_alpha, activation_beta)

    def cell(way: int, projected: Array, states: States) -> States:
        return (functions[way](_limited(projected + states[0] @ transposed(recurrence[way]), clip)),)

    bias, size = sum(_biases(bias, weight)), recurrence.shape[2]
    return first(outputs, *_unroll(cell, x, weight, bias, lengths, (hidden,), size, direction, layout))


@kernel("GRU")
@widened
@specialisable
def gru(
    x: Array,
    weight: Array,
    recurrence: Array,
    bias: Array = None,
    lengths: Array = None,
    hidden: Array = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Sequence[str] = ("Sigmoid", "Tanh") * 2,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
    outputs: int = 1,
) -> Results:
    functions = _activations(activations, activation_alpha, activation_beta)
    (input_bias, recurrence_bias), size = _biases(bias, weight), recurrence.shape[2]
    gating, proposing = slice(2 * size), slice(2 * size, None)

    def cell(way: int, projected: Array, states: States) -> States:
        def recur(state: Array, part: slice) -> Array:
            return state @ transposed(recurrence[way, part]) + recurrence_bias[way, part]

        (state,), (gate, propose) = states, functions[2 * way : 2 * way + 2]
        gates = gate(_limited(projected[:, gating] + recur(state, gating), clip))
        update, reset = gates[:, :size], gates[:, size:]
        recalled = reset * recur(state, proposing) if linear_before_reset else recur(reset * state, proposing)
        return ((1 - update) * propose(_limited(projected[:, proposing] + recalled, clip)) + update * state,)

    return first(outputs, *_unroll(cell, x, weight, input_bias, lengths, (hidden,), size, direction, layout))


@kernel("LSTM")
@widened
@specialisable
def lstm(
    x: Array,
    weight: Array,
    recurrence: Array,
    bias: Array = None,
    lengths: Array = None,
    hidden: Array = None,
    memory: Array = None,
    peepholes: Array = None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Sequence[str] = ("Sigmoid", "Tanh", "Tanh") * 2,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: Literal[0, 1] = 0,
    outputs: int = 1,
    recall: Callable[[Array], Array] = identity,
) -> Results:
    """Beyond ONNX's operator, the hidden state can pass through `recall` on its way to the next step."""
    functions = _activations(activations, activation_alpha, activation_beta)
    size = recurrence.shape[2]
    entering, leaving, forgetting, proposing = (slice(part * size, (part + 1) * size) for part in range(4))

    def cell(way: int, projected: Array, states: States) -> States:
        (state, kept), (squash, propose, emit) = states, functions[3 * way : 3 * way + 3]
        gates = projected + recall(state) @ transposed(recurrence[way])

        if peepholes is None and not input_forget:  # the usual case, in half the calls
            gates = _limited(gates, clip)
            shares = squash(gates[:, : 3 * size])
            kept = shares[:, forgetting] * kept + shares[:, entering] * propose(gates[:, proposing])
            return shares[:, leaving] * emit(kept), kept

        def gate(part: slice, seen: Array) -> Array:
            total = gates[:, part] if peepholes is None else gates[:, part] + peepholes[way, part] * seen
            return squash(_limited(total, clip))

        admit = gate(entering, kept)
        retain = 1 - admit if input_forget else gate(forgetting, kept)
        kept = retain * kept + admit * propose(_limited(gates[:, proposing], clip))
        return gate(leaving, kept) * emit(kept), kept

    bias = sum(_biases(bias, weight))
    return first(outputs, *_unroll(cell, x, weight, bias, lengths, (hidden, memory), size, direction, layout))

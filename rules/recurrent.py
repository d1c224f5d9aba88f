"""RNN, GRU and LSTM."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, Unknown, rule

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
_ACTIVATION_COUNTS = {"RNN": 1, "GRU": 2, "LSTM": 3}  # for each direction
_PLAIN = ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")
_ACTIVATIONS = (*_PLAIN, "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu")


def _check_activations(s: Solver, cell: str, directions: int) -> None:
    names, count = s.attributes.get("activations", ()), _ACTIVATION_COUNTS[cell] * directions
    # RNN's own default has two, whatever the direction.
    s.valid(len(names) in (0, count, 2 if cell == "RNN" else 0), "{} activations, not {}", count, len(names))
    for name in names[:count]:
        s.valid(name.lower() in map(str.lower, _ACTIVATIONS), "a known activation, not {}", repr(name))
        if cell == "RNN" and name not in _ACTIVATIONS:
            s.runtime_refuses("the spelling {} of an activation", repr(name), on_load=True)
    if cell != "RNN" and s.attributes.get("clip", 1) <= 0:
        s.runtime_refuses("a clip that is not above 0", on_load=True)


@rule(*_GATES)
def recurrent(
    s: Solver,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> None:
    s.valid(hidden_size is None or hidden_size >= 1, "a hidden_size of 1 or more, not {}", hidden_size)
    cell, directions = s.op_type.removeprefix("DynamicQuantize"), _DIRECTIONS[direction]
    _check_activations(s, cell, directions)
    if layout or hidden_size is None:
        s.runtime_refuses("layout = 1" if layout else "a node without hidden_size", on_load=True)
    gates, hidden = _GATES[cell], hidden_size or s.rank(r, 3)[2]
    steps, batch, features = Unknown(), Unknown(), Unknown()
    s.equal(x.shape, [batch, steps, features] if layout else [steps, batch, features])
    s.equal(w.shape, [directions, gates * hidden, features], "sizes in W and in its input and attributes")
    s.equal(r.shape, [directions, gates * hidden, hidden], "sizes in R and its attributes")
    for tensor, width in (bias, 2 * gates * hidden), (peepholes, 3 * hidden):
        if tensor:
            s.equal(tensor.shape, [directions, width], "sizes in B or P and its attributes")
    if lengths:
        s.equal(lengths.shape, [batch], "batch sizes")
    state: list[Size] = [batch, directions, hidden] if layout else [directions, batch, hidden]
    for tensor in filter(None, (initial_h, initial_c, *s.outputs[1:])):
        s.equal(tensor.shape, state, "sizes in its state and input")
    for y in s.outputs[:1]:
        s.equal(y.shape, [batch, steps, directions, hidden] if layout else [steps, directions, batch, hidden])
    if lengths:
        s.require_within(lengths, 0, x.shape[layout] + 1, "the sequence length {} to be below {}")

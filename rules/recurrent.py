"""RNN, GRU and LSTM."""

from __future__ import annotations

from shapecheck.solver import Solver, Tensor, Unknown, rule

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}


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
    s.valid(direction in _DIRECTIONS, "a known direction, not {}", repr(direction))
    s.valid(layout in (0, 1), "a layout of 0 or 1, not {}", layout)
    s.valid(hidden_size is None or hidden_size >= 1, "a hidden_size of 1 or more, not {}", hidden_size)
    gates = _GATES[s.op_type.removeprefix("DynamicQuantize")]
    directions, hidden = _DIRECTIONS[direction], hidden_size or s.rank(r, 3)[2]
    steps, batch, features = Unknown(), Unknown(), Unknown()
    s.equal(x.shape, [batch, steps, features] if layout else [steps, batch, features])
    s.equal(w.shape, [directions, gates * hidden, features], "sizes in W and in its input and attributes")
    s.equal(r.shape, [directions, gates * hidden, hidden], "sizes in R and its attributes")
    for tensor, width in (bias, 2 * gates * hidden), (peepholes, 3 * hidden):
        if tensor:
            s.equal(tensor.shape, [directions, width], "sizes in B or P and its attributes")
    if lengths:
        s.equal(lengths.shape, [batch], "batch sizes")
    state = [batch, directions, hidden] if layout else [directions, batch, hidden]
    for tensor in filter(None, (initial_h, initial_c, *s.outputs[1:])):
        s.equal(tensor.shape, state, "sizes in its state and input")
    for y in s.outputs[:1]:
        s.equal(y.shape, [batch, steps, directions, hidden] if layout else [steps, directions, batch, hidden])

"""Scan."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shapecheck.solver import AnyFact, Fact, Graph, Size, Solver, Tensor, Trial, Turns, Unknown, codes, rule
from shapecheck.solver.constants import fact_of_array
from shapecheck.symbolic import all_of, eq
from shapecheck_rules.stacking import common_item, stack, steady_item


@rule("Scan", since=9)
def scan(
    s: Solver,
    *operands: Tensor,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: tuple[int, ...] = (),
    scan_output_axes: tuple[int, ...] = (),
) -> None:
    carried = _carried(s, body, len(operands), num_scan_inputs)
    input_axes = scan_input_axes or (0,) * num_scan_inputs
    output_axes = scan_output_axes or (0,) * (len(s.outputs) - carried)
    s.valid(len(input_axes) == num_scan_inputs and len(output_axes) == len(s.outputs) - carried, "an axis for each")
    length: Size = Unknown()
    items = []
    for x, axis in zip(operands[carried:], input_axes):
        if x.shape.known:
            s.equal(length, x.shape[s.axis(axis, x.rank)], "lengths of its scanned inputs")
        items.append(_without_axes(x, {axis % x.rank} if x.shape.known else set()))
    if (length := s.simplify(length)) == 0:
        s.warn("a Scan of no steps is valid by the spec, but ONNX Runtime refuses it")
    trial = _solve_body(s, body, operands, [*[_without_axes(x, set()) for x in operands[:carried]], *items])
    may_gain = trial.is_doubtful or trial.hides_integers(range(len(s.outputs)))
    turns = _turn_by_turn(s, body, operands, input_axes, length) if may_gain else None
    results = _results(s, trial, turns, operands[:carried], length)
    for output, x in zip(s.outputs, operands[:carried]):
        s.assign(output, _without_axes(x, set()))
    for position, axis in enumerate(output_axes, carried):
        stack(s, s.outputs[position], results[position], length, axis, None)
    for position, output in enumerate(s.outputs):
        if turns and position < carried:
            s.assign(output, turns[-1].outputs[position])
            s.pass_on(output, [turns[-1].output(position)])
        elif turns:
            is_backwards = any(s.attributes.get("scan_output_directions", ())[position - carried :][:1])
            stacked = [turn.output(position) for turn in (turns[::-1] if is_backwards else turns)]
            s.pass_on_stacked(output, stacked, output_axes[position - carried])
        else:
            s.pass_on(
                output, [trial.output(position), *operands[position : position + (position < carried)]], same=False
            )


def _turn_by_turn(
    s: Solver, body: Graph, operands: Sequence[Tensor], axes: Sequence[int], length: Size
) -> list[Trial] | None:
    """Where the scanned elements are known, each turn is solved with its own."""
    if not isinstance(length, int) or not length or not s.afford_turns(body, length):
        return None
    state, scanned = list(operands[: -len(axes)]), operands[-len(axes) :]
    backwards = s.attributes.get("scan_input_directions") or (0,) * len(axes)
    arrays, turns = [s.computed(x) for x in scanned], list[Trial]()
    for turn in range(length):
        items = [
            _without_axes(x, {axis % x.rank})
            if data is None
            else fact_of_array(np.take(data, ~turn if back else turn, axis))
            for x, data, axis, back in zip(scanned, arrays, axes, backwards)
        ]
        turns.append(
            s.subgraph(
                body, [*[x.fact for x in state], *items], sources=[*state, *scanned], sliced=len(scanned), turn=True
            )
        )
        if turns[-1].fails:
            break
        state = [turns[-1].output(position) for position in range(len(state))]
    return turns


@rule("Scan", since=8)
def batched_scan(s: Solver, lengths: Tensor | None, *operands: Tensor, body: Graph, num_scan_inputs: int) -> None:
    carried = _carried(s, body, len(operands), num_scan_inputs)
    batch, length = Unknown(), Unknown()
    if lengths:
        s.equal(lengths.shape, [batch], "batch sizes")
    for position, x in enumerate(operands):
        leading = [batch] if position < carried else [batch, length]
        s.min_rank(x, len(leading))
        s.equal(x.shape[: len(leading)], leading, "batch sizes and lengths")
    items = [_without_axes(x, {0} if position < carried else {0, 1}) for position, x in enumerate(operands)]
    trial = _solve_body(s, body, operands, items)
    results = _results(s, trial, None, [Tensor(x.name, item) for x, item in zip(operands[:carried], items)], length)
    for position, (output, item) in enumerate(zip(s.outputs, results)):
        if position < carried:
            s.assign(output, _without_axes(operands[position], set()))
        elif isinstance(item, Fact):
            s.assign(output, Fact(item.dtype, None if item.shape is None else (None, None, *item.shape)))
            if output.shape.known:
                s.equal(output.shape[:2], [batch, length])


def _carried(s: Solver, body: Graph, count: int, scanned: int) -> int:
    s.valid(1 <= scanned <= count, "num_scan_inputs from 1 to {}, not {}", count, scanned)
    fits = len(body.outputs) == len(s.outputs) >= count - scanned
    s.require(fits, "a body with {} outputs", max(len(s.outputs), count - scanned), code=codes.BAD_ARITY)
    return count - scanned


def _without_axes(x: Tensor, axes: set[int]) -> Fact:
    fact = x.fact
    shape = fact.shape if isinstance(fact, Fact) else None
    return Fact(x.dtype, shape and tuple([dim for axis, dim in enumerate(shape) if axis not in axes]))


def _solve_body(s: Solver, body: Graph, operands: Sequence[Tensor], inputs: list[Fact]) -> Trial:
    carried = {position: position for position in range(len(operands) - s.attributes["num_scan_inputs"])}
    return s.subgraph(body, inputs, sources=operands, carried=carried, repeats=True)


def _results(
    s: Solver, trial: Trial, turns: list[Trial] | None, state: Sequence[Tensor], length: Size
) -> list[AnyFact]:
    """The types of the body's outputs. Its state may not change its shape."""
    for run in turns or [trial]:
        for position, x in enumerate(state):
            after = run.output(position)
            s.same_dtype(x, after)
            if x.shape.known and after.shape.known:
                is_kept = x.rank == after.rank and all_of([eq(a, b) for a, b in zip(x.shape, after.shape)])
                run.require(is_kept, "its state {} to keep its shape, not to become {}", x.shape, after.shape)
    positions = range(len(trial.outputs))
    if turns:
        trial.accept_types()
        for turn in turns:
            turn.accept()
        return [Fact() if turns[-1].fails else common_item(s, turns, position) for position in positions]
    results = [steady_item(s, trial, i, {}, length) if i >= len(state) else Fact() for i in positions]
    trial.accept(True if isinstance(length, Unknown) else length >= 1, Turns(trial.is_local, lambda c: ([], False)))
    return results

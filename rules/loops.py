"""Loop and Scan."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from shapecheck.solver import (
    AnyFact,
    Fact,
    Graph,
    OptionalFact,
    SequenceFact,
    Solver,
    Tensor,
    Trial,
    Unknown,
    codes,
    dtypes,
    join,
    map_terms,
    rule,
    with_sizes,
)
from shapecheck.symbolic import Condition, Expr, Kind, Symbol, all_of, maximum, minimum, select, substitute, symbols_of
from shapecheck.symbolic.conditions import NonNegative
from shapecheck_rules.branches import truth_of

MAX_ROUNDS = 12  # each one widens some part of the state for good
UNLIMITED = 2**31 - 1  # exporters write the greatest int32 or int64 as the trip count of a while loop


class _Loop:
    """The carried state, widened until the body keeps it. A size that changes is a variable until it is solved."""

    def __init__(self, s: Solver, body: Graph, limit: Any, initial: list[AnyFact]) -> None:
        self.s, self.body, self.state = s, body, initial
        self.counter = s.fresh("iteration")
        self.running = True if limit is None else self.counter < limit
        self.first: dict[Symbol, Any] = {self.counter: 0}  # each variable's value in the first iteration
        self.following: dict[Symbol, Any] = {}  # and in the one after the current

    def solve_body(self, state: list[AnyFact]) -> Trial:
        # ONNX Runtime gives the body these two as scalars, unless the body declares them as vectors.
        shapes = [(1,) * min(len(value.type.tensor_type.shape.dim), 1) for value in self.body.proto.input[:2]]
        scalars = map(Fact, (dtypes.INT64, dtypes.BOOL), [*shapes, (), ()], [(self.counter,), (True,)])
        return self.s.subgraph(self.body, [*scalars, *state], self.running)

    def widen(self) -> Trial:
        for _ in range(MAX_ROUNDS):
            trial, self.following = self.solve_body(self.state), {}
            if trial.fails:
                return trial
            wider = [self._merge(old, trial.forget(new), trial) for old, new in zip(self.state, trial.outputs[1:])]
            if wider == self.state:
                return trial
            self.state = wider
        self.state, self.following = [Fact() for _ in self.state], {}
        return self.solve_body(self.state)

    def _merge(self, old: AnyFact, new: AnyFact, trial: Trial) -> AnyFact:
        if isinstance(old, OptionalFact) != isinstance(new, OptionalFact) and Fact() not in (old, new):
            old, new = (x if isinstance(x, OptionalFact) else OptionalFact(x, True) for x in (old, new))
        self.s.same_type(old, new)
        if isinstance(old, SequenceFact) and isinstance(new, SequenceFact) and old != new:
            # A size that varies between iterations is not one that all elements share.
            shared = join(old, new._replace(element=trial.forget(new.element, self.first), items=None))
            length = join(Fact(shape=(old.length,)), Fact(shape=(new.length,)), self._vary)
            return shared._replace(length=length.shape[0], items=None)  # type: ignore[union-attr,index,call-arg]
        return join(old, new, self._vary) if isinstance(old, Fact) else join(old, trial.forget(new, self.first))

    def _vary(self, old: Any, new: Any) -> Symbol:
        if old not in self.first:
            is_size = self.s.decide(old >= 0) and self.s.decide(new >= 0)
            variable = self.s.fresh("state", None, None, Kind.DATA if is_size else Kind.VALUE)
            self.first[variable] = old
            return variable
        self.following[old] = new
        return old

    def is_invariant(self, x: Any) -> bool:
        return self.first.keys().isdisjoint(symbols_of(x))

    def after(self, trips: Any) -> dict[Symbol, Any]:
        """The variables that are solved, after this many iterations."""
        solved = {}
        for variable, following in self.following.items():
            if self.is_invariant(following - variable):
                solved[variable] = self.first[variable] + (following - variable) * trips
            elif self.is_invariant(following):
                solved[variable] = select(trips >= 1, following, self.first[variable])
        return solved


def _trips(s: Solver, loop: _Loop, limit: Any, allowed: Any, going_on: Any) -> Any:
    """The number of iterations, if a formula states it."""
    limits = [] if limit is None else [limit]
    pace, slack = going_on.args[0].split(loop.counter) if isinstance(going_on, NonNegative) else (0, 0)
    if isinstance(pace, int) and pace < 0 and loop.is_invariant(slack):
        limits.append(maximum(slack // -pace + 2, 1))  # it stops after the first iteration that uses up the slack
    elif going_on is False:
        limits.append(1)
    elif going_on is not True:
        return None
    is_runtime = any(symbol.kind is Kind.VALUE for symbol in symbols_of(allowed))
    return s.simplify(select(allowed, maximum(minimum(*limits), 0), 0)) if limits and not is_runtime else None


@rule("Loop")
def loop_(s: Solver, count: Tensor | None = None, go: Tensor | None = None, *initial: Tensor, body: Graph) -> None:
    carried = len(initial)
    fits = len(body.outputs) == 1 + len(s.outputs) and len(s.outputs) >= carried
    s.require(fits, "a body with {} outputs", 1 + max(len(s.outputs), carried), code=codes.BAD_ARITY)
    limit = s.scalar(count) if count else None
    if isinstance(limit, Unknown):
        limit = s.fresh("trip_limit", None, None, Kind.VALUE)
    elif isinstance(limit, int) and limit >= UNLIMITED:
        limit = None
    allowed = s.simplify(truth_of(s, go)) if go else True
    entered = s.simplify(all_of([allowed, limit is None or limit >= 1]))
    loop = _Loop(s, body, limit, [x.fact for x in initial])
    trial = loop.widen()
    if not trial.fails and (linear := {v: x for v, x in loop.after(loop.counter).items() if _is_linear(x)}):
        trial = loop.solve_body([with_sizes(fact, linear) for fact in loop.state])
    going_on = (getattr(trial.forget(trial.outputs[0]), "value", None) or [None])[0]
    if go is None and going_on not in (True, None):
        s.warn("a Loop without a condition ignores that of its body by the spec, but ONNX Runtime stops at it")
        going_on = None  # so that the types hold either way
    trips = _trips(s, loop, limit, allowed, going_on)

    def in_first_and_last(condition: Any) -> Iterator[Any]:
        yield substitute(condition, loop.first)
        if trips is not None and loop.is_invariant(last := substitute(condition, {loop.counter: trips - 1})):
            yield last

    trial.accept(entered, in_first_and_last)
    if trial.fails or entered is False:
        trips = 0
    elif trips is None:
        trips = s.fresh("trips", int(entered is True), None if limit is None else maximum(limit, 0))
    final = [x.fact for x in initial] if trips == 0 else [with_sizes(fact, loop.after(trips)) for fact in loop.state]
    for output, fact, result in zip(s.outputs, final, trial.outputs[1:]):
        if isinstance(fact, OptionalFact) and not isinstance(result, OptionalFact):
            fact = fact.element  # the body's own type decides
        s.assign(output, map_terms(fact, lambda x: x if loop.is_invariant(x) else None))
    for position, output in enumerate(s.outputs[carried:], 1 + carried):
        declared = s.read_type(body.proto.output[position].type)
        _stack(s, output, trial.forget(trial.outputs[position], loop.first), trips, 0, declared)


def _is_linear(x: Any) -> bool:
    return not isinstance(x, Expr) or not any(isinstance(arg, Condition) for arg in x.args)


def _stack(s: Solver, output: Tensor, item: AnyFact, count: Any, axis: int, declared: AnyFact) -> None:
    """The output lists one item for each iteration. With none, a runtime has only the `declared` type to go by."""
    if not isinstance(item, Fact):
        return
    s.assign(output, Fact(item.dtype))
    if item.shape is None:
        return
    axis = s.axis(axis, len(item.shape) + 1)
    is_declared = isinstance(declared, Fact) and declared.shape == item.shape and None not in item.shape
    if is_declared or not item.shape or isinstance(count, Unknown) or _assume_runs(s, count):
        dims = [Unknown() if dim is None else dim for dim in item.shape]
        s.equal(output.shape, [*dims[:axis], count, *dims[axis:]])


def _assume_runs(s: Solver, count: Any) -> bool:
    """Only where that is a bound or concerns the inputs: it may not pin a size that depends on the data."""
    runs = s.simplify(count >= 1)
    is_mild = isinstance(runs, NonNegative) or all(symbol.is_input for symbol in symbols_of(runs))
    return is_mild and s.assume_nonzero(count)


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
    length, items = Unknown(), []
    for x, axis in zip(operands[carried:], input_axes):
        if x.shape.known:
            s.equal(length, x.shape[s.axis(axis, x.rank)], "lengths of its scanned inputs")
        items.append(_without_axes(x, {axis % x.rank} if x.shape.known else set()))
    results = _scan_body(s, body, [*[_without_axes(x, set()) for x in operands[:carried]], *items], carried)
    for output, x in zip(s.outputs, operands[:carried]):
        s.assign(output, _without_axes(x, set()))
    for position, axis in enumerate(output_axes, carried):
        declared = s.read_type(body.proto.output[position].type)
        _stack(s, s.outputs[position], results[position], s.simplify(length), axis, declared)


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
    results = _scan_body(s, body, items, carried)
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


def _scan_body(s: Solver, body: Graph, inputs: list[Fact], carried: int) -> list[AnyFact]:
    """The body's results. Its state may not change its shape."""
    trial = s.subgraph(body, inputs)
    trial.accept()
    results = [trial.forget(fact) for fact in trial.outputs]
    for before, after in zip(inputs[:carried], results):
        s.assign(Tensor("state", before), after)
    return results

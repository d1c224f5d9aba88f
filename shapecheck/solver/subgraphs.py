"""Solving the body of an If, Loop or Scan under a condition."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, overload

from shapecheck.graph import Graph, dtypes
from shapecheck.solver import cases, handover
from shapecheck.solver.doubts import Doubt
from shapecheck.solver.handover import ONCE, Turns
from shapecheck.solver.provenance import Link
from shapecheck.solver.tensors import Tensor, Unknown
from shapecheck.symbolic import Condition, Symbol, Truth, symbols_of
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import (
    NOTHING,
    AnyFact,
    Fact,
    SomeFact,
    describe,
    fill,
    is_resolved,
    join,
    map_terms,
    type_only,
)
from shapecheck.typed.graphs import Trips
from shapecheck.typed.symbols import Cause, Origin
from shapecheck.typed.type_protos import read_type, without_shapes

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver

_ON_SIZES_ALONE = Turns(lambda symbol: not symbol.is_input, lambda condition: ([], True))


class Trial:
    """`outputs` are the subgraph's results. Nothing leaves the trial until it is accepted.

    `sources` are the tensors that its inputs are, or for the last `sliced` ones are parts of. One that `repeats` stands
    for every turn of a loop, in which the inputs at the keys of `carried` come from the outputs at its values. A single
    `turn` is not kept as the node's typed body.
    """

    def __init__(
        self,
        s: Solver,
        graph: Graph,
        inputs: Sequence[AnyFact],
        when: Truth,
        sources: Sequence[Tensor | None],
        carried: Mapping[int, int],
        sliced: int,
        *,
        repeats: bool,
        turn: bool,
    ) -> None:
        missing = [name for name in graph.inputs[len(inputs) :] if name not in graph.initializers]
        if missing or len(inputs) > len(graph.inputs):
            s.fail("a subgraph with {} inputs, not {}", len(inputs), len(graph.inputs), code=codes.BAD_ARITY)
        self._s, self._when = s, when
        host, symbols = s.host, s.scope.symbols
        first = len(symbols)
        scope = s.scope.branch(when)
        self.reachable = scope is not None
        self.scope = scope or s.scope.fork()
        self.scope.repeats |= repeats
        self.scope.is_dead |= not self.reachable
        self.solver = inner = host.enter(s.index, graph, self.scope)
        for position, (name, source) in enumerate(zip(graph.inputs, sources)):
            outside = [(source.host, source.name)] if source and source.host else []
            fed_back = [(inner, graph.outputs[carried[position]])] if position in carried else []
            inner.links[name] = Link(
                (*outside, *fed_back), bool(outside) and not repeats and position < len(sources) - sliced
            )
        own = set(graph.captures)  # the node also has those of its other branch
        known = {tensor.name: tensor.fact for tensor in s.captures if tensor and tensor.name in own}
        for value, fact in zip(graph.proto.input, inputs):
            known[value.name] = fill(fact, without_shapes(read_type(value.type)))
        inner.solve(known)
        inner.close()
        self._doubt_wishes(known, sources)
        inner.guard, inner.completes = when, self.reachable and inner.first_error is None
        if not turn:
            key = next(name for name, attribute in s.attributes.items() if attribute is graph)
            host.bodies[s.index] = host.bodies.get(s.index, {}) | {key: inner}
        self.outputs: list[AnyFact] = [inner.current(name) if name else NOTHING for name in graph.outputs]
        self._local = range(first, len(symbols))

    def _doubt_wishes(self, known: Mapping[str, AnyFact], sources: Sequence[Tensor | None]) -> None:
        """Nodes fill in what they need of an input's shape, but nothing in this graph makes it, to be held to that.

        While some of it stays unknown, they are on record as unfinished.
        """
        s, inner = self._s, self.solver
        for name, source in zip(inner.graph.inputs, sources):
            given, wish = known.get(name), inner.wishes.get(name)
            if wish and isinstance(given, Fact) and wish.shape != given.shape and is_resolved(inner.fact(name)):
                cause = s.host.provenance.cause_of_shapes(source.name) if source and source.container else Cause.SIZES
                demand = s.demand("{} to be {} in each run of its body", (repr(name), describe(wish)))
                self.scope.doubts.append(Doubt(demand, cause, text=f"{name} is {describe(wish)}"))

    @property
    def fails(self) -> bool:
        """Whether it can never run to its end."""
        return not self.solver.completes

    @property
    def is_doubtful(self) -> bool:
        """Whether it leaves a doubt, or a result's shape, that solving turn by turn might settle."""
        if not all(map(is_resolved, self.outputs)):
            return True
        return any([self.solver.provenance.is_affordable(doubt.cause) for doubt in self.scope.doubts])

    def hides_integers(self, positions: Iterable[int]) -> bool:
        """Whether one of these outputs may serve as a size or an index, and solving turn by turn can compute it."""
        provenance, outputs = self.solver.provenance, map(self.output, positions)
        integers = [x.name for x in outputs if x.dtype in dtypes.INTEGERS or x.dtype == dtypes.BOOL]
        return any([provenance.is_affordable(provenance.cause(name)) for name in integers])

    def output(self, position: int) -> Tensor:
        return Tensor(self.solver.graph.outputs[position], self.outputs[position], self.solver)

    def count_trips(self, trips: Trips) -> None:
        """Say how often a Loop runs the body that this trial stands for."""
        self.solver.trips = trips

    def is_local(self, symbol: Symbol) -> bool:
        """Whether it stands for something computed in this one run of the subgraph."""
        return symbol.serial in self._local and self.scope.symbols.origins[symbol].place is not None

    def decide(self, condition: Truth) -> bool | None:
        """Inside the subgraph."""
        return self.scope.constraints.decide(condition)

    def require(self, condition: Truth | Unknown, what: str, *args: object) -> None:
        """A condition of the enclosing node that has to hold in each run of the subgraph."""
        demand = self._s.demand(what, args)
        if isinstance(condition, Unknown):
            self.scope.doubts.append(Doubt(demand, Cause.SIZES))
        elif self.solver.completes and not self.scope.require(condition, demand):
            message = f"{self._s.op_type} {demand.phrase}"
            self.solver.report(Diagnostic(codes.SHAPE_MISMATCH, message, demand.place))
            self.solver.completes = False

    @overload
    def forget(self, fact: SomeFact, symbols: Iterable[Symbol] = ()) -> SomeFact: ...
    @overload
    def forget(self, fact: object, symbols: Iterable[Symbol] = ()) -> object: ...
    def forget(self, fact: object, symbols: Iterable[Symbol] = ()) -> object:
        """A fact without what depends on local symbols, or on these."""
        hidden = set(symbols)
        return map_terms(fact, lambda x: None if any(s in hidden or self.is_local(s) for s in x.symbols) else x)

    def report_load_errors(self) -> None:
        """They stop the model whether or not the subgraph runs."""
        for diagnostic in self.solver.diagnostics:
            if diagnostic.severity == "error" and diagnostic.code.stage is not codes.Stage.RUN:
                self._s.host.report(diagnostic)

    def accept(self, guard: Truth | None = None, turns: Turns = ONCE) -> None:
        """Pass conditions and diagnostics to the enclosing graph, as holding only under `guard`."""
        s, host, guard = self._s, self._s.host, self._when if guard is None else guard
        self.report_load_errors()
        if not self.reachable or s.scope.simplify(guard) is False:
            return
        if self.solver.unruled:
            host.unruled.add(s.index)
        handover.pass_assumptions(self.scope, s.scope, guard, turns)
        for diagnostic in self.solver.diagnostics:
            if diagnostic.severity == "warning":
                host.report(diagnostic)
            elif diagnostic.code.stage is codes.Stage.RUN:
                self._avoid(s.simplify(guard), diagnostic)
        if not self.fails:
            handover.pass_conditions(self.scope, host, guard, turns)

    def accept_types(self, turns: Turns = _ON_SIZES_ALONE) -> None:
        """It only gives types: the conditions come from other trials. Its assumptions are seen through `turns`."""
        handover.pass_assumptions(self.scope, self._s.scope, True, turns)

    def learn_types(self, a: Trial, b: Trial) -> None:
        """Its first run is `a` and each later one `b`, so a tensor without a rank here has the type that they share."""
        inner = self.solver
        inner.parts = a.solver, b.solver
        for name in [name for name, number in inner.ids.items() if not inner.shared.resolved[number]]:
            shared = type_only(join(a.solver.current(name), b.solver.current(name)))
            inner.ids[name] = inner.shared.intern(fill(inner.fact(name), shared))

    def either(self, other: Trial) -> cases.Choose:
        """Just one of the two runs: require what both do, and give the function that merges two sizes of theirs."""
        s = self._s
        handover.require_either(s.host, self.scope, other.scope, self._when)
        return cases.chooser(s.scope, self._when, self.scope, other.scope, Origin(s.output.name, None, s.place))

    def _avoid(self, guard: Truth, error: Diagnostic) -> None:
        """A body that always fails is an error only if it must be entered."""
        host = self._s.host
        if guard is True or not handover.avoid(host, guard, error):
            host.report(error)
        elif isinstance(guard, Condition) and host.scope.symbols.cause_of(symbols_of(guard)) is not Cause.SIZES:
            message = f"this branch fails whenever it is taken: {error.message}"
            host.report(Diagnostic(codes.FAILING_BRANCH, message, error.place, error.operands))

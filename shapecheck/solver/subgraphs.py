"""Solving the body of an If, Loop or Scan under a condition."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from shapecheck.graph import Graph
from shapecheck.solver.scopes import Demand
from shapecheck.symbolic import Condition, Kind, Symbol, Truth, implies, negate
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Phrase
from shapecheck.typed.facts import NOTHING, AnyFact, fill, map_terms
from shapecheck.typed.type_protos import read_type, without_shapes

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver


class Trial:
    """`outputs` are the subgraph's results, in which `local` symbols stand for sizes of this one run of it."""

    def __init__(self, s: Solver, graph: Graph, inputs: Sequence[AnyFact], when: Truth) -> None:
        s.require(len(inputs) <= len(graph.inputs), "a subgraph with {} inputs", len(inputs), code=codes.BAD_ARITY)
        missing = [name for name in graph.inputs[len(inputs) :] if name not in graph.initializers]
        s.require(
            not missing, "a subgraph with {} inputs, not {}", len(inputs), len(graph.inputs), code=codes.BAD_ARITY
        )
        self._solver, self._when = s, when
        session, first = s.frame.session, len(s.frame.session.symbols)
        knowledge = s.knowledge.branch(when)
        self.reachable = knowledge is not None
        self.knowledge = knowledge or s.knowledge.branch(True) or s.knowledge
        known = {tensor.name: tensor.fact for tensor in s.captures if tensor}
        for value, fact in zip(graph.proto.input, inputs):
            known[value.name] = fill(fact, without_shapes(read_type(value.type)))
        outer, session.diagnostics = session.diagnostics, []
        try:
            frame = s.frame.enter(s.index, graph, self.knowledge)
            frame.solve(known)
        finally:
            self.diagnostics, session.diagnostics = session.diagnostics, outer
        if frame.unruled:
            s.frame.unruled.add(s.index)
        self.outputs: list[AnyFact] = [frame.current(name) if name else NOTHING for name in graph.outputs]
        self._local = range(first, len(session.symbols))

    @property
    def fails(self) -> bool:
        """Whether it can never run to its end."""
        return not self.reachable or any(d.severity == "error" for d in self.diagnostics)

    def is_local(self, symbol: Symbol) -> bool:
        return symbol.serial in self._local

    def decide(self, condition: Truth) -> bool | None:
        """Inside the subgraph."""
        return self.knowledge.environment.decide(condition)

    def requires(self, condition: Truth) -> bool:
        return isinstance(condition, Condition) and condition in self.knowledge.requirements

    def forget(self, fact: Any, symbols: Iterable[Symbol] = ()) -> Any:
        """A fact without what depends on local symbols, or on these."""
        hidden = set(symbols)
        return map_terms(fact, lambda x: None if any(s in hidden or self.is_local(s) for s in x.symbols) else x)

    def accept(self, guard: Truth | None = None, lift: Callable[[Truth], Iterable[Truth]] = lambda c: [c]) -> None:
        """Pass requirements and diagnostics to the enclosing graph, as holding only under `guard`.

        `lift` turns a condition into conditions that are free of the caller's own symbols, such as a loop counter.
        """
        s, guard = self._solver, self._when if guard is None else guard
        certain = self.reachable and s.simplify(guard) is True
        for diagnostic in self.diagnostics:
            if diagnostic.severity == "warning":
                if self.reachable:
                    s.frame.session.warn(diagnostic)
            elif certain or diagnostic.code.stage is not codes.Stage.RUN:
                s.frame.session.error(diagnostic)
            elif self.reachable:
                self._avoid(guard, diagnostic)
        if self.fails:
            return
        for assumption in self.knowledge.assumptions:
            for part in lift(assumption):
                if isinstance(part, Condition) and not any(map(self.is_local, part.symbols)):
                    s.knowledge.adopt(part, guard)
        for condition, demand in self.knowledge.requirements.items():
            for part in lift(condition):
                if isinstance(part, bool) or not any(map(self.is_local, part.symbols)):
                    self._demand(implies(guard, part), demand)

    def _demand(self, condition: Truth, demand: Demand) -> None:
        s = self._solver
        holds = s.knowledge.require(condition, demand) if isinstance(condition, Condition) else condition
        if not holds and demand.place:
            message = f"{demand.place.node.operation.op_type} {demand.phrase}"
            s.frame.session.error(Diagnostic(codes.SHAPE_MISMATCH, message, demand.place))

    def _avoid(self, guard: Truth, error: Diagnostic) -> None:
        """A body that always fails is an error only if it must be entered."""
        s, avoided = self._solver, negate(guard)
        demand = Demand(error.place, Phrase("fails whenever it is reached: {}", (error.message,)))
        if not isinstance(avoided, Condition) or not s.knowledge.require(avoided, demand):
            s.frame.session.error(error)
        elif any(symbol.kind >= Kind.DATA for symbol in avoided.symbols):
            message = f"this branch fails whenever it is taken: {error.message}"
            s.frame.session.warn(Diagnostic(codes.FAILING_BRANCH, message, error.place, error.operands))

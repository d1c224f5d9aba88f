"""The fixed point over one graph: a memoised sweep in execution order, then visits to the neighbours of changes."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping
from typing import Any

from onnx import TensorProto

from shapecheck.graph import Graph, Node
from shapecheck.graph.weights import Weight, likeness
from shapecheck.solver import application, constants
from shapecheck.solver.model_solver import ABSENT, UNKNOWN, ModelSolver
from shapecheck.solver.scopes import ConditionScope
from shapecheck.solver.tensors import UNREAD
from shapecheck.symbolic import Symbol
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Mismatch, Place
from shapecheck.typed.facts import AnyFact

_COPIES = ("Identity", "Cast", "Expand", "Reshape")  # where they keep the type and shape
MAX_VISITS = 16  # of one node; facts only grow more precise, so real graphs need two or three


class GraphSolver:
    """One graph being solved, at one call site."""

    def __init__(
        self, session: ModelSolver, graph: Graph, knowledge: ConditionScope, path: tuple[Node, ...] = ()
    ) -> None:
        self.session, self.graph, self.knowledge, self.path = session, graph, knowledge, path
        self.caller: GraphSolver | None = None
        self.ids: dict[str, int] = {"": ABSENT}  # each tensor's fact
        self.fresh: dict[Any, Symbol] = {}
        self.failed: set[int] = set()
        self.unruled: set[int] = set()  # steps whose operator has no rule
        self.fill_gaps: Callable[[int, tuple[int, ...]], tuple[int, ...]] | None = None
        self.changed: list[str] = []  # tensors that have learnt something since their neighbours were visited

    def enter(self, index: int, graph: Graph, knowledge: ConditionScope) -> GraphSolver:
        self.session.charge(len(graph.steps), len(self.path) + 1)
        inner = GraphSolver(self.session, graph, knowledge, (*self.path, Node(self.graph, index)))
        inner.caller = self
        return inner

    def outer_name(self, name: str) -> str | None:
        """What the caller calls a captured tensor, or a function's input."""
        call = self.path[-1]
        if call.operation.graphs:
            return name if name in self.graph.captures else None
        return dict(zip(self.graph.inputs, call.inputs)).get(name)

    def place(self, index: int) -> Place:
        return Place((*self.path, Node(self.graph, index)))

    def fact(self, name: str) -> AnyFact:
        return self.session.facts[self.ids.get(name, UNKNOWN)]

    def current(self, name: str) -> AnyFact:
        """A tensor's fact, simplified by all that is known by now."""
        fact: Any = self.fact(name)
        if getattr(fact, "value", None) is UNREAD:
            return fact._replace(value=self.read_value(name))
        return self.knowledge.simplify_fact(fact)

    def weight(self, name: str) -> Weight | None:
        """The data behind an initializer or a Constant node."""
        if name in self.graph.initializers:
            return self.graph.initializers[name]
        node = self.graph.producer(name)
        if node is None or node.operation.qualified_name != "Constant":
            return None
        value = node.operation.attributes.get("value")
        return value if isinstance(value, TensorProto) else None

    def source_of(self, name: str) -> str:
        """The earliest tensor that is sure to hold the same data."""
        while (node := self.graph.producer(name)) and node.operation.qualified_name in _COPIES:
            if self.graph.faults or not self.session.resolved[self.ids[name]]:
                break
            if self.current(name)[:2] != self.current(node.inputs[0])[:2]:
                break
            name = node.inputs[0]
        return name

    def read_value(self, name: str) -> tuple[Any, ...] | None:
        self.session.impurities += 1
        return constants.read_value(self.session.model, self.graph.initializers[name])

    def solve(self, known: Mapping[str, AnyFact | None]) -> None:
        """`known` has the facts of inputs and captures; None is an optional input that is left out."""
        self._load_initializers()
        self.ids.update({name: ABSENT if f is None else self.session.intern(f) for name, f in known.items()})
        if self.graph.faults:
            self._report_faults()
        for name in self.graph.captures + self.graph.inputs:
            self.ids.setdefault(name, UNKNOWN)
        self._sweep()
        self.propagate()

    def _load_initializers(self) -> None:
        session, ids = self.session, self.ids
        seen: dict[Any, int] = {}
        for name, tensor in self.graph.initializers.items():
            key = likeness(session.model.file, tensor)
            number = seen.get(key)
            if number is None:
                try:
                    number = session.intern(constants.fact_of(session.model, tensor, lazily=True))
                    if key:
                        seen[key] = number
                except Mismatch as fault:
                    number, place = UNKNOWN, Place(self.path) if self.path else None
                    message = f"the initializer {name!r} is faulty: {fault.phrase.args[0]}"
                    session.error(Diagnostic(fault.code, message, place, tensor=name))
            ids[name] = number

    def _report_faults(self) -> None:
        for code, message, index in self.graph.faults:
            place = self.place(index) if index is not None else Place(self.path) if self.path else None
            self.session.error(Diagnostic(codes.CODES[code], message, place))
        for name in self.graph.producers:  # a cycle reads them before they are made
            self.ids.setdefault(name, UNKNOWN)

    def _sweep(self) -> None:
        ids, memo, apply = self.ids, self.knowledge.memo, application.apply
        id_of, remembered = ids.__getitem__, memo.get
        for index, (operation, inputs, outputs) in enumerate(self.graph.steps):
            count = len(inputs)  # spelling out the common arities saves building an iterator for most nodes
            if count == 2:
                key: Any = operation, ids[inputs[0]], ids[inputs[1]]
            elif count == 1:
                key = operation, ids[inputs[0]]
            else:
                key = (operation, *map(id_of, inputs)) if count else operation
            result = remembered(key)
            if result is None:
                result, is_pure = apply(self, index, revisit=False)
                if self.unruled and self.fill_gaps and not all([self.session.resolved[n] for n in result]):
                    result = self.fill_gaps(index, result)
                elif is_pure:
                    memo[key] = result
            if len(result) == 1 and (name := outputs[0]):
                ids[name] = result[0]
            else:
                ids.update(zip(outputs, result))
                ids[""] = ABSENT

    def update(self, name: str, number: int) -> None:
        if name and self.ids[name] != number:
            self.ids[name] = number
            self.changed.append(name)

    def propagate(self) -> None:
        """Visit the neighbours of changed tensors, earliest first, until nothing changes."""
        queue, queued, visits = list[int](), set[int](), dict[int, int]()
        while True:
            for name in self.changed:
                for neighbour in [self.graph.producers.get(name), *self.graph.consumers.get(name, ())]:
                    if neighbour is not None and neighbour not in queued and visits.get(neighbour, 0) < MAX_VISITS:
                        queued.add(neighbour)
                        heapq.heappush(queue, neighbour)
            self.changed.clear()
            if not queue:
                return
            index = heapq.heappop(queue)
            queued.remove(index)
            visits[index] = visits.get(index, 0) + 1
            if index not in self.failed:
                for name, number in zip(self.graph.steps[index][2], application.apply(self, index, revisit=True)[0]):
                    self.update(name, number)

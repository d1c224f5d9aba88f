"""Multiply-adds and live memory at each node of a graph, through its function calls and branches."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from shapecheck.analysis.cost import products
from shapecheck.analysis.cost.formulas import greatest
from shapecheck.graph import Graph, Operation, dtypes
from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.solver.model_solver import ABSENT
from shapecheck.symbolic import Condition, Truth, maximum, negate, select
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, is_resolved, map_terms

_VIEWS = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"})  # share their input's memory

Gaps = dict[str, list[Place]]  # what was not counted, and where


def byte_size(fact: AnyFact) -> Any:
    """None if unknown."""
    if isinstance(fact, OptionalFact):
        return byte_size(fact.element)
    if isinstance(fact, SequenceFact):
        sizes = list(map(byte_size, fact.items or [fact.element]))
        copies = 1 if fact.items else fact.length
        return 0 if copies == 0 else None if copies is None or None in sizes else copies * sum(sizes)
    if not isinstance(fact, Fact) or not is_resolved(fact) or fact.dtype == dtypes.STRING:
        return None
    return dtypes.byte_size(fact.dtype, prod(fact.shape or ()))


class Tally:
    """`multiply_adds`, and the bytes `made` and `live`, have an entry for each step.

    `varying` are the tensors that are no constants. One is live from its node to its last reader, or if `held` always.
    """

    def __init__(self, frame: GraphSolver, varying: set[str], gaps: Gaps, held: list[str] | None = None) -> None:
        self._frame, self._varying, self._gaps = frame, varying, gaps
        self._facts: dict[int, AnyFact] = {}
        self._sizes: dict[int, Any] = {}
        self._products: dict[Any, Any] = {}
        self._multiplies = {op: products.multiplies(op) for op in {step[0] for step in frame.graph.steps}}
        self.multiply_adds: list[Any] = []
        self.made: list[Any] = []
        self.live: list[Any] = []
        self.held = sum([self._size(name, None) for name in held or ()])
        self._walk()

    def _fact(self, name: str) -> AnyFact:
        number = self._frame.ids[name]
        if number not in self._facts:
            fact = self._frame.session.facts[number]
            plain = Fact(fact.dtype, fact.shape) if isinstance(fact, Fact) else fact
            self._facts[number] = map_terms(plain, self._frame.knowledge.simplify)
        return self._facts[number]

    def _miss(self, what: str, index: int | None) -> None:
        self._gaps.setdefault(what, []).append(Place(self._frame.path) if index is None else self._frame.place(index))

    def _size(self, name: str, index: int | None) -> Any:
        """The few numbers that shapes are computed with are left out."""
        number = self._frame.ids[name]
        if number not in self._sizes:
            is_bookkeeping = getattr(self._frame.fact(name), "value", None) is not None
            self._sizes[number] = 0 if is_bookkeeping else byte_size(self._fact(name))
        if self._sizes[number] is None:
            self._miss("memory of tensors whose size is unknown", index)
        return self._sizes[number] or 0

    def _buffers(self) -> tuple[list[list[str]], list[list[str]]]:
        """For each step, the tensors whose memory it takes, and those whose memory is free after it."""
        graph, varying = self._frame.graph, self._varying
        taken: list[list[str]] = [[] for _ in graph.steps]
        freed: list[list[str]] = [[] for _ in graph.steps]
        owner: dict[str, str] = {}
        last: dict[str, int] = {}
        for index, (operation, inputs, outputs) in enumerate(graph.steps):
            last.update({owner[name]: index for name in inputs if name in owner})
            if operation.op_type == "Constant" or (any(inputs) and varying.isdisjoint(inputs)):
                continue
            varying.update(made := list(filter(None, outputs)))
            if operation.op_type not in _VIEWS or operation.domain:
                taken[index] = made
                for name in made:
                    owner[name], last[name] = name, index
            elif inputs and inputs[0] in owner:
                owner.update(dict.fromkeys(made, owner[inputs[0]]))
        kept = {owner.get(name) for name in graph.outputs}
        for name, index in last.items():
            if name not in kept:
                freed[index].append(name)
        return taken, freed

    def _walk(self) -> None:
        frame, current = self._frame, self.held
        sizes: dict[str, Any] = {}
        for index, (taken, freed) in enumerate(zip(*self._buffers())):
            operation, before, count, inner = frame.graph.steps[index][0], current, 0, None
            sizes.update({name: self._size(name, index) for name in taken})
            self.made.append(sum([sizes[name] for name in taken]))
            current += self.made[-1]
            if index in frame.failed:
                self._miss("nodes with an error", index)
            elif operation.graphs or getattr(frame.session.plans.get(operation), "body", None):
                count, inner = self._nested(index, operation)
            elif index in frame.unruled:
                self._miss(f"multiply-adds of {operation.qualified_name}, which has no rule", index)
            elif self._multiplies[operation]:
                count = self._count(index)
            self.multiply_adds.append(count)
            self.live.append(current if inner is None else self._greatest([current, before + inner]))
            for name in freed:
                current -= sizes[name]

    def _count(self, index: int) -> Any:
        (operation, inputs, outputs), ids = self._frame.graph.steps[index], self._frame.ids
        result = outputs[0] if outputs else ""
        key = operation, *[ids[name] for name in inputs], ids[result]
        if key not in self._products:
            facts = [None if ids[name] == ABSENT else self._fact(name) for name in inputs]
            try:
                self._products[key] = products.multiply_adds(operation, facts, self._fact(result))
            except products.Uncountable as reason:
                self._miss(f"multiply-adds where {reason}", index)
                return 0
        return self._products[key]

    def _nested(self, index: int, operation: Operation) -> tuple[Any, Any]:
        """The multiply-adds and peak memory inside a node. Where the data picks a branch, those of the dearer one."""
        inputs = self._frame.graph.node(index).inputs
        if not operation.graphs:
            body = self._frame.session.plans[operation].body
            return self._enter(index, body, dict.fromkeys(body.inputs, "") | dict(zip(body.inputs, inputs)))
        if operation.qualified_name != "If":
            self._miss(f"the body of {operation.qualified_name}", index)
            return 0, None
        truth: Any = (getattr(self._frame.current(inputs[0]), "value", None) or [None])[0]
        is_decided = isinstance(truth, bool) or (
            isinstance(truth, Condition) and all(s.is_input for s in truth.symbols)
        )
        captures = {name: name for name in operation.captures}
        then, otherwise = (
            self._enter(index, operation.attributes[name], captures, when if is_decided else True)
            for name, when in (("then_branch", truth), ("else_branch", is_decided and negate(truth)))
        )
        count, peak = (select(truth, a, b) if is_decided else self._greatest([a, b]) for a, b in zip(then, otherwise))
        return count, peak

    def _enter(self, index: int, graph: Graph, outer: Mapping[str, str], when: Truth = True) -> tuple[Any, Any]:
        """`outer` gives, for each name that the graph takes from outside, the tensor here."""
        knowledge = self._frame.knowledge.branch(when)
        if knowledge is None:
            return 0, 0
        frame = self._frame.enter(index, graph, knowledge)
        frame.solve({name: self._frame.current(source) if source else None for name, source in outer.items()})
        tally = Tally(frame, {name for name, source in outer.items() if source in self._varying}, self._gaps)
        return sum(tally.multiply_adds), self._greatest([0, *tally.live])

    def _greatest(self, formulas: list[Any]) -> Any:
        return maximum(*greatest(formulas, self._frame.knowledge.environment))

"""Multiply-adds and live memory at each node of a graph, through its function calls and branches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from shapecheck.analysis.cost import products
from shapecheck.analysis.cost.formulas import greatest
from shapecheck.graph import Node, dtypes
from shapecheck.symbolic import Condition, maximum, select
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, is_resolved, map_terms, type_only
from shapecheck.typed.graphs import CALLED, TypedGraph, TypedNode, Verdict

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

    def __init__(
        self, graph: TypedGraph, varying: set[str], gaps: Gaps, held: Sequence[str] = (), path: tuple[Node, ...] = ()
    ) -> None:
        self._graph, self._varying, self._gaps, self._path = graph, varying, gaps, path
        self._known = graph.known()
        self._sizes: dict[AnyFact, Any] = {}
        self._products: dict[Any, Any] = {}
        self._multiplies = {op: products.multiplies(op) for op in {node.operation for node in graph.nodes}}
        self.multiply_adds: list[Any] = []
        self.made: list[Any] = []
        self.live: list[Any] = []
        self.held = sum([self._size(name, None) for name in held])
        self._walk()

    def _fact(self, name: str) -> AnyFact:
        return map_terms(type_only(self._graph.facts[name]), self._known.simplify)

    def _miss(self, what: str, index: int | None) -> None:
        own = () if index is None else (self._graph.nodes[index].source,)
        self._gaps.setdefault(what, []).append(Place((*self._path, *own)))

    def _size(self, name: str, index: int | None) -> Any:
        """The few numbers that shapes are computed with are left out."""
        fact = self._graph.facts[name]
        if fact not in self._sizes:
            self._sizes[fact] = 0 if getattr(fact, "value", None) is not None else byte_size(self._fact(name))
        if self._sizes[fact] is None:
            self._miss("memory of tensors whose size is unknown", index)
        return self._sizes[fact] or 0

    def _buffers(self) -> tuple[list[list[str]], list[list[str]]]:
        """For each step, the tensors whose memory it takes, and those whose memory is free after it."""
        graph, varying = self._graph.source, self._varying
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
        current = self.held
        sizes: dict[str, Any] = {}
        for index, (taken, freed) in enumerate(zip(*self._buffers())):
            node, before, count, inner = self._graph.nodes[index], current, 0, None
            operation = node.operation
            sizes.update({name: self._size(name, index) for name in taken})
            self.made.append(sum([sizes[name] for name in taken]))
            current += self.made[-1]
            if node.verdict is Verdict.FAILED:
                self._miss("nodes with an error", index)
            elif operation.graphs or node.bodies:
                count, inner = self._nested(index, node)
            elif node.verdict is Verdict.NO_RULE:
                self._miss(f"multiply-adds of {operation.qualified_name}, which has no rule", index)
            elif self._multiplies[operation]:
                count = self._count(index)
            self.multiply_adds.append(count)
            self.live.append(current if inner is None else self._greatest([current, before + inner]))
            for name in freed:
                current -= sizes[name]

    def _count(self, index: int) -> Any:
        node, facts = self._graph.nodes[index], self._graph.facts
        result = node.outputs[0] if node.outputs else ""
        key = node.operation, *map(facts.get, node.inputs), facts.get(result)
        if key not in self._products:
            operands = [self._fact(name) if name in facts else None for name in node.inputs]
            try:
                self._products[key] = products.multiply_adds(
                    node.operation, operands, self._fact(result) if result else Fact()
                )
            except products.Uncountable as reason:
                self._miss(f"multiply-adds where {reason}", index)
                return 0
        return self._products[key]

    def _nested(self, index: int, node: TypedNode) -> tuple[Any, Any]:
        """The multiply-adds and peak memory inside a node. Where the data picks a branch, those of the dearer one."""
        if node.is_call:
            body = node.bodies[CALLED]
            return self._enter(node, body, dict(zip(body.inputs, node.inputs)))
        if node.operation.qualified_name != "If":
            self._miss(f"the body of {node.operation.qualified_name}", index)
            return 0, None
        truth: Any = (getattr(self._graph.facts[node.inputs[0]], "value", None) or [None])[0]
        is_decided = isinstance(truth, bool) or (
            isinstance(truth, Condition) and all(s.is_input for s in truth.symbols)
        )
        captures = {name: name for name in node.operation.captures}
        then, otherwise = (self._enter(node, node.bodies[name], captures) for name in ("then_branch", "else_branch"))
        count, peak = (select(truth, a, b) if is_decided else self._greatest([a, b]) for a, b in zip(then, otherwise))
        return count, peak

    def _enter(self, node: TypedNode, body: TypedGraph, outer: Mapping[str, str]) -> tuple[Any, Any]:
        """`outer` gives, for each name that the body takes from outside, the tensor here."""
        if not body.completes:
            return 0, 0
        varying = {name for name, source in outer.items() if source in self._varying}
        tally = Tally(body, varying, self._gaps, path=(*self._path, node.source))
        return sum(tally.multiply_adds), self._greatest([0, *tally.live])

    def _greatest(self, formulas: list[Any]) -> Any:
        return maximum(*greatest(formulas, self._known))

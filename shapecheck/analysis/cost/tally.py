"""Multiply-adds and live memory at each node of a graph, through its calls, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import TypeAlias

import attrs

from shapecheck.analysis.cost import products
from shapecheck.analysis.cost.maxima import greatest
from shapecheck.analysis.cost.turns import Runs, is_foreseen, truth_of, turns_of
from shapecheck.graph import Node, Operation, dtypes
from shapecheck.symbolic import Dim, Kind, Symbol, Truth, in_order, maximum, negate, select, to_text
from shapecheck.symbolic.expr import product_of, total_of
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, is_resolved, map_terms, type_only
from shapecheck.typed.graphs import CALLED, TypedGraph, TypedNode, Verdict
from shapecheck.typed.model import TypedModel

_VIEWS = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"})  # share their input's memory
_REPEATING = frozenset({"Loop", "Scan", "SequenceMap"})

Remarks: TypeAlias = dict[str, list[Place]]  # each with the nodes that it is about
Change: TypeAlias = Callable[[Dim], Dim]


def byte_size(fact: AnyFact) -> Dim | None:
    """None if unknown."""
    if isinstance(fact, OptionalFact):
        return byte_size(fact.element)
    if isinstance(fact, SequenceFact):
        sizes = list(map(byte_size, fact.items or [fact.element]))
        copies = 1 if fact.items else fact.length
        if copies == 0:
            return 0
        return None if copies is None or None in sizes else copies * total_of([size or 0 for size in sizes])
    if not isinstance(fact, Fact) or not is_resolved(fact) or fact.dtype == dtypes.STRING:
        return None
    size: Dim = dtypes.byte_size(fact.dtype, product_of([dim or 0 for dim in fact.shape or ()]))
    return size


@attrs.define
class Counting:
    """What the tallies of one model share. `turns` are the symbols made for loops whose turns nothing bounds."""

    typed: TypedModel
    turns: dict[Symbol, Node] = attrs.Factory(dict)
    _tallies: dict[tuple[TypedGraph, frozenset[str]], Tally] = attrs.Factory(dict)

    def tally(self, body: TypedGraph, varying: Iterable[str]) -> Tally:
        """Like calls share one."""
        key = body, frozenset(varying)
        if key not in self._tallies:
            self._tallies[key] = Tally(self, *key)
        return self._tallies[key]

    def unknown_turns(self, node: Node) -> Symbol:
        symbols, number = self.typed.symbols, len(self.turns) + 1
        name = "turns" if number == 1 else f"turns_{number}"
        while symbols.find(name):
            name += "_"
        symbol = Symbol(name, Kind.DATA, serial=len(symbols.origins) + number)
        self.turns[symbol] = node
        return symbol


@attrs.frozen
class Inner:
    """The tally of a body, and how its multiply-adds and its bytes count outside."""

    tally: Tally
    work: Change
    memory: Change


class Tally:
    """`multiply_adds`, and the bytes `made` and `live`, have an entry for each node. `inner` goes by node too.

    `varying` are the tensors that are no constants. One is live from its node to its last reader, or if `held` always.
    `uncounted` says what the amounts leave out, and `bounded` where they are upper bounds.
    """

    def __init__(self, counting: Counting, graph: TypedGraph, varying: Iterable[str], held: Sequence[str] = ()) -> None:
        self.graph, self._counting, self._varying = graph, counting, set(varying)
        self._known = graph.known()
        self._sizes: dict[AnyFact, Dim | None] = {}
        self._products: dict[tuple[Operation | AnyFact | None, ...], Dim] = {}
        self._multiplies = cache(products.multiplies)
        self.uncounted: Remarks = {}
        self.bounded: Remarks = {}
        self.inner: dict[int, list[Inner]] = {}
        self.multiply_adds: list[Dim] = []
        self.made: list[Dim] = []
        self.live: list[Dim] = []
        self.held = total_of([self._size(name, None) for name in held])
        self._walk()

    @cached_property
    def work(self) -> Dim:
        return total_of(self.multiply_adds)

    @cached_property
    def peak(self) -> Dim:
        return self._greatest([0, *self.live])

    def _fact(self, name: str) -> AnyFact:
        fact: AnyFact = map_terms(type_only(self.graph.facts[name]), self._known.simplify)
        return fact

    def _miss(self, what: str, node: TypedNode | None) -> None:
        self.uncounted.setdefault(what, []).append(Place((node.source,) if node else ()))

    def _bound(self, how: str, node: TypedNode) -> None:
        self.bounded.setdefault(how, []).append(Place((node.source,)))

    def _size(self, name: str, node: TypedNode | None) -> Dim:
        """The few numbers that shapes are computed with are left out."""
        fact = self.graph.facts[name]
        if fact not in self._sizes:
            self._sizes[fact] = 0 if getattr(fact, "value", None) is not None else byte_size(self._fact(name))
        if self._sizes[fact] is None:
            self._miss("memory of tensors whose size is unknown", node)
        return self._sizes[fact] or 0

    def _buffers(self) -> tuple[list[list[str]], list[list[str]]]:
        """For each node, the tensors whose memory it takes, and those whose memory is free after it."""
        graph, varying = self.graph, self._varying
        taken: list[list[str]] = [[] for _ in graph.nodes]
        freed: list[list[str]] = [[] for _ in graph.nodes]
        owner: dict[str, str] = {}
        last: dict[str, int] = {}
        for index, node in enumerate(graph.nodes):
            operation, reads = node.operation, node.reads
            last.update({owner[name]: index for name in reads if name in owner})
            if operation.op_type == "Constant" or (reads and varying.isdisjoint(reads)):
                continue
            varying.update(made := list(filter(None, node.outputs)))
            if operation.qualified_name not in _VIEWS:
                taken[index] = made
                for name in made:
                    owner[name], last[name] = name, index
            elif reads and reads[0] in owner:
                owner.update(dict.fromkeys(made, owner[reads[0]]))
        kept = {owner.get(name) for name in graph.outputs}
        for name, index in last.items():
            if name not in kept:
                freed[index].append(name)
        return taken, freed

    def _walk(self) -> None:
        current = self.held
        sizes: dict[str, Dim] = {}
        for index, (node, taken, freed) in enumerate(zip(self.graph.nodes, *self._buffers())):
            operation, before = node.operation, current
            count: Dim = 0
            sizes.update({name: self._size(name, node) for name in taken})
            self.made.append(total_of([sizes[name] for name in taken]))
            live = current = current + self.made[-1]
            if node.verdict is Verdict.FAILED:
                self._miss("nodes with an error", node)
            elif node.is_call or (node.bodies and operation.qualified_name == "If"):
                count, inside = self._call(index, node) if node.is_call else self._branches(index, node)
                live = self._greatest([current, before + inside])
            elif node.bodies and operation.qualified_name in _REPEATING:
                count, inside = self._turns(index, node)
                live = current + inside  # its outputs stand for the state, and for the items gathered so far
            elif operation.graphs:
                self._miss(f"the body of {operation.qualified_name}", node)
            elif node.verdict is Verdict.NO_RULE:
                self._miss(f"multiply-adds of {operation.qualified_name}, which has no rule", node)
            elif self._multiplies(operation):
                count = self._count(node)
            self.multiply_adds.append(count)
            self.live.append(live)
            for name in freed:
                current -= sizes[name]

    def _count(self, node: TypedNode) -> Dim:
        facts, result = self.graph.facts, node.outputs[0] if node.outputs else ""
        key = node.operation, *map(facts.get, node.inputs), facts.get(result)
        if key not in self._products:
            operands = [self._fact(name) if name in facts else None for name in node.inputs]
            try:
                self._products[key] = products.multiply_adds(
                    node.operation, operands, self._fact(result) if result else Fact()
                )
            except products.Uncountable as reason:
                self._miss(f"multiply-adds where {reason}", node)
                return 0
        return self._products[key]

    # Each of these gives the multiply-adds and the peak memory inside a node.

    def _call(self, index: int, node: TypedNode) -> tuple[Dim, Dim]:
        body = node.bodies[CALLED]
        varying = [formal for formal, given in zip(body.inputs, node.inputs) if given in self._varying]
        return self._enter(index, node, body, varying, lambda amount: amount, lambda amount: amount)

    def _branches(self, index: int, node: TypedNode) -> tuple[Dim, Dim]:
        """A conditional formula where the sizes or a small input decide, and otherwise those of the dearer branch."""
        typed, truth = self._counting.typed, truth_of(self.graph.facts.get(node.inputs[0]))
        running = {key: body for key, body in node.bodies.items() if body.completes}
        if len(running) < 2:
            truth = "then_branch" in running
        elif truth is not None and not is_foreseen(typed, truth):
            truth = None
        found: list[tuple[Dim, Dim]] = []
        for key in "then_branch", "else_branch":
            if (body := running.get(key)) is None:
                found.append((0, 0))
                continue
            runs = Runs(typed, node, body, 1, None)
            found.append(self._enter(index, node, body, [], runs.most, runs.most))
            self._note(runs, node)
            if truth is not None:
                taken = truth if key == "then_branch" else negate(truth)
                self.inner[index][-1] = _only_where(taken, self.inner[index][-1])
        if truth is None and found[0] != found[1]:
            self._bound("the dearer branch, where the data decides", node)
        count, peak = (self._greatest([a, b]) if truth is None else select(truth, a, b) for a, b in zip(*found))
        return count, peak

    def _turns(self, index: int, node: TypedNode) -> tuple[Dim, Dim]:
        typed, body = self._counting.typed, node.bodies["body"]
        if not body.completes:
            return 0, 0
        turns = turns_of(self.graph, node, body)
        count = self._counting.unknown_turns(node.source) if turns.count is None else self._known.simplify(turns.count)
        if turns.count is not None and not turns.is_exact:
            self._bound(f"all {to_text(count)} turns that it may take", node)
        runs = Runs(typed, node, body, count, turns.counter)
        found = self._enter(index, node, body, body.inputs, runs.total, runs.most)
        self._note(runs, node)
        return found

    def _note(self, runs: Runs, node: TypedNode) -> None:
        if not runs.is_exact:
            self._bound("sizes inside at their greatest", node)
        for symbol in in_order(runs.unbounded):
            self._bound(f"{symbol.name} at its greatest in any turn", node)

    def _enter(
        self, index: int, node: TypedNode, body: TypedGraph, varying: Iterable[str], work: Change, memory: Change
    ) -> tuple[Dim, Dim]:
        """`varying` are those of the body's inputs that are no constants."""
        if not body.completes:
            return 0, 0
        tally = self._counting.tally(body, [*varying, *self._varying.intersection(body.captures)])
        self.inner.setdefault(index, []).append(Inner(tally, work, memory))
        for ours, theirs in (self.uncounted, tally.uncounted), (self.bounded, tally.bounded):
            for remark, places in theirs.items():
                ours.setdefault(remark, []).extend([Place((node.source, *place.nodes)) for place in places])
        return work(tally.work), memory(tally.peak)

    def _greatest(self, formulas: list[Dim]) -> Dim:
        return maximum(*greatest(formulas, self._known))


def _only_where(truth: Truth, inner: Inner) -> Inner:
    return Inner(inner.tally, lambda x: select(truth, inner.work(x), 0), lambda x: select(truth, inner.memory(x), 0))

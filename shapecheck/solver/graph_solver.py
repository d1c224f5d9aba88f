"""The fixed point over one graph: a memoised sweep in execution order, then visits to the neighbours of changes."""

from __future__ import annotations

import copy
import heapq
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from itertools import islice

from onnx import TensorProto

from shapecheck.graph import Graph, Node
from shapecheck.graph.weights import Weight, likeness
from shapecheck.solver import application, cases, constants
from shapecheck.solver.doubts import Doubt
from shapecheck.solver.model_solver import ABSENT, UNKNOWN, ModelSolver
from shapecheck.solver.provenance import Link, Provenance
from shapecheck.solver.rule_exits import Mismatch, Undecided
from shapecheck.solver.scopes import ConditionScope
from shapecheck.solver.symbol_maker import SymbolMaker
from shapecheck.solver.tensors import UNREAD
from shapecheck.symbolic import Condition, Symbol, Truth
from shapecheck.typed import codes
from shapecheck.typed.conditions import Demand
from shapecheck.typed.diagnostics import Diagnostic, Phrase, Place
from shapecheck.typed.facts import AnyFact, Fact, fill
from shapecheck.typed.graphs import Trips
from shapecheck.typed.symbols import Cause

MAX_VISITS = 16  # of one node; facts only grow more precise, so real graphs need two or three
_DEEP = 3  # loops, one inside the other
_RECENT = 8  # diagnostics among which a repeat is looked for


class GraphSolver:
    """One graph being solved, at one call site, where `guard` holds."""

    def __init__(self, shared: ModelSolver, graph: Graph, scope: ConditionScope, path: tuple[Node, ...] = ()) -> None:
        self.shared, self.graph, self.scope, self.path = shared, graph, scope, path
        self.caller: GraphSolver | None = None
        self.guard: Truth = True
        self.completes = True  # False if it is never entered, or never runs to its end
        self.trips: Trips | None = None  # of a Loop's body
        self.parts: tuple[GraphSolver, GraphSolver] | None = None  # its first turn and all later ones, if solved apart
        self.is_case = False  # one side of a split, which ends at its first error
        self.is_pure = True  # whether its facts follow from those of its inputs alone
        self.was_revisited = False
        self.ranks_depend_on: Condition | None = None  # both of its cases run, to different ranks
        self.ids: dict[str, int] = {"": ABSENT}  # each tensor's fact
        self.fed: Collection[str] = ()  # the inputs and captures that it is given
        self.diagnostics: list[Diagnostic] = []
        self.fresh: dict[object, Symbol] = {}
        self.links: dict[str, Link] = {}  # tensors whose elements come from other graphs
        self.provenance = Provenance(self)
        self.fill_gaps: Callable[[GraphSolver, int, tuple[int, ...]], tuple[int, ...]] | None = None
        self.wishes: dict[str, Fact] = {}  # what readers, or the caller, need a tensor's type to be
        self.changed: list[str] = []  # tensors that have learnt something since their neighbours were visited
        # By the index of a step:
        self.bodies: dict[int, dict[str, GraphSolver]] = {}
        self.failed: set[int] = set()
        self.unruled: set[int] = set()
        self.unfinished: set[int] = set()  # its rule could not state all its conditions, or all its outputs
        self.waiting: dict[int, list[Condition]] = {}  # what it could not decide, and lost something by
        self.split_on: set[tuple[int, Condition]] = set()

    def enter(self, index: int, graph: Graph, scope: ConditionScope) -> GraphSolver:
        self.shared.charge(len(graph.steps), len(self.path) + 1)
        inner = GraphSolver(self.shared, graph, scope, (*self.path, Node(self.graph, index)))
        inner.caller = self
        inner.links = {name: Link(((self, name),)) for name in graph.captures}
        return inner

    def fork(self, scope: ConditionScope) -> GraphSolver:
        """A copy that can go on in another scope without changing this one."""
        twin = copy.copy(self)
        for name, state in vars(self).items():
            if isinstance(state, (dict, set, list)):
                setattr(twin, name, state.copy())
        twin.scope, twin.diagnostics, twin.provenance = scope, [], Provenance(twin)
        return twin

    def scratch(self) -> GraphSolver:
        """A view in which a rule can run again without leaving a mark."""
        twin = copy.copy(self)
        twin.scope, twin.diagnostics, twin.fresh, twin.unruled = self.scope.fork(), [], dict(self.fresh), set()
        twin.scope.symbols, twin.scope.is_sealed = SymbolMaker(existing=self.scope.symbols.made), False
        return twin

    @property
    def loop_depth(self) -> int:
        return sum([node.operation.op_type in ("Loop", "Scan") for node in self.path])

    @property
    def is_deep(self) -> bool:
        """Whether it is inside so many loops that solving its own loops several times over would stall a check."""
        return self.loop_depth >= _DEEP

    @property
    def is_deep_in_a_turn(self) -> bool:
        """If so, the bodies in it have their types already, from the general solve of an outer loop."""
        return self.shared.loops_in_turns > 0 and self.is_deep

    def place(self, index: int) -> Place:
        return Place((*self.path, Node(self.graph, index)))

    def place_or_own(self, index: int | None = None) -> Place | None:
        """Without a step, that of the node which holds this graph. The main graph has none."""
        return self.place(index) if index is not None else Place(self.path) if self.path else None

    def report(self, diagnostic: Diagnostic) -> None:
        if diagnostic not in self.diagnostics[-_RECENT:]:
            self.diagnostics.append(diagnostic)

    @property
    def first_error(self) -> Diagnostic | None:
        return next((found for found in self.diagnostics if found.severity == "error"), None)

    # Tensors

    def fact(self, name: str) -> AnyFact:
        return self.shared.facts[self.ids.get(name, UNKNOWN)]

    def current(self, name: str) -> AnyFact:
        """A tensor's fact, simplified by all that is known by now."""
        fact = self.fact(name)
        if isinstance(fact, Fact) and fact.value is UNREAD:
            return fact._replace(value=constants.read_value(self.shared.model, self.graph.initializers[name]))
        return self.scope.simplify_fact(fact)

    def weight(self, name: str) -> Weight | None:
        """The data behind an initializer or a Constant node, unless an input takes its place."""
        if name in self.graph.initializers:
            return None if name in self.fed else self.graph.initializers[name]
        node = self.graph.producer(name)
        if node is None or node.operation.qualified_name != "Constant":
            return None
        value = node.operation.attributes.get("value")
        return value if isinstance(value, TensorProto) else None

    def refine(self, name: str, wish: Fact) -> None:
        """Fill in what is unknown of a tensor's type. Whatever makes the tensor is then held to that."""
        self.wishes[name] = wish
        self._update(name, self.shared.intern(fill(self.fact(name), wish)))

    def _update(self, name: str, number: int) -> None:
        if name and self.ids[name] != number:
            self.ids[name] = number
            self.changed.append(name)

    # Solving

    def solve(self, known: Mapping[str, AnyFact | None]) -> None:
        """`known` has the facts of inputs and captures; None is an optional input that is left out."""
        self._load_initializers()
        self.ids.update({name: ABSENT if f is None else self.shared.intern(f) for name, f in known.items()})
        self.fed = known.keys()
        if self.graph.faults:
            self._report_faults()
        for name in self.graph.captures + self.graph.inputs:
            self.ids.setdefault(name, UNKNOWN)
        self.sweep(0)
        self.propagate()

    def _load_initializers(self) -> None:
        shared, ids = self.shared, self.ids
        seen: dict[object, int] = {}
        for name, tensor in self.graph.initializers.items():
            key = likeness(shared.model.file, tensor)
            number = seen.get(key)
            if number is None:
                try:
                    number = shared.intern(constants.fact_of(shared.model, tensor, lazily=True))
                    if key:
                        seen[key] = number
                except Mismatch as fault:
                    number = UNKNOWN
                    message = f"the initializer {name!r} is faulty: {fault.phrase.args[0]}"
                    self.report(Diagnostic(fault.code, message, self.place_or_own(), tensor=name))
            ids[name] = number

    def _report_faults(self) -> None:
        for fault in self.graph.faults:
            self.report(Diagnostic(codes.CODES[fault.code], fault.message, self.place_or_own(fault.step)))
        for name in self.graph.producers:  # a cycle reads them before they are made
            self.ids.setdefault(name, UNKNOWN)

    def sweep(self, start: int) -> None:
        """Visit each step from this one on."""
        ids, remembered = self.ids, self.scope.memo.get
        id_of = ids.__getitem__
        for index, (operation, inputs, outputs) in enumerate(islice(self.graph.steps, start, None), start):
            count = len(inputs)  # spelling out the common arities saves building an iterator for most nodes
            if count == 2:
                key: object = operation, ids[inputs[0]], ids[inputs[1]]
            elif count == 1:
                key = operation, ids[inputs[0]]
            else:
                key = (operation, *map(id_of, inputs)) if count else operation
            result = remembered(key)
            if result is None:
                try:
                    result = application.apply(self, index, key)
                except Undecided as undecided:
                    return cases.split(self, index, undecided.condition)
                if self.is_case and self.diagnostics and self.first_error:
                    return None
                if self.unruled and self.fill_gaps and not all([self.shared.resolved[n] for n in result]):
                    result = self.fill_gaps(self, index, result)
            if len(result) == 1 and (name := outputs[0]):
                ids[name] = result[0]
            else:
                ids.update(zip(outputs, result))
                ids[""] = ABSENT
        return None

    def propagate(self) -> None:
        """Visit the neighbours of changed tensors, and nodes whose symbols have narrowed, until nothing changes."""
        queue, visits = list[int](), Counter[int]()
        queued = set[int]()
        while not self.failed:  # a graph with an error never runs, so there is nothing more to learn
            woken = [] if queue or self.changed else self._woken()
            for index in [*woken, *[i for name in self.changed for i in self.graph.neighbours(name)]]:
                if index not in queued:
                    queued.add(index)
                    heapq.heappush(queue, index)
            self.changed.clear()
            if not queue:
                if not self._can_wake():
                    return
                continue
            queued.remove(index := heapq.heappop(queue))
            visits[index] += 1
            if visits[index] > MAX_VISITS:
                self.unfinished.add(index)
                continue
            self.was_revisited = True
            for name, number in zip(self.graph.steps[index][2], application.apply(self, index, None)):
                self._update(name, number)

    def _is_ready(self, index: int) -> bool:
        return any([self.scope.constraints.decide(condition) is not None for condition in self.waiting[index]])

    def _can_wake(self) -> bool:
        return any(map(self._is_ready, self.waiting))

    def _woken(self) -> list[int]:
        ready = list(filter(self._is_ready, self.waiting))
        for index in ready:
            del self.waiting[index]
        return ready

    def close(self) -> None:
        """Put on record what the fixed point left open. A node that only inherits an unknown is not listed again."""
        steps = self.graph.steps
        lost = {name for index in self.unfinished | self.failed for name in steps[index][2] if name}
        first = [i for i in sorted(self.unfinished) if i in self.unruled or lost.isdisjoint(steps[i][1])]
        for index in first or ([] if self.failed else sorted(self.unfinished)[:1]):
            self.scope.doubts.append(Doubt(Demand(self.place(index), self._why_unfinished(index)), Cause.SIZES))
        self.unfinished.clear()

    def _why_unfinished(self, index: int) -> Phrase:
        operation, inputs, _ = self.graph.steps[index]
        if index in self.unruled and index not in self.bodies:
            return Phrase("uses the operator {}, which has no rule", (operation.qualified_name,))
        if name := next((name for name in inputs if not self.shared.resolved[self.ids[name]]), None):
            return Phrase("reads {}, whose shape is not known", (repr(name),))
        return Phrase("gives a rank or size that depends on what is not known")

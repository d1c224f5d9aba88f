"""Making a new typed graph from an old one, a node at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import attrs
import numpy as np

from shapecheck.graph import Graph, Model, Operation, dtypes
from shapecheck.graph.weights import Array, Weight
from shapecheck.passes.forgetting import element_types_only, untyped, weight_type
from shapecheck.passes.scope import Scope
from shapecheck.symbolic import Constraints, Dim
from shapecheck.typed.facts import NOTHING, AnyFact, Fact, fill
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel

# None keeps the node. A node takes its place. Names are tensors that stand for its outputs.
Outcome: TypeAlias = TypedNode | Sequence[str] | None
Rule: TypeAlias = Callable[["Editor", TypedNode], Outcome]


def rewrite(typed: TypedModel, rule: Rule) -> TypedModel:
    """Show the rule each node in order, those in branches and loop bodies too. A function's body is left as it is."""
    return attrs.evolve(typed, graph=Editor(typed.source, typed.graph, rule).finish({}))


def first_of(rules: Mapping[str, Sequence[Rule]]) -> Rule:
    """The first outcome among the rules for a node's operator."""

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        for candidate in rules.get(node.op, ()):
            if (outcome := candidate(edit, node)) is not None:
                return outcome
        return None

    return rule


class Editor(Scope):
    """The new graph so far. A rule gets a node whose inputs are already tensors of it, and may add nodes before it.

    Tensors keep their names, unless one would hide another. The main graph's inputs and outputs always do.
    """

    def __init__(self, source: Model, graph: TypedGraph, rule: Rule, outer: Editor | None = None) -> None:
        super().__init__(source, outer)
        self.old = graph if graph.completes else element_types_only(graph)
        self.old_node: TypedNode  # the one that the rule is looking at, as it was
        self._rule, self._around = rule, outer
        self._nodes: dict[TypedNode, None] = {}
        self._names: dict[str, str] = {}  # from old to new, in the graph that is being copied
        self._taken = set() if outer else {*graph.facts}
        self._taken_inside: set[str] = set()
        self._suffixes: Counter[str] = Counter()
        self._stands_for: dict[str, list[str]] = {}  # from new to old, where that is more than its own name

    # For rules

    @cached_property
    def known(self) -> Constraints:
        return self.old.known()

    def is_at_least(self, size: Dim | None, least: int) -> bool:
        return size is not None and self.known.decide(size >= least) is True

    def is_read_once(self, name: str) -> bool:
        """Whether a tensor of this graph is needed no more when its reader stops reading it. It may err toward no."""
        is_own = name in self.producers or name in self.constants
        return is_own and sum([self.old.readers.get(old, 0) for old in self._stands_for.get(name, [name])]) <= 1

    def sole_producer(self, name: str, *ops: str) -> TypedNode | None:
        """The node, if it is one of these and goes when the tensor's reader bypasses it."""
        node = self.producers.get(name)
        is_wanted = node and node.op in ops and not node.must_run and not any(node.outputs[1:])
        return node if is_wanted and self.is_read_once(name) else None

    @property
    def opset(self) -> int:
        return self.source.opsets.get("", 0)

    def standard(self, op_type: str, /, **attributes: object) -> Operation:
        """An operator as the model's own opset has it."""
        return Operation.of("", op_type, self.opset, attributes)

    def add(self, operation: Operation, inputs: Iterable[str], fact: AnyFact) -> str:
        """A new node, and the name of its one output."""
        return self.add_with_outputs(operation, inputs, [fact])[0]

    def add_with_outputs(self, operation: Operation, inputs: Iterable[str], facts: Iterable[AnyFact]) -> list[str]:
        hint = f"{next(filter(None, self.old_node.outputs), '')}_{operation.op_type}"
        names = [self._define(hint, fact) for fact in facts]
        self._append(TypedNode(operation, tuple(inputs), tuple(names), self.old_node.source))
        return names

    def add_integers(self, numbers: Iterable[int], hint: str) -> str:
        return self.add_constant(np.array(list(numbers), np.int64), hint)

    def add_constant(self, array: Array, hint: str) -> str:
        name = self._define(hint, Fact(dtypes.from_numpy(array.dtype), array.shape))
        self.constants[name] = array
        return name

    def make_constant(self, name: str, data: Weight | Array) -> None:
        """Of an output of the node that the rule is looking at, which then has to give that name as its outcome."""
        self.constants[name] = data
        if (shape := self.shape(name)) is None or not all([type(size) is int for size in shape]):
            self.facts[name] = weight_type(data)

    def remove(self, node: TypedNode) -> None:
        """Take back a node of this graph that nothing is going to read."""
        del self._nodes[node]
        for name in filter(None, node.outputs):
            del self.facts[name], self.producers[name]

    def rename(self, node: TypedNode, outputs: Sequence[str]) -> TypedNode:
        """The node that the rule is looking at, with other names for its outputs. No other node may define them."""
        for was, name, new in zip(self.old_node.outputs, node.outputs, outputs):
            if name != new:
                self.facts[new], self._names[was] = self.facts.pop(name), new
                del self.producers[name]
        return attrs.evolve(node, outputs=tuple(outputs))

    def splice(self, body: TypedGraph, arguments: Mapping[str, str] | None = None) -> list[str]:
        """Copy a function's body with these inputs, or else a branch, into this graph. Gives its outputs."""
        around = self._names
        self._names = self._captured(body) if arguments is None else dict(arguments)
        outputs = self._copy(body if body.completes else element_types_only(body))
        self._names = around
        return outputs

    def body(self, node: TypedNode, key: str) -> TypedGraph:
        """Without types if the solver never entered it."""
        return node.bodies.get(key) or untyped(node.attributes[key])

    def new_name(self, old: str) -> str:
        return self._names.get(old, old)

    # The sweep

    def finish(self, captured: dict[str, str]) -> TypedGraph:
        old, self._names = self.old, captured
        self.facts.update({new: old.facts[name] for name, new in captured.items() if new and name in old.facts})
        for name in old.inputs:
            if name not in old.constants:
                self._carry(name, old)
        outputs = self._copy(old)
        if not self._around:
            outputs = list(map(self._as_output, old.outputs, outputs))
        inputs = [self.new_name(name) for name in old.inputs]
        nodes = tuple(self._nodes)
        captures = captures_of(nodes, outputs, {*inputs, *self.constants}) if self._around else ()
        facts = self.facts
        if self._around:
            own = [*inputs, *self.constants, *captures, *self.producers]
            facts = {name: self.fact(name) for name in own}
            self._around._taken_inside |= self._taken | self._taken_inside
        return attrs.evolve(
            old,
            inputs=tuple(inputs),
            outputs=tuple(outputs),
            captures=captures,
            constants=self.constants,
            nodes=nodes,
            facts=facts,
            is_flat=not any([node.bodies for node in nodes]),
        )

    def _copy(self, graph: TypedGraph) -> list[str]:
        for name, weight in graph.constants.items():
            self.constants[self._carry(name, graph)] = weight
        names, producers, carry = self._names, self.producers, self._carry
        for old in graph.nodes:
            inputs = tuple(map(names.get, old.inputs, old.inputs))
            outputs = tuple([name and carry(name, graph) for name in old.outputs])
            node = old
            if inputs != old.inputs or outputs != old.outputs:
                node = TypedNode(old.operation, inputs, outputs, old.source, old.bodies, old.verdict, old.must_run)
            self.old_node = old
            for name in outputs:
                if name:
                    producers[name] = node
            outcome = self._rule(self, node) if not node.must_run or node.bodies else None
            if outcome is None and not node.operation.graphs:  # most nodes in most passes
                self._nodes[node] = None
            elif outcome is None or isinstance(outcome, TypedNode):
                self._append(outcome or node)
            else:
                for was, name, result in zip(old.outputs, outputs, outcome):
                    if name:
                        self._stand_in(result, name)
                        names[was] = result
                        if result != name:
                            self._stands_for.setdefault(result, [result]).append(was)
        return [names.get(name, name) for name in graph.outputs]

    def _append(self, node: TypedNode) -> None:
        if node.operation.graphs:
            keys = [key for key, attribute in node.attributes.items() if isinstance(attribute, Graph)]
            node = attrs.evolve(node, bodies={key: self._rewritten(self.body(node, key)) for key in keys})
        self._nodes[node] = None
        for name in filter(None, node.outputs):
            self.producers[name] = node

    def _rewritten(self, body: TypedGraph) -> TypedGraph:
        return Editor(self.source, body, self._rule, self).finish(self._captured(body))

    def _captured(self, body: TypedGraph) -> dict[str, str]:
        return {name: self.new_name(name) for name in body.captures}

    def _stand_in(self, result: str, name: str) -> None:
        """What was known of a tensor holds of the one that takes its place."""
        del self.producers[name]
        if result != name:
            fact = self.facts.pop(name)
            if result in self.facts and self.shape(result) is None:
                self.facts[result] = fill(self.facts[result], fact)

    def _as_output(self, name: str, result: str) -> str:
        if result != name and name not in self.producers:
            self.facts[name] = self.old.facts[name]
            copy = Operation.of("", "Identity", self.source.opsets.get("", 1), {})
            self._append(TypedNode(copy, (result,), (name,), self.old.nodes[self.old.producers[name]].source))
        return name

    # Names

    def _carry(self, name: str, graph: TypedGraph) -> str:
        """The new name of a tensor that the graph being copied defines."""
        fact = graph.facts.get(name, NOTHING)
        if graph is self.old and not self._around:
            self.facts[name] = fact
            return name
        self._names[name] = new = self._define(name, fact)
        if new != name:
            self._stands_for[new] = [name]
        return new

    def _define(self, hint: str, fact: AnyFact) -> str:
        name = hint
        while not name or name in self._taken_inside or self._is_visible(name):
            self._suffixes[hint] += 1
            name = f"{hint}_{self._suffixes[hint]}"
        self._taken.add(name)
        self.facts[name] = fact
        return name

    def _is_visible(self, name: str) -> bool:
        return name in self._taken or (self._around is not None and self._around._is_visible(name))


def replaced(node: TypedNode, operation: Operation, inputs: Iterable[str]) -> TypedNode:
    """Another way to compute a node's outputs."""
    return TypedNode(operation, tuple(inputs), node.outputs, node.source)


def with_inputs(node: TypedNode, changes: Mapping[int, str]) -> TypedNode:
    """The same node, with other tensors at these positions."""
    return attrs.evolve(node, inputs=tuple([changes.get(position, name) for position, name in enumerate(node.inputs)]))


def captures_of(nodes: Sequence[TypedNode], outputs: Sequence[str], given: set[str]) -> tuple[str, ...]:
    """What a graph uses from outside, if it has these inputs and constants."""
    own = given.union([""], *[node.outputs for node in nodes])
    read = [*[name for node in nodes for name in node.reads], *outputs]
    return tuple([name for name in dict.fromkeys(read) if name not in own])

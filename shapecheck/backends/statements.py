"""Typed graphs as lines of Python."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

import attrs

from shapecheck.backends.choice import Chooser
from shapecheck.backends.expressions import Expressions, Operands
from shapecheck.backends.names import comment, literal, snake_case, tuple_of
from shapecheck.backends.runtime import TORCH_DTYPES
from shapecheck.graph import Node, dtypes
from shapecheck.kernels import control
from shapecheck.kernels.registry import CONTROL_FLOW
from shapecheck.passes.dispatch import attributes_of, inputs_of, is_own, outputs_of
from shapecheck.passes.for_programs.size_formulas import formula_of
from shapecheck.passes.opsets import FIRST_SCAN_WITHOUT_BATCH
from shapecheck.passes.scope import Scope
from shapecheck.symbolic import symbols_of
from shapecheck.typed.facts import NOTHING, AnyFact, describe, fill, innermost, map_terms
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import read_type

_ON_TORCH = frozenset({0, *map(dtypes.from_numpy, TORCH_DTYPES)})


@attrs.frozen
class Module:
    """What the graphs of one program share."""

    expressions: Expressions
    chooser: Chooser
    has_foreign_types: bool  # which torch cannot compute with
    label: Callable[[AnyFact], str]
    solved_bodies: Mapping[Node, TypedGraph]  # of the loops, with all the types that the solver gave them


def function_body(
    typed: TypedModel, solved: TypedModel, expressions: Expressions, parameters: dict[str, str], *, checked: bool
) -> list[str]:
    """`typed` is what the passes made of the `solved` model. Raises CompileError if a node cannot run.

    When `checked`, each tensor is held against its type as it is made.
    """
    hosts = [node for graph in solved.graph.with_all_inside() if not graph.is_flat for node in graph.nodes]
    bodies = {node.source: node.bodies["body"] for node in hosts if "body" in node.bodies and not node.is_call}
    types = {innermost(fact).dtype for graph in typed.graph.with_all_inside() for fact in graph.facts.values()}
    module = Module(expressions, Chooser(), not types <= _ON_TORCH, cache(_label), bodies)
    operands = Operands(expressions, Scope.of(typed.graph, typed.source), parameters)
    check = expressions.names.fresh("check") if checked else ""
    lines = [*[f"{check} = checker()"] * checked, *_Statements(module, typed.graph, operands, check).function()]
    module.chooser.require_no_refusals()
    return lines


class _Statements:
    """Of one graph. `check` is the variable that its tensors are shown to, if any."""

    def __init__(self, module: Module, graph: TypedGraph, operands: Operands, check: str) -> None:
        self.module, self.graph, self.operands, self.check = module, graph, operands, check
        self.expressions, self.scope, self.tensor = module.expressions, operands.scope, operands.tensor

    def function(self) -> Iterator[str]:
        yield from self.nodes()
        yield f"return {tuple_of(map(self.tensor, self.graph.outputs))}"

    def nodes(self) -> Iterator[str]:
        silent = {node for node in self.graph.nodes if is_own(node, "formula") or self._names_an_output(node)}
        expired = _last_uses(self.graph, silent)
        for index, node in enumerate(self.graph.nodes):
            if node in silent:
                if node.inputs:
                    self.operands.variables[node.outputs[0]] = self.tensor(node.inputs[0])
                continue
            targets = [self.expressions.names.fresh(snake_case(node.op), numbered=True) for _ in outputs_of(node)]
            self.operands.variables.update(zip(node.outputs, targets))
            if not targets:
                continue
            if node.op == "If":
                yield from self._branches(index, node, targets)
            elif (node.operation.domain, node.operation.op_type) in CONTROL_FLOW:
                yield from self._loop(index, node, targets)
            elif choice := self.module.chooser.choose(self.scope, node):
                on_host = self.expressions.backend == "torch" and (choice.kernel.host or self._may_be_foreign(node))
                yield self._assignment(node, ", ".join(targets), self.operands.call(node, choice, on_host=on_host))
            yield from self._checks(node.outputs)
            unnamed = [target for name, target in zip(node.outputs, targets) if not name]
            if spent := [*map(self.tensor, expired[node]), *unnamed]:
                yield f"del {', '.join(spent)}"

    def _names_an_output(self, node: TypedNode) -> bool:
        return node.op == "Identity" and not self.check and node.outputs[0] in self.graph.outputs

    def _checks(self, names: Iterable[str]) -> list[str]:
        return [f"{self.check}({literal(name)}, {self.tensor(name)})" for name in names if name and self.check]

    def _assignment(self, node: TypedNode, targets: str, expression: str) -> str:
        labels = [self.module.label(self.scope.fact(name)) for name in node.outputs]
        note = f"{', '.join(filter(None, labels))}  {node.name}"
        return f"{targets} = {expression}  {comment(note.strip())}".rstrip("# ")

    def _inside(self, index: int, key: str) -> tuple[_Statements, list[str]]:
        """A body's statements, and the line that goes before them."""
        body = self.graph.nodes[index].bodies[key]
        captured = {name: self.operands.variables[name] for name in body.captures if name in self.operands.variables}
        operands = Operands(self.expressions, Scope.of(body, self.scope.source, self.scope), captured)
        check = self.check and self.expressions.names.fresh("check")
        start = [f"{check} = {self.check}.inside({index}, {literal(key)})"] if check else []
        return _Statements(self.module, body, operands, check), start

    def _branches(self, index: int, node: TypedNode, targets: list[str]) -> Iterator[str]:
        known = formula_of(self.scope, node.inputs[0])
        test = self.tensor(node.inputs[0]) if known is None else self.expressions.formula(known.item())
        for header, key in (f"if {test}:", "then_branch"), ("else:", "else_branch"):
            branch, lines = self._inside(index, key)
            lines += branch.nodes()
            outputs = branch.graph.outputs
            lines.append(self._assignment(node, ", ".join(targets), ", ".join(map(branch.tensor, outputs))))
            made = [x for x in dict.fromkeys(outputs) if x in branch.graph.producers and x in branch.operands.variables]
            lines += [f"del {', '.join(map(branch.tensor, made))}"] * bool(made)
            yield from (header, *indented(lines))

    def _loop(self, index: int, node: TypedNode, targets: list[str]) -> Iterator[str]:
        expressions, (body, start) = self.expressions, self._inside(index, "body")
        name = expressions.names.fresh("body", numbered=True)
        parameters = {x: expressions.names.fresh(x) for x in body.graph.inputs if x not in body.graph.constants}
        body.operands.variables |= parameters
        yield f"def {name}({', '.join(parameters.values())}):"
        yield from indented(
            [*start, *body._as_declared() * (node.op == "Loop"), *body._checks(parameters), *body.function()]
        )

        inputs = [*inputs_of(node), *[""] * (2 - len(inputs_of(node)) if node.op == "Loop" else 0)]
        arguments = [name, *map(self.tensor, inputs), *expressions.keywords(attributes_of(self.scope, node))]
        function: Callable[..., object] = control.sequence_map
        if node.op == "SequenceMap":
            arguments.append(f"outputs={len(targets)}")
        else:
            scan = control.batched_scan if _is_batched(node) else control.scan
            function = control.loop if node.op == "Loop" else scan
            states = len(parameters) - node.attributes.get("num_scan_inputs", 2)
            empties = [self._empty(node, position, states) for position in range(states, len(targets))]
            arguments += [f"empties=lambda: {tuple_of(empties)}", *["tensor=self.tensor"] * (node.op == "Loop")]
        yield self._assignment(node, tuple_of(targets), f"{expressions.function(function)}({', '.join(arguments)})")

    def _as_declared(self) -> list[str]:
        """As in ONNX Runtime, a Loop's turn and condition are scalars, or vectors if its body declares them so."""
        read = {*self.graph.outputs[1:], *[name for node in self.graph.nodes for name in node.reads]}
        lines = []
        for position, (name, declared) in enumerate(zip(self.graph.inputs[:2], self.graph.source.proto.input)):
            shape = (1,) if declared.type.tensor_type.shape.dim else ()
            if (shape or position) and (name in read or self.check):
                lines.append(f"{self.tensor(name)} = {self.tensor(name)}.reshape({shape})")
        return lines

    def _empty(self, node: TypedNode, position: int, states: int) -> str:
        """A loop's gathered output when there are no turns. A size that is not known is 0."""
        result, outputs = node.outputs[position], node.bodies["body"].source.proto.output
        item = position + (node.op == "Loop")
        solved = self.module.solved_bodies.get(node.source)
        inferred = solved.facts.get(solved.outputs[item], NOTHING) if solved else NOTHING
        declared = innermost(fill(read_type(outputs[item].type), map_terms(inferred, lambda size: None)))
        shape = list(declared.shape or ())
        if (whole := self.scope.shape(result)) and not _is_batched(node):
            shape, axes = list(whole), node.attributes.get("scan_output_axes")
            del shape[axes[position - states] if axes else 0]
        bound = self.expressions.symbols.keys()
        dims = [self.expressions.formula(x if x is not None and symbols_of(x) <= bound else 0) for x in (0, *shape)]
        dtype = dtypes.to_numpy(self.scope.dtype(result) or declared.dtype or dtypes.FLOAT)
        return f"self.tensor((), {literal(str(dtype))}).reshape({tuple_of(dims)})"

    def _may_be_foreign(self, node: TypedNode) -> bool:
        """On torch, NumPy holds the types that torch cannot compute with."""
        found = {self.scope.dtype(name) for name in (*node.inputs, *node.outputs) if name}
        return not found <= _ON_TORCH or (self.module.has_foreign_types and 0 in found)


def indented(lines: Iterable[str]) -> list[str]:
    return [line and f"    {line}" for line in lines]


def _is_batched(node: TypedNode) -> bool:
    return node.op == "Scan" and (node.operation.version or 0) < FIRST_SCAN_WITHOUT_BATCH


def _label(fact: AnyFact) -> str:
    return "" if fact == NOTHING else describe(fact)


def _last_uses(graph: TypedGraph, silent: set[TypedNode]) -> dict[TypedNode, list[str]]:
    """For each node, the graph's own variables that nothing needs after it."""
    last: dict[str, TypedNode] = {}
    for node in graph.nodes:
        last.update({name: node for name in node.reads if name in last})
        last.update({} if node in silent else dict.fromkeys(filter(None, node.outputs), node))
    results = {*graph.outputs, *[name for node in silent for name in node.inputs]}
    expired: dict[TypedNode, list[str]] = defaultdict(list)
    for name, node in last.items():
        if name not in results:
            expired[node].append(name)
    return expired

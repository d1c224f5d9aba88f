"""From a model and its facts to a block of steps, with functions inlined and what is known already computed."""

from __future__ import annotations

import collections
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto

from shapecheck.backends.errors import CompileError
from shapecheck.backends.ir import Block, Step, Value, is_bound, numpy_dtype, tidy
from shapecheck.backends.names import is_keyword_name
from shapecheck.backends.simplify import identity_of, simplified
from shapecheck.graph import Graph, Model, Node, Operation, dtypes
from shapecheck.kernels import reference
from shapecheck.kernels.registry import CONTROL_FLOW, Kernel, find, without_absent_tail
from shapecheck.typed.facts import AnyFact, Fact, describe, innermost
from shapecheck.typed.type_protos import read_type

Scope = MutableMapping[str, Value]
Facts = Callable[[str], AnyFact]

_REFERENCE = Kernel(reference.run_reference, host=True, foldable=False)
_TYPE_ATTRIBUTES = {"Cast": "to", "BitCast": "to", "QuantizeLinear": "output_dtype", "EyeLike": "dtype"}


def lower(model: Model, facts: Facts, inputs: Sequence[str], *, optimize: bool = True) -> Block:
    """`facts` describes the main graph's tensors. Without `optimize`, every node keeps a step of its own."""
    lowering = _Lowering(model, optimize)
    block = Block([_value(name, facts(name)) for name in inputs])
    block.outputs = lowering.graph(model.graph, dict(zip(inputs, block.inputs)), _Target(block), facts)
    if optimize:
        tidy(block)
    live = {step.node for step in block.walk() if step.kernel is None}
    refused = {
        op: nodes for op, all_nodes in lowering.refused.items() if (nodes := [n for n in all_nodes if n in live])
    }
    if refused:
        lines = (
            f"{op} at {nodes[0]!r}{f' and {len(nodes) - 1} more' if nodes[1:] else ''}" for op, nodes in refused.items()
        )
        raise CompileError(f"the model has operators that cannot run: {'; '.join(lines)}")
    return block


def _value(name: str, fact: AnyFact) -> Value:
    value = Value(
        name, numpy_dtype(innermost(fact).dtype), label=describe(fact) if fact != Fact(innermost(fact).dtype) else ""
    )
    if isinstance(fact, Fact):
        value.shape = fact.shape
    return value


def _known(value: Value, fact: AnyFact) -> Value | None:
    """The tensor as a constant or as formulas, if the solver knows each of its integers."""
    if not isinstance(fact, Fact) or fact.dtype not in (dtypes.INT64, dtypes.INT32, dtypes.BOOL):
        return None
    sizes: Any = fact.shape
    if not isinstance(fact.value, tuple) or sizes is None or not all(type(size) is int for size in sizes):
        return None
    if all(isinstance(element, int) for element in fact.value):
        return Value.of(np.array(fact.value, value.dtype).reshape(sizes), value.name)
    if not all(map(is_bound, fact.value)):
        return None
    formula = np.empty(len(fact.value), object)
    formula[:] = fact.value
    return Value(value.name, value.dtype, value.shape, value.label, formula=formula.reshape(sizes))


def _declared_types(graph: Graph) -> Facts:
    """Of a subgraph, whose facts the solver does not keep, only the declared element types are trusted."""
    types = {info.name: info.type for info in (*graph.proto.value_info, *graph.proto.input, *graph.proto.output)}
    return lambda name: Fact(innermost(read_type(types[name])).dtype) if name in types else Fact()


class _Target:
    """The block being filled, and the results that are in it already."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.seen: dict[Hashable, list[Value]] = {}


class _Lowering:
    def __init__(self, model: Model, optimize: bool) -> None:
        self.model, self.optimize = model, optimize
        self.refused: dict[str, list[str]] = collections.defaultdict(list)
        self._attributes: dict[Operation, dict[str, Any]] = {}

    def graph(self, graph: Graph, scope: Scope, target: _Target, facts: Facts) -> list[Value]:
        """Add the graph's steps to the target, and return its outputs."""
        own = scope.maps[0] if isinstance(scope, collections.ChainMap) else scope
        for name, weight in graph.initializers.items():
            if name not in own:
                scope[name] = Value.of(self.model.array(weight), name)
        for node in graph.nodes:
            outputs = [_value(name, facts(name) if name else Fact()) for name in node.outputs]
            while outputs and not outputs[-1].name and node.operation.op_type not in ("Split", "Loop", "Scan", "If"):
                outputs.pop()
            for value in outputs:
                value.is_reported = graph is self.model.graph and bool(value.name)
            if outputs:
                scope.update(zip(node.outputs, self._node(node, outputs, scope, target, facts)))
        return [scope[name] for name in graph.outputs]

    def _node(self, node: Node, outputs: list[Value], scope: Scope, target: _Target, facts: Facts) -> list[Value]:
        if self.optimize and all(known := [v.name and _known(v, facts(v.name)) for v in outputs]):
            return known  # type: ignore[return-value]
        operation = node.operation
        inputs = without_absent_tail([scope.get(name) if name else None for name in node.inputs])
        if body := self.model.function_body(operation):
            given = {name: value for name, value in zip(body.inputs, inputs) if value}
            return self._inlined(self.graph(body, given, target, lambda name: Fact()), outputs, node, target)
        step = Step(operation.qualified_name, None, inputs, outputs, dict(self._read(operation)), node=node.name)
        if (operation.domain, operation.op_type) not in CONTROL_FLOW:
            self._choose_kernel(step, node)
        elif step.op == "If" and self.optimize and inputs[0].constant is not None:
            branch = operation.attributes["then_branch" if inputs[0].constant.item() else "else_branch"]
            results = self.graph(branch, collections.ChainMap({}, scope), target, _declared_types(branch))
            return self._inlined(results, outputs, node, target)
        else:
            graphs = {name: graph for name, graph in operation.attributes.items() if isinstance(graph, Graph)}
            step.blocks = {name: self._block(graph, scope) for name, graph in graphs.items()}
            if step.op == "Scan" and (operation.version or 0) < 9:
                step.op = "BatchedScan"
        return self._add(step, target)

    def _inlined(self, results: list[Value], outputs: list[Value], node: Node, target: _Target) -> list[Value]:
        """The results of a body that took a node's place, with what is known of the node's outputs."""
        if not self.optimize:
            copies = (
                Step("Identity", find("", "Identity", 1), [r], [o], node=node.name) for r, o in zip(results, outputs)
            )
            return [self._add(step, target)[0] for step in copies]
        for result, output in zip(results, outputs):
            if result.shape is None and result.producer in target.block.steps[-len(results) :]:
                result.dtype, result.shape, result.label = output.dtype, output.shape, output.label
        return results

    def _block(self, graph: Graph, outer: Scope) -> Block:
        facts = _declared_types(graph)
        names = [name for name in graph.inputs if name not in graph.initializers]
        block = Block([_value(name, facts(name)) for name in names])
        scope = collections.ChainMap(dict(zip(names, block.inputs)), outer)
        block.outputs = self.graph(graph, scope, _Target(block), facts)
        block.declared = [_value(info.name, read_type(info.type, lambda label: None)) for info in graph.proto.output]
        return block

    def _add(self, step: Step, target: _Target) -> list[Value]:
        if step.op in _TYPE_ATTRIBUTES and step.outputs[0].dtype is None:
            step.outputs[0].dtype = numpy_dtype(step.attributes.get(_TYPE_ATTRIBUTES[step.op]))
        if self.optimize:
            if (results := simplified(step)) is not None:
                return results
            if (key := identity_of(step)) and target.seen.setdefault(key, step.outputs) is not step.outputs:
                return target.seen[key]
        for value in step.outputs:
            value.producer = step
        target.block.steps.append(step)
        return step.outputs

    def _read(self, operation: Operation) -> Mapping[str, Any]:
        """The attributes as kernels take them."""
        if operation not in self._attributes:
            self._attributes[operation] = {
                name: self.model.array(given) if isinstance(given, TensorProto | SparseTensorProto) else given
                for name, given in operation.attributes.items()
                if not isinstance(given, Graph) and (operation.op_type, name) != ("Optional", "type")
            }
        return self._attributes[operation]

    def _choose_kernel(self, step: Step, node: Node) -> None:
        operation = node.operation
        if kernel := find(operation.domain, operation.op_type, operation.version or 1):
            if "result_type" in kernel.parameters and step.outputs[0].dtype is not None:
                step.attributes["result_type"] = step.outputs[0].dtype.name
            odd = [name for name in step.attributes if not is_keyword_name(name)]
            reason = (
                f"an attribute {odd[0]!r}" if odd else kernel.refusal(step.inputs, step.attributes, len(step.outputs))
            )
            if reason:
                self.refused[f"{step.op!r} ({reason})"].append(step.node)
            else:
                step.kernel = kernel
        elif not operation.captures and (alone := self._for_reference(node, len(step.outputs))):
            step.kernel, step.attributes = _REFERENCE, {}
            step.op = f"reference.{operation.op_type}"
            step.inputs.insert(0, Value.of(np.frombuffer(alone, np.uint8), "node"))
        else:
            self.refused[repr(step.op)].append(step.node)

    def _for_reference(self, node: Node, outputs: int) -> bytes | None:
        operation = node.operation
        if not reference.has_reference(operation.domain, operation.op_type):
            return None
        arrays = {name: given for name, given in self._read(operation).items() if isinstance(given, np.ndarray)}
        opsets = {"": 1, **self.model.opsets, operation.domain: operation.version or 1}
        alone = reference.single_node_model(node.proto, arrays, outputs, opsets)
        return alone if reference.can_run(alone) else None

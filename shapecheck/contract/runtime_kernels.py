"""The nodes for which the installed ONNX Runtime has no kernel.

Its list of kernels does not tell, since it also expands an operator into others and computes float16 as float32. So
each distinct node is loaded alone, with its element types and no shapes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from onnx import NodeProto, ValueInfoProto, helper

from shapecheck.graph import Node, Operation, dtypes
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import AnyFact, Fact, innermost, schema_type
from shapecheck.typed.graphs import TypedGraph, TypedNode, Verdict
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import without_shapes, write_type

_IR_VERSION = 10
_Types = Sequence[AnyFact | None]  # None for an input or output that is left out


class _Runtime:
    def __init__(self, opsets: dict[str, int]) -> None:
        import onnxruntime
        from onnxruntime.capi import onnxruntime_pybind11_state as state

        self._ort, self._missing_kernel, self._opsets = onnxruntime, state.NotImplemented, opsets
        self.name = f"ONNX Runtime {onnxruntime.__version__}"
        with_kernels = {kernel.provider for kernel in state.get_all_opkernel_def()}
        self._providers = [name for name in onnxruntime.get_available_providers() if name in with_kernels]
        self._operators = {(schema.domain, schema.name) for schema in state.get_all_operator_schema()}

    def _load(self, nodes: list[NodeProto], inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> None:
        opsets = [helper.make_opsetid(*item) for item in self._opsets.items()]
        graph = helper.make_graph(nodes, "probe", inputs, outputs)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        options = self._ort.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        self._ort.InferenceSession(model.SerializeToString(), options, self._providers, enable_fallback=False)

    def takes_opsets(self) -> bool:
        passed_on = [_declared("x", Fact(dtypes.FLOAT))]
        try:
            self._load([], passed_on, passed_on)
        except Exception:
            return False
        return True

    def has_kernel(self, operation: Operation, inputs: _Types, outputs: _Types) -> bool:
        if (operation.domain, operation.op_type) not in self._operators:
            return False
        if not all([innermost(fact).dtype for fact in inputs if fact is not None]):
            return True
        fed = [_declared(f"x{position}", fact) for position, fact in enumerate(inputs)]
        made = [_declared(f"y{position}", fact) for position, fact in enumerate(outputs)]
        node = helper.make_node(
            operation.op_type, [x.name for x in fed], [y.name for y in made], domain=operation.domain
        )
        node.attribute.extend(operation.proto.attribute)
        try:
            self._load([node], [x for x in fed if x.name], [y for y in made if y.name])
        except Exception as error:  # any other may come of the node's being alone, without its constants
            return not isinstance(error, self._missing_kernel)
        return True


def _declared(name: str, fact: AnyFact | None) -> ValueInfoProto:
    declared = ValueInfoProto(name="" if fact is None else name)
    if fact is not None and innermost(fact).dtype:
        write_type(fact, declared.type, str)
    return declared


def _leaves(graph: TypedGraph, holders: tuple[Node, ...] = ()) -> Iterator[tuple[Place, TypedNode, TypedGraph]]:
    """The nodes that need a kernel, also in a body that never runs."""
    for node in graph.nodes:
        for body in node.bodies.values():
            yield from _leaves(body, (*holders, node.source))
        if not (node.bodies or node.operation.graphs or node.verdict is Verdict.FAILED or node.op == "Constant"):
            yield Place((*holders, node.source)), node, graph


def missing_kernels(typed: TypedModel) -> Iterator[Diagnostic]:
    """An error at the first node of each kind that has none; nothing if ONNX Runtime is not installed."""
    if not find_spec("onnxruntime"):
        return
    opsets = {opset.domain: opset.version for opset in typed.source.file.proto.opset_import}
    runtime = _Runtime(opsets)
    if not runtime.takes_opsets():
        listed = ", ".join([f"{domain or 'ai.onnx'} {version}" for domain, version in opsets.items()])
        yield Diagnostic(codes.RUNTIME_REFUSES, f"{runtime.name} does not take the model's opsets: {listed}")
        return
    tried, messages = set[object](), set[str]()
    for place, node, graph in _leaves(typed.graph):
        inputs, outputs = (
            tuple([without_shapes(graph.facts.get(name, Fact())) if name else None for name in names])
            for names in (node.inputs, node.outputs)
        )
        if (key := (node.operation, inputs, outputs)) not in tried:
            tried.add(key)
            given = ", ".join([_spelt(fact) for fact in inputs if fact is not None])
            message = f"{runtime.name} has no kernel for {node.op}({given}) in opset {node.operation.version}"
            if message not in messages and not runtime.has_kernel(*key):
                messages.add(message)
                yield Diagnostic(codes.RUNTIME_REFUSES, message, place)


def _spelt(fact: AnyFact) -> str:
    return dtypes.name(fact.dtype) if isinstance(fact, Fact) else schema_type(fact) or "?"

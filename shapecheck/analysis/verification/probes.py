"""A copy of a model that logs the tensors inside its bodies, which ONNX Runtime cannot otherwise show.

Calls are inlined. A branch gives its log as one more output, and a repeated body as one more scan output. A log has no
element types: those are declared, so that ONNX Runtime refuses to load a false one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count

import attrs
import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from shapecheck.analysis.verification.logs import BranchEntry, Plan, SequenceEntry, SilentEntry, TensorEntry, TurnsEntry
from shapecheck.contract.observations import is_discrete
from shapecheck.graph import dtypes
from shapecheck.graph.operations import canonical_domain, text
from shapecheck.typed.facts import MAX_RANK, AnyFact, Fact, SequenceFact
from shapecheck.typed.graphs import CALLED, Path, TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import without_shapes, write_type

LOG = "shapecheck::log"
INNER_TURNS = 128  # that a loop inside a loop has room for, as have the items of a sequence there
_MAX_WIDTH = 2**20  # of a turn's row
_SPARE = 16  # room in a row for a rank that is not the inferred one
_SLICE_TAKES_INPUTS = 10  # since this opset

Rename = Callable[[str], str]


@attrs.define
class _Draft:
    """The nodes of one graph. `parts` make up its log, which is up to `width` long if the types are right."""

    proto: GraphProto
    nodes: list[NodeProto] = attrs.Factory(list)
    parts: list[str] = attrs.Factory(list)
    plan: Plan = attrs.Factory(list)
    width: int = 0


class Probes:
    """`proto` lacks the output LOG, which `plan` reads. Of the `typed_tensors`, the first `declared` are declared."""

    def __init__(self, typed: TypedModel, declared: int | None = None) -> None:
        self._declared, self._numbers = declared, count()
        self._listed = {(tensor.path, tensor.name): name for name, tensor in typed.inner.items()}
        self.typed_tensors: list[str] = []
        self.proto = ModelProto()
        self.proto.CopyFrom(typed.source.file.proto)
        self._opset = _import_for_calls(self.proto, typed)
        draft = self._probed(typed.graph, self.proto.graph, (), lambda name: name)
        draft.nodes.append(helper.make_node("Concat", [self._constant(draft, []), *draft.parts], [LOG], axis=0))
        _finish(draft)
        self.plan = draft.plan

    def _name(self) -> str:
        return f"shapecheck::{next(self._numbers)}"

    def _add(self, draft: _Draft, op_type: str, *inputs: str, **attributes: object) -> str:
        name = self._name()
        draft.nodes.append(helper.make_node(op_type, inputs, [name], None, None, None, None, **attributes))
        return name

    def _constant(self, draft: _Draft, numbers: list[int]) -> str:
        return self._add(draft, "Constant", value=numpy_helper.from_array(np.array(numbers, np.int64)))

    def _flat(self, draft: _Draft, name: str) -> str:
        return self._add(draft, "Reshape", name, self._constant(draft, [-1]))

    def _log(self, draft: _Draft, piece: str, width: int) -> None:
        draft.parts += [self._add(draft, "Shape", piece), piece]
        draft.width += 1 + width

    def _row(self, draft: _Draft, parts: list[str], width: int) -> ValueInfoProto:
        """Every turn has to give the same shape."""
        padded = self._add(draft, "Concat", *parts, self._constant(draft, [0] * width), axis=0)
        if self._opset < _SLICE_TAKES_INPUTS:
            return _vector(self._add(draft, "Slice", padded, starts=[0], ends=[width]), width)
        return _vector(self._add(draft, "Slice", padded, *[self._constant(draft, [x]) for x in (0, width)]), width)

    def _probed(self, graph: TypedGraph, proto: GraphProto, path: Path, rename: Rename) -> _Draft:
        """`proto` is a copy of the graph's, in which the tensors have been renamed."""
        proto.ClearField("value_info")  # a false declaration would stop the run
        draft = _Draft(proto)
        self._fill(draft, graph, proto, path, rename)
        return draft

    def _fill(self, draft: _Draft, graph: TypedGraph, proto: GraphProto, path: Path, rename: Rename) -> None:
        if path and graph.completes and not path[-1][0].is_call:
            for name in graph.inputs:
                self._show(draft, graph, path, name, rename(name))
        for node in graph.nodes:
            copy = NodeProto()
            copy.CopyFrom(proto.node[node.source.position])
            if node.is_call:
                self._inline(draft, node, copy, path)
            elif node.operation.qualified_name == "If" and len(node.bodies) == 2:
                self._branches(draft, node, copy, path, rename)
            elif node.operation.qualified_name in ("Loop", "Scan", "SequenceMap") and node.bodies:
                self._turns(draft, node, copy, path, rename)
            else:
                draft.nodes.append(copy)
            for name in node.outputs:
                if self._show(draft, graph, path, name, rename(name)):
                    self._declare(draft.proto, rename(name), graph.facts[name], self._listed[path, name])

    def _show(self, draft: _Draft, graph: TypedGraph, path: Path, own: str, name: str) -> bool:
        """Whether the tensor is logged. `name` is what the copy calls it."""
        if (listed := self._listed.get((path, own))) is None:
            return False
        match graph.facts[own]:
            case Fact(dtype, _, value) as fact if dtype:
                self._log(draft, self._add(draft, "Shape", name), _rank(fact))
                if has_elements := bool(value) and is_discrete(dtype):
                    elements = self._flat(draft, self._add(draft, "Cast", name, to=dtypes.INT64))
                    self._log(draft, elements, len(value or ()))
                draft.plan.append(TensorEntry(listed, dtype, has_elements))
            case SequenceFact(Fact(dtype) as item) if dtype:
                width = 1 + _rank(item) + _SPARE
                self._log(draft, self._flat(draft, self._item_shapes(draft, name, width)), INNER_TURNS * width)
                draft.plan.append(SequenceEntry(listed, dtype, width))
            case _:
                draft.plan.append(SilentEntry(listed))
                return False
        return True

    def _item_shapes(self, draft: _Draft, sequence: str, width: int) -> str:
        turn, going_on = (helper.make_tensor_value_info(self._name(), x, []) for x in (dtypes.INT64, dtypes.BOOL))
        body = _Draft(GraphProto(name="items", input=[turn, going_on]))
        self._log(body, self._add(body, "Shape", self._add(body, "SequenceAt", sequence, turn.name)), 0)
        still = helper.make_tensor_value_info(self._add(body, "Identity", going_on.name), dtypes.BOOL, [])
        body.proto.output.extend([still, self._row(body, body.parts, width)])
        _finish(body)
        return self._add(draft, "Loop", self._add(draft, "SequenceLength", sequence), "", body=body.proto)

    def _declare(self, proto: GraphProto, name: str, fact: AnyFact, listed: str) -> None:
        self.typed_tensors.append(listed)
        if self._declared is None or len(self.typed_tensors) <= self._declared:
            for value in [value for value in proto.output if value.name == name] or [proto.value_info.add(name=name)]:
                write_type(without_shapes(fact), value.type, str)

    def _inline(self, draft: _Draft, node: TypedNode, call: NodeProto, path: Path) -> None:
        body, prefix, proto = node.bodies[CALLED], self._name(), GraphProto()
        passed = dict.fromkeys(body.inputs, "") | dict(zip(body.inputs, call.input))

        def rename(name: str) -> str:
            return passed.get(name, name and f"{prefix}/{text(name)}")

        proto.CopyFrom(body.source.proto)
        _rename(proto, rename)
        for inner in proto.node:
            inner.name = f"{prefix}/{text(inner.name)}" if inner.name else ""
        self._fill(draft, body, proto, (*path, (node, CALLED)), rename)
        results = [(rename(formal), name) for formal, name in zip(body.outputs, call.output) if name]
        draft.nodes += [helper.make_node("Identity", [result], [name]) for result, name in results]

    def _branches(self, draft: _Draft, node: TypedNode, copy: NodeProto, path: Path, rename: Rename) -> None:
        branches = []
        for number, (key, body) in enumerate(node.bodies.items()):
            branches.append(inner := self._probed(body, _subgraph(copy, key), (*path, (node, key)), rename))
            log = self._add(inner, "Concat", self._constant(inner, [number]), *inner.parts, axis=0)
            # ONNX Runtime allocates an output whose length it thinks it knows, perhaps from a false declaration.
            log = self._add(inner, "Reshape", log, self._add(inner, "Neg", self._constant(inner, [1])))
            inner.proto.output.append(_vector(log, None))
            _finish(inner)
        copy.output.append(self._name())
        draft.nodes.append(copy)
        self._log(draft, copy.output[-1], 1 + max([branch.width for branch in branches]))
        draft.plan.append(BranchEntry(tuple([branch.plan for branch in branches])))

    def _turns(self, draft: _Draft, node: TypedNode, copy: NodeProto, path: Path, rename: Rename) -> None:
        inner = self._probed(node.bodies["body"], _subgraph(copy, "body"), (*path, (node, "body")), rename)
        width = min(inner.width + _SPARE, _MAX_WIDTH)
        inner.proto.output.append(self._row(inner, [self._constant(inner, [1]), *inner.parts], width))
        _finish(inner)
        for attribute in copy.attribute:
            if attribute.name in ("scan_output_axes", "scan_output_directions") and attribute.ints:
                attribute.ints.append(0)
        copy.output.append(rows := self._name())
        draft.nodes.append(copy)
        if node.operation.op_type == "SequenceMap":  # an empty sequence cannot be joined
            rows = self._add(draft, "SequenceInsert", rows, self._constant(draft, []))
            rows = self._add(draft, "ConcatFromSequence", rows, axis=0)
        self._log(draft, self._flat(draft, rows), INNER_TURNS * width)
        draft.plan.append(TurnsEntry(inner.plan, width))


def _rank(fact: Fact) -> int:
    return MAX_RANK if fact.shape is None else len(fact.shape)


def _vector(name: str, length: int | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, dtypes.INT64, [length])


def _subgraph(node: NodeProto, key: str) -> GraphProto:
    graph: GraphProto = next(attribute.g for attribute in node.attribute if attribute.name == key)
    return graph


def _finish(draft: _Draft) -> None:
    draft.proto.ClearField("node")
    draft.proto.node.extend(draft.nodes)


def _graphs_in(proto: GraphProto) -> Iterator[GraphProto]:
    yield proto
    for attribute in [attribute for node in proto.node for attribute in node.attribute if attribute.HasField("g")]:
        yield from _graphs_in(attribute.g)


def _rename(proto: GraphProto, rename: Rename) -> None:
    for graph in _graphs_in(proto):
        sparse = [tensor.values for tensor in graph.sparse_initializer]
        for named in [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse]:
            named.name = rename(named.name)
        for node in graph.node:
            node.input[:], node.output[:] = list(map(rename, node.input)), list(map(rename, node.output))


def _import_for_calls(proto: ModelProto, typed: TypedModel) -> int:
    """Inlined nodes need their function's domains, and probes the standard one. Gives the version of that."""
    versions = dict(typed.source.opsets)
    imports = [entry for function in proto.functions for entry in function.opset_import]
    for entry in (*imports, helper.make_opsetid("", 18)):
        if (domain := canonical_domain(entry.domain)) not in versions:
            versions[domain] = entry.version
            proto.opset_import.append(entry)
    return versions[""]

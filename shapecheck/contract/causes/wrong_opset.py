"""Errors whose cause is the opset's number: nodes that were written for another one."""

from __future__ import annotations

from collections.abc import Iterable

import attrs
import onnx

from shapecheck.contract.causes.echoes import as_one
from shapecheck.graph import Model, Node
from shapecheck.solver.rule_exits import Mismatch
from shapecheck.solver.signatures import LATEST_OPSETS, find_signature
from shapecheck.solver.solving import solve
from shapecheck.solver.tensors import Tensor
from shapecheck.symbolic import to_text
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import NOTHING, type_only
from shapecheck.typed.given import Given
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import write_type

_NODE_STAGES = (codes.Stage.LOAD, codes.Stage.RUN)
_OF_SIZES = (codes.UNMET_REQUIREMENT, codes.CONTRADICTORY_REQUIREMENTS)
_MAX_TRIED = 8  # unlike nodes, each of which is solved under every definition of its operator


def blame_opsets(typed: TypedModel) -> list[Diagnostic]:
    """The diagnostics, with one in place of all the errors that another opset would end."""
    diagnostics = list(typed.diagnostics)
    for domain in LATEST_OPSETS:
        if imported := typed.source.opsets.get(domain):
            diagnostics = _blame(typed, diagnostics, _Opsets(domain), imported)
    return diagnostics


class _Opsets:
    """The versions of one domain whose schemas a node fits. Like nodes are tried once."""

    def __init__(self, domain: str) -> None:
        self.domain = domain
        self._known: dict[object, frozenset[int]] = {}
        self._tried: dict[object, frozenset[int]] = {}

    def fitting(self, node: Node, graph: TypedGraph | None) -> frozenset[int]:
        facts = [(graph.facts.get(name, NOTHING) if graph else NOTHING) if name else None for name in node.inputs]
        key = node.operation, len(node.outputs), *[getattr(fact, "dtype", fact) for fact in facts]
        if key not in self._known:
            fitting = []
            for version in range(1, LATEST_OPSETS[self.domain] + 1):
                signature = find_signature(self.domain, node.operation.op_type, version)
                if signature and not signature.schema.deprecated:
                    inputs = [None if fact is None else Tensor("", fact) for fact in facts]
                    try:
                        signature.check_attributes(node.operation)
                        signature.check_types(inputs, [Tensor(name, NOTHING) for name in node.outputs])
                    except Mismatch:
                        continue
                    fitting.append(version)
            self._known[key] = frozenset(fitting)
        return self._known[key]

    def running(self, node: Node, graph: TypedGraph | None, imported: int, stage: codes.Stage) -> frozenset[int]:
        """Of the fitting versions, those in which it is sound by itself, if it is not in the imported one.

        A schema does not say all: from opset 18, Split needs one of two things that are each optional.
        """
        if graph is None or node.operation.graphs:
            return frozenset()
        # A fault at load is the same whatever the types, which are lost after the first one.
        operands = [
            type_only(graph.facts.get(x, NOTHING)) if stage is codes.Stage.RUN else x == "" for x in node.inputs
        ]
        key, fitting = (node.operation, len(node.outputs), *operands), self.fitting(node, graph)
        if key not in self._tried and len(self._tried) < _MAX_TRIED:
            signatures = {version: find_signature(self.domain, node.operation.op_type, version) for version in fitting}
            since = {version: found.schema.since_version for version, found in signatures.items() if found}
            definitions = set(since.values())
            is_suspect = len(definitions) > 1 and not _is_sound_alone(node, graph, imported)
            sound = {version for version in definitions if is_suspect and _is_sound_alone(node, graph, version)}
            self._tried[key] = frozenset([version for version in since if since[version] in sound])
        return self._tried.get(key, frozenset())


def _is_sound_alone(node: Node, graph: TypedGraph, version: int) -> bool:
    """As the only node of a model, with inputs of the types that it has."""
    opset = onnx.OperatorSetIdProto(domain=node.operation.domain, version=version)
    proto = onnx.ModelProto(ir_version=10, opset_import=[opset], graph=onnx.GraphProto(name="alone", node=[node.proto]))
    for name in dict.fromkeys(filter(None, node.inputs)):
        write_type(graph.facts.get(name, NOTHING), proto.graph.input.add(name=name).type, to_text)
    found = solve(Model(proto), Given()).diagnostics
    return not any([x.place and (x.severity == "error" or x.code == codes.UNKNOWN_OPERATOR) for x in found])


def _blame(typed: TypedModel, diagnostics: list[Diagnostic], opsets: _Opsets, imported: int) -> list[Diagnostic]:
    def elsewhere(place: Place, stage: codes.Stage) -> frozenset[int]:
        operation = place.node.operation
        is_ours = operation.domain == opsets.domain and operation.version == imported
        fitting = opsets.fitting(place.node, typed.graph_at(place)) if is_ours else frozenset()
        if imported in fitting:
            return opsets.running(place.node, typed.graph_at(place), imported, stage)
        return fitting

    errors = [found for found in diagnostics if found.code.stage in _NODE_STAGES and found.code not in _OF_SIZES]
    suspects = [(x, elsewhere(x.place, x.code.stage)) for x in errors if x.place and x.severity == "error"]
    # A lowered number is the usual mistake, and a node with a fault of its own may happen to fit an early opset.
    later = [(found, fitting) for found, fitting in suspects if max(fitting, default=0) > imported]
    misfits = later or [(found, fitting) for found, fitting in suspects if fitting]
    versions = frozenset.intersection(*[fitting for _, fitting in misfits]) if misfits else frozenset()
    if not versions:
        return diagnostics
    nodes = [node.source for node in typed.graph.nodes if node.operation.domain == opsets.domain]
    versions = versions.intersection(*filter(None, [opsets.fitting(node, typed.graph) for node in nodes]))
    if not versions:
        return diagnostics
    first, *others = [found for found, _ in misfits]
    folded = {id(found) for found in others}
    blamed = _one_error(first, others, opsets.domain, imported, versions)
    return [blamed if found is first else found for found in diagnostics if id(found) not in folded]


def _one_error(
    first: Diagnostic, others: list[Diagnostic], domain: str, version: int, versions: Iterable[int]
) -> Diagnostic:
    low, high = min(versions), max(versions)
    fitting = f"opset {low}" if low == high else f"opsets {low} to {high}"
    fitting = f"opset {low} or later" if low < high == LATEST_OPSETS[domain] else fitting
    imported = f"opset {version}" + f" of {domain}" * bool(domain)
    advice = "if the opset's number was edited, restore it, and convert the model with onnx.version_converter"
    if not others:
        return attrs.evolve(first, notes=(*first.notes, f"the model imports {imported}, but fits {fitting}", advice))
    message = f"the model imports {imported}, but {len(others) + 1:,} nodes are written for {fitting}"
    code = first.code if all([other.code == first.code for other in others]) else codes.MISSING_OPSET
    blamed = as_one(Diagnostic(code, message, first.place, notes=(first.message,)), others, "the others")
    return attrs.evolve(blamed, notes=(*blamed.notes, advice))

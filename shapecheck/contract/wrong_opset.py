"""Errors whose cause is the opset's number: nodes that were written for another one."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from shapecheck.contract.echoes import as_one
from shapecheck.graph import Node
from shapecheck.solver.signals import Mismatch
from shapecheck.solver.signatures import LATEST_OPSETS, find_signature
from shapecheck.solver.tensors import Tensor
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import NOTHING
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import TypedModel

_SCHEMA_ERRORS = (codes.BAD_ARITY, codes.BAD_ATTRIBUTE, codes.DTYPE_MISMATCH, codes.MISSING_OPSET)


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


def _blame(typed: TypedModel, diagnostics: list[Diagnostic], opsets: _Opsets, imported: int) -> list[Diagnostic]:
    def elsewhere(place: Place) -> frozenset[int]:
        operation = place.node.operation
        is_ours = operation.domain == opsets.domain and operation.version == imported
        fitting = opsets.fitting(place.node, typed.graph_at(place)) if is_ours else frozenset()
        return frozenset() if imported in fitting else fitting

    suspects = [
        (found, elsewhere(found.place)) for found in diagnostics if found.place and found.code in _SCHEMA_ERRORS
    ]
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

"""One JSON object a line for each model, as `report.schema.json` describes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import attrs

from shapecheck.graph.operations import text
from shapecheck.report.formats import PASSED, Part, View
from shapecheck.report.formats.outcome import Outcome, matching
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import AnyFact, Fact, SequenceFact
from shapecheck.typed.types import Type

if TYPE_CHECKING:
    from shapecheck.report.report import Report

SCHEMA_VERSION = 1


def render(outcome: Outcome, view: View) -> str:
    return dumps(to_json(outcome, view))


def document(parts: Iterable[Part], view: View) -> Iterator[str]:
    return (part.body for part in parts)


def dumps(content: Any) -> str:
    """One line of ASCII. `#` is escaped because CI runners obey `##[command]` anywhere in a log."""
    return json.dumps(content, default=text).replace("##", r"#\u0023") + "\n"


def to_json(outcome: Outcome, view: View) -> dict[str, Any]:
    report = outcome.report
    return {
        "schema_version": SCHEMA_VERSION,
        "model": outcome.model,
        "ok": outcome.status == PASSED,
        "status": outcome.status,
        "failure": outcome.failure,
        "written": outcome.written,
        "inputs": report.inputs if report else [],
        "outputs": report.outputs if report else [],
        "tensors": _tensors(report, view) if report else {},
        "unresolved": report.unresolved if report else [],
        "requirements": [
            {"condition": r.condition, "node": r.node, "reason": r.reason, "on_inputs": r.on_inputs}
            for r in (report.requirements if report else ())
        ],
        "assumptions": [{"condition": a.condition} for a in (report.assumptions if report else ())],
        "supported": {name: list(limits) for name, limits in report.supported.items()} if report else {},
        "diagnostics": [_diagnostic(d, outcome.level(d) == "repaired") for d in outcome.diagnostics],
    }


def _tensors(report: Report, view: View) -> dict[str, Any]:
    names = [*report.inputs, *report.facts]
    if view.filters:
        names = [*report.inputs, *matching(report.facts, view.filters), *filter(report.facts.get, report.outputs)]
    declared = report.solution.declarations.filled
    known: dict[AnyFact, dict[str, Any]] = {}
    tensors = {}
    for name in names:
        if (fact := report.facts[name]) not in known:
            known[fact] = _type(Type(fact), report)
        tensors[text(name)] = known[fact] | {"declared": True} if name in declared else known[fact]
    return tensors


def _type(found: Type, report: Report) -> dict[str, Any]:
    def size(dim: Any) -> int | str | None:
        return dim if dim is None or isinstance(dim, int) else report.spell(dim)

    fact = found.fact
    if isinstance(fact, Fact):
        return {"dtype": found.dtype, "shape": fact.shape and [size(dim) for dim in fact.shape]}
    container = {"dtype": found.dtype, "shape": None, "kind": found.kind, "element": _type(Type(fact.element), report)}
    return container | {"length": size(fact.length)} if isinstance(fact, SequenceFact) else container


def _diagnostic(diagnostic: Diagnostic, repaired: bool) -> dict[str, Any]:
    place = diagnostic.place
    return {
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "node": diagnostic.node,
        "message": diagnostic.message,
        "path": [node.name for node in place.nodes] if place else [],
        "source": place.node.source if place else None,
        "tensor": diagnostic.tensor,
        "operands": [attrs.asdict(operand) for operand in diagnostic.operands],
        "notes": list(diagnostic.notes),
        "repaired": repaired,
    }

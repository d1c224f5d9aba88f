"""One JSON object a line for each model, as `report.schema.json` describes."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeAlias

import attrs

from shapecheck.contract.size_profiles import size_limits
from shapecheck.graph import dtypes
from shapecheck.graph.operations import text
from shapecheck.report.formats import Part, stored_contract
from shapecheck.report.outcome import REPAIRED, Outcome, matching
from shapecheck.report.view import PASSED, View
from shapecheck.symbolic import Dim
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import AnyFact, Fact, MapFact, SequenceFact
from shapecheck.typed.graphs import Path
from shapecheck.typed.model import TypedModel
from shapecheck.typed.types import Type

SCHEMA_VERSION = 1

Object: TypeAlias = dict[str, object]


def render(outcome: Outcome, view: View) -> str:
    return dumps(to_json(outcome, view))


def document(parts: Iterable[Part[str]], view: View) -> Iterator[str]:
    return (part.body for part in parts)


def dumps(content: Object) -> str:
    """One line of ASCII. `#` is escaped because CI runners obey `##[command]` anywhere in a log."""
    return json.dumps(content, default=text).replace("##", r"#\u0023") + "\n"


def to_json(outcome: Outcome, view: View) -> Object:
    typed = outcome.typed
    return {
        "schema_version": SCHEMA_VERSION,
        "model": outcome.model,
        "ok": outcome.status == PASSED,
        "status": outcome.status,
        "failure": outcome.failure,
        "written": outcome.written,
        "inputs": typed.inputs if typed else [],
        "outputs": typed.outputs if typed else [],
        "tensors": _tensors(typed, view) if typed else {},
        "unresolved": typed.unresolved if typed else [],
        "sizes": _sizes(typed) if typed else {},
        "requirements": [
            {"condition": r.condition, "node": r.node, "reason": r.reason, "on_inputs": r.on_inputs}
            for r in (typed.conditions.requirements if typed else ())
        ],
        "provisos": [
            {"condition": p.condition, "node": p.node, "reason": p.reason, "safe": p.safe} | stored_contract.limits(p)
            for p in (typed.conditions.provisos if typed else ())
        ],
        "unchecked": [{"node": u.node, "reason": u.reason} for u in (typed.conditions.unchecked if typed else ())],
        "assumptions": [{"condition": a.condition} for a in (typed.conditions.assumptions if typed else ())],
        "supported": {name: list(limits) for name, limits in typed.supported.items()} if typed else {},
        "contract": typed and stored_contract.contract_of(typed, lambda fact: _type(Type(fact), typed)),
        "diagnostics": [_diagnostic(d, outcome.level(d) == REPAIRED) for d in outcome.diagnostics],
    }


def _sizes(typed: TypedModel) -> Object:
    return {
        symbol.label: {"min": limits.least, "max": limits.greatest, "step": limits.step, "exact": limits.is_exact}
        for symbol, limits in size_limits(typed).items()
    }


def _tensors(typed: TypedModel, view: View) -> Object:
    @cache
    def described(fact: AnyFact) -> Object:
        return _type(Type(fact), typed)

    @cache
    def steps(path: Path) -> list[Object]:
        return [*steps(path[:-1]), {"node": path[-1][0].name, "graph": path[-1][1]}] if path else []

    main, inner = typed.graph, typed.inner
    names = [*typed.inputs, *main.facts, *inner]
    if view.filters:
        names = [*typed.inputs, *matching(typed, view.filters), *filter(main.facts.get, typed.outputs)]
    tensors: Object = {}
    for name in names:
        if inner and (tensor := inner.get(name)):
            own, graph = tensor.name, tensor.graph
            entry = described(tensor.fact) | {"inside": {"name": own, "path": steps(tensor.path)}}
        else:
            own, graph, entry = name, main, described(main.facts[name])
        tensors[text(name)] = entry | {"declared": True} if own in graph.declared else entry
    return tensors


def _type(found: Type, typed: TypedModel) -> Object:
    def size(dim: Dim | None) -> int | str | None:
        return dim if dim is None or isinstance(dim, int) else typed.graph.spell(dim)

    fact = found.fact
    if isinstance(fact, Fact):
        return {"dtype": found.dtype, "shape": fact.shape and [size(dim) for dim in fact.shape]}
    container: Object = {
        "dtype": found.dtype,
        "shape": None,
        "kind": found.kind,
        "element": _type(Type(fact.element), typed),
    }
    if isinstance(fact, MapFact):
        return container | {"key": dtypes.NAMES.get(fact.key)}
    return container | {"length": size(fact.length)} if isinstance(fact, SequenceFact) else container


def _diagnostic(diagnostic: Diagnostic, repaired: bool) -> Object:
    place = diagnostic.place
    return {
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "node": diagnostic.node,
        "message": diagnostic.message,
        "path": [node.name for node in place.nodes] if place else [],
        "also_at": [[node.name for node in other.nodes] for other in diagnostic.also_at],
        "source": place.node.source if place else None,
        "tensor": diagnostic.tensor,
        "operands": [attrs.asdict(operand) for operand in diagnostic.operands],
        "notes": list(diagnostic.notes),
        "repaired": repaired,
    }

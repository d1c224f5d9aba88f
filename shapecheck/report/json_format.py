"""A report as JSON."""

from __future__ import annotations

from typing import Any

from shapecheck.report.report import Report
from shapecheck.report.types import Type
from shapecheck.solver.facts import Fact

SCHEMA_VERSION = 1


def _type(found: Type, report: Report) -> dict[str, Any]:
    shape = found.fact.shape if isinstance(found.fact, Fact) else None
    dims = shape and [dim if dim is None or isinstance(dim, int) else report.spell(dim) for dim in shape]
    return {"dtype": found.dtype, "shape": dims}


def to_json(report: Report) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "model": report.name,
        "ok": report.ok,
        "tensors": {name: _type(found, report) for name, found in report.types.items()},
        "requirements": [{"condition": r.condition, "node": r.node} for r in report.requirements],
        "assumptions": [{"condition": a.condition} for a in report.assumptions],
        "diagnostics": [
            {"code": d.code, "severity": d.severity, "node": d.node, "message": d.message} for d in report.diagnostics
        ],
    }

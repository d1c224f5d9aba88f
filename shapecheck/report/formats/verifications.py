"""What `verify` has found, as text and as JSON."""

from __future__ import annotations

from collections import Counter

from shapecheck.analysis.verification import Verification
from shapecheck.report.formats.json import SCHEMA_VERSION, Object
from shapecheck.report.view import View
from shapecheck.report.wording.pages import Page, at_sizes, counted
from shapecheck.typed.model import TypedModel, path_text

_SHOWN = 10


def as_json(typed: TypedModel, result: Verification) -> Object:
    return {
        "schema_version": SCHEMA_VERSION,
        "model": typed.name,
        "ok": result.ok,
        "runs": [{"sizes": run.sizes, "problem": run.problem} for run in result.runs],
        "right": len(result.right),
        "unresolved": result.unresolved,
        "wrong": result.wrong,
        "not_reached": result.not_reached,
    }


def as_text(typed: TypedModel, result: Verification, view: View) -> str:
    page = Page(view)
    for run in result.runs:
        where = at_sizes(run.sizes)
        if run.problem:
            page.paragraph("failed", f"{where}: {run.problem}", "error")
        else:
            page.paragraph("ran", where, "label")
    compared = sum(not run.problem for run in result.runs)
    unresolved = {name: str(typed.types[name]) for name in result.unresolved} if compared else {}
    for label, style, tensors in ("wrong", "error", result.wrong), ("unresolved", "warning", unresolved):
        for name, text in list(tensors.items())[:_SHOWN]:
            page.paragraph(label, f" {name}  {text}", style)
        if len(tensors) > _SHOWN:
            page.paragraph(label, f" {len(tensors) - _SHOWN:,} more, which --format json lists", style)
    counts = f"{len(result.right):,} right, {len(result.unresolved):,} unresolved, {len(result.wrong):,} wrong"
    if result.not_reached and compared:
        counts += f", {len(result.not_reached):,} not reached"
        bodies = Counter([path_text(typed.inner[name].path) for name in result.not_reached])
        for body, count in list(bodies.items())[:_SHOWN]:
            page.paragraph("not reached", f" {counted(count, 'tensor')} in {body}", "label")
    summary = f"{counts} in {counted(compared, 'run')}" if compared else "no tensor could be compared"
    if failed := len(result.runs) - compared:
        summary += f"; {counted(failed, 'run')} failed, on the made-up data or for a requirement that was not found"
    page.paragraph("ok:" if result.ok else "failed:", f" {summary}", "ok" if result.ok else "error")
    return str(page)

"""Run a model in ONNX Runtime at several sizes that it accepts, and hold every tensor against its inferred type."""

from __future__ import annotations

import argparse
from collections import Counter
from typing import TYPE_CHECKING

from shapecheck.cli import options, terminal
from shapecheck.report.formats import FAILED, PASSED

if TYPE_CHECKING:
    from shapecheck.analysis.verification import Verification
    from shapecheck.typed.model import TypedModel

_SHOWN = 10


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--runs", type=options.positive, default=4, metavar="N", help="how many sets of sizes to try (default: 4)")
    add("--format", choices=["text", "json"], default="text", metavar="FORMAT", help="text, json")


def execute(arguments: argparse.Namespace) -> int:
    typed = options.checked(arguments)

    from shapecheck.analysis.verification import verify
    from shapecheck.report.formats import json

    with options.naming(arguments.model):
        result = verify(typed, arguments.runs)
    is_json = arguments.format == "json"
    terminal.write(json.dumps(_as_json(typed, result)) if is_json else _as_text(typed, result))
    return PASSED if result.ok else FAILED


def _as_json(typed: TypedModel, result: Verification) -> dict[str, object]:
    from shapecheck.report.formats.json import SCHEMA_VERSION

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


def _as_text(typed: TypedModel, result: Verification) -> str:
    from shapecheck.report.formats.pages import Page, counted
    from shapecheck.typed.model import path_text

    page = Page(terminal.view())
    for run in result.runs:
        where = terminal.at_sizes(run.sizes)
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

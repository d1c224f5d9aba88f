"""Run a model in ONNX Runtime at several sizes that it accepts, and hold every tensor against its inferred type."""

from __future__ import annotations

import argparse

from shapecheck.cli import one_model, options, terminal
from shapecheck.report.view import FAILED, PASSED


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--runs", type=options.positive, default=4, metavar="N", help="how many sets of sizes to try (default: 4)")
    add("--format", choices=["text", "json"], default="text", metavar="FORMAT", help="text, json")


def execute(arguments: argparse.Namespace) -> int:
    typed = one_model.checked(arguments)

    from shapecheck.analysis.verification import verify
    from shapecheck.report.formats import json, verifications

    with one_model.naming(arguments.model):
        result = verify(typed, arguments.runs)
    if arguments.format == "json":
        terminal.write(json.dumps(verifications.as_json(typed, result)))
    else:
        terminal.write(verifications.as_text(typed, result, terminal.view()))
    return PASSED if result.ok else FAILED

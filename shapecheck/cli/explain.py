"""Trace each size of a tensor to its origin, or say what a diagnostic's code means."""

from __future__ import annotations

import argparse
import os

from shapecheck.cli import one_model, options, terminal
from shapecheck.cli.settings import known_code
from shapecheck.errors import UsageError
from shapecheck.report.view import PASSED, flag_words
from shapecheck.report.wording.pages import Page


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL TENSOR [options]\n       %(prog)s [CODE]"
    parser.add_argument("model", nargs="?", metavar="MODEL | CODE", help="with neither, list the codes")
    parser.add_argument("tensor", nargs="?", metavar="TENSOR", help="its own name, or a full one: 'loop > body > sum'")
    options.add_sizes(parser)
    options.add_setup(parser)


def execute(arguments: argparse.Namespace) -> int:
    from shapecheck.report.wording.hints import Commands
    from shapecheck.typed.codes import CODES

    commands = Commands(arguments.model, *options.flag_settings(arguments).flags)
    page = Page(terminal.view())
    if arguments.tensor is not None:
        from shapecheck.analysis.explanation import explain

        def with_shape(name: str, shape: str) -> str:
            return commands.explain(arguments.tensor, *flag_words("--shape", f"{name}={shape}"))

        for line in explain(one_model.checked(arguments, must_run=False), arguments.tensor, with_shape):
            indent = len(line) - len(line.lstrip(" "))
            page.indented(line[indent:], indent, indent + 4)
    elif arguments.model is None:
        for severity in ("error", "warning"):
            rows = [(name, code.summary) for name, code in CODES.items() if code.severity == severity]
            page.section(f"{severity}s", rows, page.column_for(list(CODES)))
    elif arguments.model not in CODES and os.path.splitext(arguments.model)[1]:
        raise UsageError(f"name a tensor too; {commands.listing()} lists them")
    else:
        code = CODES[known_code(arguments.model)]
        page.paragraph(f"{code.severity}[{arguments.model}]", f" {code.summary}", code.severity)
        page.gap()
        page.paragraph("", code.explanation, hang=0)
    terminal.write(str(page))
    return PASSED

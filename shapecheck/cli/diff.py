"""Check that NEW accepts every request that OLD did, with the same output types."""

from __future__ import annotations

import argparse

from shapecheck.cli import one_model, options, terminal
from shapecheck.cli.settings import load_rules
from shapecheck.errors import ShapecheckError

_FORMATS = ("text", "json", "github", "sarif")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help="an ONNX file, or a report stored with --format json")
    add("model", metavar="NEW", help="an ONNX file, whose configuration applies")
    add("--format", choices=_FORMATS, default="text", metavar="FORMAT", help=", ".join(_FORMATS))
    add("--ignore", action="append", metavar="CODE", help="drop the changes with this code")
    add("--strict", action=argparse.BooleanOptionalAction, help="fail on warnings too, such as a raised opset")
    add("--runtime", choices=["onnxruntime"], help="count what this runtime refuses as not accepted")
    options.add_sizes(parser)
    options.add_setup(parser)


def execute(arguments: argparse.Namespace) -> int:
    from shapecheck.report.diff import diff
    from shapecheck.report.formats import diffs

    try:
        settings = one_model.model_settings(arguments)
        load_rules(settings.rules or ())
        found = diff(
            arguments.old,
            arguments.model,
            shapes=settings.shapes,
            dims=settings.dims,
            assume=settings.assume or (),
            values=settings.values,
            runtime=settings.runtime,
        )
        judgement = diffs.judged(found, settings.ignore or (), strict=bool(settings.strict))
    except ShapecheckError as error:  # a log for CI is written all the same
        terminal.complain(str(error))
        judgement = diffs.Judgement(arguments.model, None, str(error), old=arguments.old)
    terminal.write(diffs.render(judgement, arguments.format, terminal.view()))
    return judgement.status

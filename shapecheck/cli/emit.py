"""Write a model as an importable Python package, with its weights. For torch its `Model` is an nn.Module."""

from __future__ import annotations

import argparse

from shapecheck.cli import one_model, options, terminal
from shapecheck.report.view import PASSED
from shapecheck.report.wording.escaping import printable


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="DIR", help="the package's folder: new, empty or emitted before")
    add("--backend", choices=["numpy", "torch"], default="numpy", metavar="NAME", help="numpy (default), torch")


def execute(arguments: argparse.Namespace) -> int:
    typed = one_model.checked(arguments)

    from shapecheck.backends import emit

    terminal.write("".join(f"{printable(str(file))}\n" for file in emit(typed, arguments.backend, arguments.output)))
    return PASSED

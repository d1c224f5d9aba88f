"""Count a model's parameters, multiply-adds and peak activation memory: as formulas, or with --dim as numbers."""

from __future__ import annotations

import argparse

from shapecheck.cli import one_model, options, terminal
from shapecheck.errors import UsageError
from shapecheck.report.view import FAILED, PASSED
from shapecheck.report.wording.amounts import read_bytes


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--memory", metavar="AMOUNT", help="fail unless weights and activations fit in this: 8GiB")
    add("--solve", metavar="SYMBOL", help="with --memory, find the largest size that fits")
    add("--top", type=options.positive, default=5, metavar="N", help="how many nodes to list (default: 5)")
    add("--format", choices=["text", "json"], default="text", metavar="FORMAT", help="text, json")


def execute(arguments: argparse.Namespace) -> int:
    budget = None if arguments.memory is None else read_bytes(arguments.memory)
    if arguments.solve is not None and budget is None:
        raise UsageError("--solve needs --memory")
    settings = one_model.model_settings(arguments)
    if arguments.solve not in arguments.dims:  # the flag overrides a configured size
        settings = settings._replace(dims={k: size for k, size in settings.dims.items() if k != arguments.solve})
    typed = one_model.checked(arguments, settings=settings)

    from shapecheck.analysis.cost import Cost, fitting
    from shapecheck.report.formats import costs, json

    cost, fit = Cost(typed), None
    if budget is not None and arguments.solve is not None:
        fit = fitting.largest_fit(cost, arguments.solve, budget)
    elif budget is not None:
        fit = fitting.Fit(budget, fitting.needed_bytes(cost))
    if arguments.format == "json":
        terminal.write(json.dumps(costs.as_json(cost, arguments.top, fit)))
    else:
        terminal.write(costs.as_text(cost, arguments.top, fit, terminal.view()))
    return PASSED if fit is None or fit.fits else FAILED

"""Count a model's parameters, multiply-adds and peak activation memory: as formulas, or with --dim as numbers."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from shapecheck.cli import one_model, options, terminal
from shapecheck.errors import UsageError
from shapecheck.report.view import FAILED, PASSED
from shapecheck.report.wording.amounts import bytes_text, read_bytes

if TYPE_CHECKING:
    from shapecheck.analysis.cost.fitting import Fit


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
        fit = fitting.Fit(None, fitting.needed_bytes(cost))
    fits = fit is None or (fit.needed <= (budget or 0) and (arguments.solve is None or fit.size is not None))
    if arguments.format == "json":
        answer = fit and {
            "memory": budget,
            "fits": fits,
            "solve": arguments.solve,
            "size": fit.size,
            "needed": fit.needed,
        }
        terminal.write(json.dumps(costs.as_json(cost, arguments.top) | {"fit": answer}))
    else:
        page = costs.as_page(cost, arguments.top, terminal.view())
        if fit and budget is not None:
            page.gap()
            caveat = ", and more for what was not counted" * bool(cost.uncounted)
            answer_text = f" {_answer(fit, arguments.solve, budget)}{caveat}"
            page.paragraph("fits:" if fits else "does not fit:", answer_text, "ok" if fits else "error")
        terminal.write(str(page))
    return PASSED if fits else FAILED


def _answer(fit: Fit, symbol: str | None, budget: int) -> str:
    needs = f"weights and activations take {bytes_text(fit.needed)} of {bytes_text(budget)}"
    if symbol is None:
        return needs
    if fit.size is None and fit.needed <= budget:
        return f"the model accepts no {symbol} at which weights and activations take at most {bytes_text(budget)}"
    if fit.size is None:
        return f"at the smallest {symbol}, {needs}"
    if fit.is_unbounded:
        return f"any {symbol}; {needs}"
    return f"{symbol} = {fit.size}{', the most that the model accepts' * fit.is_largest_accepted}; {needs}"

"""Write a model that takes any batch size, from one that is fixed at one. Each sample gets the result that it had.

The batch is axis 0 of each input, unless --shape names another: --shape x=4,batch,8.
"""

from __future__ import annotations

import argparse

from shapecheck.cli import mending, one_model, terminal
from shapecheck.errors import CannotUnfreeze
from shapecheck.report.view import FAILED


def configure(parser: argparse.ArgumentParser) -> None:
    mending.configure(parser)


def execute(arguments: argparse.Namespace) -> int:
    settings = one_model.model_settings(arguments)
    typed = one_model.checked(arguments, settings=settings._replace(shapes={}))

    from shapecheck.passes.unfreezing import unfrozen
    from shapecheck.report.wording.pages import Page

    with one_model.naming(arguments.model):
        try:
            freed = unfrozen(typed, settings.shapes)
        except CannotUnfreeze as refusal:
            page = Page(terminal.view())
            page.paragraph("refused:", f" {refusal}; nothing was written", "error")
            terminal.write(str(page))
            return FAILED
        trials = None
        if arguments.verify:
            from shapecheck.analysis.batching import outputs_by_sample, sizes_to_try
            from shapecheck.analysis.equivalence import compare

            trials = compare(freed.result, outputs_by_sample(freed), sizes_to_try(freed))
        return mending.finish(typed, freed.result, arguments.output, trials)

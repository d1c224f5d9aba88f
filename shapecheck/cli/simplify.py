"""Write a model that computes the same function in fewer nodes. Sizes stay dynamic unless they are given."""

from __future__ import annotations

import argparse

from shapecheck.cli import mending, one_model


def configure(parser: argparse.ArgumentParser) -> None:
    mending.configure(parser)


def execute(arguments: argparse.Namespace) -> int:
    typed = one_model.checked(arguments)

    from shapecheck.passes.simplification import simplified

    with one_model.naming(arguments.model):
        with mending.progress("simplifying", "passes") as on_step:
            result = simplified(typed, on_step)
        trials = None
        if arguments.verify:
            from shapecheck.analysis.equivalence import compare, original_outputs

            trials = compare(result, original_outputs(typed))
        return mending.finish(typed, result, arguments.output, trials)

"""What the subcommands that rewrite a model share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from shapecheck.cli import options, terminal
from shapecheck.report.view import FAILED, PASSED

if TYPE_CHECKING:
    from shapecheck.analysis.equivalence import Trial
    from shapecheck.typed.model import TypedModel

_PATIENCE = 1  # seconds before a progress bar appears


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, metavar="FILE", help="where to write the result")
    add("--verify", action="store_true", help="first compare the result with the original in ONNX Runtime")


@contextmanager
def progress(label: str, unit: str) -> Iterator[Callable[[], object]]:
    """Gives what to call after each step. A bar counts them on standard error, if that is a terminal and it is long."""
    if not sys.stderr.isatty():  # importing tqdm takes as long as a small model's passes
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, unit=f" {unit}", leave=False, file=sys.stderr, delay=_PATIENCE) as bar:
        yield bar.update


def finish(original: TypedModel, result: TypedModel, output: str, trials: Iterable[Trial] | None) -> int:
    """Write the result, unless the trials speak against it, and say what has changed. Gives the exit status."""
    from shapecheck.analysis.operator_counts import operator_counts
    from shapecheck.report.report import Report
    from shapecheck.report.wording.pages import Page, at_sizes, counted

    page = Page(terminal.view())
    before, after = operator_counts(original.source), operator_counts(result.source)
    changed = sorted(
        [op for op in before | after if before[op] != after[op]], key=lambda op: (after[op] - before[op], op)
    )
    if changed:
        rows = [[op, f"{before[op]:,}", f"{after[op]:,}", ""] for op in changed]
        page.table([["operator", "before", "after", ""], *rows], right=(1, 2))
    if trials is not None:
        from shapecheck.analysis.equivalence import are_equivalent

        done = []
        with progress("verifying", "runs") as on_step:
            for trial in trials:
                done.append(trial)
                on_step()
        for trial in done:
            where = at_sizes(trial.sizes)
            if not trial.problem:
                page.paragraph("same", where, "label")
            elif trial.is_compared:
                page.paragraph("differs", f"{where}: {trial.problem}", "error")
            else:
                page.paragraph("skipped", f"{where}: {trial.problem}", "warning")
        if not are_equivalent(done):
            page.paragraph("failed:", " the result was not verified, and nothing was written", "error")
            terminal.write(str(page))
            return FAILED
    Report(result).save(Path(output))
    page.paragraph("ok:", f" wrote {output} with {counted(after.total(), 'node')}, from {before.total():,}", "ok")
    terminal.write(str(page))
    return PASSED

"""Checking many models, in parallel processes and in a stable order."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator, Iterator, Sequence

import attrs

from shapecheck.cli.settings import Settings
from shapecheck.cli.terminal import cause_of
from shapecheck.contract.verdicts import first_failure
from shapecheck.errors import ShapecheckError, unknown_name
from shapecheck.report import formats
from shapecheck.report.formats import Part
from shapecheck.report.outcome import Outcome, matching
from shapecheck.report.view import View
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import TypedModel

_BATCHES_PER_WORKER = 16  # small models cost less than a message between processes


@attrs.frozen
class Job:
    model: str
    settings: Settings
    format: str
    view: View
    output: str | None = None

    def do(self) -> Part[object]:
        """Whatever goes wrong with one model is its result, and does not stop the others."""
        try:
            return self._part(self._outcome())
        except Exception as error:
            return self.failed(cause_of(error))

    def failed(self, cause: str) -> Part[object]:
        return self._part(Outcome(self.model, None, cause))

    def _outcome(self) -> Outcome:
        report = self.settings.check(self.model)
        typed = report.typed
        for pattern in () if self.view.several else self.view.filters:
            if pattern and not matching(typed, [pattern]):
                raise unknown_name("tensor like", pattern, typed.facts)
        if self.output and typed.runs:
            report.save(self.output)
        settings, ignored = self.settings, self.settings.ignore or ()
        if not typed.runs and all([error.code in ignored for error in typed.errors]):
            typed = typed.with_more(_unmet_wishes(typed, settings))
        return Outcome(self.model, typed, None, ignored, bool(settings.strict), self.output, settings.flags)

    def _part(self, outcome: Outcome) -> Part[object]:
        return Part(self.model, outcome.status, outcome.failure, formats.load(self.format).render(outcome, self.view))


def _unmet_wishes(typed: TypedModel, settings: Settings) -> Iterator[Diagnostic]:
    """A check says nothing of these after an error, so ignoring that error would pass them."""
    from shapecheck.contract.expectations import check_expectations

    yield from check_expectations(typed, settings.expect)
    if settings.supports:
        error = first_failure(typed)
        message = f"cannot prove or refute a range past an error, though {error.code} is ignored"
        yield Diagnostic(codes.UNPROVEN_RANGE, message, error.place)


def default_workers() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def results(jobs: Sequence[Job], workers: int) -> Generator[Part[object], None, None]:
    """In the order of the jobs."""
    if min(workers, len(jobs)) == 1:
        yield from map(Job.do, jobs)
        return
    from concurrent.futures.process import BrokenProcessPool

    import shapecheck.report.check  # noqa: F401 (forked workers then share the cost of importing)

    done, suspects = 0, 0
    while done < len(jobs):
        # After a worker has died, jobs run alone until the one that killed it is found.
        batch = jobs[done : done + 1] if suspects else jobs[done:]
        try:
            for part in _in_pool(batch, min(workers, len(batch))):
                done += 1
                yield part
            suspects = max(0, suspects - 1)
        except BrokenProcessPool:
            if suspects:
                done += 1
                yield batch[0].failed("the process that was checking it died: out of memory, or a crash")
            suspects = 0 if suspects else 2 * workers * _batch_size(len(batch), workers)


def _batch_size(count: int, workers: int) -> int:
    return max(1, min(16, count // (workers * _BATCHES_PER_WORKER)))


def _in_pool(jobs: Sequence[Job], workers: int) -> Iterator[Part[object]]:
    import multiprocessing
    import signal
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    try:
        pool = ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_DFL))
    except OSError as error:
        raise ShapecheckError(f"cannot start worker processes ({error.strerror}); try --jobs 1") from None
    try:
        yield from pool.map(Job.do, jobs, chunksize=_batch_size(len(jobs), workers))
    finally:
        pool.shutdown(cancel_futures=True)

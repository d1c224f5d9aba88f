"""Infer and check the type of every tensor in ONNX models, and say which input sizes they accept."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from shapecheck import __version__
from shapecheck.cli import options, terminal
from shapecheck.cli.configuration import Configurations
from shapecheck.cli.discovery import models_under
from shapecheck.cli.options import Assign
from shapecheck.cli.settings import load_rules
from shapecheck.errors import UsageError
from shapecheck.report import formats
from shapecheck.report.formats import Part
from shapecheck.report.view import PASSED, View


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL... [options]\n       shapecheck COMMAND ..."
    parser.add_argument("models", nargs="+", metavar="MODEL", help="an ONNX file, or a folder to search")
    parser.add_argument("--version", action="version", version=f"shapecheck {__version__}")
    options.add_sizes(parser)

    add = parser.add_argument_group("checks").add_argument
    add("--supports", action=Assign, metavar="SYMBOL=LOW..HIGH", help="prove that each size works: seq=1..4096")
    add("--expect", action=Assign, metavar="NAME=DIMS[:DTYPE]", help="hold a tensor to a type: y=batch,384:float32")
    add("--runtime", choices=["onnxruntime"], help="fail on what this runtime refuses, or has no kernel for")
    add("--ignore", action="append", metavar="CODE", help="drop the diagnostics with this code")
    add("--strict", action=argparse.BooleanOptionalAction, help="fail on warnings too")

    add = parser.add_argument_group("output").add_argument
    add("--format", choices=formats.FORMATS, default="text", metavar="FORMAT", help=", ".join(formats.FORMATS))
    add("--all", action="store_true", help="list every tensor")
    add("--filter", action="append", default=[], metavar="GLOB", help="list the tensors with such a name")
    add("-q", "--quiet", action="store_true", help="only diagnostics and the verdict (default for many models)")
    add("-v", "--verbose", action="store_true", help="each model's interface too (default for one)")
    add("-o", "--output", metavar="FILE", help="write the model with its inferred types")
    add("-j", "--jobs", type=options.positive, metavar="N", help="processes to use (default: one a core)")
    options.add_setup(parser)


def execute(arguments: argparse.Namespace) -> int:
    try:
        return _check_all(arguments)
    except UsageError as error:
        if arguments.format == "sarif":  # the step that uploads the log runs whatever the status
            from shapecheck.report.formats import sarif

            terminal.write(sarif.without_models(str(error)))
        raise


def _check_all(arguments: argparse.Namespace) -> int:
    from shapecheck.cli import jobs

    flags = options.flag_settings(arguments)
    configurations = Configurations(arguments.config, arguments.no_config)
    models = _models(arguments.models, configurations.excludes)
    if arguments.output is not None and (len(models) > 1 or not arguments.output):
        raise UsageError(f"-o writes one model, but there are {len(models)}" if arguments.output else "-o needs a file")
    view = _view(arguments, several=models != arguments.models[:1])
    work = [
        jobs.Job(model, configurations.settings(model).under_flags(flags), arguments.format, view, arguments.output)
        for model in models
    ]
    load_rules(work[0].settings.rules or ())  # a faulty file is then reported once, not for each model
    statuses = [PASSED]

    def noted(parts: Iterable[Part[object]]) -> Iterator[Part[object]]:
        for part in parts:
            statuses.append(part.status)
            if part.failure:
                terminal.complain(f"{part.model}: {part.failure}")
            yield part

    with closing(jobs.results(work, arguments.jobs or jobs.default_workers())) as results:
        parts = _with_progress(results, len(work)) if len(work) > 1 and sys.stderr.isatty() else results
        for text in formats.load(arguments.format).document(noted(parts), view):
            terminal.write(text)
    return max(statuses)


def _models(paths: list[str], is_excluded: Callable[[str], bool]) -> list[str]:
    """Each once, in the order given. A file that is named is checked whatever its suffix."""
    models: dict[str, str] = {}
    for path in paths:
        found = [model for model in models_under(path) if not is_excluded(model)] if os.path.isdir(path) else [path]
        if not found:
            raise UsageError(f"found no model in {path}")
        for model in found:
            models.setdefault(os.path.abspath(model), model)
    return list(models.values())


def _view(arguments: argparse.Namespace, *, several: bool) -> View:
    wants_tensors = arguments.verbose or arguments.all or arguments.filter
    return terminal.view()._replace(
        all_tensors=arguments.all,
        filters=tuple(arguments.filter),
        several=several,
        brief=(several or arguments.quiet) and not wants_tensors,
    )


def _with_progress(parts: Iterable[Part[object]], total: int) -> Iterator[Part[object]]:
    """The bar steps aside while the caller prints each part."""
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # a thread of its own would make forking unsafe
    with tqdm(total=total, unit=" models", leave=False, file=sys.stderr) as bar:
        for part in parts:
            bar.update()
            with tqdm.external_write_mode(file=sys.stderr):
                yield part

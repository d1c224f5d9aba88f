"""Run a model on NumPy or torch, with inputs from .npy or .npz files or random ones, and write its outputs as .npz."""

from __future__ import annotations

import argparse
from pathlib import Path

from shapecheck.cli import one_model, options, terminal
from shapecheck.errors import ShapeError, UsageError
from shapecheck.report.view import FAILED, PASSED
from shapecheck.report.wording.escaping import printable


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--input", action="append", default=[], metavar="[NAME=]FILE", help="NAME=x.npy, or an .npz of named inputs")
    add("--random", action="store_true", help="make up the inputs that are not given; --dim sets their sizes")
    add("--seed", type=options.whole, default=1, metavar="N", help="for --random (default: 1)")
    add("-o", "--output", type=Path, metavar="OUT.npz", help="write the outputs here")
    add("--backend", choices=["numpy", "torch"], default="numpy", metavar="NAME", help="numpy (default), torch")
    add("--device", metavar="DEVICE", help="for torch: cpu (default), cuda, ...")
    add("--checked", action="store_true", help="hold every tensor against its inferred type")


def execute(arguments: argparse.Namespace) -> int:
    typed = one_model.checked(arguments)

    from shapecheck.backends import ExecutionError, TypeMismatch, compile_program
    from shapecheck.backends.checked_runs import described
    from shapecheck.cli import array_files
    from shapecheck.contract import samples
    from shapecheck.graph.writing import output_of

    given = array_files.read(typed, arguments.input)
    typed.source.file.companions.extend(array_files.name_and_path(source)[1] for source in arguments.input)
    if arguments.output:
        output = output_of(typed.source.file)
        output.require_free(arguments.output)
    program = compile_program(typed, arguments.backend, arguments.device, checked=arguments.checked)
    if arguments.random:
        given |= samples.completion(typed, given, arguments.seed)
    elif missing := samples.missing(typed, given):
        advice = "give a file for each with --input, or add `--random`"
        raise UsageError(f"no value for {', '.join(map(repr, missing))}; {advice}")
    try:
        outputs = program.run(given)
    except (ShapeError, ExecutionError, TypeMismatch) as error:
        terminal.complain(str(error))
        return FAILED
    if arguments.output:
        with output, output.create(arguments.output) as file:
            array_files.write(file, outputs)
    width = max((len(printable(name)) for name in outputs), default=0)
    terminal.write("".join(f"{printable(name):{width}}  {described(value)}\n" for name, value in outputs.items()))
    return PASSED

"""The `shapecheck` command.

A subcommand is a module of this package, named in COMMANDS. Its docstring heads its help, `configure(parser)` adds
its options and `execute(arguments)` returns its exit status. So that `--help` is quick, it imports onnx, numpy and
the engine inside `execute` only. `options` has the shared flags, `one_model` checks the model, and `terminal`
prints.
"""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

from shapecheck.cli import terminal
from shapecheck.cli.one_model import ModelHasErrors
from shapecheck.cli.options import Parser
from shapecheck.report.view import FAILED, UNCHECKED

DEFAULT = "check"
COMMANDS = {
    "check": "check models (the default)",
    "explain": "trace a tensor's sizes to their origins, or explain a code",
    "diff": "check that a new model serves the callers of an old one",
    "simplify": "write the same function in fewer nodes",
    "unfreeze": "free a batch size that is fixed",
    "run": "execute a model on NumPy or torch",
    "emit": "write a model as a Python package",
    "verify": "hold the inferred types against real runs in ONNX Runtime",
    "cost": "count parameters, multiply-adds and memory",
    "ops": "list the operators that are checked and run",
}
_STATUSES = "exit status: 0 passes, 1 the model has errors, 2 it could not be checked"
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


def main(words: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and give its exit status."""
    if words is None:
        _own_the_process()
    try:
        return _dispatch(list(sys.argv[1:] if words is None else words))
    except SystemExit as done:  # after --help and --version
        return int(done.code or 0)
    except ModelHasErrors:
        return FAILED
    except BrokenPipeError:
        return _PIPE_CLOSED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        terminal.complain(terminal.cause_of(error))
        return UNCHECKED


def _own_the_process() -> None:
    """Searching for garbage among imported modules, as they load and again at exit, costs more than most checks."""
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _dispatch(words: list[str]) -> int:
    name = words.pop(0) if words and words[0] in COMMANDS else DEFAULT
    if name != "run" and "numpy" not in sys.modules:  # BLAS threads are slow to start and unsafe to fork
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    command = import_module(f"{__name__}.{name}")
    listing = "".join(f"  {other:9}{summary}\n" for other, summary in COMMANDS.items())
    parser = Parser(
        prog="shapecheck" if name == DEFAULT else f"shapecheck {name}",
        description=command.__doc__,
        epilog=f"commands (each has its own --help):\n{listing}\n{_STATUSES}" if name == DEFAULT else None,
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, max_help_position=32),
        allow_abbrev=False,
    )
    command.configure(parser)
    status: int = command.execute(parser.read(words))
    return status

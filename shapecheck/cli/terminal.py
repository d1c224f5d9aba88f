"""Standard output and standard error."""

from __future__ import annotations

import os
import sys

from shapecheck.errors import ShapecheckError
from shapecheck.report.view import View
from shapecheck.report.wording.escaping import printable


def view() -> View:
    """Colour on a terminal only. Lines are wrapped there too, or wherever COLUMNS is set."""
    import shutil

    is_terminal = sys.stdout.isatty()
    colour = is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    wraps = is_terminal or "COLUMNS" in os.environ
    return View(max(40, shutil.get_terminal_size().columns) if wraps else None, colour)


def write(text: str) -> None:
    """To standard output, at once. The text must be escaped already."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python tries again as it exits
        if isinstance(error, BrokenPipeError):
            raise
        raise ShapecheckError(f"cannot write to standard output: {error.strerror}") from None


def complain(message: str) -> None:
    """One line on standard error."""
    print(f"shapecheck: {printable(message)}", file=sys.stderr, flush=True)


def cause_of(error: Exception) -> str:
    """One line for any exception. One that we did not mean to raise is named as our fault."""
    if isinstance(error, ShapecheckError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    import traceback

    last = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(last.filename)}:{last.lineno}"
    return f"a fault in shapecheck, please report it: {type(error).__name__} at {where}: {str(error)[:300]}"

"""A typed model to a NumPy or torch program."""

from importlib import import_module
from typing import TYPE_CHECKING

from shapecheck.backends.errors import CompileError, ExecutionError, TypeMismatch

if TYPE_CHECKING:
    from shapecheck.backends.emitting import emit
    from shapecheck.backends.program import Program, compile_program

__all__ = ["CompileError", "ExecutionError", "Program", "TypeMismatch", "compile_program", "emit"]

# An emitted model imports the runtime from here, and has no use for the compiler.
_HOMES = {"Program": "program", "compile_program": "program", "emit": "emitting"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

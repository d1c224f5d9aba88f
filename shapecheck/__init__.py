"""Symbolic shape inference and type checking for ONNX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shapecheck.errors import CannotUnfreeze, LimitExceeded, ShapecheckError, ShapeError, UnreadableModel, UsageError

if TYPE_CHECKING:
    from shapecheck.report.check import check
    from shapecheck.report.diff import Diff, diff
    from shapecheck.report.report import Report
    from shapecheck.report.unfreeze import unfreeze
    from shapecheck.solver import Solver, Tensor, rule

__version__ = "0.1.0"
__all__ = [
    "CannotUnfreeze",
    "Diff",
    "LimitExceeded",
    "Report",
    "ShapeError",
    "ShapecheckError",
    "Solver",
    "Tensor",
    "UnreadableModel",
    "UsageError",
    "check",
    "diff",
    "rule",
    "unfreeze",
]

# Importing onnx takes most of a second, which `shapecheck --help` should not pay.
_HOMES = {"check": "report.check", "Report": "report.report"} | dict.fromkeys(["Solver", "Tensor", "rule"], "solver")
_HOMES |= dict.fromkeys(["diff", "Diff"], "report.diff") | {"unfreeze": "report.unfreeze"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shapecheck' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"shapecheck.{_HOMES[name]}"), name)
    return value

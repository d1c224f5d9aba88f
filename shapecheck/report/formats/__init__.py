"""Output formats.

Each is a module with `render(outcome, view)`, which gives one model's part in a form that can pass between
processes, and `document(parts, view)`, which yields the text of all parts.
"""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

FORMATS = ("text", "json", "github", "sarif", "html")
PASSED, FAILED, UNCHECKED = 0, 1, 2  # the exit statuses
INTERNAL = "internal-error"  # the code of a fault of our own


class View(NamedTuple):
    """What to show, and how. Without a `width`, no line is wrapped."""

    width: int | None = None
    colour: bool = False
    all_tensors: bool = False
    filters: tuple[str, ...] = ()
    several: bool = False  # models, so that each must be named
    brief: bool = False  # diagnostics and verdict alone


class Part(NamedTuple):
    """What remains of one model's check. `failure` says why it could not be done."""

    model: str
    status: int
    failure: str | None
    body: Any


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")

"""Output formats.

`--help` imports this module, so its records are named tuples: attrs would take longer to import than all the rest.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar, cast

if TYPE_CHECKING:
    from shapecheck.report.formats.outcome import Outcome

FORMATS = ("text", "json", "github", "sarif", "html")
PASSED, FAILED, UNCHECKED = 0, 1, 2  # the exit statuses
INTERNAL = "internal-error"  # the code of a fault of our own

Body = TypeVar("Body")


class View(NamedTuple):
    """What to show, and how. Without a `width`, no line is wrapped."""

    width: int | None = None
    colour: bool = False
    all_tensors: bool = False
    filters: tuple[str, ...] = ()
    several: bool = False  # models, so that each must be named
    brief: bool = False  # diagnostics and verdict alone


class Flags(NamedTuple):
    """The words of the command line that a suggested command has to repeat."""

    setup: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()


class Part(NamedTuple, Generic[Body]):
    """What remains of one model's check. `failure` says why it could not be done."""

    model: str
    status: int
    failure: str | None
    body: Body


class Format(Protocol[Body]):
    """A module of this package that FORMATS names."""

    def render(self, outcome: Outcome, view: View) -> Body:
        """One model's part, in a form that can pass between processes."""

    def document(self, parts: Iterable[Part[Body]], view: View) -> Iterator[str]:
        """The text of all parts."""


def flag_words(flag: str, value: str) -> list[str]:
    """A value that starts with a dash would be taken for another flag."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def load(name: str) -> Format[object]:
    return cast("Format[object]", import_module(f"{__name__}.{name}"))

"""Output formats. `--help` imports this module, so it needs neither attrs nor any of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar, cast

from shapecheck.report.view import View

if TYPE_CHECKING:
    from shapecheck.report.outcome import Outcome

FORMATS = ("text", "json", "github", "sarif", "html")

Body = TypeVar("Body")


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


def load(name: str) -> Format[object]:
    return cast("Format[object]", import_module(f"{__name__}.{name}"))

"""Annotations for GitHub Actions, as workflow commands."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from shapecheck.report.formats import Part, text
from shapecheck.report.outcome import Outcome
from shapecheck.report.view import View
from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.pages import Page

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(outcome: Outcome, view: View) -> str:
    def command(level: str, title: str, message: str) -> str:
        properties = {"file": outcome.path.as_posix(), "title": f"shapecheck: {title}"}
        listed = ",".join(f"{key}={printable(value).translate(_IN_PROPERTY)}" for key, value in properties.items())
        # The log shows the message alone, so that names the model too.
        return f"::{level} {listed}::{f'{printable(outcome.model)}: {message}'.translate(_IN_MESSAGE)}\n"

    if outcome.typed is None:
        return command("error", outcome.verdict, printable(outcome.summary))
    commands = [
        command(outcome.ci_level(diagnostic) or "notice", diagnostic.code, text.whole_message(diagnostic))
        for diagnostic in outcome.diagnostics
    ]
    page = Page(View(several=True, brief=True))
    text.add_verdict(page, outcome)
    return "".join(commands) + str(page)


def document(parts: Iterable[Part[str]], view: View) -> Iterator[str]:
    return text.document(parts, view)

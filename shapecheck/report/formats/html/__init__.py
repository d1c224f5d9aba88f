"""One self-contained page for all models."""

from __future__ import annotations

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import attrs

from shapecheck import __version__
from shapecheck.report.formats import Part, text
from shapecheck.report.formats.html import article
from shapecheck.report.formats.html.markup import serialise, tag
from shapecheck.report.outcome import Outcome
from shapecheck.report.view import FAILED, PASSED, UNCHECKED, View
from shapecheck.report.wording.pages import counted
from shapecheck.report.wording.sections import sections_of
from shapecheck.typed.model import TypedModel

_SCRIPTS = ("formulas.js", "markup.js", "sizes.js", "cost.js", "tensors.js", "page.js")
_STATUS_ORDER = (FAILED, UNCHECKED, PASSED)


@attrs.frozen
class Heading:
    """What the top of a model's part says, as does its line in a folder's summary. `tone` is a class of the style."""

    verdict: str
    tone: str
    summary: str

    def around(self, name: Element) -> tuple[Element, ...]:
        return tag(f"span.badge.{self.tone}", self.verdict), name, tag("span.muted", self.summary)


@attrs.frozen
class Article:
    heading: Heading
    markup: str


def render(outcome: Outcome, view: View) -> Article:
    heading = _heading(outcome)
    model = tag("details.model", tag("summary", *heading.around(tag("h1", outcome.model))))
    if not view.several or outcome.status != PASSED:
        model.set("open", "")
    if outcome.typed:
        model.extend(list(article.sections(outcome, outcome.typed, view)))
    return Article(heading, serialise(model))


def _heading(outcome: Outcome) -> Heading:
    """Green is for a model of which everything is known, and nothing is amiss."""
    typed, summary = outcome.typed, outcome.summary
    if outcome.status != PASSED or typed is None:
        return Heading(outcome.verdict, "error", summary)
    if unchecked := len(typed.conditions.unchecked):
        summary += f", {counted(unchecked, 'condition')} unchecked"
    if "warning" in map(outcome.level, outcome.diagnostics):
        return Heading("ok, with warnings", "warning", summary)
    if unchecked or typed.count(lambda graph: len(graph.unresolved)):
        return Heading("ok, with gaps", "warning", summary)
    return Heading(outcome.verdict, "ok", summary)


def document(parts: Iterable[Part[Article]], view: View) -> Iterator[str]:
    done = sorted(parts, key=lambda part: (_STATUS_ORDER.index(part.status), part.body.heading.tone == "ok"))
    style, script = _source("page.css"), "".join(map(_source, _SCRIPTS))
    # Should text ever get through as markup, it could still neither run nor fetch anything.
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    title = done[0].model if len(done) == 1 else text.tally(Counter(part.status for part in done))
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title} - shapecheck"),
    ]
    yield f'<!doctype html>\n<html lang="en"><head>{"".join(map(serialise, head))}<style>{style}</style></head>\n'
    yield f"<body>{serialise(tag('header', tag('b', 'shapecheck'), f' {__version__}'))}<main>\n"
    if done[1:]:
        yield f"{serialise(_summary(title, done))}\n"
    yield from (f'<article id="model-{n}">{part.body.markup}</article>\n' for n, part in enumerate(done, 1))
    yield f"</main><script>{script}</script></body></html>\n"


def _summary(title: str, parts: list[Part[Article]]) -> Element:
    lines = [
        tag("li", *part.body.heading.around(tag("a", part.model, href=f"#model-{number}")))
        for number, part in enumerate(parts, 1)
    ]
    return tag("nav", tag("h1", title), tag("ul", *lines), aria_label="Summary")


def fragment(typed: TypedModel) -> str:
    """For a notebook, which brings its own style and may run no script."""
    outcome, cell = Outcome(typed.name, typed), {"style": "text-align: left; vertical-align: top"}
    rows = [
        tag("tr", tag("th", label * (not index), **cell), *[tag("td", tag("code", x), **cell) for x in row])
        for label, section in sections_of(typed, View()).items()
        for index, row in enumerate(section)
    ]
    verdict = tag("pre")
    verdict.text = text.render(outcome, View(brief=True))
    return serialise(tag("div", tag("table", *rows), verdict))


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text("ascii")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"

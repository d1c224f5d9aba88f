"""One self-contained page for all models."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from shapecheck import __version__
from shapecheck.analysis.cost import Cost
from shapecheck.errors import LimitExceeded
from shapecheck.report.formats import PASSED, Part, View, costs, text
from shapecheck.report.formats.escaping import printable
from shapecheck.report.formats.html.drawing import drawing
from shapecheck.report.formats.html.markup import data_block, serialise, tag
from shapecheck.report.formats.html.plot import plot
from shapecheck.report.formats.outcome import Outcome, matching
from shapecheck.report.formats.pages import Rows
from shapecheck.typed.codes import CODES
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import Located, TypedModel, path_text

_MAX_DRAWINGS = 100
_STYLES = ("ok", "error", "error")  # by status


def render(outcome: Outcome, view: View) -> str:
    badge = tag(f"span.badge.{_STYLES[outcome.status]}", outcome.verdict)
    heading = tag("summary", badge, tag("h1", outcome.model), tag("span.muted", outcome.summary))
    article = tag("details.model", heading)
    if not view.several or outcome.diagnostics or outcome.status != PASSED:
        article.set("open", "")
    if typed := outcome.typed:
        article.append(tag("section", tag("h2", "Interface and requirements"), _interface(typed)))
        if outcome.diagnostics:
            cards = [
                _diagnostic(typed, diagnostic, outcome.level(diagnostic), drawn=index < _MAX_DRAWINGS)
                for index, diagnostic in enumerate(outcome.diagnostics)
            ]
            article.append(tag("section", tag("h2", "Diagnostics"), *cards))
        article.append(tag("section", tag("h2", "Cost and live memory"), *_cost(typed)))
        article.append(tag("section.tensors", tag("h2", "Tensors"), *_tensors(typed, view)))
    return serialise(article)


def document(parts: Iterable[Part[str]], view: View) -> Iterator[str]:
    done = list(parts)
    style, script = (Path(__file__).with_name(name).read_text("ascii") for name in ("page.css", "page.js"))
    # Should text ever get through as markup, it could still neither run nor fetch anything.
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    title = done[0].model if len(done) == 1 else text.tally(Counter(part.status for part in done))
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title} - shapecheck"),
    ]
    header = tag("header", tag("b", "shapecheck"), f" {__version__}", tag("span", title) if done[1:] else None)
    yield f'<!doctype html>\n<html lang="en"><head>{"".join(map(serialise, head))}<style>{style}</style></head>\n'
    yield f"<body>{serialise(header)}<main>\n"
    yield from (f"{part.body}\n" for part in done)
    yield f"</main><script>{script}</script></body></html>\n"


def fragment(typed: TypedModel) -> str:
    """For a notebook, which brings its own style and may run no script."""
    outcome, cell = Outcome(typed.name, typed), {"style": "text-align: left; vertical-align: top"}
    rows = [
        tag("tr", tag("th", label, **cell), *[tag("td", tag("code", x), **cell) for x in row])
        for label, *row in _labelled(text.sections_of(typed, View()))
    ]
    verdict = tag("pre")
    verdict.text = text.render(outcome, View(brief=True))
    return serialise(tag("div", tag("table", *rows), verdict))


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _labelled(sections: dict[str, Rows]) -> Iterator[tuple[str, str, str]]:
    return ((label * (not i), *row) for label, rows in sections.items() for i, row in enumerate(rows))


def _interface(typed: TypedModel) -> Element:
    sections = text.sections_of(typed, View(), as_summary=True)
    rows = [
        tag("tr" + ".first" * bool(label), tag("th", label), *_cells(name, description))
        for label, name, description in _labelled(sections)
    ]
    return tag("table.facts", *rows)


def _cells(name: str, description: str) -> list[Element]:
    return [tag("td", name), tag("td.type", description)] if description else [tag("td", name, colspan=2)]


def _diagnostic(typed: TypedModel, diagnostic: Diagnostic, level: str, *, drawn: bool) -> Element:
    place, code = diagnostic.place, CODES.get(diagnostic.code)
    operands = [
        tag("tr", tag("th", o.role), tag("td", o.tensor, tag("span.type", o.type), tag("div.muted", o.origin)))
        for o in diagnostic.operands
    ]
    source = place and place.node.source
    return tag(
        f"div.diagnostic.{level}",
        tag("h3", tag(f"span.badge.{level}", level), tag("code", diagnostic.code), tag("span.muted", str(place or ""))),
        tag("p.message", diagnostic.message),
        drawing(typed, diagnostic, place) if place and drawn else None,
        tag("table.facts", *operands) if operands else None,
        tag("p", tag("b", "Source: "), tag("code", source)) if source else None,
        *[tag("p", tag("b", "Note: "), *_prose(note)) for note in diagnostic.notes],
        tag("p.muted", *_prose(code.explanation)) if code else None,
    )


def _prose(words: str) -> list[Element | str]:
    """What stands between backticks is code."""
    return [tag("code", part) if index % 2 else part for index, part in enumerate(re.split("`([^`]+)`", words))]


def _cost(typed: TypedModel) -> list[Element]:
    try:
        cost = Cost(typed)
    except LimitExceeded as error:
        return [tag("p.muted", f"Not counted: {error}")]
    rows = [tag("tr", tag("th", label), tag("td", amount)) for label, amount in costs.totals(cost)]
    profile = cost.profile()
    return [tag("table.facts", *rows), *([plot(typed.graph, profile)] if any(profile) else [])]


def _row(name: str, tensor: Located, texts: text.TypeTexts) -> list[str]:
    """A name, a type, an operator and a node."""
    graph, where = tensor.graph, [path_text(tensor.path)] * bool(tensor.path)
    if tensor.name in graph.producers:
        node = graph.nodes[graph.producers[tensor.name]]
        maker = node.operation.op_type, " > ".join([*where, node.name])
    else:
        maker = "weight" if tensor.name in graph.constants else "input", "".join(where)
    return [printable(cell) for cell in (name, "".join(texts.parts(graph, tensor.name)), *maker)]


def _tensors(typed: TypedModel, view: View) -> list[Element]:
    """The script draws only the rows in sight."""
    texts, main = text.TypeTexts(typed), typed.graph
    names = [*typed.inputs, *main.computed, *typed.facts]
    if view.filters:
        names = matching(typed, view.filters)
    rows = [_row(name, typed.locate(name), texts) for name in dict.fromkeys(names)]
    search = tag("input", type="search", placeholder="Search by name, type or operator", aria_label="Search tensors")
    headings = [tag("span", label, role="columnheader") for label in ("Tensor", "Type", "Operator", "Node")]
    window = tag("div.window", tag("div.track", tag("div.rows", role="rowgroup")), tabindex=0)
    return [
        tag("p.search", search, tag("output.muted", "The table needs JavaScript")),
        tag("div.grid", tag("div.row.headings", *headings, role="row"), window, role="table"),
        data_block("data", json.dumps(rows, separators=(",", ":"))),
    ]

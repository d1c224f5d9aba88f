"""One model's part of the page."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import attrs

from shapecheck.analysis.cost import Cost
from shapecheck.analysis.meanings import meaning
from shapecheck.errors import LimitExceeded
from shapecheck.report.formats.html import cost, interface, tensors
from shapecheck.report.formats.html.clashes import Clashes
from shapecheck.report.formats.html.drawing import Drawings
from shapecheck.report.formats.html.fields import Fields
from shapecheck.report.formats.html.formulas import Formulas
from shapecheck.report.formats.html.markup import data_block, prose, tag
from shapecheck.report.formats.text import telling_operands
from shapecheck.report.outcome import Outcome
from shapecheck.report.view import View
from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.spelling import Spelling
from shapecheck.typed.codes import CODES
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import TypedModel

_MAX_DRAWINGS = 100


def sections(outcome: Outcome, typed: TypedModel, view: View) -> Iterator[Element]:
    """A model that cannot run has no sizes to try, and no cost."""
    spelling = Spelling(typed)
    spelling.in_formulas.update(typed.symbols.origins)  # among all tensors and the cost, nearly every dim is in one
    formulas = Formulas(spelling)
    catalogue = tensors.Catalogue(typed, formulas)
    data = catalogue.data(view.filters)
    counted, cost_section, form = None, None, []
    if typed.runs:
        try:
            counted = Cost(typed)
        except LimitExceeded as error:
            cost_section = tag("section", tag("h2", "Cost and live memory"), tag("p", f"Not counted: {error}"))
        fields = Fields(typed, formulas, counted.example if counted else {})
        clashes = Clashes(catalogue, formulas)
        data["sizes"], form = interface.data(catalogue, formulas, clashes), _form(fields, clashes)
        if counted:
            data["cost"] = cost.data(counted, fields, formulas)
            cost_section = tag("section.cost", tag("h2", "Cost and live memory"), *cost.contents(counted, fields))
    sizes = tag(
        "section.sizes",
        tag("h2", "Sizes and conditions"),
        *form,
        *interface.tables(catalogue, formulas, outcome.commands),
    )
    diagnostics = _diagnostics(outcome, Drawings(catalogue), spelling)
    yield from [section for section in (diagnostics, sizes, cost_section, tensors.section()) if section is not None]
    described = {x: index for x, index in formulas.symbols.items() if x in typed.symbols.origins}
    meanings = {index: (x.name, printable(meaning(typed, x))) for x, index in described.items()}
    yield data_block({**data, "formulas": formulas.entries, "texts": formulas.texts, "meanings": meanings})


def _form(fields: Fields, clashes: Clashes) -> list[Element]:
    if not fields.inputs:
        return []
    lead = tag("p.muted", "Type sizes to see whether the model takes them, and the shapes and memory that they give.")
    verdict = tag("div.verdict", tag("noscript", "The fields need JavaScript."), role="status")
    return [lead, tag("div.fields", *fields.of_inputs()), verdict, tag("template", *clashes.figures)]


def _diagnostics(outcome: Outcome, drawings: Drawings, spelling: Spelling) -> Element | None:
    ordered = sorted(outcome.diagnostics, key=lambda diagnostic: outcome.level(diagnostic) != "error")
    ordered = [attrs.evolve(d, operands=telling_operands(d, spelling)) for d in ordered]
    cards = [
        _card(d, outcome.level(d), drawings.of(d, d.place) if d.place and index < _MAX_DRAWINGS else None)
        for index, d in enumerate(ordered)
    ]
    return tag("section", tag("h2", "Diagnostics"), *cards) if cards else None


def _card(diagnostic: Diagnostic, level: str, drawing: Element | None) -> Element:
    place, code = diagnostic.place, CODES.get(diagnostic.code)
    operands = [
        tag(
            "tr",
            tag("th", o.role),
            tag("td", tag("code", o.tensor), " ", tag("code.type", o.type), tag("div.muted", o.origin)),
        )
        for o in diagnostic.operands
    ]
    source = place and place.node.source
    explanation = tag("p.muted", *prose(code.explanation)) if code else None
    if level != "error" and (code or drawing is not None):  # a warning should not push the sizes out of sight
        drawing, explanation = None, tag("details", tag("summary", "More about it"), explanation, drawing)
    return tag(
        f"div.diagnostic.{level}",
        tag("h3", tag(f"span.badge.{level}", level), tag("code", diagnostic.code), tag("span.muted", str(place or ""))),
        tag("p.message", diagnostic.message),
        drawing,
        tag("table.facts", *operands) if operands else None,
        tag("p", tag("b", "Source: "), tag("code", source)) if source else None,
        *[tag("p", tag("b", "Note: "), *prose(note)) for note in diagnostic.notes],
        explanation,
    )

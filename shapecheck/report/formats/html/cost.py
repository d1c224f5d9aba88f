"""A model's cost, which cost.js works out and plots at the sizes that are typed."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from shapecheck.analysis.cost import Cost
from shapecheck.report.formats import costs
from shapecheck.report.formats.html.fields import Fields
from shapecheck.report.formats.html.formulas import Formulas
from shapecheck.report.formats.html.markup import foldable, tag
from shapecheck.symbolic import all_of, in_order


def contents(cost: Cost, fields: Fields) -> list[Element]:
    amounts: dict[str, list[str]] = {}
    for label, amount in costs.totals(cost, with_example=False):
        amounts.setdefault(label or list(amounts)[-1], []).append(amount)
    rows = [tag("tr", tag("th", label), tag("td", *_lines(label, texts))) for label, texts in amounts.items()]
    guesses = fields.of_guesses({symbol: node.name for symbol, node in cost.turns.items()})
    lead = tag("p", "The cost also rests on sizes that the inputs' shapes do not give. Suppose that they are:")
    chart = tag("svg", tag("path.area"), tag("path.cursor"), preserveAspectRatio="none", aria_hidden="true")
    slider = tag("input", type="range", min=0, aria_label="Node at which live memory is read", autocomplete="off")
    return [
        *([lead, tag("div.fields", *guesses)] if guesses else []),
        tag("p.totals"),
        tag("figure.plot", tag("div.muted.scale"), chart, slider, tag("figcaption"), hidden=""),
        tag("table.facts", *rows),
    ]


def _lines(label: str, texts: list[str]) -> list[Element]:
    """The numbers stand above, so the several formulas of a peak open on demand."""
    lines = [foldable("div", text, "A long formula") for text in texts]
    is_folded = label == costs.PEAK and lines[1:]
    return [tag("details", tag("summary", f"{texts[0]} several formulas"), *lines[1:])] if is_folded else lines


def data(cost: Cost, fields: Fields, formulas: Formulas) -> dict[str, object]:
    nonempty = all_of([symbol >= 1 for symbol in in_order(cost.typed.nonzero)])
    return {
        "live": list(map(formulas.add, cost.live)),
        "peak": formulas.add(cost.peak_bytes),
        "work": formulas.add(cost.multiply_adds),
        "nonempty": formulas.add(nonempty),
        "onGuesses": list(map(formulas.add, fields.on_guesses)),
        "isBound": bool(cost.bounded),
        "isPartial": bool(cost.uncounted),
    }

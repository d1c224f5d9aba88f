"""A model's inputs, outputs and conditions, which sizes.js judges at the sizes that are typed."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar
from xml.etree.ElementTree import Element

from shapecheck.contract.binding import Bindings
from shapecheck.report.formats.html.clashes import Clashes
from shapecheck.report.formats.html.formulas import Formulas
from shapecheck.report.formats.html.markup import Child, foldable, link, prose, tag
from shapecheck.report.formats.html.tensors import Catalogue
from shapecheck.report.wording import conditions
from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.hints import Commands
from shapecheck.report.wording.implied import huge_bounds_text
from shapecheck.report.wording.sections import is_refused
from shapecheck.report.wording.spelling import Spelling
from shapecheck.symbolic import Condition, Truth, to_text
from shapecheck.symbolic.boxes import at
from shapecheck.typed.conditions import Assumption, Demand, Proviso, Requirement
from shapecheck.typed.facts import NOTHING, Fact, describe, symbols_in, type_only
from shapecheck.typed.model import TypedModel

_ROWS_UNGROUPED = 4
_NAMES_UNFOLDED = 8
_UNRESOLVED_SHOWN = 5

Listed = TypeVar("Listed", Requirement, Proviso, Assumption)


def tables(catalogue: Catalogue, formulas: Formulas, commands: Commands) -> Iterator[Element]:
    typed, rows = catalogue.typed, _Rows(catalogue, formulas)
    listed, listing = typed.conditions, conditions.Listing(typed, formulas.spell, whole=False)
    required = {requirement.condition for requirement in listed.requirements}
    provisos = [proviso for proviso in listed.provisos if proviso.safe or proviso.condition not in required]
    provisos.sort(key=lambda proviso: proviso.safe is None)
    requirements = sorted(listed.requirements, key=lambda requirement: not requirement.on_inputs)
    huge = [tag("code", huge_bounds_text(listing.huge))] if listing.huge else []

    def folded(items: Sequence[Listed], row: Callable[[Listed], Element], *lead: Element) -> list[Element]:
        """What the text leaves out opens on demand."""
        shown, rest = list[Element](), list[Element]()
        for item in items:
            (shown if listing.lists(item) else rest).append(row(item))
        summary = lead or [f"{len(rest):,}{' more' * bool(shown)}, implied by the rest"]
        return shown + [tag("li.more", tag("details", tag("summary", *summary), tag("ul", *rest)))] * bool(rest)

    groups = [
        ("Inputs", "", rows.tensors(typed.inputs)),
        ("Outputs", "", [] if is_refused(typed) else rows.tensors(typed.outputs)),
        ("Where", "", _meanings(typed, formulas.spell)),
        ("Unknown", "tensors whose type is not fully known", rows.unresolved(commands)),
        ("Requires", "the model fails without these", folded(requirements, rows.requirement)),
        ("Provided", "the data has to meet these", folded(provisos, rows.proviso) if typed.runs else []),
        (
            "Unchecked",
            "the model may need more than the formulas say",
            [rows.condition("unchecked", u.enough, "", *rows.reason(u.demand)) for u in listed.unchecked if typed.runs],
        ),
        ("Supports", "", [tag("tr", tag("td", tag("code", a)), tag("td", b)) for a, b in conditions.supports(typed)]),
        ("Given", "stated with the check", [rows.condition("assumed", c, to_text(c)) for c in _stated(typed)]),
        ("Assumes", "the formulas on this page rest on these", folded(listed.assumptions, rows.assumption, *huge)),
    ]
    for title, gloss, group in groups:
        if group:
            yield tag("h3", title, tag("span.muted", gloss) if gloss else None)
            yield tag(f"{'ul' if group[0].tag == 'li' else 'table.list'}.{title.lower()}", *group)


def data(catalogue: Catalogue, formulas: Formulas, clashes: Clashes) -> dict[str, object]:
    """The conditions as they arose. The first that is broken has the true sizes of the clash; later ones may not."""
    typed = catalogue.typed
    listed, origins = typed.conditions, typed.symbols.origins
    required = [
        {
            "formula": formulas.add(r.formula),
            "node": printable(str(r.place or "the model")),
            "output": catalogue.output_of(r.place),
            "needs": formulas.template(formulas.spell.in_phrase(r.demand.phrase)),
            "figure": clashes.numbers.get(r.place),
        }
        for r in listed.required
    ]
    has_lost = any([origins[symbol].is_lost for symbol in symbols_in(listed.assumed)])
    has_ranks = all([fact.shape is not None for fact in Bindings(typed).tensors.values()])
    return {
        "required": required,
        "premises": [formulas.add(condition) for condition in (*listed.assumed, *_stated(typed))],
        "figurePremise": clashes.premise,
        "isComplete": has_ranks and not has_lost,
    }


def _stated(typed: TypedModel) -> list[Condition]:
    """By the caller, who may also have given a size as a formula."""
    shapes = [fact.shape or () for name in typed.inputs if isinstance(fact := typed.graph.facts[name], Fact)]
    signs = [size >= 0 for shape in shapes for size in shape if size is not None and size not in typed.symbols.origins]
    return [c for c in dict.fromkeys([*typed.conditions.stated, *signs]) if isinstance(c, Condition)]


def _meanings(typed: TypedModel, spelling: Spelling) -> list[Element]:
    """An input's size has its axis under its field, so here it is told only if the model spells it another way."""
    names = typed.inputs if is_refused(typed) else (*typed.inputs, *typed.outputs)
    facts = [type_only(typed.graph.facts.get(name, NOTHING)) for name in names]
    listed, origins = typed.conditions, typed.symbols.origins
    symbols = symbols_in((*facts, *[r.formula for r in listed.requirements]))
    told = [x for x in symbols if origins[x].place or x.label != x.name or not typed.runs]
    told = [x for x in told if typed.runs or not origins[x].is_lost]
    return [tag("tr", tag("td", tag("code", name)), tag("td", words)) for name, words in spelling.meanings(told)]


def _condition(text: str) -> Element:
    return foldable("code.condition", text, "A long condition")


class _Rows:
    def __init__(self, catalogue: Catalogue, formulas: Formulas) -> None:
        self._catalogue, self._formulas, self._typed = catalogue, formulas, catalogue.typed

    def tensors(self, names: Sequence[str]) -> list[Element]:
        """Among many, those of one type share a row."""
        graph = self._typed.graph
        groups: dict[object, list[str]] = {}
        for name in names:
            kind = type_only(graph.facts.get(name, NOTHING)), name in graph.declared
            groups.setdefault(kind if len(names) > _ROWS_UNGROUPED else name, []).append(name)
        return list(map(self._tensors, groups.values()))

    def _tensors(self, names: list[str]) -> Element:
        graph, numbers = self._typed.graph, self._catalogue.visible(())
        text = describe(graph.facts.get(names[0], NOTHING), self._formulas.spell)
        text += " (declared)" * (names[0] in graph.declared)
        now = tag("code.now", data_type_of=numbers[names[0]]) if names[0] in numbers else None
        links = [link(name, numbers.get(name)) for name in names]
        if len(links) > _NAMES_UNFOLDED:
            links[2:] = [tag("details", tag("summary", f"and {len(links) - 2:,} more"), *links[2:])]
        return tag("tr", tag("td.names", *links), tag("td", tag("code.type", text), now))

    def unresolved(self, commands: Commands) -> list[Element]:
        """After an error, it goes without saying."""
        names = self._typed.unresolved if self._typed.runs else []
        if not names:
            return []
        tensors = {name: self._typed.locate(name) for name in names[:_UNRESOLVED_SHOWN]}
        links = [link(name, self._catalogue.visible(x.path)[x.name]) for name, x in tensors.items()]
        others = f"and {len(names) - len(links):,} more" * (len(names) > len(links))
        hint = tag("td", *prose(commands.explain(printable(names[0]))), " says why")
        return [tag("tr", tag("td.names", *links, others), hint)]

    def reason(self, demand: Demand) -> Iterable[Child]:
        node = link(str(demand.place or "the model"), self._catalogue.output_of(demand.place))
        return node, " ", foldable("span", str(self._formulas.spell.in_phrase(demand.phrase)), "What it needs")

    def requirement(self, requirement: Requirement) -> Element:
        formula = requirement.formula
        return self.condition("required", formula, self._text(formula), *self.reason(requirement.demand))

    def assumption(self, assumption: Assumption) -> Element:
        formula = assumption.formula
        if formula is None:
            return self.condition("assumed", None, assumption.text)
        return self.condition("assumed", formula, self._formulas.spell.naming(formula) or self._text(formula))

    def _text(self, condition: Condition) -> str:
        respelt = at(condition, self._formulas.spell.replacements)
        return to_text(respelt if isinstance(respelt, Condition) else condition)

    def proviso(self, proviso: Proviso) -> Element:
        safe: list[Child] = [tag("div", "For all data where ", _condition(proviso.safe))] if proviso.safe else []
        row = self.condition("provided", proviso.enough, str(proviso), *safe, *self.reason(proviso.demand))
        if proviso.safe and proviso.safe_formula is not None:
            row.set("data-safe", str(self._formulas.add(proviso.safe_formula)))
        return row

    def condition(self, kind: str, formula: Truth | None, text: str, *reason: Child) -> Element:
        body = tag("div", _condition(text) if text else None, tag("div.reason", *reason) if reason else None)
        row = tag("li", tag("span.state"), body, data_kind=kind)
        if formula is not None:
            row.set("data-formula", str(self._formulas.add(formula)))
        return row

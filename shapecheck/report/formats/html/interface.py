"""A model's inputs, outputs and conditions, which sizes.js judges at the sizes that are typed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element

from shapecheck.analysis.meanings import meaning
from shapecheck.contract.binding import Bindings
from shapecheck.report.formats import conditions
from shapecheck.report.formats.escaping import printable
from shapecheck.report.formats.hints import Commands
from shapecheck.report.formats.html.formulas import Formulas
from shapecheck.report.formats.html.markup import Child, foldable, link, prose, tag
from shapecheck.report.formats.html.tensors import Catalogue
from shapecheck.symbolic import Condition, Truth, to_text
from shapecheck.typed.conditions import Demand, Proviso
from shapecheck.typed.facts import NOTHING, Fact, describe, symbols_in, type_only
from shapecheck.typed.model import TypedModel

_ROWS_UNGROUPED = 4
_NAMES_UNFOLDED = 8
_UNRESOLVED_SHOWN = 5


def tables(catalogue: Catalogue, formulas: Formulas, commands: Commands) -> Iterator[Element]:
    typed, rows = catalogue.typed, _Rows(catalogue, formulas)
    listed = typed.conditions
    required = {requirement.condition for requirement in listed.requirements}
    provisos = [proviso for proviso in listed.provisos if proviso.safe or proviso.condition not in required]
    provisos.sort(key=lambda proviso: proviso.safe is None)
    groups = [
        ("Inputs", "", rows.tensors(typed.inputs)),
        ("Outputs", "", rows.tensors(typed.outputs)),
        ("Where", "", _meanings(typed)),
        ("Unknown", "tensors whose type is not fully known", rows.unresolved(commands)),
        (
            "Requires",
            "the model fails without these",
            [rows.condition("required", r.formula, r.condition, *rows.reason(r.demand)) for r in listed.requirements],
        ),
        ("Provided", "the data has to meet these", list(map(rows.proviso, provisos))),
        (
            "Unchecked",
            "the model may need more than the formulas say",
            [rows.condition("unchecked", u.enough, "", *rows.reason(u.demand)) for u in listed.unchecked if typed.runs],
        ),
        ("Supports", "", [tag("tr", tag("td", tag("code", a)), tag("td", b)) for a, b in conditions.supports(typed)]),
        ("Given", "stated with the check", [rows.condition("assumed", c, to_text(c)) for c in _stated(typed)]),
        (
            "Assumes",
            "the formulas on this page rest on these",
            [rows.condition("assumed", a.formula, a.condition) for a in listed.assumptions],
        ),
    ]
    for title, gloss, group in groups:
        if group:
            yield tag("h3", title, tag("span.muted", gloss) if gloss else None)
            is_conditions = group[0].get("data-kind") is not None
            yield tag(f"{'ul' if is_conditions else 'table.list'}.{title.lower()}", *group)


def data(catalogue: Catalogue, formulas: Formulas) -> dict[str, object]:
    """The conditions as they arose. The first that is broken has the true sizes of the clash; later ones may not."""
    typed = catalogue.typed
    listed, origins = typed.conditions, typed.symbols.origins
    required = [
        {
            "formula": formulas.add(r.formula),
            "node": printable(str(r.place or "the model")),
            "output": catalogue.output_of(r.place),
            "needs": formulas.template(r.demand.phrase),
        }
        for r in listed.required
    ]
    has_lost = any([origins[symbol].is_lost for symbol in symbols_in(listed.assumed)])
    has_ranks = all([fact.shape is not None for fact in Bindings(typed).tensors.values()])
    return {
        "required": required,
        "premises": [formulas.add(condition) for condition in (*listed.assumed, *_stated(typed))],
        "isComplete": has_ranks and not has_lost,
    }


def _stated(typed: TypedModel) -> list[Condition]:
    """By the caller, who may also have given a size as a formula."""
    shapes = [fact.shape or () for name in typed.inputs if isinstance(fact := typed.graph.facts[name], Fact)]
    signs = [size >= 0 for shape in shapes for size in shape if size is not None and size not in typed.symbols.origins]
    return [c for c in dict.fromkeys([*typed.conditions.stated, *signs]) if isinstance(c, Condition)]


def _meanings(typed: TypedModel) -> list[Element]:
    origins = typed.symbols.origins
    facts = [type_only(typed.graph.facts.get(name, NOTHING)) for name in typed.outputs]
    symbols = symbols_in((*facts, *[requirement.formula for requirement in typed.conditions.requirements]))
    computed = sorted([x for x in symbols if not x.is_input and origins[x].place], key=lambda symbol: symbol.serial)
    return [tag("tr", tag("td", tag("code", x.name)), tag("td", meaning(typed, x))) for x in computed]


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
        text = describe(graph.facts.get(names[0], NOTHING), graph.spell) + " (declared)" * (names[0] in graph.declared)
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
        return node, " ", foldable("span", str(demand.phrase), "What it needs")

    def proviso(self, proviso: Proviso) -> Element:
        safe: list[Child] = [tag("div", "For all data where ", _condition(proviso.safe))] if proviso.safe else []
        row = self.condition("provided", proviso.enough, proviso.condition, *safe, *self.reason(proviso.demand))
        if proviso.safe and proviso.safe_formula is not None:
            row.set("data-safe", str(self._formulas.add(proviso.safe_formula)))
        return row

    def condition(self, kind: str, formula: Truth | None, text: str, *reason: Child) -> Element:
        body = tag("div", _condition(text) if text else None, tag("div.reason", *reason) if reason else None)
        row = tag("li", tag("span.state"), body, data_kind=kind)
        if formula is not None:
            row.set("data-formula", str(self._formulas.add(formula)))
        return row

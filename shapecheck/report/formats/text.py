"""A report for people to read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from typing import TYPE_CHECKING

from shapecheck.graph import dtypes
from shapecheck.report.formats import FAILED, PASSED, UNCHECKED, Part, View
from shapecheck.report.formats.escaping import printable
from shapecheck.report.formats.outcome import Outcome, matching
from shapecheck.report.formats.pages import Page, counted
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import AnyFact, Fact, describe, symbols_in

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel

SMALL_GRAPH = 20  # nodes, up to which every computed tensor is listed unasked
_ROWS_UNGROUPED = 16
_NUMBERED = re.compile(r"(\D*)([0-9]{1,9})(.*)")
_VALUES_SHOWN = 8
_DOUBTS_SHOWN = 4
_FORMULA_SHOWN = 100
_ASSUMPTIONS_SHOWN = 8

Rows = list[tuple[str, str]]


def render(outcome: Outcome, view: View) -> str:
    typed, page = outcome.typed, Page(view)
    if typed is None:
        return ""
    if view.several and (outcome.diagnostics or not view.brief):
        page.paragraph(outcome.model, "", "bold")
    if not view.brief:
        sections = sections_of(typed, view)
        column = page.column_for([name for rows in sections.values() for name, text in rows if text])
        for label, rows in sections.items():
            page.section(label, rows, column)
    for diagnostic in outcome.diagnostics:
        if not (view.brief and diagnostic is outcome.diagnostics[0]):
            page.gap()
        add_diagnostic(page, diagnostic, outcome.level(diagnostic))
    if outcome.diagnostics and not view.brief:
        page.gap()
    add_verdict(page, outcome)
    return str(page)


def add_verdict(page: Page, outcome: Outcome) -> None:
    named = f"{outcome.model}: " * (page.view.several or bool(outcome.diagnostics) or outcome.status != PASSED)
    page.paragraph(f"{outcome.verdict}:", f" {named}{outcome.summary}", "error" if outcome.status else "ok")


def document(parts: Iterable[Part], view: View) -> Iterator[str]:
    """One-line results stand together; longer ones are set apart."""
    statuses: Counter[int] = Counter()
    started = was_long = False
    for part in parts:
        statuses[part.status] += 1
        if part.body:
            is_long = part.body.count("\n") > 2
            yield "\n" * (started and (is_long or was_long)) + part.body
            started, was_long = True, is_long
    if statuses.total() > 1:
        yield "\n" * started + tally(statuses) + "\n"


def tally(statuses: Counter[int]) -> str:
    words = {PASSED: "passed", FAILED: "failed", UNCHECKED: "could not be checked"}
    counts = ", ".join(f"{statuses[status]:,} {word}" for status, word in words.items() if statuses[status])
    return f"{counted(statuses.total(), 'model')}: {counts}"


def add_diagnostic(page: Page, diagnostic: Diagnostic, level: str) -> None:
    style = "ok" if level == "repaired" else level
    page.paragraph(f"{level}[{diagnostic.code}]", f" {headline(diagnostic)}", style)
    add_details(page, diagnostic, with_notes=level != "repaired")


def headline(diagnostic: Diagnostic) -> str:
    return f"{diagnostic.place}: {diagnostic.message}" if diagnostic.place else diagnostic.message


def add_details(page: Page, diagnostic: Diagnostic, with_notes: bool = True) -> None:
    page.table([(o.role, o.tensor, o.type, o.origin) for o in diagnostic.operands])
    if source := diagnostic.place and diagnostic.place.node.source:
        page.paragraph("  source:", f" {source}", "label")
    for note in diagnostic.notes * with_notes:
        page.paragraph("  note:", f" {note}", "label", hang=8)


def whole_message(diagnostic: Diagnostic) -> str:
    """Without its code, for formats that have a field for that."""
    page = Page(View())
    page.paragraph("", headline(diagnostic))
    add_details(page, diagnostic)
    return str(page).rstrip("\n")


def sections_of(typed: TypedModel, view: View, *, with_inner: bool = True) -> dict[str, Rows]:
    """The interface, the tensors that `view` asks for, and the conditions."""
    interface = {*typed.inputs, *typed.outputs}
    weights: list[str] = []
    inner: list[str] = []
    if view.filters:
        weights, inner = (matching(n, view.filters) for n in (typed.source.graph.initializers, typed.computed))
    elif with_inner and (view.all_tensors or _is_small(typed)):
        weights, inner = list(typed.source.graph.initializers) * view.all_tensors, typed.computed
    texts = TypeTexts(typed)
    inputs, outputs = ([(name, texts.plain(name)) for name in names] for names in (typed.inputs, typed.outputs))
    if not view.all_tensors and not view.filters:
        inputs, outputs = _grouped(inputs), _grouped(outputs)
    return {
        "inputs": inputs,
        "weights": [(name, texts.with_value(name)) for name in weights if name not in interface],
        "tensors": [(name, texts.with_value(name)) for name in inner if name not in interface],
        "outputs": outputs,
        "where": _data_sizes(typed, [*inner, *typed.outputs]),
        "unknown": _unresolved(typed),
        "requires": [(requirement.condition, requirement.reason) for requirement in typed.conditions.requirements],
        "provided": _provisos(typed, view),
        "unchecked": _unchecked(typed, view),
        "supports": [(f"{name} = {low}..{high}", "proved") for name, (low, high) in typed.supported.items()],
        "assumes": _assumptions(typed, view),
    }


def _is_small(typed: TypedModel) -> bool:
    return all(
        [
            total <= SMALL_GRAPH
            for total in islice(accumulate(len(graph.nodes) for _, graph in typed.graph.walk()), SMALL_GRAPH + 1)
        ]
    )


def _grouped(rows: Rows) -> Rows:
    """A long run of names that differ only in a number, like a cache's layers, becomes `past.{0..31}.key`."""
    if len(rows) <= _ROWS_UNGROUPED:
        return rows
    families: dict[tuple[str, ...], list[str]] = {}
    for name, description in rows:
        stem, number, tail = match.groups() if (match := _NUMBERED.fullmatch(printable(name))) else (name, "", "")
        families.setdefault((stem, tail, description), []).append(number)
    grouped = []
    for (stem, tail, description), numbers in families.items():
        grouped += [(f"{stem}{number}{tail}", description) for number in _as_range(numbers)]
    return grouped


def _as_range(numbers: list[str]) -> list[str]:
    """As a shell would expand it, if the numbers are evenly spaced."""
    if len(numbers) < 3 or not all(numbers):
        return numbers
    first, step = int(numbers[0]), int(numbers[1]) - int(numbers[0])
    if step <= 0 or numbers != [str(first + step * index) for index in range(len(numbers))]:
        return numbers
    return [f"{{{first}..{numbers[-1]}{f'..{step}' * (step > 1)}}}"]


def _data_sizes(typed: TypedModel, tensors: list[str]) -> Rows:
    """The symbols in these tensors' shapes that no input's shape fixes."""
    facts = {typed.facts.get(name) for name in tensors}
    symbols = symbols_in(tuple([fact.shape if isinstance(fact, Fact) else fact for fact in facts]))
    rows = []
    for symbol in sorted(symbols, key=lambda symbol: symbol.serial):
        origin = typed.symbols.origins[symbol]
        if origin.is_lost:
            rows.append((symbol.name, f"follows from the input sizes at {origin.place}, but no formula says how"))
        elif origin.place:
            rows.append((symbol.name, f"is known only once {origin.place} has run"))
        elif not symbol.is_input:
            rows.append((symbol.name, f"is a value in {origin.tensor!r}"))
    return rows


def _provisos(typed: TypedModel, view: View) -> Rows:
    """Those that limit the sizes come first, and one that is also a requirement is not repeated."""
    required = {requirement.condition for requirement in typed.conditions.requirements}
    listed = [p for p in typed.conditions.provisos if p.safe or p.condition not in required]
    rows = [
        (_clipped(p.condition), f"for all data where {_clipped(p.safe)}; {p.reason}" if p.safe else p.reason)
        for p in sorted(listed, key=lambda proviso: proviso.safe is None)
    ]
    return _first_few(rows, view)


def _unchecked(typed: TypedModel, view: View) -> Rows:
    """After an error, it goes without saying."""
    return _first_few([(item.reason, "") for item in typed.conditions.unchecked if typed.runs], view)


def _clipped(formula: str) -> str:
    return formula if len(formula) <= _FORMULA_SHOWN else f"{formula[:_FORMULA_SHOWN]}..."


def _first_few(rows: Rows, view: View) -> Rows:
    if view.all_tensors or len(rows) <= _DOUBTS_SHOWN + 1:
        return rows
    return [*rows[:_DOUBTS_SHOWN], (f"and {len(rows) - _DOUBTS_SHOWN:,} more (--all lists them)", "")]


def _unresolved(typed: TypedModel) -> Rows:
    """After an error, it goes without saying."""
    names = typed.unresolved if typed.runs else []
    others = f"and {len(names) - 1:,} more; " * (len(names) > 1)
    return [(name, f"{others}`shapecheck explain MODEL TENSOR` says why") for name in names[:1]]


def _assumptions(typed: TypedModel, view: View) -> Rows:
    conditions = [assumption.condition for assumption in typed.conditions.assumptions]
    if len(conditions) > _ASSUMPTIONS_SHOWN and not view.all_tensors:
        conditions[_ASSUMPTIONS_SHOWN:] = [f"and {len(conditions) - _ASSUMPTIONS_SHOWN} more (--all lists them)"]
    return [(", ".join(conditions), "")] if conditions else []


class TypeTexts:
    """Types as text, each worded once: thousands of tensors share a few."""

    def __init__(self, typed: TypedModel) -> None:
        self._typed = typed
        self._known: dict[AnyFact, tuple[str, str]] = {}

    def plain(self, name: str) -> str:
        return self._parts(name)[0]

    def with_value(self, name: str) -> str:
        return "".join(self._parts(name))

    def _parts(self, name: str) -> tuple[str, str]:
        fact = self._typed.facts.get(name, Fact())
        if (parts := self._known.get(fact)) is None:
            parts = self._known[fact] = describe(fact, self._typed.graph.spell), self._value(fact)
        return (f"{parts[0]}  (declared)", parts[1]) if name in self._typed.graph.declared else parts

    def _value(self, fact: AnyFact) -> str:
        """Short integer tensors are the ones that shapes are computed with."""
        if not isinstance(fact, Fact) or fact.dtype not in dtypes.INTEGERS or len(fact.shape or ()) > 1:
            return ""
        if not fact.value or len(fact.value) > _VALUES_SHOWN:
            return ""
        values = ", ".join(map(self._typed.graph.spell, fact.value))
        return f" = [{values}]" if fact.shape else f" = {values}"

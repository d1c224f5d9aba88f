"""A report for people to read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from shapecheck.analysis.meanings import meaning
from shapecheck.graph import dtypes
from shapecheck.report.formats import FAILED, PASSED, UNCHECKED, Part, View, conditions
from shapecheck.report.formats.escaping import printable
from shapecheck.report.formats.outcome import Outcome, matching
from shapecheck.report.formats.pages import Page, Rows, counted
from shapecheck.symbolic import to_text
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import NOTHING, AnyFact, Fact, describe, symbols_in
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import Located, TypedModel, path_text

SMALL_GRAPH = 20  # nodes, up to which every computed tensor is listed unasked
_ROWS_UNGROUPED = 16
_NUMBERED = re.compile(r"(\D*)([0-9]{1,9})(.*)")
_VALUES_SHOWN = 8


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
    proof = f"; {conditions.proof(typed)}" if page.view.brief and (typed := outcome.typed) and typed.supported else ""
    page.paragraph(f"{outcome.verdict}:", f" {named}{outcome.summary}{proof}", "error" if outcome.status else "ok")


def document(parts: Iterable[Part[str]], view: View) -> Iterator[str]:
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


def sections_of(typed: TypedModel, view: View, *, as_summary: bool = False) -> dict[str, Rows]:
    """The interface, the tensors that `view` asks for, and the conditions. A summary has every condition."""
    interface, main = {*typed.inputs, *typed.outputs}, typed.graph
    shown: list[str] = []
    if view.filters:
        shown = matching(typed, view.filters)
    elif view.all_tensors:
        shown = list(typed.facts)
    elif not as_summary and typed.count(lambda graph: len(graph.nodes)) <= SMALL_GRAPH:
        shown = typed.computed
    texts = TypeTexts(typed)
    inputs, outputs = ([(name, texts.plain(name)) for name in names] for names in (typed.inputs, typed.outputs))
    if not view.all_tensors and not view.filters:
        inputs, outputs = _grouped(inputs), _grouped(outputs)
    outer = [name for name in shown if name in main.facts and name not in interface]
    inner = [typed.inner[name] for name in shown if name not in main.facts]
    whole = view.all_tensors or as_summary
    return {
        "inputs": inputs,
        "weights": [(name, texts.with_value(name)) for name in outer if name in main.constants],
        "tensors": [(name, texts.with_value(name)) for name in outer if name not in main.constants],
        "outputs": outputs,
        "inside": _inside(inner, texts),
        "where": _data_sizes(typed, [*outer, *typed.outputs], inner),
        "unknown": _unresolved(typed),
        "requires": [(requirement.condition, requirement.reason) for requirement in typed.conditions.requirements],
        "provided": conditions.provisos(typed, whole=whole),
        "unchecked": conditions.unchecked(typed, whole=whole),
        "supports": conditions.supports(typed),
        "assumes": conditions.assumptions(typed, whole=whole),
    }


def _inside(tensors: list[Located], texts: TypeTexts) -> Rows:
    """Each body's path, and under it its tensors by their own names."""
    rows: Rows = []
    for (path, graph), group in groupby(tensors, lambda tensor: (tensor.path, tensor.graph)):
        entered = "" if isinstance(graph.guard, bool) else f", where {conditions.clipped(to_text(graph.guard))}"
        rows.append((path_text(path) + entered, ""))
        for tensor in group:
            role = "  (weight)" if tensor.name in graph.constants else "  (input)" * (tensor.name in graph.inputs)
            rows.append((f"  {printable(tensor.name)}", "".join(texts.parts(graph, tensor.name)) + role))
    return rows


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


def _data_sizes(typed: TypedModel, outer: list[str], inner: list[Located]) -> Rows:
    """The symbols in these tensors' shapes, and in the values that bodies are given, that no input's shape fixes."""
    facts = {*map(typed.graph.facts.get, outer), *[tensor.fact for tensor in inner]}
    given = [tensor.fact for tensor in inner if tensor.name in tensor.graph.inputs]
    symbols = symbols_in((*[fact.shape if isinstance(fact, Fact) else fact for fact in facts], *given))
    ordered = sorted([symbol for symbol in symbols if not symbol.is_input], key=lambda symbol: symbol.serial)
    return [(symbol.name, meaning(typed, symbol)) for symbol in ordered]


def _unresolved(typed: TypedModel) -> Rows:
    """After an error, it goes without saying."""
    count = typed.count(lambda graph: len(graph.unresolved)) if typed.runs else 0
    if not count:
        return []
    others = f"and {count - 1:,} more; " * (count > 1)
    return [((typed.graph.unresolved or typed.unresolved)[0], f"{others}`shapecheck explain MODEL TENSOR` says why")]


class TypeTexts:
    """Types as text, each worded once: thousands of tensors share a few."""

    def __init__(self, typed: TypedModel) -> None:
        self._typed = typed
        self._known: dict[AnyFact, tuple[str, str]] = {}

    def plain(self, name: str) -> str:
        """Of a tensor of the main graph, as is `with_value`."""
        return self.parts(self._typed.graph, name)[0]

    def with_value(self, name: str) -> str:
        return "".join(self.parts(self._typed.graph, name))

    def parts(self, graph: TypedGraph, name: str) -> tuple[str, str]:
        """The type, and any value."""
        fact = graph.facts.get(name, NOTHING)
        if (parts := self._known.get(fact)) is None:
            parts = self._known[fact] = describe(fact, graph.spell), self._value(fact)
        return (f"{parts[0]}  (declared)", parts[1]) if name in graph.declared else parts

    def _value(self, fact: AnyFact) -> str:
        """Short integer tensors are the ones that shapes are computed with."""
        if not isinstance(fact, Fact) or fact.dtype not in dtypes.INTEGERS or len(fact.shape or ()) > 1:
            return ""
        if not fact.value or len(fact.value) > _VALUES_SHOWN:
            return ""
        values = ", ".join(map(self._typed.graph.spell, fact.value))
        return f" = [{values}]" if fact.shape else f" = {values}"

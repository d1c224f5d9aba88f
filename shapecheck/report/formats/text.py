"""A report for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

import attrs

from shapecheck.graph import dtypes
from shapecheck.report.formats import FAILED, PASSED, UNCHECKED, Part, View, conditions
from shapecheck.report.formats.abbreviations import LONG, Abbreviations
from shapecheck.report.formats.escaping import printable
from shapecheck.report.formats.families import folded
from shapecheck.report.formats.hints import Commands, symbols_named
from shapecheck.report.formats.outcome import Outcome, matching
from shapecheck.report.formats.pages import Page, Rows, counted, first_few
from shapecheck.report.formats.spelling import Spelling
from shapecheck.symbolic import Expr, Symbol, to_text
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Operand
from shapecheck.typed.facts import NOTHING, AnyFact, Fact, describe
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import Located, TypedModel, path_text

SMALL_GRAPH = 20  # nodes, up to which every computed tensor is listed unasked
WIDEST = 200  # columns
_WIDEST_MESSAGE = 170  # beside its code
_PATH_REPEATED = 24  # characters, past which a note says "it" for its node
_ROWS_UNASKED = 28
_MEANINGS_SHOWN = 6
_OPERANDS_SHOWN = 4  # of more, only those whose sizes clash are
_VALUES_SHOWN = 8


def render(outcome: Outcome, view: View) -> str:
    typed, page = outcome.typed, Page(view, WIDEST)
    if typed is None:
        return ""
    if view.several and (outcome.diagnostics or not view.brief):
        page.paragraph(outcome.model, "", "bold")
    spelling = Spelling(typed)
    letters = Abbreviations([], ())
    if not view.brief:
        sections, letters = _sections(typed, view, spelling, outcome.commands)
        column = page.column_for([name for rows in sections.values() for name, text in rows if text])
        for label, rows in sections.items():
            page.section(label, rows, column)
    for diagnostic in outcome.diagnostics:
        if not (view.brief and diagnostic is outcome.diagnostics[0]):
            page.gap()
        shown = diagnostic if view.all_tensors else _shortened(diagnostic, typed, spelling, letters)
        add_diagnostic(page, shown, outcome.level(diagnostic))
    if outcome.diagnostics and not view.brief:
        page.gap()
    add_verdict(page, outcome)
    return str(page)


def telling_operands(diagnostic: Diagnostic, spelling: Spelling) -> tuple[Operand, ...]:
    """Of many, those whose sizes clash. An origin need not repeat the operand's name."""
    operands = [attrs.evolve(o, origin=o.origin.replace(f" of {o.tensor!r}", "")) for o in diagnostic.operands]
    clashing = [operand for operand in operands if operand.origin] if len(operands) > _OPERANDS_SHOWN else []
    return tuple(map(spelling.in_operand, clashing or operands))


def _shortened(diagnostic: Diagnostic, typed: TypedModel, spelling: Spelling, letters: Abbreviations) -> Diagnostic:
    """The `letters` are defined above it."""
    operands = telling_operands(diagnostic, spelling)
    own = f"{diagnostic.place} "
    is_long = len(own) > _PATH_REPEATED
    notes = [f"it {note.removeprefix(own)}" if is_long and note.startswith(own) else note for note in diagnostic.notes]
    texts = [diagnostic.message, *notes, *[text for o in operands for text in (o.type, o.origin)]]
    is_wide = len(headline(diagnostic)) > _WIDEST_MESSAGE or max(map(len, texts)) > _WIDEST_MESSAGE
    more = Abbreviations(map(letters, texts) if is_wide else [], {*typed.symbols.by_name, *letters.definitions})
    definitions = [f"{letter} = {formula}" for letter, formula in more.definitions.items()]

    def shorten(text: str) -> str:
        return more(letters(text)) if is_wide else text

    operands = tuple([attrs.evolve(o, type=shorten(o.type), origin=shorten(o.origin)) for o in operands])
    return attrs.evolve(
        diagnostic, message=shorten(diagnostic.message), operands=operands, notes=(*map(shorten, notes), *definitions)
    )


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
    rows = []
    for operand in diagnostic.operands:
        first, *others = operand.origin.split("; ") if len(operand.origin) > LONG else [operand.origin]
        rows += [(operand.role, operand.tensor, operand.type, first), *[("", "", "", origin) for origin in others]]
    page.table(rows)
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


def sections_of(typed: TypedModel, view: View) -> dict[str, Rows]:
    """The interface, the tensors that `view` asks for, and the conditions."""
    return _sections(typed, view, Spelling(typed), Commands(typed.name))[0]


def _sections(
    typed: TypedModel, view: View, spelling: Spelling, commands: Commands
) -> tuple[dict[str, Rows], Abbreviations]:
    whole, main = view.all_tensors, typed.graph
    shown = _asked_for(typed, view) if view.all_tensors or view.filters else _unasked(typed)
    interface = dict.fromkeys([*typed.inputs, *typed.outputs])
    outer = [name for name in shown if name in main.facts and name not in interface]
    inner = [typed.inner[name] for name in shown if name not in main.facts]
    listing = conditions.Listing(typed, spelling, whole=whole)
    facts = {*map(main.facts.get, [*interface, *outer]), *[tensor.fact for tensor in inner]}
    spelling.in_formulas |= {*symbols_named(typed, " ".join(listing.formulas)), *_in_formulas(tuple(facts))}
    texts = TypeTexts(typed, spelling)
    inputs, outputs = ([(name, texts.plain(name)) for name in names] for names in (typed.inputs, typed.outputs))
    if not view.all_tensors and not view.filters:
        inputs, outputs = folded(inputs), [] if is_refused(typed) else folded(outputs)
    tensors = {
        "inputs": inputs,
        "weights": [(name, texts.with_value(name)) for name in outer if name in main.constants],
        "tensors": [(name, texts.with_value(name)) for name in outer if name not in main.constants],
        "outputs": outputs,
        "inside": _inside(inner, texts),
    }
    types = list(dict.fromkeys([text for rows in tensors.values() for _, text in rows]))
    shorten = Abbreviations([] if whole else [*types, *listing.formulas], typed.symbols.by_name)
    needs = listing.sections(shorten)
    # Those in reasons are the engine's own business, unless the reader has met them already.
    meanings = spelling.meanings(symbols_named(typed, " ".join([*types, *listing.formulas])))
    definitions = [(letter, f"= {formula}") for letter, formula in shorten.definitions.items()]
    sections = {
        **{label: [(name, shorten(text)) for name, text in rows] for label, rows in tensors.items()},
        "where": definitions + (meanings if whole else first_few(meanings, _MEANINGS_SHOWN)),
        "unknown": _unresolved(typed, commands),
        **needs,
    }
    return sections, shorten


def is_refused(typed: TypedModel) -> bool:
    """At the given sizes, so that it has no outputs."""
    return not typed.runs and any([error.code == codes.UNMET_REQUIREMENT for error in typed.errors])


def _asked_for(typed: TypedModel, view: View) -> list[str]:
    return matching(typed, view.filters) if view.filters else list(typed.facts)


def _unasked(typed: TypedModel) -> list[str]:
    """A small graph's tensors, if they fit on the screen."""
    is_small = typed.count(lambda graph: len(graph.nodes)) <= SMALL_GRAPH
    return typed.computed if is_small and len(typed.computed) + len(typed.inputs) <= _ROWS_UNASKED else []


def _in_formulas(fact: object) -> Iterator[Symbol]:
    if isinstance(fact, tuple):
        for part in fact.shape or () if isinstance(fact, Fact) else fact:
            yield from _in_formulas(part)
    elif isinstance(fact, Expr) and not isinstance(fact, Symbol):
        yield from fact.symbols


def _inside(tensors: list[Located], texts: TypeTexts) -> Rows:
    """Each body's path, and under it its tensors by their own names."""
    rows: Rows = []
    for (path, graph), group in groupby(tensors, lambda tensor: (tensor.path, tensor.graph)):
        entered = "" if isinstance(graph.guard, bool) else f", where {to_text(graph.guard)}"
        entered = entered if len(entered) <= LONG else ", at some sizes"
        rows.append((path_text(path) + entered, ""))
        for tensor in group:
            role = "  (weight)" if tensor.name in graph.constants else "  (input)" * (tensor.name in graph.inputs)
            rows.append((f"  {printable(tensor.name)}", "".join(texts.parts(graph, tensor.name)) + role))
    return rows


def _unresolved(typed: TypedModel, commands: Commands) -> Rows:
    """After an error, it goes without saying."""
    count = typed.count(lambda graph: len(graph.unresolved)) if typed.runs else 0
    if not count:
        return []
    name = (typed.graph.unresolved or typed.unresolved)[0]
    others = f"and {count - 1:,} more; " * (count > 1)
    return [(name, f"{others}{commands.explain(printable(name))} says why")]


class TypeTexts:
    """Types as text, each worded once: thousands of tensors share a few."""

    def __init__(self, typed: TypedModel, spell: Spelling | None = None) -> None:
        self._typed, self._spell = typed, spell or typed.graph.spell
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
            parts = self._known[fact] = describe(fact, self._spell), self._value(fact)
        return (f"{parts[0]}  (declared)", parts[1]) if name in graph.declared else parts

    def _value(self, fact: AnyFact) -> str:
        """Short integer tensors are the ones that shapes are computed with."""
        if not isinstance(fact, Fact) or fact.dtype not in dtypes.INTEGERS or len(fact.shape or ()) > 1:
            return ""
        if not fact.value or len(fact.value) > _VALUES_SHOWN:
            return ""
        values = ", ".join(map(self._spell, fact.value))
        return f" = [{values}]" if fact.shape else f" = {values}"

"""A report for people to read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import attrs

from shapecheck.report.formats import Part
from shapecheck.report.outcome import REPAIRED, Outcome
from shapecheck.report.view import FAILED, PASSED, UNCHECKED, View
from shapecheck.report.wording import conditions
from shapecheck.report.wording.abbreviations import LONG, Abbreviations
from shapecheck.report.wording.pages import Page, counted
from shapecheck.report.wording.sections import abbreviated_sections
from shapecheck.report.wording.spelling import Spelling
from shapecheck.typed.diagnostics import Diagnostic, Operand
from shapecheck.typed.model import TypedModel

WIDEST = 200  # columns
_WIDEST_MESSAGE = 170  # beside its code
_PATH_REPEATED = 24  # characters, past which a note says "it" for its node
_OPERANDS_SHOWN = 4  # of more, only those whose sizes clash are


def render(outcome: Outcome, view: View) -> str:
    typed, page = outcome.typed, Page(view, WIDEST)
    if typed is None:
        return ""
    if view.several and (outcome.diagnostics or not view.brief):
        page.paragraph(outcome.model, "", "bold")
    spelling = Spelling(typed)
    letters = Abbreviations([], ())
    if not view.brief:
        sections, letters = abbreviated_sections(typed, view, spelling, outcome.commands)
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
    style = "ok" if level == REPAIRED else level
    page.paragraph(f"{level}[{diagnostic.code}]", f" {headline(diagnostic)}", style)
    add_details(page, diagnostic, with_notes=level != REPAIRED)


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

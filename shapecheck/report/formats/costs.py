"""A model's cost as text and as JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from shapecheck.analysis.cost import Cost
from shapecheck.analysis.cost.tally import Remarks
from shapecheck.contract.refusals import sizes_text
from shapecheck.report.formats.json import SCHEMA_VERSION, Object
from shapecheck.report.view import View
from shapecheck.report.wording.amounts import bytes_text, count_text
from shapecheck.report.wording.pages import Page, counted
from shapecheck.symbolic import Dim, to_text
from shapecheck.symbolic.factoring import readable
from shapecheck.typed.diagnostics import Place

if TYPE_CHECKING:
    from shapecheck.analysis.cost.fitting import Fit

PEAK = "peak memory"
_PEAKS_SHOWN = 3
_LABELS = 16  # columns


def _amount(formula: Dim, rounded: Callable[[int], str], unit: str = "") -> str:
    if not isinstance(formula, int):
        return readable(formula) + unit
    return f"{rounded(formula)} ({formula:,}{unit})" if formula >= 1024 else f"{formula:,}{unit}"


def totals(cost: Cost, *, with_example: bool = True) -> list[tuple[str, str]]:
    """Rows of a label, empty where the one before goes on, and its text."""
    peaks = [
        _amount(size, bytes_text, " bytes") + (f" at {node.name}" if node else "")
        for size, node in cost.peaks[:_PEAKS_SHOWN]
    ]
    if hidden := len(cost.peaks[_PEAKS_SHOWN:]):
        peaks.append(f"and {hidden} more, which the cost command lists with --format json")
    if peaks[1:]:
        peaks.insert(0, "the greatest of")
    rows = [
        ("parameters", f"{_amount(cost.parameters, count_text)}, stored in {bytes_text(cost.weight_bytes)}"),
        ("multiply-adds", _amount(cost.multiply_adds, count_text)),
        *[("" if index else PEAK, text) for index, text in enumerate(peaks)],
    ]
    if with_example and cost.example:
        work = cost.at_example(cost.multiply_adds)
        memory = max(cost.profile() or [cost.at_example(cost.peak_bytes)])
        numbers = f"{count_text(work)} multiply-adds and {bytes_text(memory)}"
        rows.append(("for example", f"{numbers} at {sizes_text(cost.example)}"))
    counts = [f"{symbol.name} is how often {node.name} runs its body" for symbol, node in cost.turns.items()]
    for label, texts in (
        ("where", counts),
        ("upper bound", _remarks(cost.bounded)),
        ("not counted", _remarks(cost.uncounted)),
    ):
        rows += [("" if index else label, text) for index, text in enumerate(texts)]
    return rows


def _remarks(remarks: Remarks) -> list[str]:
    return [
        what + (f": {counted(len(places), 'node')}, first {places[0]}" if places[0].nodes else ", among the inputs")
        for what, places in remarks.items()
    ]


def as_text(cost: Cost, top: int, fit: Fit | None, view: View) -> str:
    page = Page(view)
    for label, text in totals(cost):
        page.paragraph(label.ljust(_LABELS), text, "label", _LABELS + 2)
    work = cost.at_example(cost.multiply_adds)
    in_example = " in the example" * bool(cost.example)
    if heaviest := cost.heaviest(top):
        page.gap()
        page.paragraph(f"most multiply-adds{in_example}", "", "bold")
        shares = [f"{cost.at_example(amount) / max(work, 1):.1%}" for amount, _ in heaviest]
        page.table([_row(share, *item, count_text) for share, item in zip(shares, heaviest)], right=[0])
    if largest := cost.largest(top):
        page.gap()
        page.paragraph(f"largest outputs{in_example}", "", "bold")
        page.table([_row(bytes_text(cost.at_example(size)), size, place, None) for size, place in largest], right=[0])
    if fit:
        page.gap()
        answer = f" {_answer(fit)}" + ", and more for what was not counted" * bool(cost.uncounted)
        page.paragraph("fits:" if fit.fits else "does not fit:", answer, "ok" if fit.fits else "error")
    return str(page)


def _answer(fit: Fit) -> str:
    name, budget = fit.name, bytes_text(fit.budget)
    needs = f"weights and activations take {bytes_text(fit.needed)} of {budget}"
    if name is None:
        return needs
    if fit.size is None and fit.needed <= fit.budget:
        return f"the model accepts no {name} at which weights and activations take at most {budget}"
    if fit.size is None:
        return f"at the smallest {name}, {needs}"
    if fit.is_unbounded:
        return f"any {name}; {needs}"
    return f"{name} = {fit.size}{', the most that the model accepts' * fit.is_largest_accepted}; {needs}"


def _row(lead: str, amount: Dim, place: Place, rounded: Callable[[int], str] | None) -> tuple[str, ...]:
    last = readable(amount) if not isinstance(amount, int) else rounded(amount) if rounded else ""
    return lead, place.node.operation.op_type, str(place), last


def as_json(cost: Cost, top: int, fit: Fit | None) -> Object:
    def amount(formula: Dim) -> int | str:
        return formula if isinstance(formula, int) else to_text(formula)

    def entry(formula: Dim, place: Place, key: str) -> Object:
        path = [node.name for node in place.nodes]
        return {"node": place.node.name, "op_type": place.node.operation.op_type, key: amount(formula), "path": path}

    def remarks(found: Remarks) -> list[Object]:
        return [{"what": what, "nodes": [str(x) for x in places if x.nodes]} for what, places in found.items()]

    return {
        "schema_version": SCHEMA_VERSION,
        "model": cost.typed.name,
        "parameters": cost.parameters,
        "weight_bytes": cost.weight_bytes,
        "multiply_adds": amount(cost.multiply_adds),
        "peak_bytes": amount(cost.peak_bytes),
        "peaks": [entry(formula, Place((node,)), "bytes") for formula, node in cost.peaks if node],
        "heaviest": [entry(*item, "multiply_adds") for item in cost.heaviest(top)],
        "largest": [entry(*item, "bytes") for item in cost.largest(top)],
        "ranked_at": {symbol.name: size for symbol, size in cost.example.items()},
        "turns": {symbol.name: node.name for symbol, node in cost.turns.items()},
        "upper_bounds": remarks(cost.bounded),
        "uncounted": remarks(cost.uncounted),
        "fit": fit
        and {"memory": fit.budget, "fits": fit.fits, "solve": fit.name, "size": fit.size, "needed": fit.needed},
    }

"""The rows of a report: its interface, the tensors that were asked for, and its conditions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from shapecheck.graph import dtypes
from shapecheck.report.outcome import matching
from shapecheck.report.view import View
from shapecheck.report.wording import conditions
from shapecheck.report.wording.abbreviations import LONG, Abbreviations
from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.families import folded
from shapecheck.report.wording.hints import Commands, symbols_named
from shapecheck.report.wording.pages import Rows, first_few
from shapecheck.report.wording.spelling import Spelling
from shapecheck.symbolic import Expr, Symbol, to_text
from shapecheck.typed import codes
from shapecheck.typed.facts import NOTHING, AnyFact, Fact, describe
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import Located, TypedModel, path_text

SMALL_GRAPH = 20  # nodes, up to which every computed tensor is listed unasked
_ROWS_UNASKED = 28
_MEANINGS_SHOWN = 6
_VALUES_SHOWN = 8


def sections_of(typed: TypedModel, view: View) -> dict[str, Rows]:
    """The interface, the tensors that `view` asks for, and the conditions."""
    return abbreviated_sections(typed, view, Spelling(typed), Commands(typed.name))[0]


def abbreviated_sections(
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

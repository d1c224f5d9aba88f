"""Provisos, unchecked conditions, assumptions and proofs in words. Unless `whole`, a long list or formula is cut."""

from __future__ import annotations

from shapecheck.report.formats.pages import Rows
from shapecheck.typed.conditions import Proviso, Requirement
from shapecheck.typed.model import TypedModel

_DOUBTS_SHOWN = 4
_FORMULA_SHOWN = 100
_ASSUMPTIONS_SHOWN = 8
_TERMS_SHOWN = 3  # of each kind, in a proof's one line


def clipped(formula: str) -> str:
    return formula if len(formula) <= _FORMULA_SHOWN else f"{formula[:_FORMULA_SHOWN]}..."


def provisos(typed: TypedModel, *, whole: bool) -> Rows:
    """Those that limit the sizes come first. What a requirement has said is not repeated; a proof shows them all."""
    required = {requirement.condition for requirement in typed.conditions.requirements}
    cut = str if whole else clipped

    def row(proviso: Proviso) -> tuple[str, str]:
        safe = [f"for all data where {cut(proviso.safe)}"] if proviso.safe else []
        return cut(proviso.condition), "; ".join(safe + [proviso.reason] * (proviso.condition not in required))

    listed = [p for p in typed.conditions.provisos if p.safe or p.condition not in required]
    rows = list(map(row, sorted(listed, key=lambda proviso: proviso.safe is None)))
    return rows if whole or typed.supported else _first_few(rows)


def unchecked(typed: TypedModel, *, whole: bool) -> Rows:
    """After an error, it goes without saying."""
    rows = [(item.reason, "") for item in typed.conditions.unchecked if typed.runs]
    return rows if whole else _first_few(rows)


def _first_few(rows: Rows) -> Rows:
    if len(rows) <= _DOUBTS_SHOWN + 1:
        return rows
    return [*rows[:_DOUBTS_SHOWN], (f"and {len(rows) - _DOUBTS_SHOWN:,} more (--all lists them)", "")]


def assumptions(typed: TypedModel, *, whole: bool) -> Rows:
    conditions = [assumption.condition for assumption in typed.conditions.assumptions]
    if len(conditions) > _ASSUMPTIONS_SHOWN and not whole:
        conditions[_ASSUMPTIONS_SHOWN:] = [f"and {len(conditions) - _ASSUMPTIONS_SHOWN} more (--all lists them)"]
    return [(", ".join(conditions), "")] if conditions else []


def _ranges(typed: TypedModel) -> list[str]:
    return [f"{name} = {low}..{high}" for name, (low, high) in typed.supported.items()]


def _to_follow(typed: TypedModel) -> list[Requirement]:
    """The requirements that a proof leaves to sizes without a range."""
    required = [requirement for requirement in typed.conditions.requirements if requirement.on_inputs]
    return [r for r in required if any([symbol.label not in typed.supported for symbol in r.formula.symbols])]


def supports(typed: TypedModel) -> Rows:
    if not typed.supported:
        return []
    following = [(f"if {r.condition}", "which sizes without a range have to follow") for r in _to_follow(typed)]
    return [(text, "proved") for text in _ranges(typed)] + following


def proof(typed: TypedModel) -> str:
    """In one line: the ranges, what other sizes have to follow, and what the data has to meet."""
    on_sizes = [requirement.condition for requirement in _to_follow(typed)]
    on_data = [proviso.condition for proviso in typed.conditions.provisos if proviso.safe is None]
    terms = [f"{lead} {_briefly(texts)}" for lead, texts in (("where", on_sizes), ("provided", on_data)) if texts]
    return ", ".join([f"proved {', '.join(_ranges(typed))}", *terms])


def _briefly(conditions: list[str]) -> str:
    distinct = list(dict.fromkeys(conditions))
    shown = [f"({clipped(c)})" if distinct[1:] and " or " in c else clipped(c) for c in distinct[:_TERMS_SHOWN]]
    hidden = len(distinct) - len(shown)
    return " and ".join(shown + [f"{hidden:,} more (--verbose lists them)"] * bool(hidden))

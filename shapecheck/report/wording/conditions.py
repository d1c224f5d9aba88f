"""Conditions and proofs in words. Unless `whole`, what the rest implies is left out, and long lists are cut."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import attrs

from shapecheck.report.wording import reasons
from shapecheck.report.wording.implied import huge_bound, huge_bounds_text, implied
from shapecheck.report.wording.pages import Rows, counted, first_few
from shapecheck.report.wording.spelling import Spelling
from shapecheck.symbolic import Condition, to_text
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.conditions import Or
from shapecheck.typed.conditions import Assumption, Demand, Proviso, Requirement
from shapecheck.typed.diagnostics import Phrase
from shapecheck.typed.model import TypedModel

_SHOWN = {"requires": 9, "provided": 4, "unchecked": 4}  # rows
_ASSUMPTIONS_SHOWN = 8
_WIDEST_LIST = 150
_TERMS_SHOWN = 3  # of each kind, in a proof's one line
_WIDEST_TERMS = 70


@attrs.define
class _Entry:
    """A condition, the nodes that need it, and the sizes at which all data meets it."""

    condition: str
    demands: list[Demand]
    safe: str | None = None
    source: Requirement | Proviso | None = None  # the first that it stands for


class Listing:
    """The conditions of one report."""

    def __init__(self, typed: TypedModel, spelling: Spelling, *, whole: bool) -> None:
        self._typed, self._spelling, self._whole = typed, spelling, whole
        self._replacements = {} if whole else spelling.replacements
        conditions = typed.conditions
        required = {
            c: r for r in conditions.requirements if isinstance(c := at(r.formula, self._replacements), Condition)
        }
        assumed = [a.formula for a in conditions.assumptions if a.formula is not None]
        replaced = dict.fromkeys(
            [at(formula, self._replacements) for formula in assumed if formula not in spelling.named_formulas]
        )
        self._assumed = [formula for formula in replaced if isinstance(formula, Condition)]
        if not whole:
            required = self._without_implied(required)
        self._entries = {
            "requires": [_Entry(to_text(formula), [r.demand], source=r) for formula, r in required.items()],
            # After an error, these go without saying.
            "provided": self._provisos(list(required)) if typed.runs or whole else [],
            "unchecked": [_Entry("", [item.demand]) for item in conditions.unchecked if typed.runs],
        }
        huge = {formula: bound for formula in self._assumed if not whole and (bound := huge_bound(formula))}
        self.huge = huge if len(huge) > 1 else {}  # several bounds that no real size comes near are told as one
        self._assumptions = self._worded_assumptions()

    def lists(self, item: Requirement | Proviso | Assumption) -> bool:
        """Whether it has an entry of its own, even past the end of a list that is cut."""
        if not isinstance(item, Assumption):
            return any([entry.source is item for entries in self._entries.values() for entry in entries])
        if item.formula is None or item.formula in self._spelling.named_formulas:
            return True
        return (formula := at(item.formula, self._replacements)) in self._assumed and formula not in self.huge

    @property
    def formulas(self) -> list[str]:
        """All that will be shown, but for those in reasons."""
        entries = [entry for label, entries in self._entries.items() for entry in entries[: self._limit(label)]]
        return [text for e in entries for text in (e.condition, e.safe) if text] + self._assumptions

    def sections(self, shorten: Callable[[str], str]) -> dict[str, Rows]:
        sections = {label: first_few(self._rows(label, shorten), self._limit(label)) for label in self._entries}
        lines: list[str] = []
        for text in map(shorten, self._assumptions):
            if lines and len(lines[-1]) + len(text) <= _WIDEST_LIST:
                lines[-1] += f", {text}"
            else:
                lines.append(text)
        return sections | {"supports": supports(self._typed), "assumes": [(line, "") for line in lines]}

    def _limit(self, label: str) -> int:
        """A proof shows all that it rests on."""
        is_whole = self._whole or (label == "provided" and self._typed.supported)
        return len(self._entries[label]) if is_whole else _SHOWN[label]

    def _without_implied(self, required: dict[Condition, Requirement]) -> dict[Condition, Requirement]:
        """A limit on one input size stays, even if it holds through another. Those on the data come last."""
        small = [formula for formula in self._assumed if not huge_bound(formula)]
        needless = implied(
            small, [formula for formula in required if formula not in small or len(formula.symbols) == 1]
        )
        self._assumed = [formula for formula in self._assumed if formula not in needless]
        limits = [formula for formula, r in required.items() if r.on_inputs and len(formula.symbols) == 1]
        others = [formula for formula in required if formula not in limits]
        needless = implied(others, [*limits, *[formula for formula in small if formula not in {*needless, *others}]])
        self._assumed = [formula for formula in self._assumed if formula in needless or formula not in required]
        kept = [(formula, r) for formula, r in required.items() if formula not in needless]
        return dict(sorted(kept, key=lambda item: not item[1].on_inputs))

    def _provisos(self, required: list[Condition]) -> list[_Entry]:
        """Those that limit the sizes come first. What a requirement has said is not repeated."""
        conditions = self._typed.conditions
        said = {requirement.condition for requirement in conditions.requirements}
        exact = {p.enough: p for p in conditions.provisos if isinstance(p.enough, Condition) and not p.safe}
        exact = {formula: p for formula, p in exact.items() if not self._whole and p.condition == to_text(formula)}
        needless = said | {exact[formula].condition for formula in implied(list(exact), required)}
        entries: dict[object, _Entry] = {}
        for proviso in sorted(conditions.provisos, key=lambda proviso: proviso.safe is None):
            if (proviso.safe and not self._is_plain_to_see(proviso, said)) or proviso.condition not in needless:
                key = proviso if self._whole else (str(proviso), proviso.safe, proviso.demand.phrase.template)
                entry = entries.setdefault(key, _Entry(str(proviso), [], proviso.safe, proviso))
                entry.demands += [proviso.demand] * (proviso.condition not in said)
        return list(entries.values())

    def _is_plain_to_see(self, proviso: Proviso, said: set[str]) -> bool:
        """Whether it is safe just where one alternative of a listed requirement holds."""
        is_alternative = isinstance(proviso.enough, Or) and proviso.safe_formula in proviso.enough.args
        return is_alternative and proviso.condition in said and not self._whole

    def _worded_assumptions(self) -> list[str]:
        typed, named, huge = self._typed, self._spelling.named_formulas, self.huge
        texts = [to_text(formula) for formula in self._assumed if formula not in huge]
        if self._whole:
            texts += [f"{symbol.name} == {to_text(formula)}" for symbol, formula in named.values()]
        else:
            texts += filter(None, map(self._spelling.naming, named))
        texts += [assumption.text for assumption in typed.conditions.assumptions if assumption.formula is None]
        if len(texts) > _ASSUMPTIONS_SHOWN + 1 and not self._whole:
            texts[_ASSUMPTIONS_SHOWN:] = [f"and {len(texts) - _ASSUMPTIONS_SHOWN:,} more (--all lists them)"]
        return [*texts, huge_bounds_text(huge)] if huge else texts

    def _rows(self, label: str, shorten: Callable[[str], str]) -> Rows:
        """Conditions with one reason stand together, and only the first has it."""
        by_reason: dict[object, Rows] = {}
        for entry in self._entries[label]:
            safe = [f"for all data where {shorten(entry.safe)}"] if entry.safe else []
            why = [self._reason(entry.demands, shorten)] if entry.demands else []
            rows = by_reason.setdefault(id(entry) if self._whole or not why else why[0], [])
            if not entry.condition:
                rows.append((why[0], ""))
            elif len(text := "; ".join(safe + (["likewise"] if rows else why))) > reasons.WIDEST and not self._whole:
                rows += zip([shorten(entry.condition), ""], safe + why)
            else:
                rows.append((shorten(entry.condition), text))
        return [row for rows in by_reason.values() for row in rows]

    def _reason(self, demands: list[Demand], shorten: Callable[[str], str]) -> str:
        def words(arg: object) -> str:
            return shorten(str(Phrase("{}", (self._spelling.in_phrase(arg),))))

        first, *others = demands
        if self._whole:
            return f"{first.place or 'the model'} {first.phrase}"
        more = f" (as do {len(others):,} more nodes)" if others[1:] else " (as does 1 more node)" * len(others)
        return reasons.reason(first, words, reasons.WIDEST - len(more)) + more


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
    on_data = [str(proviso) for proviso in typed.conditions.provisos if proviso.safe is None]
    terms = [f"{lead} {_briefly(texts)}" for lead, texts in (("where", on_sizes), ("provided", on_data)) if texts]
    return ", ".join([f"proved {', '.join(_ranges(typed))}", *terms])


def _briefly(conditions: Iterable[str]) -> str:
    """The first few that are short, and a count of the others."""
    distinct, shown = list(dict.fromkeys(conditions)), list[str]()
    for condition in distinct:
        if len(shown) < _TERMS_SHOWN and len("".join([*shown, condition])) <= _WIDEST_TERMS:
            shown.append(f"({condition})" if distinct[1:] and " or " in condition else condition)
    hidden = len(distinct) - len(shown)
    rest = f"{hidden:,} more" if shown else counted(hidden, "condition")
    return " and ".join(shown + [f"{rest} (--verbose lists them)"] * bool(hidden))

"""One cause gives one message: what merely repeats an error, or follows from it, is folded or left out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from shapecheck.symbolic import Term
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import symbols_in
from shapecheck.typed.model import TypedModel

MIN_REPEATS = 3  # two like errors may well have two causes
_NAMED = 2


def as_one(first: Diagnostic, others: Sequence[Diagnostic], how: str) -> Diagnostic:
    """`first`, standing for the `others` too."""
    places = tuple([other.place for other in others if other.place])
    named = ", ".join(map(str, places[:_NAMED])) + f" and {len(places) - _NAMED:,} more" * (len(places) > _NAMED)
    return attrs.evolve(first, notes=(*first.notes, f"{how}: {named}"), also_at=places) if places else first


def fold_repeats(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Where every layer fails in the same words, the first stands for all."""
    groups: dict[object, list[Diagnostic]] = {}
    for position, found in enumerate(diagnostics):
        can_repeat = found.severity == "error" and not found.also_at
        groups.setdefault(_cause(found, found.place) if can_repeat and found.place else position, []).append(found)
    folded: list[Diagnostic] = []
    for first, *others in groups.values():
        is_repeated = 1 + len(others) >= MIN_REPEATS
        folded += [as_one(first, others, "these fail in the same way")] if is_repeated else [first, *others]
    return folded


def _cause(error: Diagnostic, place: Place) -> object:
    """A domain that is not imported, and a conversion that was left half done, fail at nodes of many operators."""
    operation = place.node.operation
    if error.code == codes.MISSING_OPSET and operation.version is None:
        return error.code, operation.domain
    mixed = frozenset([operand.type.partition("[")[0] for operand in error.operands])
    return error.code, mixed if error.code == codes.DTYPE_MISMATCH and len(mixed) > 1 else error.message


def without_aftermath(typed: TypedModel) -> TypedModel:
    """Past an error the solver loses track of sizes. What it then says of those is no news about the model."""
    origins, conditions = typed.symbols.origins, typed.conditions

    def is_known(formula: Term | None) -> bool:
        return formula is None or not any([origins[symbol].is_lost for symbol in formula.symbols])

    def is_echo(found: Diagnostic) -> bool:
        fact = typed.graph.facts.get(found.tensor or "")
        return found.code.stage is codes.Stage.DECLARATION and not all(map(is_known, symbols_in(fact)))

    conditions = attrs.evolve(
        conditions,
        requirements=tuple([r for r in conditions.requirements if is_known(r.formula)]),
        assumptions=tuple([a for a in conditions.assumptions if is_known(a.formula)]),
    )
    diagnostics = tuple([found for found in typed.diagnostics if not is_echo(found)])
    return attrs.evolve(typed, conditions=conditions, diagnostics=diagnostics)

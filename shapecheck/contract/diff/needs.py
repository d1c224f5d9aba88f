"""Whether the requests of a pair meet all that the new model needs."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

import attrs

from shapecheck.contract.diff.changes import Change, Example, clipped
from shapecheck.contract.diff.interfaces import Translation, paired_sizes
from shapecheck.contract.diff.pairs import Pair
from shapecheck.contract.verdicts import check_model, first_failure
from shapecheck.graph.operations import text
from shapecheck.symbolic import Condition, Kind, Truth, eq, negate, symbols_of
from shapecheck.symbolic.conditions import Zero
from shapecheck.typed import codes
from shapecheck.typed.conditions import Proviso
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import dim_text
from shapecheck.typed.symbols import is_obscure


def declared_needs(pair: Pair) -> dict[Truth, str]:
    """What the new inputs' fixed sizes and shared names ask of the old sizes, each with its first cause."""
    found: dict[Truth, str] = {}
    translation = Translation(pair.new, pair.old)
    for name, fact in pair.new.inputs.items():
        if name in pair.shared_inputs:
            translated = paired_sizes(translation.fact(fact), pair.old.inputs[name])
            for (axis, now, was), (_, own, _) in zip(translated, paired_sizes(fact, fact)):
                why = f"fixed at {own}" if isinstance(own, int) else f"named {dim_text(own)!r} like another"
                found.setdefault(eq(was, now), f"axis {axis} of {text(name)!r} is {why}")
    found.pop(True, None)
    return found


def unmet_needs(pair: Pair) -> Iterator[Change]:
    """Each need of the new model that is not proved: as lost requests if one is found, or else as undecided."""
    listed, translate = pair.new.conditions, pair.translation.condition

    def is_met(formula: Truth, place: Place | None) -> bool:
        return pair.proves(translate(formula)) or pair.has_twin(place)

    for claim, reason in declared_needs(pair).items():
        if not pair.proves(claim):
            yield _lost(pair, claim, reason) or _undecided(claim, reason)
    # A listed requirement may stand for those of many nodes, so only those that it came from can have a twin.
    doubted = [r for r in listed.requirements if r.on_inputs and not pair.proves(translate(r.formula))]
    if doubted and all(is_met(r.formula, r.place) for r in listed.required if r.on_inputs):
        doubted = []
    doubted += [r for r in listed.required if not r.on_inputs and not is_met(r.formula, r.place)]
    for requirement in doubted:
        claim, reason, place = translate(requirement.formula), requirement.reason, requirement.place
        yield _lost(pair, claim, reason, place) or _undecided(claim, reason, place)
    vague = [p for p in pair.old.conditions.provisos if not p.is_exact]
    if sum([not p.is_exact for p in listed.provisos]) > len(vague):  # one of them is new
        vague = []
    for proviso in listed.provisos:
        if not is_met(proviso.enough, proviso.place):
            yield attrs.evolve(_proviso_change(pair, proviso, vague), is_on_data=True)
    for unchecked in listed.unchecked:
        if not is_met(unchecked.enough, unchecked.place):
            summary = "cannot tell whether the old sizes still run, since no formula states what this node needs"
            yield Change(codes.UNDECIDED_CHANGE, summary, place=unchecked.place, notes=(unchecked.reason,))


def refused_outright(pair: Pair) -> Change:
    """Where the new model runs none of the pair's requests."""
    for point in pair.points([]):
        single, example = pair.at(point)
        if single.only_old_runs(example):
            place, cause = _failure(single)
            return Change(
                codes.LOST_REQUESTS, f"no longer accepts {example}", place=place, notes=(cause,), example=example
            )
    place, cause = _failure(pair)
    summary = "cannot tell whether the old model ran any of the requests that fail here"
    return Change(codes.UNDECIDED_CHANGE, summary, place=place, notes=(cause,))


def _failure(pair: Pair) -> tuple[Place | None, str]:
    typed = pair.new.typed
    assert typed is not None  # the new side is a model
    worded = check_model(typed.source, typed.given)
    error = first_failure(typed if worded.runs else worded)
    return error.place, error.message


def _undecided(claim: object, reason: str, place: Place | None = None) -> Change:
    summary = f"cannot tell whether the old requests meet this need: {clipped(claim)}"
    return Change(codes.UNDECIDED_CHANGE, summary, place=place, notes=(clipped(reason),))


def _lost(pair: Pair, claim: Truth, reason: str, place: Place | None = None, wording: str = "") -> Change | None:
    """If a request breaks the claim, and solving at it shows that only the old model runs."""
    for point in pair.points([negate(claim)]) if symbols_of(claim) <= pair.request_symbols else ():
        single, example = pair.at(point, symbols_of(claim))
        if single.only_old_runs(example):
            summary = f"no longer accepts {breach(pair, claim, example, wording)}"
            notes = reason, *_axes_of(pair, claim)
            return Change(codes.LOST_REQUESTS, summary, place=place, notes=notes, example=example)
    return None


def _axes_of(pair: Pair, claim: Truth) -> list[str]:
    """Where the sizes stand whose names say nothing."""
    obscure = {x.label: pair.old.origins[x] for x in pair.old.arguments if x in symbols_of(claim) and is_obscure(x)}
    axes = [f"{label} is axis {origin.axis} of {text(origin.tensor)!r}" for label, origin in obscure.items()]
    return ["; ".join(axes)] if axes else []


def breach(pair: Pair, claim: Truth, example: Example, wording: str = "") -> str:
    """The pair's requests that break a claim: a range, if they are one."""
    if not isinstance(claim, Condition) or pair.known is None:
        return str(example)
    if len(claim.symbols) == 1 and not wording:
        (symbol,), known = claim.symbols, pair.known.fork()
        known.learn(negate(claim))
        sizes = known.prover.domain(symbol)
        if sizes.is_interval and sizes.low == sizes.high:
            return f"{symbol.label} = {sizes.low}"
        if isinstance(claim, Zero) and isinstance(only := symbol - claim.args[0], int):
            return f"{symbol.label} other than {only}"
        if sizes.is_interval and (sizes.low > -inf or sizes.high < inf):
            ends = f">= {sizes.low}" if sizes.high == inf else f"<= {sizes.high}" if sizes.low == -inf else ""
            return f"{symbol.label} {ends or f'= {sizes.low}..{sizes.high}'}"
    kind = "values" if any([symbol.kind is Kind.VALUE for symbol in claim.symbols]) else "sizes"
    return f"{kind} that break {clipped(wording or claim)}"


def _proviso_change(pair: Pair, proviso: Proviso, vague: list[Proviso]) -> Change:
    """Its counterpart, if it has one, is taken out of the old model's provisos that are `vague`, or not exact."""
    translate, place, reason = pair.translation.condition, proviso.place, proviso.reason
    enough = translate(proviso.enough)
    names_extremes = any([symbols_of(enough) & {*ends} for ends in pair.extremes.values()])
    if lost := _lost(pair, enough, reason, place, proviso.condition if names_extremes else ""):
        return lost
    for other in () if proviso.is_exact else vague:
        if _is_as_sure(pair, proviso, other):
            vague.remove(other)
            summary = f"the data decides {clipped(proviso)}; it is sure to hold wherever its old counterpart was"
            return Change(codes.COMPATIBLE_CHANGE, summary, place=place)
    return _no_longer_safe(pair, proviso) or _undecided(proviso, reason, place)


def _is_as_sure(pair: Pair, new: Proviso, old: Proviso) -> bool:
    """Just which data passes is known of neither, so each is taken by what is sure to pass, if anything is."""
    for was, now in (old.enough, new.enough), (old.safe_formula, new.safe_formula):
        if isinstance(was, Condition) and isinstance(now, Condition) and was.symbols <= pair.request_symbols:
            can_hold = next(pair.points([was, *[x >= 1 for x in pair.old.nonzero]]), None) is not None
            if can_hold and pair.proves(pair.translation.condition(now), was):
                return True
    return False


def _no_longer_safe(pair: Pair, proviso: Proviso) -> Change | None:
    """If there are sizes at which all data ran, and at which this proviso is left to the data."""
    if not isinstance(proviso.safe_formula, Condition):
        return None
    safe = pair.translation.condition(proviso.safe_formula)
    were_safe = pair.old.conditions.safe
    for point in pair.points([negate(safe), *were_safe]) if symbols_of(safe) <= pair.request_symbols else ():
        single, example = pair.at(point)
        is_open = any([str(p.place) == str(proviso.place) for p in single.new.conditions.provisos])
        if single.old.runs and (is_open or not single.new.runs):
            summary = f"all data meets {clipped(proviso)} only where {clipped(safe)}, which was not so before"
            return Change(codes.LOST_REQUESTS, summary, place=proviso.place, notes=(proviso.reason,), example=example)
    return None

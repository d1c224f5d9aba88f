"""What only the new model accepts."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from shapecheck.contract.diff.changes import Change
from shapecheck.contract.diff.needs import breach, declared_needs
from shapecheck.contract.diff.pairs import Case, Pair
from shapecheck.contract.diff.versions import ModelVersion, Version
from shapecheck.symbolic import Condition, Truth, negate, symbols_of
from shapecheck.typed import codes
from shapecheck.typed.given import Given

_MOST_TRIED = 8  # of the old model's needs; this decides no verdict


def gains(before: Version, after: ModelVersion) -> Iterator[Change]:
    """Each in the new model's names, and confirmed by solving at such a request."""
    pair = Pair(after, before, Case(Given()))
    if not pair.old.runs or not pair.new.runs or (pair.is_same_graph and not declared_needs(pair)):
        return
    listed, translate = pair.new.conditions, pair.translation.condition
    needs: dict[Truth, str] = dict.fromkeys(declared_needs(pair), "")
    needs |= {translate(r.formula): "" for r in listed.requirements if r.on_inputs}
    needs |= {translate(p.enough): p.condition for p in listed.provisos if p.is_exact and not p.safe}
    on_request = (x for x in needs if isinstance(x, Condition) and x.symbols <= pair.request_symbols)
    for need in islice((need for need in on_request if not pair.proves(need)), _MOST_TRIED):
        for point in islice(pair.points([negate(need)]), 1):
            single, example = pair.at(point, symbols_of(need))
            if single.only_old_runs(example):
                summary = f"now also accepts {breach(pair, need, example, needs[need])}"
                yield Change(codes.COMPATIBLE_CHANGE, summary)

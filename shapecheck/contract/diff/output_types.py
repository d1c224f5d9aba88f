"""Whether the outputs keep their types on the requests of a pair."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import attrs

from shapecheck.contract.diff.changes import Change, clipped
from shapecheck.contract.diff.pairs import Pair, consistent
from shapecheck.contract.diff.plain_changes import clash
from shapecheck.symbolic import Dim, Symbol, eq, in_order, ne, substitute, symbols_of
from shapecheck.symbolic.boxes import at
from shapecheck.typed import codes
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, describe, dim_text, innermost, is_resolved


def _sizes(old: AnyFact, new: AnyFact, suffix: str = "") -> Iterator[tuple[str, Dim | None, Dim | None]]:
    """Of two types that do not clash, each size with what it is."""
    if isinstance(old, Fact) and isinstance(new, Fact):
        if old.shape is None or new.shape is None:
            yield f"the rank{suffix}", None, None
        for axis, (was, now) in enumerate(zip(old.shape or (), new.shape or ())):
            yield f"axis {axis}{suffix}", was, now
    elif isinstance(old, Fact) or isinstance(new, Fact):
        yield "the kind", None, None
    else:
        if isinstance(old, SequenceFact) and isinstance(new, SequenceFact):
            yield f"the length{suffix}", old.length, new.length
        is_absent = [isinstance(fact, OptionalFact) and fact.present is False for fact in (old, new)]
        yield from () if all(is_absent) else _sizes(old.element, new.element, " of the elements")


class Outputs:
    """A size that the data decides is one symbol of its type: the new model's stands for the old one's in its place."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self._counterparts: dict[Symbol, Symbol] = {}
        self._verdicts: dict[tuple[Dim, Dim], bool] = {}

    def changes(self) -> Iterator[Change]:
        """Each output that is not proved the same: as changed if a request shows it, or else as undecided."""
        pair, known = self.pair, dict[tuple[AnyFact, AnyFact], Change | None]()
        for name, own in pair.outputs.items():
            old, new = pair.old.outputs[name], pair.translation.fact(pair.new.outputs[own])
            if (old != new or not _is_whole(old) or self._is_computed(old)) and pair.is_twin(name):
                self._pair_up_all(old, new)
                continue
            if (old, new) not in known:
                known[old, new] = self._change(name, old, new)
            if change := known[old, new]:
                yield attrs.evolve(change, role="output", tensors=(name,))

    def _is_computed(self, fact: AnyFact) -> bool:
        return any([self._computed(size) for _, size, _ in _sizes(fact, fact)])

    def _computed(self, size: Dim | None) -> list[Symbol]:
        """Its symbols that no request gives."""
        return in_order(symbols_of(size) - self.pair.request_symbols)

    def _change(self, name: str, old: AnyFact, new: AnyFact) -> Change | None:
        if summary := clash(old, new):
            return Change(codes.CHANGED_OUTPUT, summary)
        doubted = [(what, a, b) for what, a, b in _sizes(old, new) if a is None or b is None or not self._same(a, b)]
        for what, was, now in doubted:
            if was is not None and now is not None and (shown := self._shown(name, what, was, now)):
                return shown
        if not doubted and innermost(old).dtype and innermost(new).dtype:
            return None
        summary = f"cannot tell whether the old {clipped(describe(old))} is the new {clipped(describe(new))}"
        return Change(codes.UNDECIDED_CHANGE, summary)

    def _pair_up_all(self, old: AnyFact, new: AnyFact) -> None:
        for _, was, now in _sizes(old, new):
            self._pair_up(was, now)

    def _pair_up(self, was: Dim | None, now: Dim | None) -> None:
        theirs, ours = self._computed(was), self._computed(now)
        for own, other in zip(ours, theirs) if len(ours) == len(theirs) else ():
            is_data = own not in self._lost and other not in self._lost
            if is_data and own not in self._counterparts and other not in self._counterparts.values():
                self._counterparts[own] = other

    @cached_property
    def _lost(self) -> set[Symbol]:
        pair = self.pair
        ours = {pair.translation.foreign[x] for x, origin in pair.new.origins.items() if origin.is_lost}
        return ours | {symbol for symbol, origin in pair.old.origins.items() if origin.is_lost}

    def _same(self, was: Dim, now: Dim) -> bool:
        if (was, now) not in self._verdicts:
            self._pair_up(was, now)
            is_same = self.pair.proves(eq(was, substitute(now, self._counterparts)))
            self._verdicts[was, now] = is_same and (was is now or self._stays_in_bounds(was))
        return self._verdicts[was, now]

    def _stays_in_bounds(self, was: Dim) -> bool:
        """Whether the new model's bounds on these counts are as tight as the old one's."""
        pair, counts = self.pair, frozenset(self._computed(was))
        if not counts:
            return True
        visible = pair.request_symbols | counts
        bounds = [c for c in pair.old.conditions.definitions if c.symbols & counts and c.symbols <= visible]
        ours = [at(pair.translation.condition(c), dict(self._counterparts)) for c in pair.new.conditions.definitions]
        known = consistent([*pair.on_request(pair.covered), *ours])
        return known is None or all(bound in ours or known.entails(bound) for bound in bounds)

    def _shown(self, name: str, what: str, was: Dim, now: Dim) -> Change | None:
        pair, summary = self.pair, f"{what} was {clipped(dim_text(was))}, and is now {clipped(dim_text(now))}"
        theirs, ours = self._computed(was), self._computed(now)
        if not self._lost.isdisjoint([*theirs, *ours]) or any([symbol.is_input for symbol in ours]):
            return None
        if bool(theirs) != bool(ours):
            return Change(
                codes.CHANGED_OUTPUT, f"{summary}; the data decides only the {'old' if theirs else 'new'} one"
            )
        for point in () if theirs else pair.points([ne(was, now)]):
            single, example = pair.at(point, symbols_of(was) | symbols_of(now))
            if single.old.runs and single.new.runs:
                old, new = single.old.outputs[name], single.new.outputs[pair.outputs[name]]
                if any([isinstance(a, int) and isinstance(b, int) and a != b for _, a, b in _sizes(old, new)]):
                    note = f"there, {describe(old)} is now {describe(new)}"
                    return Change(codes.CHANGED_OUTPUT, summary, notes=(note,), example=example)
        return None


def _is_whole(fact: AnyFact) -> bool:
    return is_resolved(fact) and all([size is not None for _, size, _ in _sizes(fact, fact)])

"""Going through all requests: first those inside both models' assumptions, then the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, product
from math import inf, prod

import attrs

from shapecheck.contract.diff.changes import Change, clipped
from shapecheck.contract.diff.interfaces import tensor_in
from shapecheck.contract.diff.needs import declared_needs, refused_outright, unmet_needs
from shapecheck.contract.diff.output_types import Outputs
from shapecheck.contract.diff.pairs import Case, Pair, consistent
from shapecheck.contract.diff.versions import ModelVersion, Version
from shapecheck.contract.generality import is_out_of_reach
from shapecheck.solver.mode import Assuming
from shapecheck.symbolic import Condition, Constraints, Evaluator, Kind, Symbol, Truth, all_of, eq, negate, symbols_of
from shapecheck.symbolic.boxes import Point, at, inside
from shapecheck.typed import codes

MAX_WORK = 1_000_000  # as `solving_cost` counts it
_SAMPLING_WORK = 30_000  # past which each case is tried at a small and a large size alone
_WORK_PER_OPERATION = 10  # in the conditions that the search for a sample has to meet
MAX_EMPTY_SIZES = 4  # up to which each combination of empty sizes is solved for itself
_SAMPLED_SIZES = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 61, 224)
_MANY_TURNS = 2**16  # at such a size the solver may spend seconds on a loop, and not come to its end
_WEAKER = Assuming.NONZERO, Assuming.EXACT_FLOATS, Assuming.ALL & ~Assuming.DEFAULTS  # given up in turn
VAST = 2**23  # a size past which float32 starts to round, and formulas often end


def _is_open(change: Change) -> bool:
    return change.code == codes.UNDECIDED_CHANGE


def _is_shown(change: Change) -> bool:
    return change.code.severity == "error" and not _is_open(change)


class Cases:
    def __init__(self, before: Version, after: ModelVersion, is_rewrite: Callable[[], bool]) -> None:
        """`is_rewrite` says whether the new model is known to compute the same. It is asked only in doubt."""
        self.before, self.after, self._is_rewrite = before, after, cache(is_rewrite)
        self._sampling_left = _SAMPLING_WORK
        self.old_runs = False  # at any request that was looked at
        self.resembled = False  # whether a doubt was dropped for want of fingerprints
        self._reported: set[str] = set()  # outputs

    @property
    def _work_left(self) -> int:
        return MAX_WORK - self.before.work - self.after.work

    def changes(self, pair: Pair, *, is_settling: bool = False) -> list[Change]:
        if pair.old.runs and pair.new.runs and pair.is_same_graph and not declared_needs(pair):
            self.old_runs = True
            return []
        found = self.inside(pair)
        if not is_settling and any(map(_is_open, found)):
            if not any(map(_is_shown, found)) and self._is_rewrite():
                return []
            found = self._settled(pair, found)
        self._reported.update([name for change in found if _is_shown(change) for name in change.tensors])
        if any([change.code in (codes.LOST_REQUESTS, codes.UNDECIDED_CHANGE) for change in found]):
            return found
        for case, what in self._outside(pair):
            if self._work_left < 0:
                return [*found, Change(codes.UNDECIDED_CHANGE, f"gave up before the requests with {what}")]
            more = self.changes(Pair(self.before, self.after, case), is_settling=is_settling)
            if case.is_vast and any(map(_is_open, more)):
                summary = f"requests with {what} could not be compared, and are assumed not to occur"
                more = [*filter(_is_shown, more), Change(codes.NOT_COMPARED, summary, is_unusual=True)]
            more = [_only_outside(change, what) for change in more if change.code != codes.COMPATIBLE_CHANGE]
            # A later case has fewer empty sizes, and so says more of the same node.
            places = {change.place for change in more if change.place}
            found = [*[change for change in found if not (change.is_unusual and change.place in places)], *more]
        return found

    def inside(self, pair: Pair) -> list[Change]:
        """Those on the requests within both models' assumptions, as far as formulas show them."""
        if not pair.old.runs or consistent(pair.accepted) is None:
            return []
        self.old_runs = True
        if not pair.new.runs:
            found = [refused_outright(pair)]
        else:
            found = [] if pair.known is None else [*unmet_needs(pair), *Outputs(pair).changes()]
        return [x for x in found if not self._reported.intersection(x.tensors) and not self._is_excused(pair, x)]

    def _is_excused(self, pair: Pair, change: Change) -> bool:
        """A report of the first release is silent on such things."""
        typed, is_unlisted = pair.new.typed, _is_open(change) or change.is_on_data or pair.case.is_unusual
        if typed is None or change.code.severity != "error" or not is_unlisted:
            return False
        place = typed.locate(pair.outputs[change.tensors[0]]).place if change.tensors else change.place
        is_excused = self.before.resembles(typed, place)
        self.resembled |= is_excused
        return is_excused

    # What formulas leave open is tried at single sizes

    def _settled(self, pair: Pair, found: list[Change]) -> list[Change]:
        shown = [change for change in found if not _is_open(change)]
        if any([change.code == codes.LOST_REQUESTS for change in shown]):
            return shown
        if pair.old.typed is None and pair.old.conditions.unchecked:  # a report cannot say which sizes ran
            return [*shown, *_first_doubts(found)]
        self._reported.update([name for change in shown for name in change.tensors])
        symbols = [x for x in pair.old.arguments if x.kind is not Kind.VALUE or x in pair.old.flags]
        every = self._every_point(pair, symbols)
        is_proved = every is not None
        for point in self._samples(pair, symbols) if every is None else every:
            single, example = pair.at(point)
            more = self.changes(single, is_settling=True)
            if broken := [change for change in more if _is_shown(change)]:
                return [*shown, *[change.shown_by(example) for change in broken]]
            is_proved &= not any(map(_is_open, more))
            if self._work_left < 0:
                is_proved = False
                break
        return shown if is_proved else [*shown, *_first_doubts(found)]

    def _every_point(self, pair: Pair, symbols: list[Symbol]) -> list[Point] | None:
        """None if there are too many."""
        if any([None in (tensor_in(fact).shape or ()) for fact in pair.old.inputs.values()]):
            return None
        needs = pair.on_request(pair.covered)
        known = consistent(needs)
        if known is None:
            return []
        ends = [known.bounds(symbol) for symbol in symbols]
        cost = 2 * self.after.cost
        if any([high == inf for _, high in ends]) or prod([b - a + 1 for a, b in ends]) * cost > self._work_left:
            return None
        points = [dict(zip(symbols, sizes)) for sizes in product(*[range(int(a), int(b) + 1) for a, b in ends])]
        return [point for point in points if False not in map(Evaluator(point), needs)]

    def _samples(self, pair: Pair, symbols: list[Symbol]) -> Iterator[Point]:
        """These can only turn a doubt into a request that shows it, so a large model gets few."""
        has_loop = any([node.op == "Loop" for path, _ in self.after.typed.bodies for node, _ in path])
        searched = sum([c.size for c in pair.on_request(pair.covered) if isinstance(c, Condition)])
        cost, most = self.before.cost + self.after.cost + _WORK_PER_OPERATION * searched, len(_SAMPLED_SIZES)
        count = max(2, min(self._sampling_left // cost, most))
        sizes = [_SAMPLED_SIZES[step * (most - 1) // (count - 1)] for step in range(count)]
        for point in islice(pair.points([], sizes), count):
            if has_loop and max(point.values(), default=0) > _MANY_TURNS:
                return
            self._sampling_left -= cost
            yield {symbol: point[symbol] for symbol in symbols}

    # Outside the assumptions, both are solved again

    def _outside(self, pair: Pair) -> Iterator[tuple[Case, str]]:
        """Cases that cover what this pair does not, each with what sets it apart."""
        case, gaps = pair.case, self._gaps(pair)
        empty = [x for x in pair.old.arguments if x.kind is not Kind.VALUE and (x >= 1) in gaps]
        within = list(case.within)
        for symbol in empty if len(empty) <= MAX_EMPTY_SIZES else ():
            if consistent([*pair.wanted, *within, eq(symbol, 0)]) is not None:
                given = attrs.evolve(case.given, dims={**case.given.dims, symbol.label: 0})
                rest = tuple([at(condition, {symbol: 0}) for condition in within])
                yield Case(given, case.assuming, rest, True), f"{symbol.name} = 0"
            within.append(symbol >= 1)
            gaps.remove(symbol >= 1)
        is_vast = all(map(_holds_below_vast, gaps))
        steps = [flags | Assuming.NONZERO for flags in (_WEAKER[1:] if is_vast else _WEAKER) if case.assuming & flags]
        weaker = case.assuming & ~steps[0] if steps else None
        if gaps and weaker is not None:
            beyond = negate(all_of(gaps))
            # The symbols of values are numbered anew in each solve, so only those of sizes can be named.
            within += [beyond] * all([x.is_input and x in pair.old.arguments for x in symbols_of(beyond)])
            yield Case(case.given, weaker, tuple(within), True, is_vast), clipped(beyond)

    def _gaps(self, pair: Pair) -> list[Truth]:
        """The assumptions that a request which matters may break."""
        old, gaps = pair.old, list[Truth]()
        if old.typed and not old.runs:  # which says nothing of empty inputs
            may_run = all([error.code.stage is not codes.Stage.LOAD for error in old.typed.errors])
            gaps = [x >= 1 for x in old.arguments if x in old.nonzero and may_run]
            return gaps if Assuming.NONEMPTY in pair.case.assuming else []
        wanted, accepted = consistent(pair.wanted), consistent(pair.accepted)
        if old.typed and wanted is not None:
            gaps += [c for c in old.assumed if not wanted.entails(c) and not is_out_of_reach(old.typed, c)]
        if (new := pair.new.typed) and old.runs and accepted is not None:
            for own in pair.new.assumed if new.runs else ():
                limit = pair.translation.condition(own)
                if limit not in pair.accepted and not accepted.entails(limit) and not is_out_of_reach(new, own):
                    gaps.append(limit)
        return list(dict.fromkeys(gaps))


def _holds_below_vast(limit: Truth) -> bool:
    return Constraints(inside(dict.fromkeys(symbols_of(limit), (0, VAST)))).entails(limit)


def _first_doubts(found: list[Change]) -> list[Change]:
    """One node stands for all that are undecided, since those after it mostly are for the same reason."""
    nodes = [change for change in found if _is_open(change) and not change.tensors]
    others = [f"{len(nodes) - 1} more conditions are undecided"] * (len(nodes) > 1)
    first = [attrs.evolve(change, notes=(*change.notes, *others)) for change in nodes[:1]]
    return [*first, *[change for change in found if _is_open(change) and change.tensors]]


def _only_outside(change: Change, what: str) -> Change:
    if change.is_unusual:
        return change
    note = f"this is only so where {what}; --assume leaves out requests that no caller sends"
    return attrs.evolve(change, notes=(*change.notes, note), is_unusual=True)

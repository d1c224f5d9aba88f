"""`--supports`: proving that every size in a range works, or naming one that does not."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import inf, prod
from random import Random
from typing import TypeAlias

import attrs

from shapecheck.contract.budgets import affordable_solves
from shapecheck.contract.refusals import all_text, refusal, sizes_text
from shapecheck.contract.some_data import DataSearch
from shapecheck.contract.verdicts import check_model, first_failure
from shapecheck.errors import UsageError, unknown_name
from shapecheck.solver.mode import FOR_ALL_DATA, Assuming, Mode
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Condition, Constraints, Symbol, Truth, is_on_inputs, negate, symbols_of
from shapecheck.symbolic.boxes import Box, Point, at, counterexample, inside, narrowed, unmeetable_point
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed import codes
from shapecheck.typed.conditions import Proviso, Requirement
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.model import TypedModel

_SAMPLES = 24  # sizes at which a range that is too large to go through is tried
_MAX_SEARCHED = 128  # sizes at each of which some data that runs is looked for
_NEEDS_SHOWN = 6
_USUAL_SIZES = (1, 32, 224)  # tried for a size without a range, where no formula says what it has to be

_Need: TypeAlias = tuple[Condition, Requirement | Proviso]  # with what it is the formula, or the `safe`, of


def input_size(typed: TypedModel, name: str) -> Symbol:
    """Raises UsageError if the model has none of this name."""
    symbol = typed.symbols.find(name)
    if symbol is None or not symbol.is_input:
        error = unknown_name("dynamic size", name, [x.label for x in typed.symbols.origins if x.is_input])
        raise UsageError(f"{error} (an axis exported with a fixed size has no name)")
    return symbol


def read_ranges(typed: TypedModel, supports: Mapping[str, object]) -> Box:
    box = {}
    for name, given in supports.items():
        symbol = input_size(typed, str(name))
        if isinstance(given, range) and given.step == 1:
            given = given.start, given.stop - 1
        text = "..".join(map(str, given)) if isinstance(given, (tuple, list)) else str(given)
        match = re.fullmatch(r"\s*([0-9]{1,19})\s*(?:\.\.\s*([0-9]{1,19})\s*)?", text)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise UsageError(f"cannot read the range {text!r} of {name!r}: write it as LOW..HIGH, such as 1..512")
        if symbol in typed.pins:
            raise UsageError(f"{name!r} is given both a size and a range")
        box[symbol] = int(match[1]), int(match[2] or match[1])
    return box


def with_proof(typed: TypedModel, box: Box) -> TypedModel:
    """With the box as `supported`, and the provisos that show only at single sizes; or with the faults."""
    proof, faults = _attempt(typed, box)
    if faults:
        return typed.with_more(faults)
    conditions = attrs.evolve(typed.conditions, provisos=(*typed.conditions.provisos, *proof.provisos.values()))
    return attrs.evolve(typed, conditions=conditions, supported={symbol.label: ends for symbol, ends in box.items()})


def prove(typed: TypedModel, box: Box) -> list[Diagnostic]:
    """Nothing if, at each size in the box, the requirements can be met, every `safe` holds and nothing is unchecked.

    Sizes without a range follow as they must, unless the caller's assumptions give them one.
    """
    return _attempt(typed, box)[1]


def _attempt(typed: TypedModel, box: Box) -> tuple[_Proof, list[Diagnostic]]:
    asked = ", ".join(f"{symbol.name} = {low}..{high}" for symbol, (low, high) in box.items())
    stated = Constraints()
    if not all(map(stated.learn, [*inside(box), *typed.conditions.stated])):
        raise UsageError(f"no size in {asked} meets the stated assumptions")
    bounded = {x: stated.bounds(x) for c in typed.conditions.stated for x in c.symbols - box.keys() if x.is_input}
    more = {x: (int(max(low, x in typed.nonzero)), int(high)) for x, (low, high) in bounded.items() if high < inf}
    proof = _Proof(typed, asked)
    return proof, proof.faults(typed, {**box, **more}, {})


class _Proof:
    def __init__(self, typed: TypedModel, asked: str) -> None:
        self.root, self.asked = typed, asked
        self._solves_left = self._trials_left = max(affordable_solves(typed), 2 * _SAMPLES)
        # Those that some data breaks at every size say nothing of a range.
        self._tolerated = {str(p.place) for p in typed.conditions.provisos if p.safe_formula is False}
        self._listed = {str(p.place) for p in typed.conditions.provisos if p.safe is None}
        self.provisos: dict[str, Proviso] = {}  # at other nodes than those, one for each

    def _unproven(self, reason: str, place: Place | None = None) -> Diagnostic:
        return Diagnostic(codes.UNPROVEN_RANGE, f"cannot prove or refute {self.asked}: {reason}", place)

    def _unsupported(self, reason: str, place: Place | None, notes: tuple[str, ...] = ()) -> Diagnostic:
        return Diagnostic(codes.UNSUPPORTED_RANGE, f"not every size in {self.asked} works: {reason}", place, (), notes)

    def _unsafe(self, reason: str, proviso: Proviso) -> Diagnostic:
        """A `safe` comes from bounds, which the data may never reach."""
        message = f"not every size in {self.asked} is safe: {reason}"
        return Diagnostic(codes.UNSUPPORTED_RANGE, message, proviso.place, (), (proviso.reason,))

    def faults(self, typed: TypedModel, box: Box, pins: Point, *, is_general: bool = False) -> list[Diagnostic]:
        """`typed` was solved at the `pins`, and the `box` has the other sizes that have a range."""
        where = _where(pins)
        if not typed.runs:
            error = first_failure(typed)
            reason = error.message if error.code == codes.UNMET_REQUIREMENT else where + error.message
            return [attrs.evolve(self._unsupported(reason, error.place, error.notes), operands=error.operands)]
        for proviso in typed.conditions.provisos:
            if proviso.safe_formula is False and str(proviso.place) not in self._tolerated:
                return [self._unsafe(f"{where}not all data is known to meet {proviso}", proviso)]
            if proviso.safe is None and str(proviso.place) not in self._listed:
                text = f"{proviso} at {sizes_text(pins)}, and the like at other sizes" if pins else str(proviso)
                self.provisos.setdefault(str(proviso.place), Proviso(proviso.demand, text, cause=proviso.cause))
        if found := list(self._broken_conditions(typed, box, pins)):
            return found
        stated = [c for c in typed.conditions.stated if c.symbols <= box.keys()]
        for enough, reason, place in _gaps(typed, box):
            if enough is False or counterexample(enough, box, stated) is not True:
                region = narrowed(box, [*stated, negate(enough)])
                faults = [] if region is None else self._solve_region(typed, region, pins, enough, is_general)
                if faults is None:
                    return [self._unproven(where + reason, place)]
                if faults or enough is False:  # which has gone through every size
                    return faults
        return self._without_data(typed, box, pins)

    def _without_data(self, typed: TypedModel, box: Box, pins: Point) -> list[Diagnostic]:
        """A size at which no data meets the provisos. A large box is only sampled: they stand beside the proof."""
        search = DataSearch(typed)
        if search.is_easy is True:
            return []
        ranges = [range(low, high + 1) for low, high in box.values()]
        is_small = prod([high - low + 1 for low, high in box.values()]) <= _MAX_SEARCHED
        points = [dict(zip(box, point)) for point in product(*ranges)] if is_small else _samples(box)
        for point in points:
            if search.solves >= self._trials_left:
                break
            is_asked = all([at(condition, point) is not False for condition in typed.conditions.stated])
            if is_asked and (found := search.refusal(point)):
                return [self._unsupported(_where(pins) + found.message, found.place, found.notes)]
        self._trials_left -= search.solves
        return []

    # Where the typed model has all that the sizes decide

    def _broken_conditions(self, typed: TypedModel, box: Box, pins: Point) -> Iterator[Diagnostic]:
        conditions, origins = typed.conditions, typed.symbols.origins
        held = [c for c in (*conditions.stated, *conditions.assumed) if is_on_inputs(c)]
        given: list[Truth] = [c for c in held if c.symbols <= box.keys()]
        needs: list[_Need] = [(r.formula, r) for r in conditions.requirements if r.on_inputs]
        needs += [(p.safe_formula, p) for p in conditions.provisos if isinstance(p.safe_formula, Condition)]
        found = set()  # one failure of these sizes at this node is enough
        for condition, source in [need for need in needs if need[0].symbols <= box.keys()]:
            cause = source.place, condition.symbols
            if cause not in found and (point := counterexample(condition, box, given)) is not True:
                found.add(cause)
                yield self._failure(typed, condition, source, point and point | pins)
        if found:
            return
        needs += [
            (r.formula, r)
            for r in conditions.required
            if not r.on_inputs and not any([origins[x].is_lost for x in r.formula.symbols])
        ]
        loose = [need for need in needs if not need[0].symbols <= box.keys()]
        background = [*held, *conditions.definitions, *[x >= 1 for x in typed.nonzero - box.keys()]]
        for group, context in _linked(loose, [c for c in background if isinstance(c, Condition)], box):
            together = [*[condition for condition, _ in group], *context]
            point = unmeetable_point(together, box, given)
            is_left_to_the_run = any([origins[x].place for condition, _ in group for x in condition.symbols])
            if point is False and is_left_to_the_run:  # what the sizes have to meet still needs its proof
                plain = [c for c in together if not any([origins[x].place for x in c.symbols])]
                point = unmeetable_point(plain, box, given)
            if point is not True:
                listed = all_text([condition for condition, _ in group[:_NEEDS_SHOWN]])
                source = group[0][1]
                if point is False:
                    yield self._unproven(f"it requires {listed}", source.place)
                else:
                    reason = f"the model requires {listed}, which cannot be met at {sizes_text(point | pins) or 'all'}"
                    yield self._unsupported(reason, source.place, (source.reason,))

    def _failure(
        self, typed: TypedModel, condition: Condition, source: Requirement | Proviso, point: Point | bool
    ) -> Diagnostic:
        if isinstance(point, bool):
            return self._unproven(f"it requires {condition}", source.place)
        if isinstance(source, Requirement):
            message, notes = refusal(source, [r for r in typed.conditions.requirements if r.on_inputs], point)
            return self._unsupported(message, source.place, notes)
        sizes = sizes_text({symbol: size for symbol, size in point.items() if symbol in condition.symbols})
        reason = f"only where {condition} is all data known to meet {source}, but {sizes}"
        return self._unsafe(reason, source)

    # Where it does not, the model is solved again at single sizes

    def _solved_at(self, pins: Point) -> TypedModel:
        self._solves_left -= 1
        given = self.root.given
        dims = {**given.dims, **{symbol.label: size for symbol, size in pins.items()}}
        exact = solve(self.root.source, attrs.evolve(given, dims=dims), FOR_ALL_DATA)
        return exact if exact.runs else check_model(self.root.source, exact.given, mode=FOR_ALL_DATA)

    def _faults_at(self, typed: TypedModel, region: Box, pins: Point, more: Point) -> list[Diagnostic]:
        # An error speaks of sizes that are not 0, so one that can only be 0 is not left open.
        more = {symbol: 0 for symbol, (_, high) in region.items() if high == 0} | more
        rest = {symbol: ends for symbol, ends in region.items() if symbol not in more}
        if narrowed(rest, [at(condition, more) for condition in typed.conditions.stated]) is None:
            return []
        return self.faults(self._solved_at(pins | more), rest, pins | more)

    def _solve_region(
        self, typed: TypedModel, region: Box, pins: Point, enough: Truth, is_general: bool
    ) -> list[Diagnostic] | None:
        """None if it is too large, or if its sizes do not settle the matter."""
        if not region:
            return self._solve_unranged(typed, pins)
        widths = {symbol: high - low + 1 for symbol, (low, high) in region.items()}
        candidates = sorted(symbols_of(enough) & region.keys() or region, key=lambda x: (widths[x], x.serial))
        settling = (
            x for x in candidates if widths[x] <= self._solves_left and self._is_settled_by(x, region, pins, enough)
        )
        symbol = next(settling, None) or (candidates[0] if prod(widths.values()) <= self._solves_left else None)
        if symbol is not None:
            for size in range(region[symbol][0], region[symbol][1] + 1):
                if self._solves_left <= 0:
                    return None
                if found := self._faults_at(typed, region, pins, {symbol: size}):
                    return found
            return []
        for point in _samples(region):
            if (found := self._faults_at(typed, region, pins, point)) and found[0].code == codes.UNSUPPORTED_RANGE:
                return found
        if is_general or enough is False:
            return None
        general = solve(typed.source, typed.given, Mode(Assuming.DEFAULTS))
        return self.faults(general, region, pins, is_general=True)

    def _is_settled_by(self, symbol: Symbol, region: Box, pins: Point, enough: Truth) -> bool:
        """Whether pinning this size alone leaves nothing unchecked."""
        if len(region) == 1 or symbols_of(enough) == {symbol}:
            return True
        if any([at(c, {symbol: region[symbol][1]}) is False for c in self.root.conditions.stated]):
            return False
        return not self._solved_at(pins | {symbol: region[symbol][1]}).conditions.unchecked

    def _solve_unranged(self, typed: TypedModel, pins: Point) -> list[Diagnostic] | None:
        """Any sizes that work will do for those without a range."""
        free = [symbol for symbol in typed.symbols.origins if symbol.is_input and symbol not in typed.pins]
        needs = [*typed.conditions.on_sizes, *typed.conditions.stated, *[x >= 1 for x in typed.nonzero]]
        for size in _USUAL_SIZES if free else ():
            point = find_sizes(needs, dict.fromkeys(free, size))
            if point and self._solves_left > 0 and not self._faults_at(typed, {}, pins, {x: point[x] for x in free}):
                return []
        return None


def _where(pins: Point) -> str:
    return f"at {sizes_text(pins)}, " if pins else ""


def _gaps(typed: TypedModel, box: Box) -> list[tuple[Truth, str, Place | None]]:
    """Conditions outside which the typed model does not have all that the sizes decide, each with the reason."""
    conditions, origins = typed.conditions, typed.symbols.origins
    gaps: list[tuple[Truth, str, Place | None]] = []
    for unchecked in conditions.unchecked:
        enough = unchecked.enough if symbols_of(unchecked.enough) <= box.keys() else False
        gaps.append((enough, f"this is unchecked: {unchecked.reason}", unchecked.place))
    for assumption in conditions.assumed:
        is_lost = any([origins[symbol].is_lost for symbol in assumption.symbols])
        if is_lost or assumption.symbols <= box.keys():
            gaps.append((not is_lost and assumption, f"the types hold only where {assumption}", None))
    return sorted(gaps, key=lambda gap: gap[0] is not False)


def _linked(
    needs: Sequence[_Need], background: Sequence[Condition], box: Box
) -> Iterator[tuple[list[_Need], list[Condition]]]:
    """The needs in groups that share no symbol outside the box, each with what else is known of its symbols."""
    if not needs:
        return
    import networkx as nx

    everything = [*[condition for condition, _ in needs], *background]
    links = nx.Graph([(c, symbol) for c in everything for symbol in c.symbols - box.keys()])
    for group in nx.connected_components(links):
        if own := [need for need in needs if need[0] in group]:
            yield own, [condition for condition in background if condition in group]


def _samples(region: Box) -> Iterator[Point]:
    """Its corners and their neighbours, then seeded points."""
    random = Random(0)
    for step in range(_SAMPLES // 6):
        yield {symbol: min(low + step, high) for symbol, (low, high) in region.items()}
        yield {symbol: max(high - step, low) for symbol, (low, high) in region.items()}
    for _ in range(_SAMPLES - 2 * (_SAMPLES // 6)):
        yield {x: low + int((high - low + 1) ** random.random()) - 1 for x, (low, high) in region.items()}

"""That every element of a tensor lies in a range, as indices must."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING

from shapecheck.solver.doubts import Doubt
from shapecheck.solver.extents import BOTH, HIGH, LOW, Extent, Walk, is_open
from shapecheck.solver.tensors import Size, Tensor, Unknown
from shapecheck.symbolic import (
    Dim,
    Expr,
    Symbol,
    Truth,
    all_of,
    any_of,
    eq,
    identifier,
    is_on_inputs,
    negate,
    symbols_of,
)
from shapecheck.symbolic.boxes import at
from shapecheck.symbolic.expr import walk
from shapecheck.symbolic.printing import SUM, Printer
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Elements
from shapecheck.typed.symbols import Cause

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver

MAX_LISTED = 8  # elements that the data decides; more make one proviso, since each that is learnt slows every proof


class Bounds:
    """The elements of `tensor`, or of one position on its last axis, are at least `least` and below `size`.

    `what` completes "<operator> needs ...", with `{}` for the element and for `size`.
    """

    def __init__(self, s: Solver, tensor: Tensor, least: Dim, size: Dim, what: str, column: int | None) -> None:
        self.s, self.tensor, self.least, self.size, self.what, self.column = s, tensor, least, size, what, column

    def require(self) -> None:
        s, tensor = self.s, self.tensor
        value = tensor.value
        if value is not None and self.column is not None:
            value = value[self.column :: tensor.concrete_shape[-1]]
        if value is not None and None not in value:
            self._require_each(list(dict.fromkeys(value)))
        elif tensor.span and (self.column is None or tensor.shape[-1] == 1):
            self._require_ends(tensor.span.low, tensor.span.high)
        elif s.decide(self._is_empty()) is not True:
            self._require_extent(self._extent())

    def _require_each(self, elements: list[Dim]) -> None:
        on_data = [x for x in elements if isinstance(x, Expr) and not is_on_inputs(x)]
        together = on_data if len(on_data) > MAX_LISTED else []
        for element in [x for x in elements if x not in together]:
            self._require_ends(element, element)
        if together:
            s = self.s
            fits = s.scope.simplify(all_of([c for x in together for c in (x >= self.least, x < self.size)]))
            if fits is False:
                s.fail(self.what, self._elements(), self.size, code=codes.INDEX_OUT_OF_RANGE)
            if fits is not True:
                cause, safe = s.scope.symbols.cause_of(fits.symbols), s.scope.eliminator.for_all(fits)
                demand, name = s.demand(self.what, (self._elements(), self.size)), self._elements().name
                s.record(Doubt(demand, cause, fits, safe, _between(self.least, name, self.size)))

    def _extent(self) -> Extent:
        """Mostly a Clip just before settles it, and what leads up to that need not be followed."""
        s, hasty = self.s, Walk(host=self.s.host, shortcuts=[])
        s.walk, usual = hasty, s.walk
        found = s.extent(self.tensor, column=self.column)
        s.walk = usual
        if not hasty.shortcuts:
            s.host.provenance.extents |= hasty.found
        elif not s.decide(all_of([self._fits(found, side) for side in (LOW, HIGH)])):
            return s.extent(self.tensor, column=self.column)
        return found

    def _is_empty(self) -> Truth:
        return any_of([eq(dim, 0) for dim in self.tensor.shape])

    def _require_ends(self, low: Dim, high: Dim) -> None:
        self._require_end(high < self.size, high)
        self._require_end(low >= self.least, low)

    def _require_end(self, fits: Truth, index: object) -> None:
        if fits is not True and self.s.scope.simplify(fits) is not True:
            condition = any_of([self._is_empty(), fits])
            self.s.require(condition, self.what, index, self.size, code=codes.INDEX_OUT_OF_RANGE)

    def _fits(self, extent: Extent, side: int) -> Truth:
        end = extent.ends[side]
        return not is_open(end) and (end < self.size if side == HIGH else end >= self.least)

    def _require_extent(self, extent: Extent) -> None:
        s, symbols = self.s, self.s.scope.symbols
        extremes = [symbol for symbol in extent.symbols if symbols.is_extreme(symbol)]
        for side in (HIGH, LOW):
            if extent.attained[side] and not extremes and not is_open(extent.ends[side]):
                self._require_end(self._fits(extent, side), extent.ends[side])
        sides = [side for side in (LOW, HIGH) if extremes or not extent.attained[side]]
        if s.decide(fits := all_of([self._fits(extent, side) for side in sides])):
            return
        if (data := s.computed(self.tensor)) is not None:
            data = data if self.column is None else data[..., self.column]
            self._require_ends(int(data.min()), int(data.max()))
            return
        # Whatever the elements are, there has to be room for one.
        room = [self.size > self.least]
        if not extremes:
            room += [is_open(extent.low) or extent.low < self.size, is_open(extent.high) or extent.high >= self.least]
        for condition in room:
            self._require_end(condition, self._elements())
        if extremes or not (s.simplify(fits) is True or self._holds_unless_empty(fits)):
            self._doubt(extent, fits, extremes)

    def _holds_unless_empty(self, fits: Truth) -> bool:
        """The bounds of an empty tensor, such as from 0 to `count - 1`, mean nothing."""
        known = self.s.scope.constraints.fork()
        return not known.learn(negate(self._is_empty())) or known.entails(fits)

    def _doubt(self, extent: Extent, fits: Truth, extremes: list[Symbol]) -> None:
        s, symbols = self.s, self.s.scope.symbols
        involved = symbols_of(fits) | symbols_of(self.size)
        is_lost = extent.is_lost or any([symbols.origins[x].is_lost and x not in symbols.counters for x in involved])
        cause = Cause.SIZES if is_lost else max(s.cause(self.tensor), symbols.cause_of(involved))
        safe = s.scope.eliminator.for_all(fits) if extent.is_bounded or fits is not False else None
        masks: tuple[str, ...] = ()
        if safe is None and _is_summed(extent.high, extremes):
            masks = tuple(sorted({symbols.origins[symbol].tensor for symbol in extremes}))
            binary = {end: value for name in masks for value, end in enumerate(symbols.extremes[name])}
            safe = s.scope.eliminator.for_all(at(fits, binary))
        elements, least, size = self._elements(), self.least, self.size
        name = elements.name
        if extent.attained == BOTH and (shifted := _shifted_input(s, extent)):
            name, least, size = identifier(shifted[0]), least - shifted[1], size - shifted[1]
            elements = Elements("", name + f" {'+' if shifted[1] > 0 else '-'} {abs(shifted[1])}" * bool(shifted[1]))
        text, demand = _between(least, name, size), s.demand(self.what, (elements, self.size))
        enough = any_of([self._is_empty(), fits])
        safe, masks = (None, ()) if safe is None else (s.simplify(safe), masks)
        s.record(Doubt(demand, cause, enough, safe, text, masks=masks, is_tight=extent.attained == BOTH))

    def _elements(self) -> Elements:
        """A name that an exporter made from a node's path tells a user nothing."""
        own, column = self.tensor.name, "" if self.column is None else f"[..., {self.column}]"
        name = identifier(own).strip("_") or "indices"
        is_familiar = own in self.s.host.shared.model.graph.inputs or own.replace("_", "").isalpha()
        return Elements(name + column, name + column if is_familiar else "i")


def _between(least: Dim, name: str, size: Dim) -> str:
    low, high = (Printer(attrgetter("name")).text(end).within(SUM) for end in (least, size))
    return f"{low} <= {name} < {high}"


def _shifted_input(s: Solver, extent: Extent) -> tuple[str, int] | None:
    """The input whose elements these are, and what is added to each."""
    symbols = s.scope.symbols
    for name in {symbols.origins[symbol].tensor for symbol in extent.symbols if symbols.is_extreme(symbol)}:
        low, high = symbols.extremes[name]
        if isinstance(shift := extent.high - high, int) and extent.low - low == shift:
            return name, shift
    return None


def _is_summed(high: Dim, extremes: list[Symbol]) -> bool:
    """Whether an input's elements are added up along a dynamic axis, which is done to count the ones in a mask."""
    products = [monomial for term in walk(high) if isinstance(term, Expr) for monomial in term.terms if monomial[1:]]
    involved = [frozenset[Symbol]().union(*[atom.symbols for atom in monomial]) for monomial in products]
    return any([not symbols.isdisjoint(extremes) and any([x.is_input for x in symbols]) for symbols in involved])


def require_within(s: Solver, tensor: Tensor, least: Size, size: Size, what: str, column: int | None) -> None:
    value = tensor.value
    if value and type(size) is type(least) is int and all([type(x) is int and least <= x < size for x in value]):
        return  # as when a size is read from a shape
    if type(least) is Unknown or type(size) is Unknown or not tensor.shape.known or Unknown in map(type, tensor.shape):
        s.require(Unknown(), what, repr(tensor.name), size)
    else:
        Bounds(s, tensor, least, size, what, column).require()

"""Parameters, multiply-adds and activation memory, as formulas in a model's symbols."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from shapecheck.analysis.cost.maxima import estimator, greatest
from shapecheck.analysis.cost.parameters import count_weights
from shapecheck.analysis.cost.ranking import ranked
from shapecheck.analysis.cost.tally import Counting, Tally
from shapecheck.errors import LimitExceeded
from shapecheck.graph import Node, dtypes
from shapecheck.symbolic import Dim, FormulaTooLarge, Symbol, in_order, maximum, symbols_of
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import symbols_in
from shapecheck.typed.model import TypedModel

_EXAMPLE_SIZE = 128


class Cost:
    """Amounts are ints or formulas. `uncounted` maps each thing that they leave out to the nodes concerned, and
    `bounded` each way in which they are upper bounds. `turns` has a symbol for each loop whose turns nothing bounds.

    Memory is in bytes, for nodes that run one at a time in the file's order while the caller holds the inputs.
    """

    def __init__(self, typed: TypedModel) -> None:
        self.typed = typed
        self.known = typed.nonempty()
        self.parameters, self.weight_bytes = count_weights(typed.source)
        counting = Counting(typed)
        try:
            self._tally = Tally(counting, typed.graph, typed.inputs, typed.inputs)
        except FormulaTooLarge:
            raise LimitExceeded("the cost formulas are too large: pin some sizes with --dim") from None
        self.uncounted, self.bounded, self.turns = self._tally.uncounted, self._tally.bounded, counting.turns

    @cached_property
    def multiply_adds(self) -> Dim:
        return self.known.compact(self._tally.work)

    @cached_property
    def peaks(self) -> list[tuple[Dim, Node | None]]:
        """Live bytes at each node where memory may peak, depending on the sizes."""
        nodes, live = self.typed.graph.nodes, self._tally.live
        first = {formula: index for index, formula in reversed(list(enumerate(live)))}
        found: list[tuple[Dim, Node | None]] = [
            (self.known.compact(x), nodes[first[x]].source) for x in greatest(live, self.known)
        ]
        return sorted(found, key=lambda peak: -self.at_example(peak[0])) or [(self._tally.held, None)]

    @cached_property
    def peak_bytes(self) -> Dim:
        return maximum(*[formula for formula, _ in self.peaks])

    @cached_property
    def example(self) -> dict[Symbol, int]:
        """Sizes that the model accepts, at which nodes are ranked and memory is plotted."""
        formulas = {*self._tally.live, *self._tally.multiply_adds, self._tally.held}
        used = symbols_in(tuple(formulas))
        wishes = {symbol: 1 if self._is_one(symbol) else _EXAMPLE_SIZE for symbol in used}
        conditions = [*self.typed.conditions.definitions, *[r.formula for r in self.typed.conditions.requirements]]
        found = wishes and (find_sizes([c for c in conditions if symbols_of(c) <= used], wishes) or wishes)
        return {symbol: found[symbol] for symbol in in_order(used)}

    def _is_one(self, symbol: Symbol) -> bool:
        """In an example: a batch size or a flag."""
        origin = self.typed.symbols.origins.get(symbol)
        if origin is None or origin.place is not None:
            return False
        if symbol.is_input:
            return origin.axis == 0
        return getattr(self.typed.graph.facts.get(origin.tensor), "dtype", 0) == dtypes.BOOL

    @cached_property
    def at_example(self) -> Callable[[Dim], int]:
        return estimator(self.example)

    @property
    def live(self) -> list[Dim]:
        """Live bytes at each node."""
        return self._tally.live

    def profile(self) -> list[int]:
        """Live bytes at each node, at the example sizes."""
        values = {formula: self.at_example(formula) for formula in set(self._tally.live)}
        return [values[formula] for formula in self._tally.live]

    def heaviest(self, count: int) -> list[tuple[Dim, Place]]:
        """The nodes with the most multiply-adds."""
        return self._ranked(count, by_work=True)

    def largest(self, count: int) -> list[tuple[Dim, Place]]:
        """The nodes whose outputs take the most bytes."""
        return self._ranked(count, by_work=False)

    def _ranked(self, count: int, *, by_work: bool) -> list[tuple[Dim, Place]]:
        found = ranked(self._tally, count, self.at_example, by_work=by_work)
        return [(self.known.compact(amount), place) for amount, place in found]

"""Parameters, multiply-adds and activation memory, as formulas in a model's symbols."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shapecheck.analysis.cost.formulas import estimator, greatest
from shapecheck.analysis.cost.tally import Gaps, Tally
from shapecheck.analysis.cost.weights import count_weights
from shapecheck.errors import LimitExceeded
from shapecheck.graph import Node
from shapecheck.symbolic import FormulaTooLarge, Symbol, maximum, symbols_of
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import symbols_in

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel

_EXAMPLE_SIZE = 128


class Cost:
    """Amounts are ints or formulas. `uncounted` maps each thing that they leave out to the nodes concerned.

    Memory is in bytes, for nodes that run one at a time in the file's order while the caller holds the inputs.
    """

    def __init__(self, typed: TypedModel) -> None:
        self.typed = typed
        self.known = typed.nonempty()
        self.parameters, self.weight_bytes = count_weights(typed.source)
        self.uncounted: Gaps = {}
        try:
            self._tally = Tally(typed.graph, set(typed.inputs), self.uncounted, typed.inputs)
        except FormulaTooLarge:
            raise LimitExceeded("the cost formulas are too large: pin some sizes with --dim") from None

    @cached_property
    def multiply_adds(self) -> Any:
        return self.known.compact(sum(self._tally.multiply_adds))

    @cached_property
    def peaks(self) -> list[tuple[Any, Node | None]]:
        """Live bytes at each node where memory may peak, depending on the sizes."""
        graph, live = self.typed.source.graph, self._tally.live
        first = {formula: index for index, formula in reversed(list(enumerate(live)))}
        found = [(self.known.compact(formula), graph.node(first[formula])) for formula in greatest(live, self.known)]
        return sorted(found, key=lambda peak: -self.at_example(peak[0])) or [(self._tally.held, None)]

    @cached_property
    def peak_bytes(self) -> Any:
        return maximum(*[formula for formula, _ in self.peaks])

    @cached_property
    def example(self) -> dict[Symbol, int]:
        """Sizes that the model accepts, at which nodes are ranked and memory is plotted."""
        formulas = {*self._tally.live, *self._tally.multiply_adds, self._tally.held}
        used = symbols_in(tuple(formulas))
        wishes = {symbol: 1 if self._is_batch(symbol) else _EXAMPLE_SIZE for symbol in used}
        conditions = [*self.typed.conditions.definitions, *[r.formula for r in self.typed.conditions.requirements]]
        found = wishes and (find_sizes([c for c in conditions if symbols_of(c) <= used], wishes) or wishes)
        return {symbol: found[symbol] for symbol in sorted(used, key=lambda symbol: symbol.serial)}

    def _is_batch(self, symbol: Symbol) -> bool:
        return symbol.is_input and self.typed.symbols.origins[symbol].axis == 0

    @cached_property
    def at_example(self) -> Callable[[Any], int]:
        return estimator(self.example)

    def profile(self) -> list[int]:
        """Live bytes at each node, at the example sizes."""
        values = {formula: self.at_example(formula) for formula in set(self._tally.live)}
        return [values[formula] for formula in self._tally.live]

    def heaviest(self, count: int) -> list[tuple[Any, Node]]:
        """The nodes with the most multiply-adds."""
        return self._ranked(self._tally.multiply_adds, count)

    def largest(self, count: int) -> list[tuple[Any, Node]]:
        """The nodes whose outputs take the most bytes."""
        return self._ranked(self._tally.made, count)

    def _ranked(self, amounts: list[Any], count: int) -> list[tuple[Any, Node]]:
        values = {formula: self.at_example(formula) for formula in set(amounts)}
        order = sorted([i for i, amount in enumerate(amounts) if amount != 0], key=lambda i: -values[amounts[i]])
        return [(self.known.compact(amounts[i]), self.typed.source.graph.node(i)) for i in order[:count]]

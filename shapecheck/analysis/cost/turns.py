"""How often a body runs, and amounts over all those turns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from math import factorial, inf

import attrs

from shapecheck.analysis.meanings import counter_of, is_counter
from shapecheck.symbolic import (
    Condition,
    Dim,
    Expr,
    Symbol,
    Truth,
    maximum,
    minimum,
    substitute,
    symbols_of,
)
from shapecheck.symbolic.conditions import NonNegative, conjuncts
from shapecheck.symbolic.expr import product_of, total_of
from shapecheck.symbolic.quantifiers import GREATEST, Eliminator, Ends
from shapecheck.typed.facts import AnyFact, Fact, SequenceFact, symbols_in
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel

_MAX_LISTED = 1024  # turns, up to which an amount without a closed sum is added up turn by turn


@attrs.frozen
class Turns:
    """`count` is None if nothing bounds it, and an upper bound unless `is_exact`. The `counter` starts at 0."""

    count: Dim | None
    is_exact: bool = True
    counter: Symbol | None = None


def turns_of(graph: TypedGraph, node: TypedNode, body: TypedGraph) -> Turns:
    """Of a Loop, Scan or SequenceMap in this graph."""
    operation, inputs = node.operation, list(map(graph.facts.get, node.inputs))
    if operation.op_type == "Loop":
        return _of_loop(graph, node, body)
    if operation.op_type == "SequenceMap":
        return Turns(inputs[0].length if isinstance(inputs[0], SequenceFact) else None)
    scanned = inputs[-operation.attributes["num_scan_inputs"]]
    if len(inputs) > len(body.inputs):  # the first Scan has a batch axis, and may be given shorter lengths
        batch, length = _size(scanned, 0), _size(scanned, 1)
        return Turns(None if batch is None or length is None else batch * length, not node.inputs[0])
    return Turns(_size(scanned, (operation.attributes.get("scan_input_axes") or [0])[0]))


def _size(fact: AnyFact | None, axis: int) -> Dim | None:
    return fact.shape[axis] if isinstance(fact, Fact) and fact.shape else None


def truth_of(fact: AnyFact | None) -> Truth | None:
    """Of a one-element boolean tensor."""
    value = fact.value[0] if isinstance(fact, Fact) and fact.value else None
    return value if isinstance(value, (bool, Condition)) else None


def _of_loop(graph: TypedGraph, node: TypedNode, body: TypedGraph) -> Turns:
    """A symbol for the turns serves only if the loop's outputs have it, where the caller can see it."""
    trips, counter = body.trips, counter_of(body)
    if trips is None:
        return Turns(None, False, counter)
    count, outputs = graph.known().simplify(trips.count), [graph.facts[name] for name in node.outputs if name]
    if trips.is_stated or symbols_of(count) <= symbols_in(tuple(outputs)):
        return Turns(count, True, counter)
    return Turns(trips.most, False, counter)


def is_foreseen(typed: TypedModel, condition: Truth) -> bool:
    """Whether the input sizes, the small inputs and the numbers of turns decide it."""
    return all([typed.symbols.origins[x].place is None or is_counter(typed, x) for x in symbols_of(condition)])


def _local_to(typed: TypedModel, node: TypedNode, body: TypedGraph) -> Callable[[Symbol], bool]:
    """Whether a symbol stands for something in just one run of the body."""
    counter = counter_of(body) if node.operation.op_type == "Loop" else None
    outside = symbols_of(body.guard) - {counter}

    def is_local(symbol: Symbol) -> bool:
        origin = typed.symbols.origins.get(symbol)
        return bool(origin and origin.place and node.source in origin.place.nodes and symbol not in outside)

    return is_local


class Runs:
    """Takes amounts out of a branch or a repeated body.

    `is_exact` turns false once a result is only an upper bound. `unbounded` gathers the sizes that may change between
    turns but had to stay in a result, where they stand for their greatest value.
    """

    def __init__(
        self, typed: TypedModel, node: TypedNode, body: TypedGraph, count: Dim, counter: Symbol | None
    ) -> None:
        self._typed, self._count, self._counter = typed, count, counter
        self._is_local = _local_to(typed, node, body)
        self._known = body.known()
        self.is_exact = True
        self.unbounded: set[Symbol] = set()

    def total(self, amount: Dim) -> Dim:
        """Over all runs."""
        amount, count, counter = self._bounded(amount, keep=self._counter), self._count, self._counter
        if counter is None or not isinstance(amount, Expr) or counter not in amount.symbols:
            return amount * count
        if all([atom is counter or counter not in atom.symbols for atom in amount.atoms]):
            return _polynomial_sum(amount, counter, count)
        if isinstance(count, int) and count <= _MAX_LISTED:
            return total_of([substitute(amount, {counter: turn}) for turn in range(count)])
        self.is_exact = False
        return self._bounded(amount) * count

    def most(self, amount: Dim) -> Dim:
        """In any one run."""
        return self._bounded(amount)

    def _bounded(self, amount: Dim, keep: Symbol | None = None) -> Dim:
        """Without local symbols, as far as they have upper bounds. Bounds name only earlier symbols."""
        passed = {keep, *symbols_of(self._count)}
        while left := [x for x in symbols_of(amount) - passed if self._is_local(x)]:
            passed.add(symbol := max(left, key=lambda x: x.serial))
            eliminator = Eliminator({symbol}.__contains__, {symbol: self._ends(symbol)}, self._known)
            if (bound := eliminator.bound(amount, GREATEST)) is None:
                self.unbounded |= {symbol} if self._count != 1 else set()
                continue
            if symbol is not self._counter or bound != substitute(amount, {symbol: self._last}):
                self.is_exact = False
            amount = bound
        return amount

    @property
    def _last(self) -> Dim:
        return maximum(self._count - 1, 0)

    def _ends(self, symbol: Symbol) -> Ends:
        if symbol is self._counter:
            return 0, self._last
        known = self._known
        stated = list(_upper_bounds(symbol, [*known.relations(), *self._typed.conditions.definitions]))
        most = known.bounds(symbol)[1]
        return None, minimum(*stated) if stated else None if most == inf else int(most)


def _upper_bounds(symbol: Symbol, conditions: Iterable[Truth]) -> Iterator[Dim]:
    for part in [part for condition in conditions for part in conjuncts(condition)]:
        factor, rest = part.args[0].split(symbol) if isinstance(part, NonNegative) else (0, 0)
        if isinstance(factor, int) and factor < 0 and all([x.serial < symbol.serial for x in symbols_of(rest)]):
            yield rest // -factor


def _polynomial_sum(amount: Expr, counter: Symbol, count: Dim) -> Dim:
    """By Newton's series: the k-th difference at 0 counts `count choose k + 1` times."""
    degree = max([monomial.count(counter) for monomial in amount.terms])
    values: list[Dim] = [substitute(amount, {counter: turn}) for turn in range(degree + 1)]
    scale = factorial(degree + 1)
    scaled: Dim = 0
    for order in range(1, degree + 2):
        scaled += values[0] * (scale // factorial(order)) * product_of([count - k for k in range(order)])
        values = [later - earlier for earlier, later in pairwise(values)]
    return scaled // scale

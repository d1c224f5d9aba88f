"""Bounds on all the elements of a tensor, worked out backwards from the node that uses it as indices."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from math import inf, prod
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import attrs

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.solver.rule_exits import Mismatch, Pending
from shapecheck.solver.tensors import Tensor, Unknown
from shapecheck.symbolic import Condition, Expr, FormulaTooLarge, Symbol, Term, maximum, minimum, symbols_of
from shapecheck.symbolic.division import is_defined
from shapecheck.symbolic.expr import Operand
from shapecheck.typed.symbols import Cause

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver
    from shapecheck.solver.graph_solver import GraphSolver
    from shapecheck.solver.provenance import Link

End: TypeAlias = Operand  # a number, a formula in integers or floats, or an infinity
F = TypeVar("F", bound=Callable[..., "Extent | None"])

LOW, HIGH = 0, 1
BOTH, NEITHER = (True, True), (False, False)
MAX_DEPTH = 80  # nodes between an index and where its bounds come from
_ACTIVATION_STEP = 10  # what bounds the output of a network, such as a Sigmoid, lies near its end
MAX_END = 60  # symbols and operations; a longer bound gives way to a number
MAX_SCANNED = 2**20  # elements of a constant whose least and greatest are looked for


@attrs.frozen
class Extent:
    """Each element lies between `low` and `high`. An end that is `attained` occurs, unless the tensor is empty.

    One that `is_lost` is open because we could not follow it, not because the data can be anything.
    """

    low: End = -inf
    high: End = inf
    attained: tuple[bool, bool] = NEITHER
    is_lost: bool = False

    @property
    def ends(self) -> tuple[End, End]:
        return self.low, self.high

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(self.low) | symbols_of(self.high)

    @property
    def is_bounded(self) -> bool:
        return not is_open(self.low) and not is_open(self.high)

    @property
    def is_point(self) -> bool:
        return bool(self.low == self.high)

    def loosened(self) -> Extent:
        """Of some of the elements."""
        return attrs.evolve(self, attained=BOTH if self.is_point else NEITHER)


LOST = Extent(is_lost=True)
TRUTH = Extent(0, 1)

_rules: dict[tuple[str, bool], Callable[..., Extent | None]] = {}


def extent_rule(*op_types: str, column: bool = False) -> Callable[[F], F]:
    """Register a function that gives the extent of `s.output`, or None, from a node's Solver and its inputs.

    With `column`, it takes a position on the last axis before the inputs, and bounds only the elements there.
    """

    def register(function: F) -> F:
        _rules.update({(op_type, column): function for op_type in op_types})
        return function

    return register


def is_open(end: End) -> bool:
    return isinstance(end, float) and abs(end) == inf


def numeric(s: Solver, end: End, side: int) -> float:
    """A number that a bound never passes on this side."""
    number: float = s.scope.constraints.bounds(end)[side] if isinstance(end, Term) else end
    return number


def pick(s: Solver, ends: Iterable[End], side: int, *, greatest: bool) -> End:
    """The greatest or the least of several bounds on one side."""
    listed = list(dict.fromkeys(ends))
    if (decisive := inf if greatest else -inf) in listed:
        return decisive
    finite = [int(end) if isinstance(end, float) and end.is_integer() else end for end in listed if not is_open(end)]
    if len(finite) <= 1:
        return (finite or listed)[0]
    if all([isinstance(end, (int, Expr)) for end in finite]):
        return s.scope.simplify((maximum if greatest else minimum)(*finite))
    return (max if greatest else min)(numeric(s, end, side) for end in finite)


def union(s: Solver, parts: list[Extent], *, is_whole: bool = False) -> Extent:
    """`is_whole` says that every element of every part occurs, and that no part is empty."""
    low, high = (pick(s, [part.ends[side] for part in parts], side, greatest=side == HIGH) for side in (LOW, HIGH))
    is_exact = is_whole and not any(
        [isinstance(end, Term) and not isinstance(end, Expr) for p in parts for end in p.ends]
    )
    at_low, at_high = (low == high or (is_exact and all([p.attained[side] for p in parts])) for side in (LOW, HIGH))
    return Extent(low, high, (at_low, at_high), any([part.is_lost for part in parts]))


def extent_of(s: Solver, tensor: Tensor, given: Mapping[str, Extent] | None, column: int | None) -> Extent:
    """`given` narrows other tensors of the same graph, as a Where does for each of its cases."""
    if tensor.host is None:
        return _carried(s, tensor)
    walk = s.walk
    if given:
        walk = Walk(walk.depth, s.host, {**walk.given, **given} if walk.host is s.host else given)
    if column is None or tensor.shape[-1] == 1:
        return walk.extent(s, tensor.host, tensor.name)
    if (data := s.constant(tensor)) is not None:
        return _of_array(data[..., column])
    maker = s.producer(tensor) if walk.depth < MAX_DEPTH else None
    if maker and (function := _rules.get((maker.operation.qualified_name, True))):
        maker.walk = walk.deeper()
        if found := _applied(function, maker, column, *maker.inputs):
            return found
    return walk.extent(s, tensor.host, tensor.name).loosened()


def extent_of_output(s: Solver, output: Tensor) -> Extent:
    """Of the node that is being solved."""
    if link := s.host.provenance.link(output.name):
        return s.walk.linked(s, s.host, output.name, link)
    first = s.output
    try:
        return _through(s, output.name)
    finally:
        s.output = first


@attrs.frozen
class Walk:
    """`given` and `found` are for the tensors of `host`; every other graph remembers its own extents.

    With a list of `shortcuts`, a rule may give a looser extent that takes less work, and notes its output there.
    """

    depth: int = 0
    host: GraphSolver | None = None
    given: Mapping[str, Extent] = attrs.Factory(dict)
    found: dict[str, Extent] = attrs.Factory(dict)
    shortcuts: list[str] | None = None

    def deeper(self, steps: int = 1) -> Walk:
        return Walk(self.depth + steps, self.host, self.given, self.found, self.shortcuts)

    def takes_shortcut(self, s: Solver) -> bool:
        if self.shortcuts is None or s.host is not self.host:
            return False
        self.shortcuts.append(s.output.name)
        return True

    def extent(self, s: Solver, host: GraphSolver, name: str) -> Extent:
        if host is self.host and name in self.given:
            return self.given[name]
        memo = self.found if host is self.host else host.provenance.extents
        if not self.given and name in host.provenance.extents:
            return host.provenance.extents[name]
        if name not in memo:
            if self.depth >= MAX_DEPTH or name not in host.ids or host.graph.faults:
                return _unfollowed(host, name)
            is_activation = (
                getattr(host.fact(name), "dtype", 0) in dtypes.FLOATS and host.provenance.cause(name) is Cause.RUN
            )
            memo[name] = self.deeper(_ACTIVATION_STEP if is_activation else 1)._find(s, host, name)
        return memo[name]

    def _find(self, s: Solver, host: GraphSolver, name: str) -> Extent:
        tensor, index = Tensor(name, host.current(name)), host.graph.producers.get(name)
        if (found := _carried(s, tensor)) is not LOST:
            return found
        if link := host.provenance.link(name):
            found = self.linked(s, host, name, link)
        elif (weight := host.weight(name)) is not None:
            found = _of_array(host.provenance.array(name) if prod(weight.dims) <= MAX_SCANNED else None)
        elif index is not None:
            found = _through(s.at(host, index, self), name)
        elif tensor.dtype in dtypes.INTEGERS and host.caller is None:
            found = Extent(*host.shared.symbols.extremes_of(name), BOTH)
        else:
            found = _unfollowed(host, name)
        return TRUTH if tensor.dtype == dtypes.BOOL and not found.is_bounded else found

    def linked(self, s: Solver, host: GraphSolver, name: str, link: Link) -> Extent:
        is_fed_back = any([source is host for source, _ in link.sources])
        if is_fed_back or not link.sources:
            return _unfollowed(host, name)
        parts = [_seen_from(host, source, self.extent(s, source, inner)) for source, inner in link.sources]
        return parts[0] if link.is_same else union(s, parts)


def _carried(s: Solver, tensor: Tensor) -> Extent:
    if tensor.span:
        return Extent(tensor.span.low, tensor.span.high, BOTH)
    value = tensor.value
    if not value or None in value or any([x != x for x in value]):
        return LOST
    if any([isinstance(x, Condition) for x in value]):
        return TRUTH
    points = [int(x) if isinstance(x, bool) else x for x in dict.fromkeys(value)]
    return union(s, [Extent(x, x, BOTH) for x in points], is_whole=True)


def _applied(function: Callable[..., Extent | None], *args: object) -> Extent | None:
    try:
        found = function(*args)
    except (Pending, Mismatch, FormulaTooLarge, ArithmeticError):
        return None
    return None if found and Unknown in map(type, found.ends) else found  # an end that is a size which we lack


def _through(s: Solver, name: str) -> Extent:
    """The extent of one of a node's outputs, from those of its inputs."""
    s.output = next(tensor for tensor in s.outputs if tensor.name == name)
    function = _rules.get((s.operation.qualified_name, False))
    found = (function and _applied(function, s, *s.inputs)) or LOST
    low, high = (numeric(s, end, side) if _is_long(end) else end for side, end in enumerate(found.ends))
    if not is_open(low) and not is_open(high):
        return Extent(
            low, high, (found.attained[LOW] and low is found.low, found.attained[HIGH] and high is found.high)
        )
    # Bounded inputs give bounded outputs, so then it is we who fall short.
    cause = s.host.provenance.cause(name)
    operands = [tensor for tensor in s.inputs if tensor and cause is Cause.INPUTS]
    is_wild = cause is Cause.RUN or any(_is_wild(s, s.extent(tensor)) for tensor in operands)
    at_low, at_high = (
        found.attained[i] and end is found.ends[i] and not is_open(end) for i, end in enumerate((low, high))
    )
    return Extent(low, high, (at_low, at_high), not is_wild)


def _is_long(end: End) -> bool:
    return isinstance(end, Term) and end.size > MAX_END


def _is_wild(s: Solver, extent: Extent) -> bool:
    """Whether the data can be anything."""
    symbols = s.scope.symbols
    free = [x for x in extent.symbols if symbols.origins[x].cause and None in symbols.ends.get(x, (None,))]
    return bool(free) or not (extent.is_bounded or extent.is_lost)


def _unfollowed(host: GraphSolver, name: str) -> Extent:
    return LOST if host.provenance.cause(name) is Cause.SIZES else Extent()


def _seen_from(host: GraphSolver, source: GraphSolver, extent: Extent) -> Extent:
    """Bounds from inside a body may divide by what is 0 outside it, or name what has many values in one run."""
    origins, known = host.shared.symbols.origins, host.scope.constraints
    if len(source.path) > len(host.path) and not all([is_defined(end, known) for end in extent.ends]):
        low, high = (source.scope.constraints.bounds(end)[side] for side, end in enumerate(extent.ends))
        return Extent(low, high, NEITHER, is_open(low) or is_open(high))
    if (
        len(source.path) <= len(host.path)
        or not source.scope.repeats
        or not any([origins[x].place for x in extent.symbols])
    ):
        return extent
    bounds = [
        source.scope.eliminator.bound(x, 2 * side - 1) if isinstance(x, (int, Expr)) else None
        for side, x in enumerate(extent.ends)
    ]
    low, high = (side * inf if bound is None else bound for side, bound in zip((-1, 1), bounds))
    return Extent(low, high, NEITHER, None in bounds and host.shared.symbols.cause_of(extent.symbols) is Cause.SIZES)


def _of_array(data: Array | None) -> Extent:
    if data is None or not data.size or data.dtype.kind not in "biuf" or (data != data).any():
        return LOST
    return Extent(+data.min().item(), +data.max().item(), BOTH)

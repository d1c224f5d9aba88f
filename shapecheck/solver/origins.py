"""Where a size came from, worked out on demand by running rules again on sizes that remember their place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import attrs

from shapecheck.graph import Node
from shapecheck.solver.api import Solver
from shapecheck.solver.rule_exits import Mismatch
from shapecheck.solver.scopes import ConditionScope
from shapecheck.solver.signatures import find_added_signature, find_signature
from shapecheck.solver.tensors import Shape, Tensor, Unknown, resolve
from shapecheck.symbolic import Constraints, Expr
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Operand, Place
from shapecheck.typed.facts import AnyFact, Element, Fact, describe, dim_text, map_terms

if TYPE_CHECKING:
    from shapecheck.solver.graph_solver import GraphSolver

MAX_TRACED_ERRORS = 50
MAX_HOPS = 2000

Run = Callable[[Solver], None]


@attrs.frozen
class Spot:
    """An axis of a tensor's shape, or an element of its value."""

    tensor: str
    position: int
    in_value: bool = False


@attrs.frozen
class Trace:
    size: Element
    source: Spot
    maker: Node | None  # the node that computes it, unless it comes from an input or weight
    through: tuple[Node, ...]  # the nodes that pass it on, from the source


class _Placed(int):
    spot: Spot


def _placed(x: Element, spot: Spot) -> Element:
    if type(x) is not int:
        return x
    x = _Placed(x)
    x.spot = spot
    return x


class _Replay:
    """One rule, run again without leaving a mark on the solution."""

    def __init__(self, host: GraphSolver, index: int, run: Run) -> None:
        scratch = host.scratch()
        s = Solver(scratch, index)
        s.inputs = [tensor and self._view(scratch, tensor.name) for tensor in s.inputs]
        self.inputs, self.outputs = [*s.inputs, *s.captures], s.outputs
        self.requirements = scratch.scope.requirements
        self.mismatch: Mismatch | None = None
        if s.operation.graphs or host.shared.model.function_body(s.operation):
            return
        with suppress(Exception):
            try:
                run(s)
            except Mismatch as mismatch:
                self.mismatch = mismatch

    @staticmethod
    def _view(host: GraphSolver, name: str) -> Tensor:
        fact = host.current(name)
        if isinstance(fact, Fact):
            shape = fact.shape and tuple(_placed(x, Spot(name, i)) for i, x in enumerate(fact.shape))
            value = fact.value and tuple(_placed(x, Spot(name, i, True)) for i, x in enumerate(fact.value))
            fact = fact._replace(shape=shape, value=value)
        return Tensor(name, fact)

    def spots(self, size: object) -> Iterator[Spot]:
        """Where among the inputs this very size is found."""
        if isinstance(size, _Placed):
            yield size.spot
        elif isinstance(size, Expr):
            for tensor in filter(None, self.inputs):
                yield from (Spot(tensor.name, i, True) for i, x in enumerate(tensor.value or ()) if x is size)
                yield from (Spot(tensor.name, i) for i, x in enumerate(tensor.shape.dims or ()) if x is size)


def _at(fact: AnyFact, spot: Spot) -> Element:
    items = getattr(fact, "value" if spot.in_value else "shape", None) or ()
    return items[spot.position] if spot.position < len(items) else None


def trace(host: GraphSolver, spot: Spot, run: Run) -> Trace:
    """Follow a size back for as long as nodes pass it on unchanged."""
    size, through = _at(host.current(spot.tensor), spot), list[Node]()
    while (node := host.graph.producer(spot.tensor)) and len(through) < MAX_HOPS and not host.graph.faults:
        replay = _Replay(host, node.index, run)
        output = replay.outputs[node.outputs.index(spot.tensor)]
        found = _at(output.snapshot(output.value), spot)
        earlier = next(replay.spots(found if found == size else size), None)
        if earlier is None or _at(host.current(earlier.tensor), earlier) != size:
            break
        through.append(node)
        spot = earlier
    return Trace(size, spot, node, tuple(reversed(through)))


def _outer_name(host: GraphSolver, name: str) -> str | None:
    """What the caller calls a captured tensor, or a function's input."""
    if not host.path or host.path[-1].operation.graphs:
        return name if name in host.graph.captures else None
    return dict(zip(host.graph.inputs, host.path[-1].inputs)).get(name)


def describe_trace(host: GraphSolver, found: Trace, run: Run) -> str:
    """Such as "768 from weight 'embed.weight', axis 1, through /embed/Gather"."""
    while found.maker is None and (outer := _outer_name(host, found.source.tensor)) and host.caller:
        host, inner = host.caller, found
        found = trace(host, attrs.evolve(found.source, tensor=outer), run)
        found = attrs.evolve(found, size=inner.size, through=found.through + inner.through)
    tensor = found.source.tensor
    where = f"{'element' if found.source.in_value else 'axis'} {found.source.position}"
    if found.maker is None:
        kind = "weight" if tensor in host.graph.initializers else "input" if tensor in host.graph.inputs else "tensor"
        text = f"from {kind} {tensor!r}, {where}"
    elif found.maker.operation.op_type == "Constant":
        text = f"from constant {tensor!r}, {where}"
    else:
        text = f"computed by {found.maker.name}, {where} of {tensor!r}"
    if found.through:
        more = len(found.through) - 1
        text += f", through {found.through[0].name}" + (f" and {more} more" if more else "")
    return f"{dim_text(host.scope.constraints.compact(found.size))} {text}"


def diagnose(s: Solver, mismatch: Mismatch, run: Run) -> Diagnostic:
    """The error for a node that cannot run, with its operands and the origin of each clashing size."""
    host, origins = s.host, dict[str, list[str]]()
    is_traced = host.shared.mode.explains_errors and len(host.diagnostics) < MAX_TRACED_ERRORS
    if is_traced and mismatch.code.stage is codes.Stage.RUN and not s.scope.is_dead:
        replay = _Replay(host, s.index, run)
        origins = _origins(host, replay, replay.mismatch.phrase.args if replay.mismatch else (), run)
    operands = _operands(s, origins, shows_dtypes=mismatch.code == codes.DTYPE_MISMATCH)
    return Diagnostic(mismatch.code, f"{s.operation.op_type} {mismatch.phrase}", s.place, operands)


def operands_at(root: GraphSolver, place: Place, run: Run) -> tuple[Operand, ...]:
    """Of a node that leaves a size one value, as they were before that was known, with the origins of the sizes."""
    host = root if root.shared.mode.explains_errors else None
    for holder, node in zip(place.nodes, place.nodes[1:]):
        bodies = host.bodies.get(holder.index, {}).values() if host else ()
        host = next((body for body in bodies if body.graph is node.graph), None)
    if host is None or not all([name in host.ids for name in host.graph.steps[place.node.index][1]]):
        return ()
    host = host.scratch()
    host.scope = ConditionScope(Constraints(), host.scope.symbols, host.scope.presumable, host.scope.mode)
    replay = _Replay(host, place.node.index, run)
    frozen = root.scope.constraints.pins()
    demands = [demand for condition, demand in replay.requirements.items() if condition.symbols & frozen.keys()]
    origins = _origins(host, replay, demands[0].phrase.args if demands else (), run)
    return _operands(Solver(host, place.node.index), origins)


def _origins(host: GraphSolver, replay: _Replay, args: tuple[object, ...], run: Run) -> dict[str, list[str]]:
    """By operand, where the sizes in a message come from."""
    origins: dict[str, list[str]] = {}
    for size in _clashing_sizes(args):
        spots = list(replay.spots(size))
        if spot := next((spot for spot in spots if spot.tensor not in origins), spots[0] if spots else None):
            origins.setdefault(spot.tensor, []).append(describe_trace(host, trace(host, spot, run), run))
    return origins


def _operands(s: Solver, origins: dict[str, list[str]], *, shows_dtypes: bool = False) -> tuple[Operand, ...]:
    host, operation = s.host, s.operation
    signature = find_signature(operation.domain, operation.op_type, s.version)
    signature = signature or find_added_signature(operation.domain, operation.op_type)
    roles = [formal.name for formal in signature.inputs] if signature else []
    operands = [
        Operand(
            roles[min(position, len(roles) - 1)] if roles else f"input {position}",
            tensor.name,
            describe(fact := map_terms(host.current(tensor.name), host.scope.constraints.compact)) + _shown_value(fact),
            _dtype_origin(host, tensor.name) if shows_dtypes else "; ".join(origins.get(tensor.name, ())),
        )
        for position, tensor in enumerate(s.inputs)
        if tensor and (position < 8 or tensor.name in origins)
    ]
    return tuple(operands)


def _clashing_sizes(args: tuple[object, ...]) -> list[object]:
    """The sizes that a message names; of two whole shapes, the first few that only one of them has."""
    shapes = [list(arg) for arg in args if isinstance(arg, (list, tuple)) or (isinstance(arg, Shape) and arg.known)]
    if len(shapes) != 2:
        return [
            resolve(arg) if type(arg) is Unknown else arg for arg in args if not isinstance(arg, (Shape, list, tuple))
        ]
    return [size for a, b in (shapes, shapes[::-1]) for size in [x for x in a if x not in b and x != -1][:2]]


def _shown_value(fact: AnyFact) -> str:
    value = getattr(fact, "value", None)
    if not value or len(value) > 8 or not all(isinstance(x, (int, Expr)) for x in value):
        return ""
    listed = ", ".join(map(dim_text, value))
    return f" = {listed}" if getattr(fact, "shape", None) == () else f" = [{listed}]"


def _dtype_origin(host: GraphSolver, name: str) -> str:
    """The first tensor, going back, from which the element type was handed down."""
    dtype = getattr(host.fact(name), "dtype", 0)
    if not dtype or host.graph.faults:
        return ""
    while node := host.graph.producer(name):
        earlier = next((x for x in node.inputs if getattr(host.fact(x), "dtype", 0) == dtype), None)
        if earlier is None or node.operation.op_type in ("Cast", "Shape"):
            return f"its type is set by {node.name}"
        name = earlier
    return f"its type comes from {'weight' if name in host.graph.initializers else 'input'} {name!r}"

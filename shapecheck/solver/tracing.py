"""Where the sizes of a typed model's tensors come from. Nothing is recorded for this: rules are run again."""

from __future__ import annotations

from shapecheck.graph import Node
from shapecheck.solver import application, origins
from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.solver.mode import Mode
from shapecheck.solver.model_solver import ABSENT, ModelSolver
from shapecheck.solver.origins import Spot, Trace
from shapecheck.solver.scopes import ConditionScope
from shapecheck.solver.symbol_maker import SymbolMaker
from shapecheck.typed.facts import Fact, symbols_in
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import Located, TypedModel

MAX_STEPS = 6  # computations shown for one dim


def size_history(typed: TypedModel, tensor: Located, axis: int) -> list[str]:
    """A size's origin; for a computed one, then that of the size it was computed from, and so on."""
    shared = ModelSolver(typed.source, SymbolMaker(existing=typed.symbols), Mode())
    host = _resumed(shared, typed.graph, ())
    for node, key in tensor.path:
        inner = _resumed(shared, node.bodies[key], (*host.path, node.source))
        inner.caller, host = host, inner
    spot, steps = Spot(tensor.name, axis), list[str]()
    while len(steps) < MAX_STEPS:
        found = origins.trace(host, spot, application.run)
        steps.append(origins.describe_trace(host, found, application.run))
        earlier = found.maker and _operand_with(host, found.maker, found)
        if not earlier:
            return steps
        spot = earlier
    return [*steps, "earlier sizes"]


def _resumed(shared: ModelSolver, graph: TypedGraph, path: tuple[Node, ...]) -> GraphSolver:
    host = GraphSolver(shared, graph.source, ConditionScope(graph.known(), shared.symbols, (), shared.mode), path)
    host.ids |= dict.fromkeys(graph.inputs, ABSENT) | {name: shared.intern(fact) for name, fact in graph.facts.items()}
    return host


def _operand_with(host: GraphSolver, node: Node, found: Trace) -> Spot | None:
    """A size among a node's inputs in the same symbols, on the same axis if there is one."""
    wanted, spots = symbols_in(found.size), []
    for name in filter(None, node.inputs):
        fact = host.fact(name)
        for in_value, sizes in enumerate([fact.shape, fact.value] if isinstance(fact, Fact) else []):
            spots += [Spot(name, i, bool(in_value)) for i, x in enumerate(sizes or ()) if wanted & symbols_in(x)]
    return min(spots, key=lambda spot: spot.position != found.source.position, default=None)

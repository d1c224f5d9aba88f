"""Faults where solving never goes: in a function that nothing calls, and in the subgraphs of an unknown operator."""

from __future__ import annotations

from collections.abc import Iterator

from shapecheck.graph import Graph, Model, Node
from shapecheck.solver.calls import RETURNS_INPUT
from shapecheck.solver.model_solver import ModelSolver
from shapecheck.solver.plans import checked_signature
from shapecheck.solver.rule_exits import Mismatch
from shapecheck.solver.tensors import Tensor
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import NOTHING


def unvisited_faults(shared: ModelSolver) -> list[Diagnostic]:
    """They stop a model from loading all the same."""
    model, found = shared.model, list[Diagnostic]()
    for operation, plan in shared.plans.items():
        if operation.graphs and not plan.rule and not plan.body:
            place = shared.unknown_operators.get(operation.qualified_name)
            path = place.nodes if place and place.node.operation is operation else ()
            found += [fault for graph in operation.graphs for fault in _faults(model, graph, path, "")]
    for name, body in model.uncalled_functions():
        where = f"in the function {name!r}, which nothing calls: "
        found += _faults(model, body, (), where)
        returned = [RETURNS_INPUT.format(repr(tensor)) for tensor in body.outputs if tensor in body.inputs]
        found += [Diagnostic(codes.RUNTIME_DIFFERS, where + message) for message in returned]
    return found


def _faults(model: Model, graph: Graph, path: tuple[Node, ...], where: str) -> Iterator[Diagnostic]:
    for fault in graph.faults:
        nodes = path if fault.step is None else (*path, graph.node(fault.step))
        yield Diagnostic(codes.CODES[fault.code], where + fault.message, Place(nodes) if nodes else None)
    for node in graph.nodes:
        operation = node.operation
        try:
            if signature := checked_signature(model, operation):
                inputs = [Tensor(name, NOTHING) if name else None for name in node.inputs]
                signature.check_types(inputs, [Tensor(name, NOTHING) for name in node.outputs])
        except Mismatch as fault:
            yield Diagnostic(fault.code, f"{where}{operation.op_type} {fault.phrase}", Place((*path, node)))
        for inner in operation.graphs:
            yield from _faults(model, inner, (*path, node), where)

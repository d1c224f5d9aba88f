"""Solving a local function's body at one call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapecheck.graph import Graph
from shapecheck.solver.provenance import Link
from shapecheck.typed import codes
from shapecheck.typed.facts import NOTHING
from shapecheck.typed.graphs import CALLED

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver

RETURNS_INPUT = "a function may return its input {} by the spec, but ONNX Runtime needs an Identity"


def call(s: Solver, body: Graph) -> None:
    for what, given, formal in ("inputs", s.inputs, body.inputs), ("outputs", s.outputs, body.outputs):
        if len(given) > len(formal):
            s.fail("at most {} {}, not {}", len(formal), what, len(given), code=codes.BAD_ARITY)
    if len(s.outputs) < len(body.outputs):
        s.fail("{} outputs, not {}", len(body.outputs), len(s.outputs), code=codes.BAD_ARITY)
    for name in [name for name in body.outputs if name in body.inputs]:
        s.warn(RETURNS_INPUT, repr(name))
    host = s.host
    inner = host.enter(s.index, body, s.scope)
    arguments = {name: tensor for name, tensor in zip(body.inputs, s.inputs) if tensor}
    inner.links |= {name: Link(((host, tensor.name),)) for name, tensor in arguments.items()}
    inner.solve(dict.fromkeys(body.inputs) | {name: tensor.fact for name, tensor in arguments.items()})
    s.split_as(inner)
    inner.close()
    host.bodies[s.index] = {CALLED: inner}
    host.diagnostics += inner.diagnostics
    for name, tensor in [*zip(body.outputs, s.outputs), *arguments.items()]:
        s.assign(tensor, inner.current(name))
    s.is_pure = s.is_pure and inner.is_pure and not inner.diagnostics
    if inner.unruled:
        host.unruled.add(s.index)
    if inner.first_error:
        s.is_finished = False


def solve_neglected_bodies(s: Solver) -> None:
    """A rule that has to wait may not get to its subgraphs. They still need types, and may have faults."""
    if s.operation.domain or s.host.is_deep_in_a_turn:
        return
    for name, graph in s.attributes.items():
        if isinstance(graph, Graph) and name not in s.host.bodies.get(s.index, ()):
            inputs = [NOTHING for formal in graph.inputs if formal not in graph.initializers]
            s.subgraph(graph, inputs, repeats=True).report_load_errors()

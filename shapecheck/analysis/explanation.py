"""`shapecheck explain MODEL TENSOR`: where each dim comes from, or where knowledge of it was lost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapecheck.graph import Node
from shapecheck.solver import application, origins
from shapecheck.solver.inputs import unknown_name
from shapecheck.symbolic import Kind, Symbol
from shapecheck.typed.facts import Fact, is_resolved, symbols_in

if TYPE_CHECKING:
    from shapecheck.report.report import Report

MAX_STEPS = 6  # computations shown for one dim


def explain(report: Report, tensor: str) -> list[str]:
    """Lines of text. Names in them are the model's own, unescaped."""
    if tensor not in report.facts:
        raise unknown_name("tensor", tensor, [*report.outputs, *report.facts])
    graph, fact = report.model.graph, report.facts[tensor]
    lines = [f"{tensor}  {report.types[tensor]}"]
    if node := graph.producer(tensor):
        lines.append(f"  made by {node.name} ({node.operation.op_type})" + (f", {node.source}" if node.source else ""))
    else:
        lines.append("  an input" if tensor in report.inputs else "  a weight")
    if report.types[tensor].declared:
        lines.append("  its type rests on the model's own declaration, since an operator before it has no rule")
    for axis, dim in enumerate(fact.shape or () if isinstance(fact, Fact) and node else ()):
        steps = _history(report, origins.Spot(tensor, axis)) if dim is not None else ["unknown"]
        lines += [f"  axis {axis}: {steps[0]}", *[f"      from {step}" for step in steps[1:]]]
    symbols = symbols_in(fact.shape if isinstance(fact, Fact) else fact)
    lines += [f"  {_symbol(report, symbol)}" for symbol in sorted(symbols, key=lambda symbol: symbol.serial)]
    return lines if is_resolved(fact) else lines + _loss(report, tensor)


def _history(report: Report, spot: origins.Spot) -> list[str]:
    """A size's origin; for a computed one, then that of the size it was computed from, and so on."""
    frame, steps = report.solution.frame, list[str]()
    while len(steps) < MAX_STEPS:
        found = origins.trace(frame, spot, application.run)
        steps.append(origins.describe_trace(frame, found, application.run))
        earlier = found.maker and _operand_with(report, found.maker, found)
        if not earlier:
            return steps
        spot = earlier
    return [*steps, "earlier sizes"]


def _operand_with(report: Report, node: Node, found: origins.Trace) -> origins.Spot | None:
    """A size among a node's inputs in the same symbols, on the same axis if there is one."""
    wanted, spots = symbols_in(found.size), []
    for name in filter(None, node.inputs):
        fact = report.facts[name]
        for in_value, sizes in enumerate([fact.shape, fact.value] if isinstance(fact, Fact) else []):
            spots += [
                origins.Spot(name, i, bool(in_value)) for i, x in enumerate(sizes or ()) if wanted & symbols_in(x)
            ]
    return min(spots, key=lambda spot: spot.position != found.source.position, default=None)


def _symbol(report: Report, symbol: Symbol) -> str:
    tensor, axis, place = report.solution.inputs.symbols.origins[symbol]
    if symbol.is_input:
        return f"{symbol.name} is axis {axis} of {tensor!r}" if tensor else f"{symbol.name} was given by the caller"
    if place is None:
        return f"{symbol.name} is the value of element {axis} of the input {tensor!r}"
    what = "a value" if symbol.kind is Kind.VALUE else "a size"
    bounds = [str(c) for c in report.solution.frame.knowledge.definitions if symbol in symbols_in(c)][:1]
    return f"{symbol.name} is {what} that only a run of {place} can tell" + "".join(f", with {b}" for b in bounds)


def _loss(report: Report, tensor: str) -> list[str]:
    frame, graph, seen = report.solution.frame, report.model.graph, {tensor}
    while node := graph.producer(tensor):
        open_inputs = [
            x for x in graph.steps[node.index][1] if x and x not in seen and not is_resolved(report.facts[x])
        ]
        if not open_inputs or node.index in frame.failed:
            break
        seen.add(tensor := open_inputs[0])
    if node is None:
        return [
            f"  knowledge is missing from the start: the input {tensor!r} has no shape",
            f"  give it one: --shape {tensor}=...",
        ]
    operator = node.operation.qualified_name
    if node.index in frame.failed:
        cause, remedy = "it has an error", "mend that error"
    elif node.index in frame.unruled:
        missing = ", ".join(frame.session.unknown_operators) if node.operation.graphs else operator
        cause, remedy = f"there is no rule for {missing}", f"add one with --rules FILE, or state --shape {tensor}=..."
    else:
        cause = f"the rank of what {operator} gives here depends on the sizes or the data"
        remedy = f"pin the sizes with --dim or --assume, or state --shape {tensor}=..."
    return [f"  knowledge is lost at {node.name}: {cause}", f"  to restore it, {remedy}"]

"""What a symbol stands for, in words that follow its name."""

from __future__ import annotations

from shapecheck.symbolic import Symbol
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import Fact, symbols_in
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import TypedModel


def counter_of(body: TypedGraph) -> Symbol | None:
    """The number of the turn, in a Loop's body."""
    fact = body.facts.get(body.inputs[0]) if body.inputs else None
    value = fact.value[0] if isinstance(fact, Fact) and fact.value else None
    return value if isinstance(value, Symbol) else None


def is_counter(typed: TypedModel, symbol: Symbol) -> bool:
    place = typed.symbols.origins[symbol].place
    body = _loop_body(typed, place) if place else None
    return body is not None and symbol is counter_of(body)


def meaning(typed: TypedModel, symbol: Symbol) -> str:
    origin = typed.symbols.origins[symbol]
    tensor, axis, place = origin.tensor, origin.axis, origin.place
    if symbol.is_input:
        return f"is axis {axis} of {tensor!r}" if tensor else "was given by the caller"
    if place is None:
        is_one_of_several = axis is not None and len(getattr(typed.graph.facts.get(tensor), "value", None) or ()) > 1
        if is_one_of_several:
            return f"is element {axis} of the input {tensor!r}"
        return f"is a value in {tensor!r}" if axis is None else f"is the value of the input {tensor!r}"
    if is_counter(typed, symbol):
        return f"counts the turns of {place}, from 0"
    if (body := _loop_body(typed, place)) and symbol in symbols_in(tuple(map(body.facts.get, body.inputs))):
        return f"changes from turn to turn of {place}"
    if origin.is_lost:
        return f"follows from the input sizes at {place}, but no formula says how"
    return f"is known only once {place} has run"


def _loop_body(typed: TypedModel, place: Place) -> TypedGraph | None:
    graph = typed.graph_at(place) if place.node.operation.qualified_name == "Loop" else None
    return graph.nodes[place.node.index].bodies.get("body") if graph else None

"""Solving a whole model."""

from __future__ import annotations

import attrs

from shapecheck.errors import UsageError
from shapecheck.graph import Model
from shapecheck.solver.conclusions import runtime_value_count
from shapecheck.solver.declarations import Declarations
from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.solver.inputs import Given, Inputs
from shapecheck.solver.model_solver import ModelSolver
from shapecheck.solver.registry import load_built_in
from shapecheck.solver.scopes import ConditionScope, Demand
from shapecheck.solver.signatures import LATEST_OPSETS
from shapecheck.symbolic import Condition, Constraints, Kind, eq
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Operand, Phrase
from shapecheck.typed.facts import AnyFact, Fact, describe, fill
from shapecheck.typed.symbols import Origin


@attrs.frozen
class Solution:
    """The main graph's frame at its fixed point."""

    frame: GraphSolver
    inputs: Inputs
    declarations: Declarations
    diagnostics: list[Diagnostic]


def solve(model: Model, given: Given, *, learns: bool = True) -> Solution:
    """Without `learns`, requirements are collected but not used, so that each can be seen as it arises."""
    solution = _solve(model, given, learns, {})
    # A data-dependent size takes the name that the model declares for it, which may be many nodes later.
    names = {
        s.serial: name for s, name in solution.declarations.names.items() if not solution.inputs.symbols.find(name)
    }
    return _solve(model, given, learns, names) if names else solution


def _solve(model: Model, given: Given, learns: bool, names: dict[int, str]) -> Solution:
    load_built_in()
    inputs = Inputs(model.graph, given)
    inputs.symbols.preferred = names
    session = ModelSolver(model, inputs.symbols)
    knowledge = ConditionScope(Constraints(), inputs.presumable(), learns=learns)
    frame = GraphSolver(session, model.graph, knowledge)
    for text, condition in zip(given.assume, inputs.conditions):
        if not knowledge.define(condition):
            raise UsageError(f"the assumption {str(text)!r} cannot hold together with the other sizes given")
    knowledge.presumable = {symbol for symbol in knowledge.presumable if knowledge.environment.bounds(symbol)[1] > 0}
    for name, declared, wish in inputs.equalities:
        _match(frame, name, declared, wish)
    declarations = Declarations(frame, inputs.pins)
    frame.fill_gaps = declarations.fill_gaps
    frame.solve({name: _with_values(frame, name, fact) for name, fact in inputs.facts.items()})
    for name, wish in inputs.wishes.items():
        if _match(frame, name, frame.current(name), wish):
            frame.update(name, session.intern(fill(frame.fact(name), wish)))
    frame.propagate()
    _name_inferred_inputs(frame, inputs)
    return Solution(frame, inputs, declarations, [*session.diagnostics, *declarations.check(), *_coverage(session)])


def _with_values(frame: GraphSolver, name: str, fact: AnyFact) -> AnyFact:
    """A small integer input, such as TopK's k, has a symbol for each element."""
    if not isinstance(fact, Fact) or not (count := runtime_value_count(fact.dtype, fact.shape)):
        return fact
    hints = [name] if count == 1 else [f"{name}_{position}" for position in range(count)]
    fresh = frame.session.symbols.fresh
    return fact._replace(value=tuple([fresh(hint, Kind.VALUE, Origin(name, i)) for i, hint in enumerate(hints)]))


def _match(frame: GraphSolver, name: str, fact: object, wish: Fact) -> bool:
    """Require a tensor to have the shape that the caller gave it."""
    if not isinstance(fact, Fact):
        raise UsageError(f"{name!r} is not a tensor, so it cannot be given a shape")
    if fact.shape is None or wish.shape is None:
        return True
    index = frame.graph.producers.get(name)
    place = None if index is None else frame.place(index)
    demand = Demand(place, Phrase("must give {} the shape {}", (repr(name), wish.shape)))
    conditions = [eq(a, b) for a, b in zip(fact.shape, wish.shape) if a is not None and b is not None]
    if len(fact.shape) == len(wish.shape) and all(
        frame.knowledge.require(c, demand) if isinstance(c, Condition) else c for c in conditions
    ):
        return True
    operands = Operand("given", name, describe(fill(wish, Fact(fact.dtype)))), Operand("model", name, describe(fact))
    message = f"{name!r} cannot have the given shape"
    frame.session.error(Diagnostic(codes.GIVEN_SHAPE_MISMATCH, message, place, operands, tensor=name))
    return False


def _name_inferred_inputs(frame: GraphSolver, inputs: Inputs) -> None:
    """An input without a declared shape keeps what flowed back to it; its other sizes are free."""
    for name in inputs.facts:
        fact = frame.fact(name)
        if isinstance(fact, Fact) and fact.shape and None in fact.shape:
            dims = list(fact.shape)
            for axis in [axis for axis, dim in enumerate(dims) if dim is None]:
                dims[axis] = symbol = inputs.symbols.fresh(f"{name}_{axis}", Kind.ANONYMOUS, Origin(name, axis))
                frame.knowledge.presumable.add(symbol)
            frame.update(name, frame.session.intern(fact._replace(shape=tuple(dims))))
            frame.propagate()


def _coverage(session: ModelSolver) -> list[Diagnostic]:
    found = []
    for domain, latest in LATEST_OPSETS.items():
        if (version := session.model.opsets.get(domain, 0)) > latest:
            message = f"opset {version} of {domain or 'ai.onnx'} is newer than {latest}, by whose rules it was checked"
            found.append(Diagnostic(codes.NEWER_OPSET, message))
    if unknown := session.unknown_operators:
        message = f"no rule for {', '.join(sorted(unknown))}; what follows rests on declared types, or is unknown"
        note = "a rule of your own can be added with --rules"
        found.append(Diagnostic(codes.UNKNOWN_OPERATOR, message, next(iter(unknown.values())), notes=(note,)))
    return found

"""Solving a whole model."""

from __future__ import annotations

import attrs

from shapecheck.errors import UsageError
from shapecheck.graph import Model, dtypes
from shapecheck.graph.format_rules import FIRST_IR_WITH_DEFAULTS
from shapecheck.solver import constants
from shapecheck.solver.application import run
from shapecheck.solver.conclusions import runtime_value_count
from shapecheck.solver.declarations import Declarations
from shapecheck.solver.freezing import Freezer
from shapecheck.solver.given_shapes import with_tensors_named
from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.solver.inputs import Inputs
from shapecheck.solver.limits import SMALL, is_within_reach
from shapecheck.solver.mode import Assuming, Mode
from shapecheck.solver.model_solver import ModelSolver
from shapecheck.solver.named_formulas import assume_named_formulas
from shapecheck.solver.origins import operands_at
from shapecheck.solver.plans import namesakes
from shapecheck.solver.registry import load_built_in
from shapecheck.solver.scopes import ConditionScope
from shapecheck.solver.signatures import LATEST_OPSETS
from shapecheck.solver.summary import frozen_axes, summarise
from shapecheck.solver.unvisited import unvisited_faults
from shapecheck.symbolic import Condition, Constraints, Kind, eq, ne
from shapecheck.typed import codes
from shapecheck.typed.conditions import Demand
from shapecheck.typed.diagnostics import Diagnostic, Operand, Phrase
from shapecheck.typed.facts import AnyFact, Fact, describe, fill, map_terms, type_only
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Cause, Origin

_USUAL = Mode()


@attrs.frozen
class _Hindsight:
    """What one attempt has learnt late, for the next to know from the start."""

    input_types: dict[str, AnyFact] = attrs.Factory(dict)
    requirements: dict[Condition, Demand] = attrs.Factory(dict)
    assumptions: dict[Condition, bool] = attrs.Factory(dict)  # each with whether it is a limit
    names: dict[int, str] = attrs.Factory(dict)  # for the symbols with these serials


def solve(model: Model, given: Given, mode: Mode = _USUAL, name: str = "<model>") -> TypedModel:
    load_built_in()
    given = with_tensors_named(given, model.graph) if given.shapes else given
    attempt = _Attempt(model, given, mode, hindsight := _Hindsight())
    careful, assuming = attempt, mode.assuming
    while suspects := careful.assumptions_to_blame & assuming:  # without one kind, another may come to be made
        assuming &= ~suspects
        careful = _Attempt(model, given, attrs.evolve(mode, assuming=assuming), hindsight)
    if careful.host.first_error is None:
        attempt, mode = careful, careful.host.shared.mode
    if attempt.could_do_better and (learnt := attempt.hindsight()) != hindsight:
        attempt = _Attempt(model, given, mode, hindsight := learnt)
    # A data-dependent size takes the name that the model declares for it, which may be many nodes later.
    declared = attempt.declarations.labels.names.items()
    if names := {symbol.serial: label for symbol, label in declared if not attempt.inputs.symbols.find(label)}:
        attempt = _Attempt(model, given, mode, attrs.evolve(hindsight, names=names))
    return attempt.typed_model(name)


class _Attempt:
    """The main graph, solved to its fixed point."""

    def __init__(self, model: Model, given: Given, mode: Mode, hindsight: _Hindsight) -> None:
        self.model, self.given = model, given
        self.has_defaults = model.ir_version >= FIRST_IR_WITH_DEFAULTS
        self.inputs = inputs = Inputs(model.graph, given, mode, has_defaults=self.has_defaults)
        self._first_symbols = frozenset(inputs.symbols.origins)
        inputs.symbols.preferred = hindsight.names
        for name, fact in hindsight.input_types.items():
            inputs.facts[name] = inputs.with_symbols(name, fact)
        shared = ModelSolver(model, inputs.symbols, mode)
        shared.arrays, shared.is_for_runtime = inputs.arrays, self.given.runtime is not None
        scope = self._first_scope(mode, hindsight)
        self.host = host = GraphSolver(shared, model.graph, scope)
        for name, declared, wish in inputs.equalities:
            self._match(name, declared, wish)
        self.declarations = Declarations(host, inputs.pins)
        host.fill_gaps = self.declarations.fill_gaps
        host.solve({name: self._with_values(name, fact) for name, fact in inputs.facts.items()})
        for name, wish in inputs.wishes.items():
            if self._match(name, host.current(name), wish):
                host.refine(name, wish)
        host.propagate()
        if inputs.wishes or given.assume:
            self._solve_equations()
        host.close()
        if Assuming.NAMED_FORMULAS in mode.assuming:
            assume_named_formulas(scope, inputs.pins)
        self._false_declarations = self.declarations.check(given)

    def _first_scope(self, mode: Mode, hindsight: _Hindsight) -> ConditionScope:
        scope = ConditionScope(Constraints(), self.inputs.symbols, (), mode)
        for text, condition in zip(self.given.assume, self.inputs.conditions):
            if not scope.learn(condition):
                raise UsageError(f"the assumption {str(text)!r} cannot hold together with the other sizes given")
        self.nonzero = frozenset([s for s in self.inputs.presumable() if scope.constraints.bounds(s)[1] > 0])
        scope.presumable = set(self.nonzero) if Assuming.NONEMPTY in mode.assuming else set()
        for assumption, is_limit in hindsight.assumptions.items():
            scope.adopt(assumption, True, is_limit=is_limit)
        for condition, demand in hindsight.requirements.items():
            scope.require(condition, demand)
        return scope

    def _with_values(self, name: str, fact: AnyFact) -> AnyFact:
        """A small integer input, such as TopK's k, has a symbol for each element, and a flag has one."""
        if name in self.inputs.arrays:
            return constants.fact_of_array(self.inputs.arrays[name])
        if not isinstance(fact, Fact):
            return fact
        is_flag = fact.dtype == dtypes.BOOL and fact.shape in ((), (1,))
        count = 1 if is_flag else runtime_value_count(fact.dtype, fact.shape)
        hints = [name] if count == 1 else [f"{name}_{position}" for position in range(count)]
        fresh = self.inputs.symbols.fresh
        symbols = [fresh(hint, Kind.VALUE, Origin(name, i, cause=Cause.INPUTS)) for i, hint in enumerate(hints)]
        return fact._replace(value=(ne(symbols[0], 0),) if is_flag else tuple(symbols)) if count else fact

    def _match(self, name: str, fact: AnyFact, wish: Fact) -> bool:
        """Require a tensor to have the shape that the caller gave it."""
        if not isinstance(fact, Fact):
            raise UsageError(f"{name!r} is not a tensor, so it cannot be given a shape")
        if fact.shape is None or wish.shape is None:
            return True
        host = self.host
        place = host.place_or_own(host.graph.producers.get(name))
        demand = Demand(place, Phrase("must give {} the shape {}", (repr(name), wish.shape)))
        conditions = [eq(a, b) for a, b in zip(fact.shape, wish.shape) if a is not None and b is not None]
        if len(fact.shape) == len(wish.shape) and all(host.scope.require(c, demand) for c in conditions):
            return True
        operands = (
            Operand("given", name, describe(fill(wish, Fact(fact.dtype)))),
            Operand("model", name, describe(fact)),
        )
        message = f"{name!r} cannot have the given shape"
        host.report(Diagnostic(codes.GIVEN_SHAPE_MISMATCH, message, place, operands, tensor=name))
        return False

    def _solve_equations(self) -> None:
        """What the caller has said may leave several unknowns, products or squares, which take sympy."""
        from shapecheck.symbolic.equations import solve_equations

        host, name = self.host, next(iter(self.inputs.wishes), None)
        place = host.place_or_own(host.graph.producers.get(name or ""))
        demand = Demand(place, Phrase("can have the given shapes only at these sizes"))
        for consequence in solve_equations([], host.scope.constraints):
            if not (host.scope.require(consequence, demand) if name else host.scope.learn(consequence)):
                message = "no input sizes give the shapes and meet the assumptions that are given"
                return host.report(Diagnostic(codes.GIVEN_SHAPE_MISMATCH, message, place, tensor=name))
        return host.propagate()

    @property
    def assumptions_to_blame(self) -> Assuming:
        """The kinds that may have caused an error. That a size fits its type counts only if a small one does not."""
        error, scope = self.host.first_error, self.host.scope
        if error is None or error.code.stage is not codes.Stage.RUN:
            return Assuming.NOTHING
        suspects = Assuming.NONZERO if scope.shaky else Assuming.NOTHING
        overflows = any([is_within_reach(limit, SMALL) for limit in scope.limits])
        return suspects | Assuming.NO_OVERFLOW if overflows else suspects

    @property
    def could_do_better(self) -> bool:
        """A node that is visited again leaves behind the symbols and doubts of its first visit."""
        host = self.host
        leftovers = bool(host.fresh or host.scope.doubts) or any([name in host.wishes for name in self.inputs.facts])
        return host.was_revisited and leftovers and host.first_error is None

    def hindsight(self) -> _Hindsight:
        host, scope, known = self.host, self.host.scope, self._first_symbols
        relied_on = [c for c in scope.assumptions if c not in scope.limits or is_within_reach(c)]
        if any([c.symbols - known for c in relied_on]):
            return _Hindsight()  # what was learnt may rest on an assumption that the next attempt cannot list
        inferred = {name: type_only(host.fact(name)) for name in self.inputs.facts if name in host.wishes}
        return _Hindsight(
            {name: map_terms(fact, lambda x: x if x.symbols <= known else None) for name, fact in inferred.items()},
            {condition: demand for condition, demand in scope.requirements.items() if condition.symbols <= known},
            {c: c in scope.limits for c in relied_on},
        )

    def typed_model(self, name: str) -> TypedModel:
        host, inputs = self.host, self.inputs
        freezer = Freezer(host, inputs.facts.keys(), frozenset(self.declarations.filled))
        defaults = [name for name in host.graph.inputs if name not in inputs.facts] if self.has_defaults else []
        conditions = summarise(host.scope, inputs.conditions, freezer.visible_symbols, defaults)
        frozen = [] if inputs.wishes else frozen_axes(conditions.requirements, inputs.symbols.made, host.graph)
        frozen = [attrs.evolve(d, operands=operands_at(host, d.place, run)) if d.place else d for d in frozen]
        return TypedModel(
            source=self.model,
            given=self.given,
            graph=freezer.main_graph(),
            inputs=tuple(inputs.facts),
            symbols=inputs.symbols.made,
            pins=inputs.pins,
            values=inputs.arrays,
            nonzero=self.nonzero,
            conditions=conditions,
            diagnostics=(
                *host.diagnostics,
                *unvisited_faults(host.shared),
                *self._false_declarations,
                *_coverage(host.shared),
                *frozen,
            ),
            name=name,
            misdeclared=tuple(self.declarations.misdeclared),
        )


def _coverage(shared: ModelSolver) -> list[Diagnostic]:
    found = []
    for domain, latest in LATEST_OPSETS.items():
        if (version := shared.model.opsets.get(domain, 0)) > latest:
            message = f"opset {version} of {domain or 'ai.onnx'} is newer than {latest}, by whose rules it was checked"
            found.append(Diagnostic(codes.NEWER_OPSET, message))
    if unknown := shared.unknown_operators:
        message = f"no rule for {', '.join(sorted(unknown))}; what follows rests on declared types, or is unknown"
        notes = [*filter(None, [namesakes(place.node.operation) for place in unknown.values()])]
        notes.append("a rule of your own can be added with --rules")
        found.append(Diagnostic(codes.UNKNOWN_OPERATOR, message, next(iter(unknown.values())), notes=tuple(notes)))
    return found

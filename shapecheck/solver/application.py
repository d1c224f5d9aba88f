"""Applying one node's rule, and turning what it states into facts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapecheck.errors import LimitExceeded, ShapecheckError
from shapecheck.graph import Operation, dtypes
from shapecheck.solver import calls, constants, moving, origins
from shapecheck.solver.api import Solver
from shapecheck.solver.conclusions import conclude
from shapecheck.solver.model_solver import UNKNOWN
from shapecheck.solver.plans import plan_for
from shapecheck.solver.rule_exits import Mismatch, Pending, TooManyTurns, Undecided
from shapecheck.solver.signatures import LATEST_OPSETS, check_against_rule
from shapecheck.solver.tensors import Tensor, view_of
from shapecheck.symbolic import FormulaTooLarge
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import NOTHING, Fact, type_only
from shapecheck.typed.graphs import CALLED

if TYPE_CHECKING:
    from shapecheck.solver.graph_solver import GraphSolver

_SCHEMA_ERRORS = (codes.BAD_ATTRIBUTE, codes.BAD_ARITY, codes.DTYPE_MISMATCH)


def run(s: Solver) -> None:
    """State everything about the node; raises Mismatch if it cannot run."""
    shared, operation = s.host.shared, s.operation
    if (plan := shared.plans.get(operation)) is None:
        plan = shared.plans[operation] = plan_for(shared.model, operation)
    if plan.body:
        return calls.call(s, plan.body)
    rule, signature, inputs, is_typed = plan.rule, plan.signature, s.inputs, True
    if signature:
        is_typed = signature.check_types(inputs, s.outputs)
    elif rule:
        check_against_rule(rule, operation, inputs)
    if rule is None:
        return _skip(s)
    try:
        shape = rule.function(s, *inputs, **plan.attributes)
        if shape is not None:
            s.equal(s.output.shape, shape)
    except Pending:
        s.is_finished = False
    except FormulaTooLarge:
        s.doubt("a formula that is too long to follow")
    if signature and not is_typed:
        signature.check_types(inputs, s.outputs)
    return None


def _skip(s: Solver) -> None:
    s.host.shared.unknown_operators.setdefault(s.operation.qualified_name, s.place)
    s.host.unruled.add(s.index)
    s.is_finished = False


def apply(host: GraphSolver, index: int, key: object) -> tuple[int, ...]:
    """The ids of a node's output facts. The sweep gives a `key`, under which they are remembered if they can be."""
    scope = host.scope
    if host.failed and not host.shared.mode.explains_errors and not host.path and host.first_error:
        host.failed.add(index)
        return (UNKNOWN,) * len(host.graph.steps[index][2])
    for memo in scope.outer_memos:
        if key in memo:
            return memo[key]
    if scope.calls and (called := scope.calls.get(key)):
        host.bodies[index] = {CALLED: called[1]}
        return called[0]
    is_constant = type(key) is Operation and key.op_type == "Constant"
    if is_constant and (known := host.shared.constants.get(key) or _read_as_weight(host, index)):
        scope.memo[key] = host.shared.constants[key] = known
        return known
    s = Solver(host, index, may_split=key is not None)
    try:
        result = _visit(s, is_first=key is not None)
    except Mismatch as mismatch:
        if mismatch.code in _SCHEMA_ERRORS and s.version > LATEST_OPSETS.get(s.operation.domain, s.version):
            _skip(s)  # a newer opset may allow it
            host.unfinished.add(index)
        else:
            host.report(origins.diagnose(s, mismatch, run))
    except (ShapecheckError, Undecided, TooManyTurns):
        raise
    except RecursionError:
        raise LimitExceeded(f"{s.place} nests subgraphs or formulas too deeply") from None
    except Exception as error:
        message = f"the rule for {s.operation.qualified_name} has a fault, so the model was not checked: {error!r}"
        host.report(Diagnostic(codes.INTERNAL_ERROR, message, s.place))
    else:
        if not s.is_pure or s.operation.graphs:
            host.is_pure = False
        elif key is not None and index in host.bodies:
            scope.calls[key] = result, host.bodies[index][CALLED]
        elif key is not None:
            scope.memo[key] = result
            if is_constant and (rule := host.shared.plans[s.operation].rule) and rule.is_built_in:
                host.shared.valid_constants.add(constants.kind_of_constant(host.shared.model, s.operation))
        return result
    host.failed.add(index)
    host.is_pure = False
    return tuple([host.ids[tensor.name] if key is None and tensor.name else UNKNOWN for tensor in s.outputs])


def _read_as_weight(host: GraphSolver, index: int) -> tuple[int] | None:
    """An export has hundreds of Constants. Once the rule has passed one, only the tensors of its likes are read."""
    shared, operation = host.shared, host.graph.steps[index][0]
    kind = constants.kind_of_constant(shared.model, operation)
    if kind is None or kind not in shared.valid_constants:
        return None
    try:
        fact = constants.fact_of(shared.model, operation.attributes["value"])
    except Mismatch:
        return None
    is_missing = fact.value is None and fact.dtype in dtypes.INDICES  # its elements may need symbols
    return None if is_missing else (shared.intern(fact),)


def _visit(s: Solver, *, is_first: bool) -> tuple[int, ...]:
    host, shared = s.host, s.host.shared
    if not is_first:
        host.unfinished.discard(s.index)
        if s.open_inputs:  # what is known of the outputs may tell something of them
            s.start_from([host.current(tensor.name) if tensor.name else NOTHING for tensor in s.outputs])
    run(s)
    for operand in s.inputs:
        if operand and operand.was_read:
            s.is_pure = False
    for tensor in s.open_inputs:
        found = type_only(tensor.snapshot(None))
        if isinstance(found, Fact) and found != type_only(host.current(tensor.name)):
            host.refine(tensor.name, found)
    if s.operation.graphs and s.index not in host.unruled:
        calls.solve_neglected_bodies(s)
    final = s.is_finished and not s.open_inputs
    if final and (moved := moving.MOVED.get(s.op_type)):
        moving.carry(s, moved)
    result: tuple[int, ...] = ()
    is_resolved = True
    # Past an error, symbols for what is unknown would only keep like layers from being looked up.
    is_aftermath = bool(host.failed) and not host.path
    views = s.scope.views  # the scope drops these if it learns something meanwhile
    for tensor in s.outputs:
        fact = conclude(s, tensor, final and not is_aftermath)
        result += (number := shared.intern(fact),)
        if not shared.resolved[number]:
            is_resolved = is_resolved and not tensor.name
        elif number not in views:
            views[number] = view_of(shared.facts[number])
    if not (final and is_resolved) and not is_aftermath:
        host.unfinished.add(s.index)
        s.is_pure, s.has_lost = False, True
    if s.has_lost and (still_open := [c for c in s.undecided if s.scope.constraints.decide(c) is None]):
        host.waiting[s.index] = still_open
    if is_first:
        return result
    return tuple([_as_wished(s, tensor.name, number) for tensor, number in zip(s.outputs, result)])


def _as_wished(s: Solver, name: str, number: int) -> int:
    """Hold an output to what others have taken it for."""
    wish, shared = s.host.wishes.get(name), s.host.shared
    if wish is None or not isinstance(fact := shared.facts[number], Fact):
        return number
    tensor = Tensor(name, fact)
    s.same_type(fact, wish)
    tensor.dtype = tensor.dtype or wish.dtype
    s.equal(tensor.shape, Tensor(name, wish).shape)
    return shared.intern(tensor.fact)

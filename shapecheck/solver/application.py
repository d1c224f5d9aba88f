"""Applying one node's rule, and turning what it states into facts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from onnx import defs

from shapecheck.errors import LimitExceeded, ShapecheckError
from shapecheck.graph import Graph, Operation
from shapecheck.solver import constants, origins
from shapecheck.solver.api import Solver
from shapecheck.solver.conclusions import conclude
from shapecheck.solver.model_solver import ABSENT, UNKNOWN
from shapecheck.solver.registry import Rule, find_rule
from shapecheck.solver.signatures import LATEST_OPSETS, Signature, check_against_rule, find_signature
from shapecheck.solver.tensors import Pending, Tensor
from shapecheck.symbolic import FormulaTooLarge
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Mismatch, Phrase
from shapecheck.typed.facts import NOTHING, Fact

if TYPE_CHECKING:
    from shapecheck.solver.graph_solver import GraphSolver

_SCHEMA_ERRORS = (codes.BAD_ATTRIBUTE, codes.BAD_ARITY, codes.DTYPE_MISMATCH)
# ONNX Runtime registers these in the default domain, from opset 1 on.
_EARLY_IN_RUNTIME = frozenset({"LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"})


class Plan(NamedTuple):
    """How an operation is solved: through a function body, by a rule, or not at all."""

    body: Graph | None
    rule: Rule | None
    signature: Signature | None
    attributes: dict[str, Any]


def _plan(frame: GraphSolver, operation: Operation) -> Plan:
    domain, op_type, version = operation.domain, operation.op_type, operation.version
    signature = find_signature(domain, op_type, version) if version else None
    if signature is None and (body := frame.session.model.function_body(operation)):
        return Plan(body, None, None, {})
    if version is None and domain != "ai.onnx.ml" and not domain.startswith("com.microsoft"):
        raise Mismatch(
            codes.MISSING_OPSET, Phrase("is in the domain {}, which the model does not import", (repr(domain),))
        )
    if version is None:  # ONNX Runtime supplies the latest
        signature = find_signature(domain, op_type, version := LATEST_OPSETS.get(domain, 1))
    if signature is None and domain in LATEST_OPSETS and defs.has(op_type, domain):
        if op_type not in _EARLY_IN_RUNTIME:
            raise Mismatch(codes.MISSING_OPSET, Phrase("does not exist yet in opset {}", (version,)))
        version = LATEST_OPSETS[domain]
    if signature:
        signature.check_attributes(operation)
    rule = find_rule(domain, op_type, version)
    constants.check_attributes(frame.session.model, operation, has_rule=rule is not None)
    given = operation.attributes
    return Plan(None, rule, signature, {name: given[name] for name in rule.attributes if name in given} if rule else {})


def view(frame: GraphSolver, name: str) -> Tensor | None:
    number = frame.ids[name]
    if number == ABSENT:
        return None
    fact = frame.session.facts[number]
    return Tensor(name, frame.knowledge.simplify_fact(fact) if frame.session.symbolic[number] else fact, frame)


def run(s: Solver) -> None:
    """State everything about the node; raises Mismatch if it cannot run."""
    plans = s.frame.session.plans
    plan = plans.get(s.operation) or plans.setdefault(s.operation, _plan(s.frame, s.operation))
    body, rule, signature, attributes = plan
    if body:
        return _call(s, body)
    inputs, is_typed = s.inputs, True
    if signature:
        is_typed = signature.check_types(inputs, s.outputs)
    elif rule:
        check_against_rule(rule, s.operation, inputs)
    if rule is None:
        return _skip(s)
    try:
        shape = rule.function(s, *inputs, **attributes)
        if shape is not None:
            s.equal(s.output.shape, shape)
    except (Pending, FormulaTooLarge):
        pass
    if signature and not is_typed:
        signature.check_types(inputs, s.outputs)


def _skip(s: Solver) -> None:
    s.frame.session.unknown_operators.setdefault(s.operation.qualified_name, s.place)
    s.frame.session.impurities += 1
    s.frame.unruled.add(s.index)


def _call(s: Solver, body: Graph) -> None:
    for what, given, formal in ("inputs", s.inputs, body.inputs), ("outputs", s.outputs, body.outputs):
        s.require(
            len(given) <= len(formal), "at most {} {}, not {}", len(formal), what, len(given), code=codes.BAD_ARITY
        )
    frame = s.frame.enter(s.index, body, s.knowledge)
    frame.solve(dict.fromkeys(body.inputs) | {name: x.fact for name, x in zip(body.inputs, s.inputs) if x})
    for name, tensor in [*zip(body.outputs, s.outputs), *zip(body.inputs, s.inputs)]:
        if tensor:
            s.assign(tensor, frame.current(name))
    if frame.unruled:
        s.frame.unruled.add(s.index)


def apply(frame: GraphSolver, index: int, *, revisit: bool) -> tuple[tuple[int, ...], bool]:
    """The ids of a node's output facts, and whether they follow from its input facts alone."""
    session, ids = frame.session, frame.ids
    operation, input_names, output_names = frame.graph.steps[index]
    inputs, outputs, open_inputs = [], [], []
    for name in input_names:
        inputs.append(tensor := view(frame, name))
        if tensor and not session.resolved[ids[name]]:
            open_inputs.append(tensor)
    for name in output_names:
        outputs.append((revisit and view(frame, name)) or Tensor(name, NOTHING))
    s = Solver(frame, index, inputs, outputs)
    impurities = session.impurities
    try:
        run(s)
        for tensor in open_inputs:
            fact = tensor.snapshot(None)
            if isinstance(fact, Fact) and fact[:2] != frame.current(tensor.name)[:2]:
                frame.update(tensor.name, session.intern(fact))
                session.impurities += 1
        final = not open_inputs and index not in frame.unruled
        result: tuple[int, ...] = ()
        for tensor in outputs:
            result += (session.intern(conclude(s, tensor, final)),)
        return result, session.impurities == impurities
    except Mismatch as mismatch:
        if mismatch.code in _SCHEMA_ERRORS and s.version > LATEST_OPSETS.get(operation.domain, s.version):
            _skip(s)  # a newer opset may allow it
        else:
            session.error(origins.diagnose(s, mismatch, run))
    except ShapecheckError:
        raise
    except RecursionError:
        raise LimitExceeded(f"{s.place} nests subgraphs or formulas too deeply") from None
    except Exception as error:
        message = f"the rule for {operation.qualified_name} has a fault, so the model was not checked: {error!r}"
        session.error(Diagnostic(codes.INTERNAL_ERROR, message, s.place))
        session.crash = error
    frame.failed.add(index)
    return tuple([ids[name] if revisit and name else UNKNOWN for name in output_names]), False

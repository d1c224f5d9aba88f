"""Applying one node's rule, and turning what it states into facts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from onnx import defs

from shapecheck.errors import LimitExceeded, ShapecheckError
from shapecheck.graph import Graph, Operation, dtypes
from shapecheck.solver import origins
from shapecheck.solver.api import Solver
from shapecheck.solver.diagnostics import Diagnostic, Mismatch, Phrase
from shapecheck.solver.facts import MAX_RANK, NOTHING, Fact, map_terms
from shapecheck.solver.registry import Rule, find_rule
from shapecheck.solver.session import ABSENT, UNKNOWN
from shapecheck.solver.signatures import LATEST_OPSETS, Signature, check_against_rule, find_signature
from shapecheck.solver.tensors import Pending, Tensor, Unknown
from shapecheck.symbolic import Expr, FormulaTooLarge, Kind, Term

if TYPE_CHECKING:
    from shapecheck.solver.frames import Frame

MAX_FORMULA = 200  # symbols and operations; a longer size becomes a new symbol
MAX_RUNTIME_VALUES = 8  # elements of an integer tensor that get a symbol each when only the run can tell them
INDEX_TYPES = (dtypes.INT64, dtypes.INT32)
_SCHEMA_ERRORS = ("bad-attribute", "bad-arity", "dtype-mismatch")
# ONNX Runtime registers these in the default domain, from opset 1 on.
_EARLY_IN_RUNTIME = frozenset({"LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"})


class Plan(NamedTuple):
    """How an operation is solved: through a function body, by a rule, or not at all."""

    body: Graph | None
    rule: Rule | None
    signature: Signature | None
    attributes: dict[str, Any]


def _plan(frame: Frame, operation: Operation) -> Plan:
    domain, op_type, version = operation.domain, operation.op_type, operation.version
    signature = find_signature(domain, op_type, version) if version else None
    if signature is None and (body := frame.session.model.function_body(operation)):
        return Plan(body, None, None, {})
    if version is None and domain != "ai.onnx.ml" and not domain.startswith("com.microsoft"):
        raise Mismatch("missing-opset", Phrase("is in the domain {}, which the model does not import", (repr(domain),)))
    if version is None:  # ONNX Runtime supplies the latest
        signature = find_signature(domain, op_type, version := LATEST_OPSETS.get(domain, 1))
    if signature is None and domain in LATEST_OPSETS and defs.has(op_type, domain):
        if op_type not in _EARLY_IN_RUNTIME:
            raise Mismatch("missing-opset", Phrase("does not exist yet in opset {}", (version,)))
        version = LATEST_OPSETS[domain]
    if signature:
        signature.check_attributes(operation)
    rule = find_rule(domain, op_type, version)
    given = operation.attributes
    return Plan(None, rule, signature, {name: given[name] for name in rule.attributes if name in given} if rule else {})


def view(frame: Frame, name: str) -> Tensor | None:
    number = frame.ids[name]
    if number == ABSENT:
        return None
    fact = frame.session.facts[number]
    if frame.knowledge.environment.rewrites and frame.session.symbolic[number]:
        fact = map_terms(fact, frame.knowledge.simplify)
    return Tensor(name, fact, frame.read_value)


def run(s: Solver) -> None:
    """State everything about the node; raises Mismatch if it cannot run."""
    plans = s.frame.session.plans
    plan = plans.get(s.operation) or plans.setdefault(s.operation, _plan(s.frame, s.operation))
    body, rule, signature, attributes = plan
    if body:
        return _call(s, body)
    inputs = s.inputs
    if signature:
        signature.check_types(inputs, s.outputs)
    elif rule:
        check_against_rule(rule, s.operation, inputs)
    if rule is None:
        return _skip(s)
    untyped = signature and not all([tensor.dtype for tensor in s.outputs])
    try:
        shape = rule.function(s, *inputs, **attributes)
        if shape is not None:
            s.equal(s.outputs[0].shape, shape)
    except (Pending, FormulaTooLarge):
        pass
    if signature and untyped:
        signature.check_types(inputs, s.outputs)


def _skip(s: Solver) -> None:
    s.frame.session.unknown_operators.setdefault(s.operation.qualified_name, s.place)
    s.frame.session.impurities += 1
    s.frame.unruled.add(s.index)


def _call(s: Solver, body: Graph) -> None:
    for what, given, formal in ("inputs", s.inputs, body.inputs), ("outputs", s.outputs, body.outputs):
        s.require(len(given) <= len(formal), "at most {} {}, not {}", len(formal), what, len(given), code="bad-arity")
    frame = s.frame.enter(s.index, body, s.knowledge)
    frame.solve(dict.fromkeys(body.inputs) | {name: x.fact for name, x in zip(body.inputs, s.inputs) if x})
    for name, tensor in [*zip(body.outputs, s.outputs), *zip(body.inputs, s.inputs)]:
        if tensor:
            s.assign(tensor, frame.current(name))
    if frame.unruled:
        s.frame.unruled.add(s.index)


def apply(frame: Frame, index: int, *, revisit: bool) -> tuple[tuple[int, ...], bool]:
    """The ids of a node's output facts, and whether they follow from its input facts alone."""
    session, ids = frame.session, frame.ids
    operation, input_names, output_names = frame.graph.steps[index]
    inputs = [view(frame, name) for name in input_names]
    outputs = [(revisit and view(frame, name)) or Tensor(name, NOTHING) for name in output_names]
    s = Solver(frame, index, inputs, outputs)
    impurities = session.impurities
    try:
        run(s)
        open_inputs = [x for x in inputs if x and not session.resolved[ids[x.name]]]
        for tensor in open_inputs:
            fact = tensor.snapshot(None)
            if isinstance(fact, Fact) and fact[:2] != frame.current(tensor.name)[:2]:
                frame.update(tensor.name, session.intern(fact))
                session.impurities += 1
        final = not open_inputs and index not in frame.unruled
        result = tuple([session.intern(_conclude(s, tensor, final)) for tensor in outputs])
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
        session.error(Diagnostic("internal-error", "error", message, s.place))
        session.crash = error
    frame.failed.add(index)
    return tuple([ids[name] if revisit and name else UNKNOWN for name in output_names]), False


def _conclude(s: Solver, tensor: Tensor, final: bool) -> Any:
    """An output's fact. Once every input is resolved, what is still unknown depends on the data, and gets a symbol."""
    if tensor.container is not None or tensor.shape.dims is None:
        return map_terms(tensor.snapshot(None), s.simplify)
    dims = tensor.shape.current()[:]
    if len(dims) > MAX_RANK:
        s.unknown_dims(len(dims))
    for axis, dim in enumerate(dims):
        if isinstance(dim, Expr):
            dim = dims[axis] = s.knowledge.settle(dim)
        if isinstance(dim, int):
            if not 0 <= dim < 2**63:
                s.fail("a size from 0 to 2**63 - 1 on axis {} of its output, not {}", axis, dim)
        elif type(dim) is Unknown or dim.size > MAX_FORMULA:
            if final and type(dim) is Unknown:
                dim.target = s.fresh(f"{s.op_type.lower()}_size")
            dims[axis] = (dim.target if type(dim) is Unknown else s.fresh("size")) if final else None
    value = tensor.value
    if value is not None:
        value = tuple([_simple(s, element) if isinstance(element, Term) else element for element in value])
    span = tensor.span and map_terms(tensor.span, lambda x: _simple(s, x))
    if span and value is None and span.step is not None and tensor.is_small:
        first = span.low if span.step >= 0 else span.high
        value, span = tuple([first + span.step * position for position in range(tensor.size)]), None
    if final and tensor.dtype in INDEX_TYPES and len(dims) <= 1 and not span and (value is None or None in value):
        count = dims[0] if dims else 1
        if isinstance(count, int) and count <= MAX_RUNTIME_VALUES:
            value = tuple([_runtime(s, tensor) if v is None else v for v in value or (None,) * count])
    return Fact(tensor.dtype, tuple(dims), value, span)


def _simple(s: Solver, x: Term) -> Any:
    simple = s.knowledge.simplify(x)
    return None if isinstance(simple, Term) and simple.size > MAX_FORMULA else simple


def _runtime(s: Solver, tensor: Tensor) -> Any:
    return s.fresh(tensor.name, None, None, Kind.VALUE)

"""How an operation is solved: through a function's body, by a rule, or not at all."""

from __future__ import annotations

from collections.abc import Mapping

import attrs
from onnx import defs

from shapecheck.graph import Graph, Model, Operation
from shapecheck.solver import constants
from shapecheck.solver.registry import Rule, find_rule
from shapecheck.solver.signals import Mismatch
from shapecheck.solver.signatures import LATEST_OPSETS, Signature, find_added_signature, find_signature
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Phrase

# ONNX Runtime registers these in the default domain, from opset 1 on.
_EARLY_IN_RUNTIME = frozenset({"LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"})


@attrs.define
class Plan:
    """`attributes` are those that the rule takes as arguments."""

    body: Graph | None
    rule: Rule | None
    signature: Signature | None
    attributes: Mapping[str, object]


def plan_for(model: Model, operation: Operation) -> Plan:
    """Raises Mismatch if the operation is invalid whatever its inputs."""
    domain, op_type, version = operation.domain, operation.op_type, operation.version
    signature = find_signature(domain, op_type, version) if version else None
    if signature is None and (body := model.function_body(operation)):
        return Plan(body, None, None, {})
    if version is None and domain != "ai.onnx.ml" and not domain.startswith("com.microsoft"):
        reason = Phrase("is in the domain {}, which the model does not import", (repr(domain),))
        raise Mismatch(codes.MISSING_OPSET, reason)
    if version is None:  # ONNX Runtime supplies the latest
        signature = find_signature(domain, op_type, version := LATEST_OPSETS.get(domain, 1))
    if signature is None and domain in LATEST_OPSETS and defs.has(op_type, domain):
        if op_type not in _EARLY_IN_RUNTIME:
            raise Mismatch(codes.MISSING_OPSET, Phrase("does not exist yet in opset {}", (version,)))
        version = LATEST_OPSETS[domain]
    rule = find_rule(domain, op_type, version)
    if signature is None and rule and rule.is_built_in:
        signature = find_added_signature(domain, op_type)
    if signature:
        signature.check_attributes(operation)
    constants.check_attributes(model, operation, has_rule=rule is not None)
    given = operation.attributes
    return Plan(None, rule, signature, {name: given[name] for name in rule.attributes if name in given} if rule else {})

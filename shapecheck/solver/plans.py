"""How an operation is solved: through a function's body, by a rule, or not at all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

import attrs
from onnx import defs

from shapecheck.graph import Graph, Model, Operation
from shapecheck.graph.format_rules import RUNS_ANYWAY, attribute_fault
from shapecheck.graph.functions import function_key
from shapecheck.solver import constants
from shapecheck.solver.registry import Rule, all_rules, find_rule
from shapecheck.solver.rule_exits import Mismatch
from shapecheck.solver.signatures import LATEST_OPSETS, Signature, find_added_signature, find_signature
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Phrase

# ONNX Runtime registers these in the default domain, from opset 1 on.
_EARLY_IN_RUNTIME = frozenset({"LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"})
# These too, or else they are experiments that onnx has withdrawn and its checker still lets pass.
_ADDED_BY_RUNTIMES = frozenset(
    """SimplifiedLayerNormalization MemcpyFromHost MemcpyToHost DisentangledAttention_TRT EfficientNMS_TRT
    MultilevelCropAndResize_TRT PyramidROIAlign_TRT ATen Affine ConstantFill Crop DynamicSlice GRUUnit GivenTensorFill
    ImageScaler ParametricSoftplus Scale ScaledTanh""".split()  # noqa: SIM905
)
_STANDARD_DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training")
_SUCCESSORS = {"Upsample": "Resize", "Scatter": "ScatterElements", "GroupNormalization": "its version of opset 21"}
_SUCCESSORS |= dict.fromkeys(["TreeEnsembleClassifier", "TreeEnsembleRegressor"], "TreeEnsemble")


@attrs.define
class Plan:
    """`attributes` are those that the rule takes as arguments."""

    body: Graph | None
    rule: Rule | None
    signature: Signature | None
    attributes: Mapping[str, object]


def plan_for(model: Model, operation: Operation) -> Plan:
    """Raises Mismatch if the operation is invalid whatever its inputs."""
    domain, op_type, version = operation.domain, operation.op_type, operation.version or 0
    signature = checked_signature(model, operation)
    if signature is None and (body := model.function_body(operation)):
        return Plan(body, None, None, {})
    if signature is None and not domain and op_type in _EARLY_IN_RUNTIME:
        version = LATEST_OPSETS[domain]
    rule = find_rule(domain, op_type, version)
    if signature is None and rule and rule.is_built_in and (signature := find_added_signature(domain, op_type)):
        signature.check_attributes(operation)
    constants.check_attributes(model, operation, has_rule=rule is not None)
    given = operation.attributes
    return Plan(None, rule, signature, {name: given[name] for name in rule.attributes if name in given} if rule else {})


def checked_signature(model: Model, operation: Operation) -> Signature | None:
    """The operator's schema, if onnx has one. Raises Mismatch if no model with such a node loads."""
    version = _imported_version(operation)
    if fault := attribute_fault(operation.proto, model.ir_version):
        _refuse(codes.MALFORMED_MODEL, fault)
    signature = find_signature(operation.domain, operation.op_type, version)
    if signature is None:
        _check_without_schema(model, operation, version)
    elif signature.schema.deprecated:
        successor = _SUCCESSORS.get(operation.op_type, "its successor")
        runs = RUNS_ANYWAY * (operation.op_type == "GroupNormalization")
        _refuse(codes.MISSING_OPSET, f"is deprecated in opset {version}, in favour of {successor}{runs}")
    if version != model.opsets.get(operation.domain):
        _check_agreement(operation, signature, model.shared_opsets[operation.domain])
    if signature:
        signature.check_attributes(operation)
    return signature


def namesakes(operation: Operation) -> str | None:
    """A note on the other domains that have an operator of this name."""
    name = operation.op_type
    domains = {domain for domain, op_type in all_rules() if op_type == name}
    domains |= {domain for domain in _STANDARD_DOMAINS if defs.has(name, domain)}
    others = [repr(domain or "ai.onnx") for domain in sorted(domains - {operation.domain})]
    return f"{name} exists in the domain {' and in '.join(others)}" if others else None


def _imported_version(operation: Operation) -> int:
    domain = operation.domain
    if operation.version is None:
        runs = RUNS_ANYWAY * (domain in ("ai.onnx.ml", "com.microsoft"))
        reason = f"is in the domain {domain or 'ai.onnx'!r}, which its model or function does not import{runs}"
        _refuse(codes.MISSING_OPSET, reason)
    if operation.proto.domain == "ai.onnx":
        _refuse(codes.MISSING_OPSET, f"spells the default domain 'ai.onnx', where a node leaves it empty{RUNS_ANYWAY}")
    return operation.version


def _check_without_schema(model: Model, operation: Operation, version: int) -> None:
    """The standard's domains have no operators but its own, and those that a runtime or a rule adds."""
    domain, op_type = operation.domain, operation.op_type
    if not op_type or not (operation.proto.input or operation.proto.output):
        _refuse(codes.MALFORMED_MODEL, "has neither inputs nor outputs" if op_type else "the node names no operator")
    if domain not in LATEST_OPSETS or function_key(operation.proto) in model.functions:
        return
    if not domain and (op_type in _EARLY_IN_RUNTIME or op_type in _ADDED_BY_RUNTIMES) and version >= 1:
        return
    if defs.has(op_type, domain):
        _refuse(codes.MISSING_OPSET, f"does not exist yet in opset {version}")
    if version <= LATEST_OPSETS[domain] and not find_rule(domain, op_type, version):
        hint = namesakes(operation) or "a custom operator needs a domain of its own, or a rule given with --rules"
        _refuse(codes.MISSING_OPSET, f"is not an operator of {domain or 'ai.onnx'}; {hint}")


def _check_agreement(operation: Operation, signature: Signature | None, version: int) -> None:
    """A function's opset has to give each operator the definition that the model's does."""
    other = find_signature(operation.domain, operation.op_type, version)
    if (signature and signature.schema.since_version) != (other and other.schema.since_version):
        reason = f"differs between opset {operation.version}, which its function imports, and the model's {version}"
        _refuse(codes.MISSING_OPSET, reason + "; ONNX forbids that, although ONNX Runtime may run it")


def _refuse(code: codes.Code, reason: str) -> NoReturn:
    raise Mismatch(code, Phrase(reason))

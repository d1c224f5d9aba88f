"""Local functions: what a node calls, and the body that one call runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, OperatorSetIdProto, defs

from shapecheck.graph import format_rules
from shapecheck.graph.graphs import Graph, StepReader
from shapecheck.graph.operations import canonical_domain, text
from shapecheck.graph.structure import MALFORMED, Fault
from shapecheck.graph.traversal import all_nodes

FunctionKey = tuple[str, str, str]


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {canonical_domain(opset.domain): opset.version for opset in imports}


def function_key(proto: NodeProto | FunctionProto) -> FunctionKey:
    """Of a function, or of the one that a node calls."""
    name = proto.op_type if isinstance(proto, NodeProto) else proto.name
    return canonical_domain(proto.domain), text(name), text(proto.overload)


def body_of(function: FunctionProto, given: dict[str, AttributeProto] | None) -> Graph:
    """With the attributes that a call has `given`; without a call, they have their types but no values."""
    body = GraphProto(name="function", node=function.node, value_info=function.value_info)
    for values, names in (body.input, function.input), (body.output, function.output):
        for name in names:
            values.add(name=text(name))
    declared = {*function.attribute, *[default.name for default in function.attribute_proto]}
    opsets = read_opsets(function.opset_import)
    for node in list(all_nodes(body.node)):
        _bind_attributes(node, declared, given, opsets)
    graph = Graph(body, StepReader(opsets, has_overloads=True))
    graph.faults += [Fault(MALFORMED, message, None) for message in format_rules.function_faults(function)]
    return graph


def _bind_attributes(
    node: NodeProto, declared: set[str], given: dict[str, AttributeProto] | None, opsets: dict[str, int]
) -> None:
    """A faulty reference stays, to be reported at its node."""
    for position in reversed(range(len(node.attribute))):
        attribute = node.attribute[position]
        reference = attribute.ref_attr_name
        if not reference or reference not in declared:
            continue
        if not attribute.name or not attribute.type or format_rules.value_kinds(attribute):
            continue
        if given is None or (reference not in given and _is_misfit(node, attribute, opsets)):
            attribute.ClearField("ref_attr_name")
        elif reference in given:
            name, kind = text(attribute.name), attribute.type
            attribute.CopyFrom(given[reference])
            attribute.name, attribute.type = name, kind
        else:
            del node.attribute[position]


def _is_misfit(node: NodeProto, attribute: AttributeProto, opsets: dict[str, int]) -> bool:
    """Whether the operator's schema lacks the attribute, or gives it another type."""
    domain = canonical_domain(node.domain)
    try:
        formals: dict[str, Any] = defs.get_schema(text(node.op_type), opsets.get(domain, 0), domain).attributes
    except (defs.SchemaError, TypeError):
        return False
    return attribute.name not in formals or formals[attribute.name].type.value != attribute.type

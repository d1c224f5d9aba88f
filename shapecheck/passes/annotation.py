"""Inferred types as ONNX declarations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from onnx import GraphProto, ModelProto, TypeProto

from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, fill, innermost, schema_type
from shapecheck.typed.type_protos import read_type, without_shapes, write_type

if TYPE_CHECKING:
    from shapecheck.report.report import Report


def annotated(report: Report) -> ModelProto:
    """A copy of the model as it was read, with the inferred types in place of the declared ones."""
    model = ModelProto()
    model.CopyFrom(report.model.file.proto)
    del model.graph.input[:], model.graph.output[:], model.graph.value_info[:]
    model.graph.MergeFrom(declarations(report))
    return model


def declarations(report: Report) -> GraphProto:
    """The inputs, outputs and value_info that the model should have."""
    graph, facts = report.model.graph, report.facts
    result = GraphProto(input=graph.proto.input, output=graph.proto.output)
    for value in result.input:
        if value.name in report.solution.inputs.facts and isinstance(facts[value.name], Fact):
            write_type(facts[value.name], value.type, report.spell)
    for value in result.output:
        _rewrite(value.type, facts[value.name], report)
    written = {*graph.inputs, *graph.outputs}
    for value in graph.proto.value_info:  # these may carry documentation and metadata
        if value.name in facts and value.name not in written:
            written.add(value.name)
            result.value_info.append(value)
            _rewrite(result.value_info[-1].type, facts[value.name], report)
    types: dict[AnyFact, TypeProto] = {}
    for name in graph.producers:
        if name not in written and innermost(fact := facts[name]).dtype:
            if fact not in types:
                write_type(fact, types.setdefault(fact, TypeProto()), report.spell)
            result.value_info.add(name=name, type=types[fact])
    return result


def _rewrite(proto: TypeProto, fact: AnyFact, report: Report) -> None:
    declared = without_shapes(read_type(proto))
    if isinstance(declared, OptionalFact) and schema_type(declared.element) == schema_type(fact):
        fact = OptionalFact(fact)
    write_type(fill(fact, declared), proto, report.spell)

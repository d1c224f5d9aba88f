"""What the ONNX format forbids of a model's header, names, types, attributes and functions, whatever they compute."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

import onnx
from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto, TypeProto, ValueInfoProto

from shapecheck.graph import dtypes
from shapecheck.graph.operations import text

RUNS_ANYWAY = "; ONNX forbids that, although ONNX Runtime runs it"
LATEST_IR = max(onnx.IR_VERSION, 14)  # an older onnx does not make a newer model invalid
FIRST_IR_WITH_DEFAULTS = 4  # before it, every initializer had to be listed as an input, and was a constant

_FIRST_IR_WITH_OPSETS, _FIRST_IR_WITH_ATTRIBUTE_TYPES = 3, 2
_TYPES_ADDED_IN_IR = {
    4: "bfloat16",
    9: "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz",
    10: "uint4 int4",
    11: "float4e2m1",
    12: "float8e8m0",
    13: "uint2 int2",
    14: "float6e2m3 float6e3m2",
}
_FIRST_IR = {name: version for version, names in _TYPES_ADDED_IN_IR.items() for name in names.split()}
_SINGULAR_FIELDS = {"f": "float", "i": "int", "s": "string", "t": "tensor", "g": "graph", "tp": "type_proto"}
_SINGULAR_FIELDS |= {"sparse_tensor": "sparse_tensor"}
_KIND_NAMES = {number: name.lower() for name, number in AttributeProto.AttributeType.items()}
_FIELDS = dict(AttributeProto.DESCRIPTOR.fields_by_name)  # held, or protobuf would make each again at every use
_KIND_BY_FIELD = {_FIELDS[name]: kind for name, kind in _SINGULAR_FIELDS.items()}
_KIND_BY_FIELD |= {_FIELDS[f"{kind}s"]: f"{kind}s" for kind in _SINGULAR_FIELDS.values()}

_TENSOR = AttributeProto.TENSOR

T = TypeVar("T")


def repeated(items: list[T]) -> list[T]:
    if len(set(items)) == len(items):
        return []
    return [item for item, count in Counter(items).items() if count > 1]


def model_faults(model: ModelProto) -> Iterator[str]:
    version = model.ir_version
    if version > LATEST_IR:
        yield f"the IR version {version} is unknown; the latest is {LATEST_IR}"
    elif version < 1:
        yield f"the IR version is {version or 'not set'}{RUNS_ANYWAY}"
    elif version < _FIRST_IR_WITH_OPSETS and model.opset_import:
        yield f"the model imports opsets, which IR version {version} does not have{RUNS_ANYWAY}"
    for key in repeated([entry.key for entry in model.metadata_props]):
        yield f"the metadata has the key {text(key)!r} twice{RUNS_ANYWAY}"
    for holder in (model, *model.functions):
        for opset in holder.opset_import:
            if not 0 <= opset.version < 2**31:
                yield f"the domain {text(opset.domain)!r} is imported at the impossible version {opset.version}"
    for value in model.graph.input:
        if fault := _input_fault(value):
            yield f"the input {text(value.name)!r} {fault}"


def _input_fault(value: ValueInfoProto) -> str | None:
    kind = value.type.WhichOneof("value")
    if kind is None:
        return "has no type"
    return "has no element type" if 0 in element_types(value.type) else None


def element_types(proto: TypeProto) -> list[int]:
    """All that a type mentions; 0 for one that it leaves open."""
    match proto.WhichOneof("value"):
        case "tensor_type":
            return [proto.tensor_type.elem_type]
        case "sparse_tensor_type":
            return [proto.sparse_tensor_type.elem_type]
        case "sequence_type":
            return element_types(proto.sequence_type.elem_type)
        case "optional_type":
            return element_types(proto.optional_type.elem_type)
        case "map_type":
            return [proto.map_type.key_type, *element_types(proto.map_type.value_type)]
        case kind:
            return [0] * (kind is None)


def element_type_fault(dtype: int, ir_version: int) -> str | None:
    """Completes "... has"."""
    if dtype and dtype not in dtypes.NAMES:
        return f"the unknown element type {dtype}" if ir_version <= onnx.IR_VERSION or dtype < 0 else None
    name = dtypes.name(dtype)
    if 0 < ir_version < _FIRST_IR.get(name, 0):
        return f"the element type {name}, which needs IR version {_FIRST_IR[name]}, not {ir_version}{RUNS_ANYWAY}"
    return None


def attribute_fault(node: NodeProto, ir_version: int) -> str | None:
    """Of a node whose references to a function's attributes are filled in. Completes "<operator> ..."."""
    seen = set()
    for attribute in node.attribute[:]:
        name = attribute.name
        if name in seen:
            return f"has the attribute {text(name)!r} twice"
        seen.add(name)
        if not name:
            return "has an attribute without a name"
        if fault := _value_fault(attribute, ir_version):
            return f"has the attribute {text(name)!r} {fault}"
    return None


def value_kinds(attribute: AttributeProto) -> list[str]:
    """The kinds of value that an attribute holds, which should be one at most."""
    return [_KIND_BY_FIELD[field] for field, _ in attribute.ListFields() if field in _KIND_BY_FIELD]


def _value_fault(attribute: AttributeProto, ir_version: int) -> str | None:
    kinds, declared = value_kinds(attribute), attribute.type
    if len(kinds) > 1:
        return f"with several values: {' and '.join(kinds)}"
    if not declared and ir_version >= _FIRST_IR_WITH_ATTRIBUTE_TYPES:
        return "without a type"
    if declared and kinds and kinds[0] != _KIND_NAMES[declared]:
        return f"of type {_KIND_NAMES[declared]}, but with a value of type {kinds[0]}"
    if reference := attribute.ref_attr_name:
        why = "and a value too" if kinds else "which no enclosing function declares"
        return f"with a reference to {text(reference)!r}, {why}{RUNS_ANYWAY * (not kinds)}"
    if declared != _TENSOR or (dtype := attribute.t.data_type) not in dtypes.NAMES:  # an unknown one is a bad tensor
        return None
    fault = element_type_fault(dtype, ir_version)
    return fault and f"with {fault}"


def function_faults(function: FunctionProto) -> Iterator[str]:
    called = f"the function {text(function.name)!r}"
    if not function.name:
        yield "a function has no name"
    for name in repeated(function.output[:]):
        yield f"{called} returns {text(name)!r} twice"
    for name in repeated([*function.attribute, *[default.name for default in function.attribute_proto]]):
        yield f"{called} declares the attribute {text(name)!r} twice{RUNS_ANYWAY}"

"""Arity, attributes and element types, checked against the operator's schema."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NoReturn

from onnx import AttributeProto, defs

from shapecheck.graph import Operation, dtypes
from shapecheck.solver.attribute_choices import check_choices
from shapecheck.solver.registry import Rule
from shapecheck.solver.rule_exits import Mismatch
from shapecheck.solver.schemas import added_schema
from shapecheck.solver.tensors import Tensor
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Phrase
from shapecheck.typed.facts import schema_type

MAX_REMEMBERED = 64  # combinations of types, for one operator
LATEST_OPSETS = {"": defs.onnx_opset_version(), "ai.onnx.ml": defs.onnx_ml_opset_version()}

defs.has("Abs")  # onnx builds its table of schemas at the first look-up; do that once, with the import

_TENSOR_TYPES = {dtype: f"tensor({name})" for dtype, name in dtypes.SCHEMA_NAMES.items()}
_DTYPES = {name: dtype for dtype, name in _TENSOR_TYPES.items()}
_ATTRIBUTE_TYPES = {  # by a rule's annotation
    "int": AttributeProto.INT,
    "float": AttributeProto.FLOAT,
    "str": AttributeProto.STRING,
    "tuple[int, ...]": AttributeProto.INTS,
    "tuple[float, ...]": AttributeProto.FLOATS,
    "tuple[str, ...]": AttributeProto.STRINGS,
}
_Option = defs.OpSchema.FormalParameterOption


class Formal:
    """One input or output of a schema. Those with the same `variable` have the same type."""

    __slots__ = ("allowed", "parameter", "variable")

    def __init__(self, parameter: defs.OpSchema.FormalParameter, allowed: dict[str, set[str]]) -> None:
        self.parameter, variable = parameter, parameter.type_str
        self.allowed = allowed.get(variable) or allowed.setdefault(variable, parameter.types)
        self.variable = variable if parameter.is_homogeneous or parameter.option != _Option.Variadic else None

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def is_required(self) -> bool:
        return self.parameter.option != _Option.Optional

    @property
    def only(self) -> int:
        """The dtype, where there is no choice."""
        return _DTYPES.get(min(self.allowed), 0) if len(self.allowed) == 1 else 0


class Signature:
    def __init__(self, schema: defs.OpSchema, takes_any_attribute: bool) -> None:
        self.schema, self._takes_any_attribute = schema, takes_any_attribute
        self._output_types: dict[tuple[Hashable, ...], list[int]] = {}
        allowed: dict[str, set[str]] = {}
        self.inputs = [Formal(parameter, allowed) for parameter in schema.inputs]
        self.outputs = [Formal(parameter, allowed) for parameter in schema.outputs]
        self.input_counts = range(schema.min_input, schema.max_input + 1)
        self.output_counts = range(schema.min_output, schema.max_output + 1)
        self.attributes: dict[str, Any] = schema.attributes  # onnx's stubs do not say that a type is an enum
        self.required = [name for name, attribute in self.attributes.items() if attribute.required]

    def check_attributes(self, operation: Operation) -> None:
        for name, kind in operation.attribute_types.items():
            if name not in self.attributes:
                if not name.startswith("__") and not self._takes_any_attribute:
                    _fail(codes.BAD_ATTRIBUTE, "has no attribute {} in {}", repr(name), self._edition(operation))
            elif kind != (expected := self.attributes[name].type.value):
                _check_type(operation, name, expected)
        if self.required:
            _check_present(self.required, operation)
        if operation.attributes:
            check_choices(operation)

    def _edition(self, operation: Operation) -> str:
        is_standard = defs.has(operation.op_type, operation.domain)
        return f"opset {operation.version}" if is_standard else "ONNX Runtime 1.32"

    def check_types(self, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> bool:
        """Check the dtypes that are known, fill in those that follow, and say whether every output has one."""
        key: tuple[Hashable, ...] = (len(inputs),)
        for tensor in (*inputs, *outputs):
            key += (tensor and (tensor.dtype or (tensor.container and schema_type(tensor.container)) or 0),)
        known = self._output_types.get(key)
        if known is None:
            self._unify(inputs, outputs)
            known = [tensor.dtype for tensor in outputs]
            if 0 not in key[1 : len(inputs) + 1] and len(key) < 12 and len(self._output_types) < MAX_REMEMBERED:
                self._output_types[key] = known
        elif len(known) == 1:
            outputs[0].dtype = known[0]
        else:
            for tensor, dtype in zip(outputs, known):
                tensor.dtype = dtype
        return 0 not in known

    def _unify(self, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> None:
        if len(inputs) not in self.input_counts or len(outputs) not in self.output_counts:
            _check_count("inputs", len(inputs), self.input_counts)
            _check_count("outputs", len(outputs), self.output_counts)
        bound: dict[str | None, tuple[Tensor, Formal]] = {}
        open_ends = []
        for formals, tensors in (self.inputs, inputs), (self.outputs, outputs):
            last = len(formals) - 1
            for position, tensor in enumerate(tensors):
                formal = formals[position if position < last else last]
                if tensor is None:
                    if formal.is_required:
                        _fail(codes.BAD_ARITY, "needs its input {}", formal.name)
                elif tensor.container is not None:
                    self._check_container(tensor, formal)
                elif not tensor.dtype:
                    open_ends.append((tensor, formal))
                elif _TENSOR_TYPES.get(tensor.dtype) not in formal.allowed:
                    self._refuse(dtypes.name(tensor.dtype), formal)
                elif formal.variable:
                    first, its = bound.setdefault(formal.variable, (tensor, formal))
                    if first.dtype != tensor.dtype:
                        names = its.name, dtypes.name(first.dtype), formal.name, dtypes.name(tensor.dtype)
                        _fail(codes.DTYPE_MISMATCH, "needs {} ({}) and {} ({}) to have one element type", *names)
        for tensor, formal in open_ends:
            tensor.dtype = bound[formal.variable][0].dtype if formal.variable in bound else formal.only

    def _check_container(self, tensor: Tensor, formal: Formal) -> None:
        found = tensor.container and schema_type(tensor.container)
        if found and "map(" not in found and found not in formal.allowed:  # schemas spell maps in several ways
            self._refuse(found, formal)

    def _refuse(self, found: str, formal: Formal) -> NoReturn:
        names = sorted(dtypes.name(_DTYPES[kind]) if kind in _DTYPES else kind for kind in formal.allowed)
        allowed = ", ".join(names[:12] + ["..."] * (len(names) > 12))
        version = self.schema.since_version
        _fail(
            codes.DTYPE_MISMATCH, "does not take {} for {}; version {} takes {}", found, formal.name, version, allowed
        )


@lru_cache(4096)
def find_signature(domain: str, op_type: str, version: int) -> Signature | None:
    try:
        return Signature(defs.get_schema(op_type, max(0, min(version, 2**30)), domain), op_type == "LayerNormalization")
    except defs.SchemaError:
        return None


@lru_cache(4096)
def find_added_signature(domain: str, op_type: str) -> Signature | None:
    """Of an operator that onnx does not define."""
    found = added_schema(domain, op_type)
    return found and Signature(*found)


def check_against_rule(rule: Rule, operation: Operation, inputs: Sequence[Tensor | None]) -> None:
    """For an operator without a schema, the rule's own parameters say what a node must have."""
    most = 2**31 if rule.variadic else len(rule.inputs)
    _check_count("inputs", len(inputs), range(rule.required_inputs, most + 1))
    annotations = getattr(rule.function, "__annotations__", {})
    for name, tensor in zip(rule.inputs[: rule.required_inputs], inputs):
        if tensor is None and "None" not in str(annotations.get(name)):
            _fail(codes.BAD_ARITY, "needs its input {}", name)
    _check_present(rule.required_attributes, operation)
    defaults = getattr(rule.function, "__kwdefaults__", None) or {}
    for name in rule.attributes:
        hint = annotations.get(name, type(defaults.get(name)))
        spelt = hint if isinstance(hint, str) else inspect.formatannotation(hint)
        _check_type(operation, name, _ATTRIBUTE_TYPES.get(spelt.removesuffix(" | None")))


def _check_type(operation: Operation, name: str, expected: int | None) -> None:
    kind = operation.attribute_types.get(name)
    if kind is not None and expected not in (None, kind):
        found, wanted = (AttributeProto.AttributeType.Name(k).lower() for k in (kind, expected))
        _fail(codes.BAD_ATTRIBUTE, "needs the attribute {} to be of type {}, not {}", repr(name), wanted, found)


def _check_present(required: Sequence[str], operation: Operation) -> None:
    for name in required:
        if name not in operation.attributes:
            _fail(codes.BAD_ATTRIBUTE, "needs the attribute {}", repr(name))


def _check_count(what: str, count: int, allowed: range) -> None:
    if count not in allowed:
        least, most = allowed[0], allowed[-1]
        wanted = str(least) if least == most else f"at least {least}" if most > 2**30 else f"{least} to {most}"
        _fail(codes.BAD_ARITY, "takes {} {}, not {}", wanted, what, count)


def _fail(code: codes.Code, template: str, *args: object) -> NoReturn:
    raise Mismatch(code, Phrase(template, args))

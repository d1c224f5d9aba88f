"""A hash of what each tensor is computed from, whatever nodes and tensors are called.

Two nodes with one fingerprint do the same on the same request, so what one needs the other needs too, even where no
formula says what that is. Learned weights count by their type alone: a retrained model keeps its fingerprints.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from hashlib import blake2b
from math import prod
from typing import NamedTuple

from google.protobuf.message import Message
from onnx import SparseTensorProto, TensorProto, defs

from shapecheck.graph import Graph, Model, Operation, dtypes
from shapecheck.graph.weights import Weight
from shapecheck.solver.constants import data_of
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import MAX_VALUES

_DIGEST = 12  # bytes
_READ_SIZES_ONLY = frozenset({"Shape", "Size"})
_TAKE_SIZES_AS_FLOATS = frozenset({"Resize", "Upsample", "Range", "OneHot", "If", "Loop", "Scan", "SequenceMap"})
_DISCRETE = frozenset({*dtypes.INDICES, dtypes.BOOL, dtypes.STRING})


class _Tensor(NamedTuple):  # one for each tensor of a model, and built in half the time of an attrs class
    digest: bytes
    as_weight: bytes  # the digest where it only meets data
    is_data: bool = False


class _Kind(NamedTuple):
    """What all nodes of one operation share."""

    own: _Tensor
    name: str
    applies_weights: bool  # where it meets data


_ABSENT = _Tensor(bytes(_DIGEST), bytes(_DIGEST))


def _hash(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=_DIGEST).digest()


def _plain(digest: bytes, *, is_data: bool = False) -> _Tensor:
    return _Tensor(digest, digest, is_data)


@cache
def _definition(op_type: str, domain: str, version: int | None) -> int | None:
    """The opset in which the operator was last changed."""
    try:
        return defs.get_schema(op_type, version or 0, domain).since_version
    except (defs.SchemaError, TypeError):
        return version


class Fingerprints:
    """Of the main graph, when the `fed` inputs are given and the others keep their defaults."""

    def __init__(self, model: Model, fed: Collection[str]) -> None:
        self._model = model
        self._kinds: dict[Operation, _Kind] = {}
        self._tensors = {name: _plain(_hash("input", name), is_data=True) for name in fed}
        self._steps = self._walk(model.graph, self._tensors)
        self.nodes = frozenset([digest.hex() for digest in self._steps if digest])
        self.outputs = {name: self.of_tensor(name) for name in model.graph.outputs}
        self.whole = _hash("".join(sorted(self.nodes)), list(self.outputs.values())).hex()

    def of_tensor(self, name: str) -> str:
        return self._tensors.get(name, _ABSENT).digest.hex()

    def of_place(self, place: Place | None) -> str | None:
        """Of the node of the main graph that is there, or that holds it."""
        return self._steps[place.nodes[0].index].hex() if place else None

    def _walk(self, graph: Graph, tensors: dict[str, _Tensor]) -> list[bytes]:
        """Adds a graph's tensors to those that it is given. A step that cannot fail has an empty digest."""
        for name, weight in graph.initializers.items():
            if name not in tensors:
                tensors[name] = self._constant(weight)
        steps, find = [], tensors.get
        for operation, inputs, outputs in graph.steps:
            own, name, applies_weights = self._kinds.get(operation) or self._kind(operation)
            operands = [find(tensor, _ABSENT) for tensor in inputs]
            if name in ("Identity", "Constant") and len(outputs) == 1:
                tensors[outputs[0]] = operands[0] if operands else own
                steps.append(b"")
                continue
            is_data = True in [operand.is_data for operand in operands]
            parts = [operand.as_weight if is_data and applies_weights else operand.digest for operand in operands]
            digest = blake2b(b"".join([own.digest, *parts, bytes(map(bool, outputs))]), digest_size=_DIGEST).digest()
            steps.append(digest)
            for position, output in enumerate(filter(None, outputs)):
                made = _hash(digest, position) if position else digest
                tensors[output] = _Tensor(made, made, is_data and name not in _READ_SIZES_ONLY)
        return steps

    def _kind(self, operation: Operation) -> _Kind:
        name, value = operation.qualified_name, operation.attributes.get("value")
        body = self._model.function_body(operation)
        if name == "Constant" and isinstance(value, TensorProto):
            own = self._constant(value)
        else:
            version = _definition(operation.op_type, operation.domain, operation.version)
            settings = [(key, self._attribute(x, operation)) for key, x in sorted(operation.attributes.items())]
            own = _plain(_hash(self._body(body, ()) if body else (name, version, settings)))
        kind = self._kinds[operation] = _Kind(own, name, name not in _TAKE_SIZES_AS_FLOATS and not body)
        return kind

    def _attribute(self, value: object, operation: Operation) -> object:
        match value:
            case Graph():
                return self._body(value, operation.captures)
            case TensorProto() | SparseTensorProto():
                return self._constant(value).digest
            case Message():
                return value.SerializeToString(deterministic=True)
            case (Message(), *_):
                return [self._attribute(item, operation) for item in value]
        return value

    def _body(self, graph: Graph, captures: Iterable[str]) -> bytes:
        """What it reads from outside goes by position, as the operands of its node do."""
        groups: Mapping[str, Iterable[str]] = {"capture": captures, "argument": graph.inputs}
        tensors = {x: _plain(_hash(kind, i)) for kind, names in groups.items() for i, x in enumerate(names)}
        steps = self._walk(graph, tensors)
        return _hash(sorted(set(steps) - {b""}), [tensors.get(name, _ABSENT).digest for name in graph.outputs])

    def _constant(self, weight: Weight) -> _Tensor:
        dtype = (weight.values if isinstance(weight, SparseTensorProto) else weight).data_type
        count, kind = prod(weight.dims), _hash(dtype, list(weight.dims))
        data = data_of(self._model, weight) if dtype in _DISCRETE or count <= MAX_VALUES else None
        if data is None:
            return _plain(kind)
        digest = _hash(kind, data.tolist() if dtype == dtypes.STRING else blake2b(data.tobytes()).digest())
        return _Tensor(digest, digest if dtype in _DISCRETE or count == 1 else kind)

"""Facts from ONNX's TypeProto, and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from onnx import TypeProto

from shapecheck.errors import LimitExceeded
from shapecheck.graph import dtypes
from shapecheck.graph.operations import text
from shapecheck.symbolic import Expr
from shapecheck.typed.facts import MAX_RANK, NOTHING, AnyFact, Fact, MapFact, OptionalFact, SequenceFact
from shapecheck.typed.symbols import PLACEHOLDERS

# A dim of a type that has been read. A caller may keep a name there, to compare it or to put a size in its place.
DeclaredDim: TypeAlias = Any
Named: TypeAlias = Callable[[str], DeclaredDim]  # the dim for a name


def read_type(proto: TypeProto, named: Named = lambda name: None) -> AnyFact:
    """Placeholders and negative sizes are unknown."""
    kind = proto.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        tensor = proto.tensor_type if kind == "tensor_type" else proto.sparse_tensor_type
        dtype = tensor.elem_type if tensor.elem_type in dtypes.NAMES else 0
        if not tensor.HasField("shape"):
            return Fact(dtype)
        dims = []
        for dim in tensor.shape.dim[:]:
            if size := dim.dim_value:
                dims.append(size if size > 0 else None)
            elif (label := dim.dim_param) not in PLACEHOLDERS:
                dims.append(named(text(label)))
            else:
                dims.append(0 if dim.HasField("dim_value") else None)
        if len(dims) > MAX_RANK:
            raise LimitExceeded(f"a tensor is declared with rank {len(dims)}; the limit is {MAX_RANK}")
        return Fact(dtype, tuple(dims))
    if kind == "sequence_type":
        return SequenceFact(read_type(proto.sequence_type.elem_type, named))
    if kind == "optional_type":
        return OptionalFact(read_type(proto.optional_type.elem_type, named))
    if kind == "map_type":
        return MapFact(proto.map_type.key_type, read_type(proto.map_type.value_type, named))
    return NOTHING


def without_shapes(fact: AnyFact) -> AnyFact:
    return Fact(fact.dtype) if isinstance(fact, Fact) else fact._replace(element=without_shapes(fact.element))


def write_type(fact: AnyFact, proto: TypeProto, spell: Callable[[Expr], str]) -> None:
    """Make `proto` say what the fact says, keeping its denotations and whatever the fact leaves open."""
    if isinstance(fact, SequenceFact):
        write_type(fact.element, proto.sequence_type.elem_type, spell)
    elif isinstance(fact, OptionalFact):
        write_type(fact.element, proto.optional_type.elem_type, spell)
    elif isinstance(fact, MapFact):
        proto.map_type.key_type = fact.key
        write_type(fact.element, proto.map_type.value_type, spell)
    elif fact != NOTHING:
        tensor = proto.sparse_tensor_type if proto.HasField("sparse_tensor_type") else proto.tensor_type
        tensor.elem_type = fact.dtype or tensor.elem_type
        if fact.shape is not None:
            if len(fact.shape) != len(tensor.shape.dim):
                tensor.ClearField("shape")
            tensor.shape.SetInParent()
            for dim, size in zip(tensor.shape.dim or [tensor.shape.dim.add() for _ in fact.shape], fact.shape):
                if isinstance(size, int):
                    dim.dim_value = size
                elif size is not None:
                    dim.dim_param = spell(size)

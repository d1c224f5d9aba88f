"""Pre-flight where an input is a sequence or an optional.

No symbol stands for their lengths and sizes. So the request is held against a copy of the model in which each tensor
is an input of its own, and nodes pack them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TypeAlias

from onnx import GraphProto, ModelProto, TypeProto, helper

from shapecheck.contract.preflight import REMEMBERED_SIZES, Check, Types
from shapecheck.contract.requests import Feed, Feeds, require_names
from shapecheck.contract.verdicts import check_model
from shapecheck.errors import ShapeError
from shapecheck.graph import Model, writing
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, SequenceFact, describe, innermost
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import write_type

_SEQUENCES, _OPTIONALS = 11, 15  # the opsets since which nodes can make them

Counts: TypeAlias = tuple[int | None, ...]  # of the tensors in each container; None for an optional that is absent


def _content(fact: AnyFact) -> AnyFact:
    return fact.element if isinstance(fact, OptionalFact) else fact


def container_inputs(typed: TypedModel) -> dict[str, AnyFact]:
    """Those that nodes could make from tensors: not maps."""

    def can_pack(fact: AnyFact) -> bool:
        content = _content(fact)
        tensor = content.element if isinstance(content, SequenceFact) else content
        is_in_opset = typed.source.opsets.get("", 0) >= (_OPTIONALS if isinstance(fact, OptionalFact) else _SEQUENCES)
        return tensor is not fact and isinstance(tensor, Fact) and bool(tensor.dtype) and is_in_opset

    return {name: fact for name in typed.inputs if can_pack(fact := typed.graph.facts[name])}


class Unpacking:
    def __init__(
        self, typed: TypedModel, containers: Mapping[str, AnyFact], check_for: Callable[[TypedModel], Check]
    ) -> None:
        self._typed, self._containers = typed, containers
        self._checks = lru_cache(REMEMBERED_SIZES)(lambda counts: check_for(self._packing_model(counts)))

    def __call__(self, feeds: Feeds, values: bool = True) -> Types:
        require_names(self._typed, feeds)
        held = {name: _tensors(name, fact, feeds.get(name)) for name, fact in self._containers.items()}
        flat = {name: feed for name, feed in feeds.items() if name not in held}
        for name, tensors in held.items():
            flat |= {self._unused(f"{name}[{position}]"): tensor for position, tensor in enumerate(tensors or ())}
        counts = tuple([None if tensors is None else len(tensors) for tensors in held.values()])
        return self._checks(counts)(flat, values)

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self._typed.graph.facts else name

    def _packing_model(self, counts: Counts) -> TypedModel:
        """The new nodes come last, so that an unnamed one of the model's keeps its number."""
        typed, proto = self._typed, ModelProto()
        proto.CopyFrom(typed.source.file.proto)
        for (name, fact), count in zip(self._containers.items(), counts):
            del proto.graph.input[[value.name for value in proto.graph.input].index(name)]
            self._add_packing(proto.graph, name, fact, count)
        return check_model(Model(writing.edited(typed.source.file, proto)), typed.given, typed.name)

    def _add_packing(self, graph: GraphProto, name: str, fact: AnyFact, count: int | None) -> None:
        if count is None:
            write_type(_content(fact), absent := TypeProto(), str)
            graph.node.append(helper.make_node("Optional", [], [name], type=absent))
            return
        parts = [self._unused(f"{name}[{position}]") for position in range(count)]
        for part in parts:
            write_type(innermost(fact), graph.input.add(name=part).type, str)
        if isinstance(_content(fact), SequenceFact):
            sequence = name if isinstance(fact, SequenceFact) else self._unused(f"{name}[:]")
            empty = helper.make_node("SequenceEmpty", [], [sequence], dtype=innermost(fact).dtype)
            graph.node.append(helper.make_node("SequenceConstruct", parts, [sequence]) if parts else empty)
            parts = [sequence]
        if isinstance(fact, OptionalFact):
            graph.node.append(helper.make_node("Optional", parts, [name]))


def _tensors(name: str, fact: AnyFact, feed: Feed) -> list[Feed] | None:
    """None for an optional that is absent."""
    if feed is None and isinstance(fact, OptionalFact):
        return None
    if not isinstance(_content(fact), SequenceFact):
        return [feed]
    if not isinstance(feed, (list, tuple)):
        raise ShapeError(f"the input {name!r} is {describe(fact)}: give a list of arrays or shapes")
    return list(feed)

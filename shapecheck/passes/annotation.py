"""Inferred types as ONNX declarations.

Runtimes trust the numbers in declarations, and take equal names for equal sizes, so only what holds in every run is
written. What holds under assumptions alone is written with its condition: `2 * n if n <= 16777215 else -1`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce

import attrs
from onnx import FunctionProto, GraphProto, ModelProto, TypeProto, ValueInfoProto

from shapecheck.contract.generality import without_assumptions
from shapecheck.graph.functions import function_key
from shapecheck.passes.reticence import Reticence, Secrets
from shapecheck.symbolic import Dim, Expr, all_of, symbols_of, to_text
from shapecheck.typed.facts import NOTHING, AnyFact, Fact, OptionalFact, fill, innermost, join, map_terms, schema_type
from shapecheck.typed.graphs import CALLED, TypedGraph
from shapecheck.typed.misdeclared import retract
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import read_type, without_shapes, write_type

_READABLE = 100  # characters of a general formula that are no reason to prefer the conditional one


def annotated(typed: TypedModel) -> ModelProto:
    """A copy of the model as it was read, with the inferred types in place of the declared ones, at any depth."""
    general = without_assumptions(typed)
    secrets = Secrets(general)
    for reticence in Reticence:
        model = _Annotator(typed, general, secrets.hidden(reticence), reticence).model
        if secrets.are_kept_by(model, reticence):
            break
    return model


@attrs.frozen
class _Use:
    """One time that a graph of the file is entered: without assumptions, and with them."""

    general: TypedGraph
    usual: TypedGraph | None
    repeats: bool = False


class _Annotator:
    def __init__(
        self, typed: TypedModel, general: TypedModel, hidden: set[tuple[TypedGraph, str]], reticence: Reticence
    ) -> None:
        self._typed, self._general, self._hidden, self._reticence = typed, general, hidden, reticence
        kept = set(general.conditions.assumed)
        assumed = [a.formula for a in typed.conditions.assumptions if a.formula is not None and a.formula not in kept]
        self._premise = all_of([condition for condition in assumed if all([x.is_input for x in condition.symbols])])
        self._conditional: dict[object, str] = {}
        self._calls: dict[object, dict[TypedGraph, _Use]] = {}
        self.model = ModelProto()
        self.model.CopyFrom(typed.source.file.proto)
        retract(self.model, [*typed.misdeclared, *general.misdeclared])
        self._graph(self.model.graph, [_Use(general.graph, typed.graph)], typed.inputs)
        self._functions()
        for key, function in [(function_key(function), function) for function in self.model.functions]:
            for value in () if key in self._calls else function.value_info:  # no call bears them out
                value.ClearField("type")

    def _functions(self) -> None:
        """A function's declarations have to hold at all its calls, some of which are inside other functions."""
        for _ in range(len(self.model.functions)):
            counts = {key: len(uses) for key, uses in self._calls.items()}
            for function in self.model.functions:
                if uses := list(self._calls.get(function_key(function), {}).values()):
                    self._rewrite_all(function.value_info, uses)
                    self._inside(function, uses)
            if counts == {key: len(uses) for key, uses in self._calls.items()}:
                return

    def _graph(self, proto: GraphProto, uses: list[_Use], inputs: Sequence[str]) -> None:
        graph = uses[0].general
        self._rewrite_all([value for value in proto.input if value.name in inputs], uses, is_input=True)
        self._rewrite_all(proto.output, uses)
        written = {*graph.inputs, *graph.outputs}
        # Those that are there may carry documentation and metadata.
        kept = {v.name: v for v in reversed(proto.value_info) if v.name in graph.facts and v.name not in written}
        listed = [ValueInfoProto(name=name) for name in graph.computed if name not in written and name not in kept]
        values = [*[ValueInfoProto.FromString(v.SerializeToString()) for v in reversed(kept.values())], *listed]
        self._rewrite_all(values, uses)
        del proto.value_info[:]
        proto.value_info.extend([value for value in values if value.HasField("type")])
        self._inside(proto, uses)

    def _inside(self, proto: GraphProto | FunctionProto, uses: list[_Use]) -> None:
        if all([use.general.is_flat for use in uses]):
            return
        for index, node in enumerate(uses[0].general.nodes):
            if node.is_call:
                called = self._calls.setdefault(function_key(node.operation.proto), {})
                called |= {body.general: body for body in _bodies(uses, index, CALLED)}
            for attribute in proto.node[node.source.position].attribute if node.operation.graphs else ():
                if attribute.HasField("g") and (bodies := list(_bodies(uses, index, attribute.name))):
                    self._graph(attribute.g, bodies, bodies[0].general.inputs)

    def _rewrite_all(self, values: Sequence[ValueInfoProto], uses: list[_Use], *, is_input: bool = False) -> None:
        known: dict[object, TypeProto] = {}
        for value in values:
            name = value.name
            is_hidden = any([(use.general, name) in self._hidden for use in uses])
            key = is_hidden, *[(use.general.facts.get(name), use.usual and use.usual.facts.get(name)) for use in uses]
            if not value.HasField("type") and key in known:
                value.type.CopyFrom(known[key])
                continue
            is_new = not value.HasField("type")
            fact = reduce(join, [self._written(use, name) for use in uses])
            if is_input and not isinstance(fact, Fact):
                continue
            if innermost(fact).dtype or not is_new:
                self._rewrite(value.type, fact, is_hidden=is_hidden, is_shared=len(uses) > 1)
                if is_new:
                    known[key] = value.type

    def _rewrite(self, proto: TypeProto, fact: AnyFact, *, is_hidden: bool, is_shared: bool) -> None:
        declared = read_type(proto)
        if isinstance(declared, OptionalFact) and schema_type(declared.element) == schema_type(fact):
            fact = OptionalFact(fact)
        if is_hidden:
            fact = self._reticence.of(fact, declared)
        if is_shared and proto.HasField("tensor_type"):  # what is left open differs from one use to another
            proto.tensor_type.ClearField("shape")
        write_type(fill(fact, without_shapes(declared)), proto, str)

    def _written(self, use: _Use, name: str) -> AnyFact:
        """A tensor's type, with each size as a number or as the text to write."""
        fact, origins = use.general.facts.get(name, NOTHING), self._general.symbols.origins
        if not self._general.runs:
            return without_shapes(fact)
        if use.repeats:  # what a loop's body computes has many sizes in one run
            fact = map_terms(fact, lambda x: None if any([origins[symbol].place for symbol in x.symbols]) else x)
        if not isinstance(fact, Fact):
            spelt: AnyFact = map_terms(fact, lambda x: use.general.spell(x) if isinstance(x, Expr) else None)
            return spelt
        usual = use.usual.facts.get(name) if use.usual and use.usual.completes else None
        usual_shape = usual.shape if isinstance(usual, Fact) else None
        if fact.shape is None or usual_shape is None or len(usual_shape) != len(fact.shape):
            usual_shape = (None,) * len(fact.shape or ())
        sizes = [self._size(use, dim, other) for dim, other in zip(fact.shape or (), usual_shape)]
        return Fact(fact.dtype, None if fact.shape is None else tuple(sizes))  # type: ignore[arg-type]

    def _size(self, use: _Use, size: Dim | None, usual: Dim | None) -> int | str | None:
        if not isinstance(size, Expr):
            return size
        text, origins = use.general.spell(size), self._general.symbols.origins
        is_lost = any([origins[symbol].is_lost for symbol in size.symbols])
        is_plain = usual is not None and all([symbol.is_input for symbol in symbols_of(usual)])
        if usual is size or not is_plain or self._premise is True or not (is_lost or len(text) > _READABLE):
            return text
        # Sizes that may differ outside the assumptions have different numbers there, and so different names.
        key = size, usual
        if key not in self._conditional:
            self._conditional[key] = (
                f"({to_text(usual)}) if {to_text(self._premise)} else -{len(self._conditional) + 1}"
            )
        conditional = self._conditional[key]
        return conditional if is_lost or len(conditional) < len(text) else text


def _bodies(uses: list[_Use], index: int, key: str) -> Iterator[_Use]:
    """One of a node's bodies, each time that it can run."""
    for use in uses:
        node = use.general.nodes[index]
        if (body := node.bodies.get(key)) and body.completes:
            usual = use.usual.nodes[index].bodies.get(key) if use.usual else None
            yield _Use(body, usual, use.repeats or not (node.is_call or node.operation.op_type == "If"))

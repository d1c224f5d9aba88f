"""What solving returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import attrs

from shapecheck.errors import unknown_name
from shapecheck.graph import Model
from shapecheck.graph.weights import Array
from shapecheck.symbolic import Constraints, Dim, Symbol
from shapecheck.typed.codes import Stage
from shapecheck.typed.conditions import Conditions
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import AnyFact
from shapecheck.typed.given import Given
from shapecheck.typed.graphs import Path, TypedGraph
from shapecheck.typed.lazy import ByName
from shapecheck.typed.symbols import Symbols
from shapecheck.typed.types import Type


@attrs.frozen
class Located:
    """A tensor by its own name in its own graph. The main graph's `path` is empty."""

    name: str
    graph: TypedGraph
    path: Path = ()

    @property
    def full_name(self) -> str:
        """Such as `loop > body > sum`."""
        return " > ".join([*[f"{node.name} > {key}" for node, key in self.path], self.name])

    @property
    def place(self) -> Place | None:
        """Of the node that makes it."""
        index = self.graph.producers.get(self.name)
        holders = [node.source for node, _ in self.path]
        return None if index is None else Place((*holders, self.graph.nodes[index].source))


@attrs.frozen(slots=False, eq=False)
class TypedModel:
    """`source` has the opsets, the metadata and the weights. `inputs` are those that must be fed.

    The types hold in every run that succeeds within the assumptions. An input keeps its own symbols, so that a
    caller can bind them; `pins` are the sizes that the caller gave to others.
    """

    source: Model
    given: Given
    graph: TypedGraph
    inputs: tuple[str, ...]
    symbols: Symbols
    pins: Mapping[Symbol, Dim]
    values: Mapping[str, Array]  # the elements that the caller gave to inputs
    nonzero: frozenset[Symbol]  # the input sizes that are not 0 in an ordinary request
    conditions: Conditions
    diagnostics: tuple[Diagnostic, ...]
    name: str = "<model>"
    supported: Mapping[str, tuple[int, int]] = attrs.Factory(dict)  # the ranges that were asked for and proved

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.graph.outputs

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]

    @property
    def runs(self) -> bool:
        """Whether the graph itself is sound. Its declared types may still be false, which writing it repairs."""
        return all(error.code.stage in (Stage.DECLARATION, Stage.WISH) for error in self.errors)

    def nonempty(self) -> Constraints:
        """What holds of the symbols in a run on inputs that are not empty."""
        known = self.graph.known()
        return known.with_positive(sorted(self.nonzero, key=lambda symbol: symbol.serial)) or known

    # Every tensor, at any depth. An inner one goes by its own name if no other has it, else by its full name.

    @cached_property
    def inner(self) -> Mapping[str, Located]:
        """The tensors of the branches, bodies and calls that can run."""
        found = [
            Located(name, graph, path)
            for path, graph in self.graph.walk()
            if path
            for name in dict.fromkeys([*graph.inputs, *graph.constants, *graph.computed])
            if name in graph.facts
        ]
        uses = Counter([tensor.name for tensor in found])
        named: dict[str, Located] = {}
        for tensor in found:
            name = tensor.name if uses[tensor.name] == 1 and tensor.name not in self.graph.facts else tensor.full_name
            while name in named or name in self.graph.facts:  # nodes may share a name
                uses[name] += 1
                name = f"{tensor.full_name} ({uses[name] + 1})"
            named[name] = tensor
        return named

    def locate(self, name: str) -> Located:
        """Raises UsageError if there is no such tensor."""
        if name in self.graph.facts:
            return Located(name, self.graph)
        if name not in self.inner:
            raise unknown_name("tensor", name, [*self.outputs, *self.facts])
        return self.inner[name]

    @cached_property
    def facts(self) -> Mapping[str, AnyFact]:
        if not self.graph.bodies:
            return self.graph.facts
        return ByName(self._names, lambda name: (tensor := self.locate(name)).graph.facts[tensor.name])

    @cached_property
    def types(self) -> Mapping[str, Type]:
        return ByName(self.facts, lambda name: (tensor := self.locate(name)).graph.type_of(tensor.name))

    @cached_property
    def computed(self) -> list[str]:
        """The outputs of all nodes: the main graph's, then those inside."""
        inside = [name for name, tensor in self.inner.items() if tensor.name in tensor.graph.producers]
        return [*self.graph.computed, *inside]

    @cached_property
    def unresolved(self) -> list[str]:
        lost = {graph: frozenset(graph.unresolved) for path, graph in self.graph.walk() if path and graph.unresolved}
        inside = [name for name, x in self.inner.items() if x.name in lost.get(x.graph, ())] if lost else []
        return [*self.graph.unresolved, *inside]

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys([*self.graph.facts, *self.inner])

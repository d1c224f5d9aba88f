"""What solving returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property

import attrs

from shapecheck.errors import UsageError, unknown_name
from shapecheck.graph import Model
from shapecheck.graph.operations import text
from shapecheck.graph.weights import Array
from shapecheck.symbolic import Constraints, Dim, Symbol, in_order
from shapecheck.typed.codes import Stage
from shapecheck.typed.conditions import Conditions
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import AnyFact
from shapecheck.typed.given import Given
from shapecheck.typed.graphs import Path, TypedGraph
from shapecheck.typed.lazy import ByName
from shapecheck.typed.misdeclared import Misdeclared
from shapecheck.typed.symbols import Symbols
from shapecheck.typed.types import Type

MAX_LISTED = 10_000  # inner tensors, past which a body that like calls share is listed at the first call alone


def path_text(path: Path) -> str:
    """Such as `loop > body`."""
    return " > ".join([f"{node.name} > {key}" for node, key in path])


@attrs.frozen
class Located:
    """A tensor by its own name in its own graph. The main graph's `path` is empty."""

    name: str
    graph: TypedGraph
    path: Path = ()

    @property
    def full_name(self) -> str:
        """Such as `loop > body > sum`."""
        return f"{path_text(self.path)} > {text(self.name)}" if self.path else self.name

    @property
    def fact(self) -> AnyFact:
        return self.graph.facts[self.name]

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
    misdeclared: tuple[Misdeclared, ...] = ()  # inside subgraphs and functions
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

    def with_more(self, diagnostics: Iterable[Diagnostic]) -> TypedModel:
        return attrs.evolve(self, diagnostics=(*self.diagnostics, *diagnostics))

    def nonempty(self) -> Constraints:
        """What holds of the symbols in a run on inputs that are not empty."""
        known = self.graph.known()
        return known.with_positive(in_order(self.nonzero)) or known

    # Every tensor, at any depth. An inner one goes by its own name if no other has it, else by its full name.

    @cached_property
    def bodies(self) -> list[tuple[Path, TypedGraph]]:
        """The branches, bodies and calls that can run, each before those inside it."""
        is_whole = self.count(lambda graph: len(graph.facts)) - len(self.graph.facts) <= MAX_LISTED
        seen: set[TypedGraph] = set()

        def inside(path: Path, graph: TypedGraph) -> Iterator[tuple[Path, TypedGraph]]:
            for node, key, body in graph.bodies:
                if is_whole or body not in seen:
                    seen.add(body)
                    yield (deeper := (*path, (node, key))), body
                    yield from inside(deeper, body)

        return list(inside((), self.graph))

    def count(self, own: Callable[[TypedGraph], int]) -> int:
        """The sum over the main graph and all that can run inside it, a function's body at each call."""

        @cache
        def total(graph: TypedGraph) -> int:
            return own(graph) + sum([total(body) for _, _, body in graph.bodies])

        return total(self.graph)

    @cached_property
    def inner(self) -> Mapping[str, Located]:
        """The inputs, weights and computed tensors of the `bodies`."""
        uses: Counter[str] = Counter(self.graph.facts.keys() if self.bodies else ())
        own_names = cache(_own_names)
        for _, graph in self.bodies:
            uses.update(own_names(graph))
        named: dict[str, Located] = {}
        step_text = cache(path_text)  # naming a node reads the file's proto
        for path, graph in self.bodies:
            prefix = " > ".join([step_text((step,)) for step in path])
            for own in own_names(graph):
                name = full = own if uses[own] == 1 else f"{prefix} > {text(own)}"
                while name in named or name in self.graph.facts:  # nodes may share a name
                    uses[full] += 1
                    name = f"{full} ({uses[full] + 1})"
                named[name] = Located(own, graph, path)
        return named

    def find(self, name: str) -> Mapping[str, Located]:
        """The tensor with this name or full name, or else all inner ones that are called so. UsageError if none."""
        if name in self.graph.facts:
            return {name: Located(name, self.graph)}
        if tensor := self.inner.get(name) or _follow(self.graph, (), name):
            return {name: tensor}
        if namesakes := {full: tensor for full, tensor in self.inner.items() if tensor.name == name}:
            return namesakes
        raise unknown_name("tensor", name, [*self.outputs, *self.facts])

    def locate(self, name: str) -> Located:
        """Raises UsageError unless just one tensor goes by this name."""
        found = self.find(name)
        if len(found) > 1:
            raise UsageError(f"{len(found):,} tensors are called {name!r}: write one such as {next(iter(found))!r}")
        return next(iter(found.values()))

    def graph_at(self, place: Place) -> TypedGraph | None:
        """The graph that holds a node, whether or not it can run."""
        graph = self.graph
        for holder, node in zip(place.nodes, place.nodes[1:]):
            found = [body for body in graph.nodes[holder.index].bodies.values() if body.source is node.graph]
            if not found:
                return None
            graph = found[0]
        return graph

    @cached_property
    def facts(self) -> Mapping[str, AnyFact]:
        if not self.graph.bodies:
            return self.graph.facts
        outer, inner = self.graph.facts, self.inner
        return ByName(dict.fromkeys([*outer, *inner]), lambda name: inner[name].fact if name in inner else outer[name])

    @cached_property
    def types(self) -> Mapping[str, Type]:
        return ByName(self.facts, lambda name: (tensor := self.locate(name)).graph.type_of(tensor.name))

    @cached_property
    def computed(self) -> list[str]:
        """The outputs of all nodes: the main graph's, then those inside."""
        return self._listed(lambda graph: graph.computed)

    @cached_property
    def unresolved(self) -> list[str]:
        return self._listed(lambda graph: graph.unresolved)

    def _listed(self, own: Callable[[TypedGraph], tuple[str, ...]]) -> list[str]:
        wanted = {graph: frozenset(own(graph)) for _, graph in self.bodies if own(graph)}
        inside = [name for name, x in self.inner.items() if x.name in wanted.get(x.graph, ())] if wanted else []
        return [*own(self.graph), *inside]


def _own_names(graph: TypedGraph) -> list[str]:
    return [name for name in dict.fromkeys([*graph.inputs, *graph.constants, *graph.computed]) if name in graph.facts]


def _follow(graph: TypedGraph, path: Path, rest: str) -> Located | None:
    """The tensor whose full name goes on like this after the path."""
    if path and rest in graph.facts:
        return Located(rest, graph, path)
    for node, key, body in graph.bodies:
        step = f"{path_text(((node, key),))} > "
        if rest.startswith(step) and (tensor := _follow(body, (*path, (node, key)), rest.removeprefix(step))):
            return tensor
    return None

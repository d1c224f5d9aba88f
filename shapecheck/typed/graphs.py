"""One graph with its types: the main graph, a branch, a loop's body, or a function's body at one call."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeAlias

import attrs

from shapecheck.graph import Graph, Node, Operation
from shapecheck.graph.operations import Attribute
from shapecheck.graph.weights import Array, Weight
from shapecheck.symbolic import Constraints, Dim, Symbol, Truth
from shapecheck.typed.facts import AnyFact, Fact, Spelling, dim_text, is_resolved
from shapecheck.typed.lazy import ByName
from shapecheck.typed.types import Type

if TYPE_CHECKING:
    import networkx as nx

CALLED = "body"  # the key of a local function's body among a node's `bodies`


class Verdict(enum.Enum):
    """What became of a node."""

    CHECKED = enum.auto()
    FAILED = enum.auto()
    NO_RULE = enum.auto()  # for it, or for a node inside it


@attrs.frozen(eq=False)
class TypedNode:
    """An absent optional input or output is the empty name. `bodies` go by attribute, or by CALLED.

    `source` is the node of the file that it stands for or helps to replace, which has its name and metadata. After a
    pass, `bodies` count and not the graphs among the attributes. One that `must_run` is left as it is by every pass.
    """

    operation: Operation
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    source: Node
    bodies: Mapping[str, TypedGraph] = MappingProxyType({})
    verdict: Verdict = Verdict.CHECKED
    must_run: bool = False

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def op(self) -> str:
        """The operator's name, after its domain if it has one."""
        operation = self.operation
        return operation.qualified_name if operation.domain else operation.op_type

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        return self.operation.attributes

    @property
    def is_call(self) -> bool:
        return bool(self.bodies) and not self.operation.graphs

    @property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and the outer tensors that its subgraphs use."""
        if not self.operation.graphs:
            return tuple(filter(None, self.inputs))
        graphs = [self.bodies.get(key, graph) for key, graph in self.attributes.items() if isinstance(graph, Graph)]
        return (*filter(None, self.inputs), *dict.fromkeys([name for graph in graphs for name in graph.captures]))


@attrs.frozen
class Trips:
    """How often a Loop runs its body. If no formula states it, `count` is a symbol of its own, at most `most`."""

    count: Dim
    is_stated: bool = True
    most: Dim | None = None


# The condition and the state that a Loop's body was found to keep, and each variable in them with its step if fixed.
Widened: TypeAlias = "tuple[Fact, list[AnyFact], dict[Symbol, Dim | None]]"
Path: TypeAlias = tuple[tuple[TypedNode, str], ...]  # the nodes that hold a graph, each with its key in `bodies`


@attrs.frozen(slots=False, eq=False)
class TypedGraph:
    """`nodes` are in execution order. `facts` cover every tensor that the graph defines or captures.

    A body is entered where its `guard` holds, and its facts hold only then. In one that never runs to its end,
    `completes` is false and only element types mean anything. `source` has the name, metadata and declarations.
    """

    source: Graph
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    captures: tuple[str, ...]
    constants: Mapping[str, Weight | Array]
    nodes: Sequence[TypedNode]
    facts: Mapping[str, AnyFact]
    _known: Constraints
    guard: Truth = True
    completes: bool = True
    trips: Trips | None = None  # of a Loop's body
    is_flat: bool = False  # sure to have no body, which spares a look at each node
    declared: frozenset[str] = frozenset()  # tensors whose type rests on the model's own word
    spell: Spelling = dim_text
    # The solver's facts before they were simplified: none rests on what only a later node requires. Not kept by passes.
    as_found: Mapping[str, AnyFact] | None = None

    def type_of(self, tensor: str) -> Type:
        return Type(self.facts[tensor], tensor in self.declared, self.spell)

    def known(self) -> Constraints:
        """What holds of the symbols in a run that completes this graph; the caller's own copy."""
        return self._known.fork()

    @cached_property
    def computed(self) -> tuple[str, ...]:
        """The outputs of its nodes."""
        others = {*self.inputs, *self.constants, *self.captures}
        return tuple([name for name in self.facts if name not in others])

    @cached_property
    def unresolved(self) -> tuple[str, ...]:
        facts = self.facts
        return tuple([name for name in self.computed if not is_resolved(facts[name])])

    @cached_property
    def bodies(self) -> Sequence[tuple[TypedNode, str, TypedGraph]]:
        """The graphs directly inside this one that can run."""
        nodes = () if self.is_flat else self.nodes
        return [(node, key, body) for node in nodes for key, body in node.bodies.items() if body.completes]

    def walk(self, path: Path = ()) -> Iterator[tuple[Path, TypedGraph]]:
        """This graph, then each one inside it that can run, at any depth."""
        yield path, self
        for node, key, body in self.bodies:
            yield from body.walk((*path, (node, key)))

    def with_all_inside(self) -> Iterator[TypedGraph]:
        """Unlike `walk`, with the graphs that never run."""
        yield self
        for node in () if self.is_flat else self.nodes:
            for body in node.bodies.values():
                yield from body.with_all_inside()

    @cached_property
    def network(self) -> nx.MultiDiGraph:
        """Frozen. Operators go by their index in `nodes`, inputs, weights and captures by name; an edge is a tensor."""
        import networkx as nx

        types = {name: self.type_of(name) for name in self.facts}
        network = nx.MultiDiGraph(name=self.source.proto.name, outputs=list(self.outputs))
        network.graph["inputs"] = fed = [name for name in self.inputs if name not in self.constants]
        for kind, names in ("weight", self.constants), ("capture", self.captures), ("input", fed):
            network.add_nodes_from((name, {"kind": kind, "types": {name: types.get(name)}}) for name in names)
        network.add_nodes_from((index, _description(node, types)) for index, node in enumerate(self.nodes))
        for index, node in enumerate(self.nodes):
            for name in node.reads:
                network.add_edge(self.vertex(name), index, name, type=types.get(name))
        return nx.freeze(network)

    @cached_property
    def producers(self) -> Mapping[str, int]:
        """The index of the node that makes each computed tensor."""
        return {name: index for index, node in enumerate(self.nodes) for name in node.outputs if name}

    @cached_property
    def readers(self) -> Mapping[str, int]:
        """How often each tensor is read by a node, or is an output."""
        return Counter([*[name for node in self.nodes for name in node.reads], *self.outputs])

    def vertex(self, tensor: str) -> int | str:
        """Where in `network` a tensor comes from."""
        return self.producers.get(tensor, tensor)


def _description(node: TypedNode, types: Mapping[str, Type]) -> dict[str, object]:
    operation = node.operation
    return {
        "kind": "operator",
        "name": node.name,
        "op_type": operation.op_type,
        "domain": operation.domain,
        "attributes": operation.attributes,
        "inputs": list(node.inputs),
        "types": {name: types[name] for name in node.outputs if name},
        "graphs": ByName(node.bodies, lambda key: node.bodies[key].network) if node.bodies else {},
    }

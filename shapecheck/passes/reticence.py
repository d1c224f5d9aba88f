"""True declarations that a runtime had better not see.

It infers the types of every subgraph as it loads a model. A number that it did not know before can make it refuse a
branch that never runs, and can change the shape that it gives to the outputs of a loop that takes no turn.
"""

from __future__ import annotations

import copy
import enum
from collections.abc import Iterator
from functools import cached_property
from math import prod

import onnx
from onnx import GraphProto, ModelProto, TensorProto

from shapecheck.graph import dtypes
from shapecheck.graph.traversal import all_nodes
from shapecheck.typed.facts import AnyFact, Fact
from shapecheck.typed.graphs import Path, TypedGraph, TypedNode, Verdict
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import read_type, without_shapes

_SMALL = 64  # elements of a constant that may be a shape


class Reticence(enum.Enum):
    """What is held back of the tensors that lead into such a subgraph. Each is tried only if the one before fails."""

    NOTHING = enum.auto()
    NUMBERS = enum.auto()  # they are written as names
    SHAPES = enum.auto()

    def of(self, fact: AnyFact, declared: AnyFact) -> AnyFact:
        """What the model has declared is known to the runtime already."""
        if not isinstance(fact, Fact) or fact.shape is None:
            return without_shapes(fact)
        stated = declared.shape if isinstance(declared, Fact) else None
        if stated is None and self is Reticence.SHAPES:
            return Fact(fact.dtype)
        known = stated if stated and len(stated) == len(fact.shape) else (None,) * len(fact.shape)
        sizes = [str(size) if isinstance(size, int) and size != old else size for size, old in zip(fact.shape, known)]
        return Fact(fact.dtype, tuple(sizes))  # type: ignore[arg-type]


class Secrets:
    def __init__(self, typed: TypedModel) -> None:
        self._typed = typed
        self._delicate = [(path, graph, node) for path, graph in typed.graph.walk() for node in _delicate_nodes(graph)]

    def hidden(self, reticence: Reticence) -> set[tuple[TypedGraph, str]]:
        """Each tensor with the graph that defines it."""
        found: set[tuple[TypedGraph, str]] = set()
        for path, graph, node in self._delicate if reticence is not Reticence.NOTHING else ():
            inside = [inner for body in node.bodies.values() for _, inner in body.walk()]
            found |= {(inner, name) for inner in inside for name in inner.facts}
            found |= set(self._leading_to(path, graph, node))
        return found

    def _leading_to(self, path: Path, graph: TypedGraph, node: TypedNode) -> Iterator[tuple[TypedGraph, str]]:
        import networkx as nx

        earlier = nx.ancestors(graph.network, graph.nodes.index(node))
        yield from ((graph, name) for index in earlier if isinstance(index, int) for name in graph.nodes[index].outputs)
        if path:
            yield from ((graph, name) for name in graph.inputs)
            outer = path[-2][0].bodies[path[-2][1]] if path[1:] else self._typed.graph
            yield from self._leading_to(path[:-1], outer, path[-1][0])

    def are_kept_by(self, model: ModelProto, reticence: Reticence) -> bool:
        """Whether onnx's own inference, which runtimes build on, makes the same of this model as of the original."""
        if not self._delicate or reticence is Reticence.SHAPES:
            return True
        if any([_holds_a_failure(node) for _, _, node in self._delicate]):
            # Runtimes also fold constants, so numbers are not left to it. Even a rank may show the failure.
            original = self._typed.source.file.proto
            if reticence is Reticence.NOTHING or (not _loads(model) and _loads(original)):
                return False
        # Where it finds no rank, a runtime may yet find one from what is written.
        has_ranks = all([getattr(item, "shape", ()) is not None for item in self._original or ()])
        return has_ranks and self._original in (None, _loop_items(model))

    @cached_property
    def _original(self) -> list[AnyFact] | None:
        return _loop_items(self._typed.source.file.proto)


def _delicate_nodes(graph: TypedGraph) -> Iterator[TypedNode]:
    for node in () if graph.is_flat else graph.nodes:
        is_loop = node.operation.qualified_name == "Loop"
        stacked = [graph.facts.get(name) for name in node.outputs[len(node.inputs) - 2 :]] if is_loop else []
        counts = [fact.shape[0] if isinstance(fact, Fact) and fact.shape else None for fact in stacked]
        may_be_empty = any([count is None or not graph.known().decide(count >= 1) for count in counts])
        if may_be_empty or _holds_a_failure(node):
            yield node


def _holds_a_failure(node: TypedNode) -> bool:
    closed = [body for body in node.bodies.values() if not body.completes]
    while closed:
        nodes = closed.pop().nodes
        if any([inner.verdict is Verdict.FAILED for inner in nodes]):
            return True
        closed += [body for inner in nodes for body in inner.bodies.values()]
    return False


def _loads(model: ModelProto) -> bool:
    """Whether onnx's inference takes it, if like a runtime it knows the outer integers inside each subgraph."""

    def pass_inwards(graph: GraphProto, outer: dict[str, TensorProto]) -> None:
        read = {name for node in graph.node for name in node.input}
        own = {tensor.name: tensor for tensor in graph.initializer}
        constants = [node for node in graph.node if node.op_type == "Constant"]
        own |= {name: value.t for node in constants for name, value in zip(node.output, node.attribute)}
        for name in read & outer.keys():
            graph.initializer.append(outer[name])
            graph.initializer[-1].name = name
        known = outer | {name: x for name, x in own.items() if x.data_type == dtypes.INT64 and prod(x.dims) <= _SMALL}
        for body in [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]:
            pass_inwards(body, known)

    model = copy.deepcopy(model)
    pass_inwards(model.graph, {})
    return _loop_items(model) is not None


def _loop_items(model: ModelProto) -> list[AnyFact] | None:
    """The ranks and numbers that onnx infers for what each Loop lists; None if it refuses the model."""
    try:
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        return None
    loops = [node for node in all_nodes(inferred.graph.node) if node.op_type == "Loop"]
    bodies = [(node, attribute.g) for node in loops for attribute in node.attribute if attribute.name == "body"]
    return [read_type(value.type) for node, body in bodies for value in body.output[len(node.input) - 1 :]]

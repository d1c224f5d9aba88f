"""Execution order, and the faults of a graph's wiring."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs
from onnx import SparseTensorProto, defs

from shapecheck.errors import UnreadableModel
from shapecheck.graph import dtypes
from shapecheck.graph.format_rules import RUNS_ANYWAY, repeated
from shapecheck.graph.operations import Operation, text

if TYPE_CHECKING:
    from shapecheck.graph.graphs import Graph


MALFORMED = "malformed-model"

_MAX_SUGGESTIONS, _MAX_COMPARED, _MAX_SPELLING = 8, 200, 80  # comparing names is slow


@attrs.frozen
class Fault:
    code: str
    message: str
    step: int | None


def _require_text(names: Iterable[str]) -> None:
    """protobuf hands over a string that is not UTF-8 as bytes."""
    try:
        "".join(names)
    except TypeError:
        raise UnreadableModel("the file is damaged: a tensor's name is not UTF-8") from None


def is_plain(graph: Graph) -> bool:
    """Whether every tensor is defined once, before its use, in this graph: the common case."""
    defined = {"", *graph.inputs, *graph.initializers}
    count = len(defined)
    has_all, define = defined.issuperset, defined.update
    for _, inputs, outputs in graph.steps:
        if not has_all(inputs):
            return False
        define(outputs)
        count += len(outputs)
    _require_text(defined)
    distinct = count == len(defined) and len(set(graph.inputs)) == len(graph.inputs)
    return distinct and defined.issuperset(graph.outputs)


def untangle(graph: Graph, initializers: list[str], *, nested: bool) -> None:
    """Sort the steps, and fill in the graph's captures and faults."""
    sources = {"", *graph.inputs, *initializers}
    producers = {name: i for i, (_, _, outputs) in reversed(list(enumerate(graph.steps))) for name in outputs}
    used = [(name, i) for i, (_, inputs, _) in enumerate(graph.steps) for name in inputs if name not in sources]
    _require_text([*sources, *producers, *graph.outputs, *dict(used)])
    edges = [(producers[name], index) for name, index in used if name in producers]
    if any(producer >= consumer for producer, consumer in edges):
        _sort(graph, edges)

    for kind, names in ("input", graph.inputs), ("initializer", initializers):
        for name in repeated(names):
            graph.faults.append(Fault("duplicate-tensor", f"the {kind} {name!r} is listed twice", None))
    defined = set(sources)
    missing: dict[str, int | None] = {}
    for index, (operation, inputs, outputs) in enumerate(graph.steps):
        if "" in outputs and (formal := _unnamed_output(operation, outputs)):
            graph.faults.append(Fault("bad-arity", f"{operation.op_type} needs a name for its output {formal}", index))
        for name in inputs:
            if name not in sources and name not in producers:
                missing.setdefault(name, index)
        for name in filter(None, outputs):
            if name in defined:
                graph.faults.append(Fault("duplicate-tensor", f"the tensor {name!r} is defined twice", index))
            defined.add(name)
    missing |= {name: missing.get(name) for name in graph.outputs if name not in defined}
    graph.captures = list(missing)
    if missing and not nested:
        read = {"", *graph.outputs, *[name for _, inputs, _ in graph.steps for name in inputs]}
        unused = [name for name in dict.fromkeys([*graph.inputs, *initializers, *producers]) if name not in read]
        dangling = [name for name in unused if name in producers]
        for count, (name, step) in enumerate(missing.items()):
            hint = _suggestion(graph, name, unused[:_MAX_COMPARED]) if count < _MAX_SUGGESTIONS else ""
            if not hint and step is None and len(missing) == len(dangling) == 1:
                hint = f"; did you mean {dangling[0]!r}, the one result that nothing reads?"
            graph.faults.append(Fault("undefined-tensor", f"nothing defines {name!r}{hint}", step))
    for name in [name for name in graph.outputs if name not in defined] if nested else ():
        message = f"the subgraph returns {name!r}, which it does not define; an outer tensor has to pass an Identity"
        graph.faults.append(Fault(MALFORMED, message, None))


def _suggestion(graph: Graph, name: str, unused: list[str]) -> str:
    """A tensor that was renamed in one place only is now read by nothing."""
    from difflib import get_close_matches

    by_spelling = {other.lower()[-_MAX_SPELLING:]: other for other in reversed(unused)}
    for close in map(by_spelling.get, get_close_matches(name.lower()[-_MAX_SPELLING:], by_spelling, 1)):
        kind = "weight" if close in graph.initializers else "input" if close in graph.inputs else "tensor"
        return f"; did you mean the unused {kind} {close!r}?"
    return ""


def _unnamed_output(operation: Operation, outputs: list[str]) -> str | None:
    """The first output that is left out although it is not optional."""
    try:
        formals = defs.get_schema(operation.op_type, operation.version or 0, operation.domain).outputs
    except (defs.SchemaError, TypeError):
        return None
    single = defs.OpSchema.FormalParameterOption.Single
    return next((formal.name for formal, name in zip(formals, outputs) if not name and formal.option == single), None)


def check_names(graph: Graph, name_hashes: set[int], *, nested: bool) -> None:
    """Of the graph, its initializers and its nodes. A node need not have one."""
    if not graph.proto.name:
        message = "a subgraph has no name" if nested else f"the graph has no name{RUNS_ANYWAY}"
        graph.faults.append(Fault(MALFORMED, message, None))
    if "" in graph.initializers:
        graph.faults.append(Fault(MALFORMED, f"an initializer has no name{RUNS_ANYWAY}", None))
    if len(name_hashes) == len(graph.steps) or name_hashes == {hash("")}:
        return
    node_names = [node.name for node in graph.proto.node]
    # Runtimes make initializers of Constant nodes, whose names optimum repeats when it merges decoders.
    in_order = [node_names[position] for position in graph.order] if graph.order else node_names
    names = [name if step[0].op_type != "Constant" else "" for name, step in zip(in_order, graph.steps)]
    if clashes := list(filter(None, repeated(names))):
        message = f"two nodes are named {text(clashes[0])!r}"
        message += f", and {len(clashes) - 1} more of the nodes' names repeat" * (len(clashes) > 1)
        graph.faults.append(Fault(MALFORMED, message, names.index(clashes[0], names.index(clashes[0]) + 1)))


def check_defaults(graph: Graph) -> None:
    """An initializer that is also an input has to be of the input's type."""
    for value in graph.proto.input if not graph.initializers.keys().isdisjoint(graph.inputs) else ():
        default, kind = graph.initializers.get(value.name), value.type.WhichOneof("value")
        if default is None or kind is None:
            continue
        dtype = (default.values if isinstance(default, SparseTensorProto) else default).data_type
        declared = value.type.sparse_tensor_type if kind == "sparse_tensor_type" else value.type.tensor_type
        sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in declared.shape.dim]
        fits = len(sizes) == len(default.dims) and all([a < 0 or a == b for a, b in zip(sizes, default.dims)])
        if declared.elem_type != dtype or (declared.HasField("shape") and not fits):
            stated = f"{dtypes.name(declared.elem_type)}[{', '.join(['?' if n < 0 else str(n) for n in sizes])}]"
            stated = stated if kind.endswith("tensor_type") else f"a {kind.removesuffix('_type')}"
            message = f"the input {value.name!r} is {stated}, but its default is {dtypes.name(dtype)}{default.dims[:]}"
            graph.faults.append(Fault(MALFORMED, message, None))


def check_shadowing(graph: Graph, outer: list[set[str]]) -> None:
    """No node of a subgraph may define a name that the graphs around it have defined by then."""
    for name in [name for names in outer for name in filter(names.__contains__, graph.producers)]:
        message = f"the tensor {name!r} is defined here and in an enclosing graph"
        graph.faults.append(Fault("duplicate-tensor", message, graph.producers[name]))
    if not graph.has_subgraphs:
        return
    defined = {*graph.inputs, *graph.initializers}
    for operation, _, outputs in graph.steps:
        for inner in operation.graphs:
            check_shadowing(inner, [*outer, defined])
        defined.update(outputs)


def _sort(graph: Graph, edges: list[tuple[int, int]]) -> None:
    import networkx as nx

    dependencies = nx.DiGraph(edges)
    dependencies.add_nodes_from(range(len(graph.steps)))
    groups = nx.condensation(dependencies)
    members = {group: sorted(data["members"]) for group, data in groups.nodes.items()}
    graph.order = []
    for group in nx.lexicographical_topological_sort(groups, key=lambda group: members[group][0]):
        first = members[group][0]
        if len(members[group]) > 1 or dependencies.has_edge(first, first):
            cycle = [i for i, _ in nx.find_cycle(dependencies.subgraph(members[group]), first)]
            names = [repr(graph.steps[i][2][0]) for i in cycle[:8]] + ["..."] * (len(cycle) > 8)
            message = f"these tensors depend on each other: {' -> '.join([*names, names[0]])}"
            graph.faults.append(Fault("cycle", message, len(graph.order)))
        graph.order += members[group]
    graph.steps = [graph.steps[position] for position in graph.order]

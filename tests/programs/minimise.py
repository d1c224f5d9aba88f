"""Cuts a model down to what it takes to show a fault."""

import copy

import onnx
from formulas import dims_of

import shapecheck


def _graphs(model):
    pending = [model.graph, *model.functions]
    while pending:
        yield (graph := pending.pop(0))
        pending += [a.g for node in graph.node for a in node.attribute if a.type == onnx.AttributeProto.GRAPH]


def _outputs(graph):
    return [getattr(output, "name", output) for output in graph.output]


def _reads(model):
    return {
        name
        for graph in _graphs(model)
        for names in (_outputs(graph), *[n.input for n in graph.node])
        for name in names
    }


def _tidy(model):
    """Without the constants, inputs and functions that nothing uses."""
    reads, called = _reads(model), {node.op_type for graph in _graphs(model) for node in graph.node}
    for listed, used in (model.graph.initializer, reads), (model.graph.input, reads), (model.functions, called):
        for item in [item for item in listed if item.name not in used]:
            listed.remove(item)
    return model


def _replacements(model, graph, node, types):
    """Lists of nodes that may take a node's place."""
    if graph is model.graph or _reads(model).isdisjoint(node.output):
        yield []
    if node.op_type == "If":
        for branch in [attribute.g for attribute in node.attribute]:
            yield [*branch.node, *[_copy(inner, outer) for inner, outer in zip(_outputs(branch), node.output)]]
    if len(node.output) == 1 and node.op_type not in ("Identity", "Constant"):
        for name in dict.fromkeys(filter(None, node.input)):
            if _form(types.get(name)) == _form(types.get(node.output[0])):
                yield [_copy(name, node.output[0])]


def _form(found):
    return found and (found.kind, found.dtype, len(dims_of(str(found)) or ()))


def _copy(source, target):
    return onnx.helper.make_node("Identity", [source], [target], "copy")


def _with(model, which, position, nodes):
    """The model with these nodes in place of one; None if something lacks a tensor then."""
    model = copy.deepcopy(model)
    graph = list(_graphs(model))[which]
    made, kept = set(graph.node[position].output), [*graph.node[:position], *nodes, *graph.node[position + 1 :]]
    del graph.node[:]
    graph.node.extend(kept)
    if not nodes and which == 0 and kept:
        outputs = [name for name in _outputs(graph) if name not in made] or kept[-1].output[-1:]
        del graph.output[:]
        graph.output.extend([onnx.ValueInfoProto(name=name) for name in outputs])
    return _tidy(model) if nodes or made.isdisjoint(_reads(model)) else None


def _without_copies(model):
    model = copy.deepcopy(model)
    for graph in _graphs(model):
        for node in [n for n in graph.node if n.op_type == "Identity" and n.output[0] not in _outputs(graph)]:
            for reader in [reader for inner in _graphs(model) for reader in inner.node]:
                reader.input[:] = [node.input[0] if name == node.output[0] else name for name in reader.input]
            graph.node.remove(node)
    return model


def minimised(model, shows_fault):
    while (smaller := _one_pass(model, shows_fault)) is not model:
        model = smaller
    return model


def _one_pass(model, shows_fault):
    which, types = 0, shapecheck.check(model).types
    while which < len(list(_graphs(model))):
        for position in reversed(range(len(list(_graphs(model))[which].node))):
            graph = list(_graphs(model))[which]
            candidates = (
                _with(model, which, position, x) for x in _replacements(model, graph, graph.node[position], types)
            )
            model = next((smaller for smaller in candidates if smaller and shows_fault(smaller)), model)
            if which >= len(list(_graphs(model))):
                break
        which += 1
    plain = _without_copies(model)
    return plain if plain != model and shows_fault(plain) else model

"""Doing once, before a Split, what the queries, keys and values of an attention each have done to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import prod
from typing import TypeAlias

import numpy as np

from shapecheck.passes.editor import Editor, Outcome, rewrite
from shapecheck.passes.for_onnx.reshapes import Shape, constant_target, inferred_axis
from shapecheck.passes.for_onnx.slices import add_split
from shapecheck.passes.opsets import takes_new_nodes
from shapecheck.passes.patterns import has_operator
from shapecheck.passes.replaceable_weights import is_replaceable
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

_MAX_JOINED = 1 << 21  # elements; larger weights are streamed instead
_MAX_DISTANCE = 48  # in nodes; what is needed much later is not computed early, to be held until then

# By tensor of the old graph: the nodes that read it.
_Readers: TypeAlias = Mapping[str, Sequence[TypedNode]]
# Adds nodes, and gives the old tensors that their results stand for.
_Lookahead: TypeAlias = Callable[[Editor, TypedNode, _Readers], Mapping[str, str]]


def join_products(typed: TypedModel) -> TypedModel:
    """Products of one tensor with several matrices become one, and a Split."""
    return _rewrite_ahead(typed, "MatMul", _joined)


def split_late(typed: TypedModel) -> TypedModel:
    """A Reshape into heads and a Transpose, of each part of a Split, move before it."""
    return _rewrite_ahead(typed, "Split", _hoisted)


def _rewrite_ahead(typed: TypedModel, op: str, lookahead: _Lookahead) -> TypedModel:
    made: dict[Editor, dict[str, str]] = defaultdict(dict)

    @cache
    def readers(edit: Editor) -> _Readers:
        found = defaultdict(list)
        for node in edit.old.nodes:
            for name in node.inputs:
                found[name].append(node)
        return found

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        if node.op == op:
            made[edit].update(lookahead(edit, node, readers(edit)))
        result = made[edit].get(edit.old_node.outputs[0]) if node.outputs else None
        return None if result is None else [result]

    return rewrite(typed, rule) if has_operator(typed, op) and takes_new_nodes(typed.source) else typed


def _followers(edit: Editor, readers: _Readers, names: Sequence[str], op: str) -> list[TypedNode]:
    """The one reader of each of these old tensors, if all are of this operator."""
    found = [readers[name][0] for name in names if edit.old.readers.get(name) == 1 and readers.get(name)]
    return found if len(found) == len(names) and all([x.op == op and not x.must_run for x in found]) else []


def _joined(edit: Editor, node: TypedNode, readers: _Readers) -> Mapping[str, str]:
    old, place, shape = edit.old_node, edit.old.producers, edit.shape(node.outputs[0])
    group = [
        other
        for other in readers[old.inputs[0]]
        if other.op == "MatMul" and not other.must_run and _is_weight(edit, other.inputs[1], rank=2)
        if other.inputs[0] == old.inputs[0]
        if abs(place[other.outputs[0]] - place[old.outputs[0]]) <= _MAX_DISTANCE
    ]
    if len(group) < 2 or group[0] is not old or not shape:
        return {}
    weights, results = [edit.new_name(x.inputs[1]) for x in group], [x.outputs[0] for x in group]
    lengths = [size for name in weights for size in (edit.shape(name) or ())[1:] if isinstance(size, int) and size]
    if len(lengths) < len(group) or sum([prod(edit.dims(name) or ()) for name in weights]) > _MAX_JOINED:
        return {}
    adds = _followers(edit, readers, results, "Add")
    biases = [add.inputs[add.inputs[0] == name] for add, name in zip(adds, results)]
    rows = [edit.constant(edit.new_name(name)) for name in biases if _is_weight(edit, name, rank=1)]
    has_biases = [row.shape for row in rows if row is not None] == [(length,) for length in lengths]
    if len(group) == 2 and not has_biases:
        return {}
    fact = Fact(edit.dtype(node.outputs[0]), (*shape[:-1], sum(lengths)))
    joined = np.concatenate([matrix for matrix in map(edit.constant, weights) if matrix is not None], axis=1)
    whole = edit.add(node.operation, [node.inputs[0], edit.add_constant(joined, weights[0])], fact)
    if has_biases:
        bias = edit.add_constant(np.concatenate([row for row in rows if row is not None]), biases[0])
        whole, results = edit.add(adds[0].operation, [whole, bias], fact), [add.outputs[0] for add in adds]
    return dict(zip(results, add_split(edit, whole, len(shape) - 1, lengths)))


def _is_weight(edit: Editor, old: str, rank: int) -> bool:
    return is_replaceable(edit, name := edit.new_name(old)) and edit.rank(name) == rank


def _heads_of(shapes: Sequence[Shape], leading: Shape) -> tuple[list[int], int] | None:
    """Each one's number of heads and their common width, if all are `[*leading, heads, width]` with numbers there."""
    sizes = [size for shape in shapes for size in shape[-2:] if isinstance(size, int) and size]
    heads, widths = sizes[::2], set(sizes[1::2])
    if len(sizes) != 2 * len(shapes) or len(widths) != 1 or any([shape[:-2] != leading for shape in shapes]):
        return None
    return heads, widths.pop()


def _hoisted(edit: Editor, split: TypedNode, readers: _Readers) -> Mapping[str, str]:
    x, dims = split.inputs[0], edit.dims(split.inputs[0])
    reshapes = _followers(edit, readers, edit.old_node.outputs, "Reshape")
    if not reshapes or not dims or split.attributes.get("axis", 0) % len(dims) != len(dims) - 1:
        return {}
    shapes = [getattr(edit.old.facts[node.outputs[0]], "shape", None) or () for node in reshapes]
    if not (found := _heads_of(shapes, dims[:-1])):
        return {}
    (heads, width), axis = found, len(dims) - 1
    if [edit.shape(name) for name in split.outputs] != [(*dims[:-1], count * width) for count in heads]:
        return {}
    shape = (*dims[:-1], sum(heads), width)
    if (target := constant_target(edit, dims, shape, [inferred_axis(edit, reshapes[0])])) is None:
        return {}
    x = edit.add(edit.standard("Reshape"), [x, edit.add_integers(target, "shape")], Fact(edit.dtype(x), shape))
    results = [node.outputs[0] for node in reshapes]
    transposes = _followers(edit, readers, results, "Transpose")
    perms = {node.attributes.get("perm") for node in transposes}
    if len(perms) == 1 and (perm := perms.pop()):
        x = edit.add(transposes[0].operation, [x], Fact(edit.dtype(x), tuple([shape[i] for i in perm])))
        results, axis = [node.outputs[0] for node in transposes], perm.index(axis)
    return dict(zip(results, add_split(edit, x, axis, heads)))

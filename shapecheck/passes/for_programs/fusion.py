"""Runs of nodes that one kernel does faster, or more accurately.

A fusion looks at a node and may give another way to compute its result. The nodes that it bypasses stay for as long as
something else reads them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.passes import spellings
from shapecheck.passes.dispatch import attributes_of, for_programs, inputs_of, is_own, outputs_of
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.passes.for_programs.epilogues import is_bias
from shapecheck.passes.for_programs.size_formulas import reshaped
from shapecheck.passes.patterns import Either, Op, matches, unscaled
from shapecheck.passes.shortcuts import transposed_once
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

Fusion: TypeAlias = Callable[[Editor, TypedNode], Iterator[TypedNode]]

_DENSE = for_programs("dense")
_MUL = for_programs("Mul")


def fuse(typed: TypedModel) -> TypedModel:
    return rewrite(typed, _first_fusion)


def _first_fusion(edit: Editor, node: TypedNode) -> Outcome:
    if node.op == "com.microsoft.SkipSimplifiedLayerNormalization":
        return _sum_and_norm(edit, node)
    for fusion in _FUSIONS.get(node.op, ()):
        if fused := next(fusion(edit, node), None):
            return fused
    return None


def _sum_and_norm(edit: Editor, node: TypedNode) -> Outcome:
    """Its kernel would compute the statistics too, which come before the sum among its outputs."""
    if len(inputs_of(node)) != 3 or any(node.outputs[1:3]) or node.attributes.keys() - {"epsilon"}:
        return None
    (x, skip, scale), fact = inputs_of(node), edit.fact(node.outputs[0])
    total = edit.add(for_programs("Add"), [x, skip], fact)
    norm = for_programs("RMSNormalization", epsilon=node.attributes.get("epsilon", 1e-12))
    return [edit.add(norm, [total, scale], fact), "", "", total]


def _scale_or_shift(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    """The weights that follow a normalization over the last axis."""
    arity = {"Mul": 1, "Add": 2}[node.op]
    for kind in ("LayerNormalization", "RMSNormalization")[: 3 - arity]:
        for found in matches(edit, Op(node.op, Op(kind, name="normal"), "weight"), node.outputs[0]):
            norm, shape, weight = edit.producer(found["normal"]), edit.shape(found["normal"]), found["weight"]
            assert norm
            over_last = norm.attributes.get("axis", -1) == -1 and len(outputs_of(norm)) == 1
            if len(inputs_of(norm)) == arity and over_last and shape and edit.dims(weight) == shape[-1:]:
                yield replaced(node, for_programs(kind, **norm.attributes), [*inputs_of(norm), weight])


_WEIGHTS = Op("Softmax", Either(Op("Add", "scores", "bias"), "scores"), name="weights")
_GUARDED_WEIGHTS = Op("Where", Op("IsNaN", "weights"), 0, _WEIGHTS, name="guarded")
_ATTENTION = Op("MatMul", Either(_WEIGHTS, _GUARDED_WEIGHTS), "value")
_REPEATED_HEADS = Op("Reshape", Op("Expand", Op("Reshape", "shared", name="single"), name="repeated"))


def _attention(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for found in matches(edit, _ATTENTION, node.outputs[0]):
        weights, value = found["weights"], found["value"]
        softmax = edit.producer(weights)
        assert softmax
        if softmax.attributes.get("axis", -1 if (softmax.operation.version or 1) >= 13 else 1) not in (-1, 3):
            continue
        product, scale = unscaled(edit, found["scores"])
        for operands in matches(edit, Op("MatMul", "query", "key"), product):
            (query, query_scale), (key, key_scale) = unscaled(edit, operands["query"]), unscaled(edit, operands["key"])
            if all(edit.rank(x) == 4 for x in (query, key, value, weights, found.get("guarded", weights))):
                key, key_scale_inside = unscaled(edit, _transposed(edit, key, (0, 1, 3, 2)))
                scale *= query_scale * key_scale * key_scale_inside
                shared, groups = _shared_heads(edit, query, key, value)
                zeroed = "nan" if "guarded" in found else "none"
                attend = for_programs("attend", scale=scale, zeroed=zeroed, groups=groups)
                yield replaced(node, attend, [query, *shared, found.get("bias", "")])


def _transposed(edit: Editor, x: str, perm: tuple[int, ...]) -> str:
    if (constant := edit.constant(x)) is not None:
        return edit.add_constant(constant.transpose(perm), x)
    shape = edit.shape(x)
    fact = Fact(edit.dtype(x), shape and tuple([shape[axis] for axis in perm]))
    source, rest = transposed_once(edit, x, perm)
    return source if rest is None else edit.add(for_programs("Transpose", perm=rest), [source], fact)


def _shared_heads(edit: Editor, query: str, *tensors: str) -> tuple[list[str], int]:
    """Keys and values as they were before their heads were repeated, and how many times that was."""
    originals, counts, query_shape = [], set(), edit.shape(query)
    for tensor in tensors:
        for found in matches(edit, _REPEATED_HEADS, tensor):
            dims, repeated = edit.dims(found["shared"]), edit.dims(found["repeated"])
            if dims and repeated and len(dims) == 4 and len(repeated) == 5 and isinstance(count := repeated[2], int):
                batch, heads, *rest = dims
                seen = (edit.dims(found["single"]), repeated, edit.dims(tensor), query_shape and query_shape[1])
                wanted = ((batch, heads, 1, *rest), (batch, heads, count, *rest), (batch, heads * count, *rest))
                if seen == (*wanted, heads * count):
                    originals.append(found["shared"])
                    counts.add(count)
    return (originals, counts.pop()) if len(originals) == 2 and len(counts) == 1 else (list(tensors), 1)


def _dense(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    (x, weight, bias), attributes = [*node.inputs, ""][:3], node.attributes
    if edit.rank(weight) != 2 or edit.dtype(weight) not in dtypes.FLOATS or attributes.get("transA"):
        return
    if attributes.get("transB"):
        weight = _transposed(edit, weight, (1, 0))
    if attributes.get("alpha", 1) == attributes.get("beta", 1) == 1 and (not bias or is_bias(edit, bias, weight)):
        yield replaced(node, _DENSE, [x, weight, bias])


def _unflattened(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    """Gemm takes only matrices, so exporters reshape around it. That would keep it from what follows."""
    product, dims = edit.producers.get(node.inputs[0]), edit.dims(node.outputs[0])
    if product and is_own(product, "dense") and is_own(node, "Reshape") and edit.is_read_once(node.inputs[0]):
        x, *weights = product.inputs
        depth, width = edit.shape(weights[0]) or (None, None)
        if dims and type(depth) is int and type(width) is int and width and dims[-1] == width:
            yield replaced(node, _DENSE, [reshaped(edit, x, (*dims[:-1], depth)), *weights])


def _small_power(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    """A general power takes ten times as long as these products."""
    x, result = node.inputs[0], node.outputs[0]
    for exponent in (2, 3) if edit.dtype(x) in (dtypes.FLOAT, dtypes.DOUBLE) else ():
        for _ in matches(edit, Op("Pow", "x", exponent), result):
            other = x if exponent == 2 else edit.add(_MUL, [x, x], Fact(edit.dtype(x), edit.shape(x)))
            yield replaced(node, _MUL, [x, other])


def _filled(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    """A view of one element takes no memory, and is on the weights' device."""
    value = np.asarray(attributes_of(edit, node).get("value", np.float32(0)))
    yield replaced(node, for_programs("Expand"), [edit.add_constant(value.reshape(()), "value"), node.inputs[0]])


def _stated_filler(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    """torch pads with a number, and torch.compile cannot take one out of a tensor."""
    x, pads, value, axes = [*node.inputs, "", "", ""][:4]
    filler = edit.constant(value, most=1)
    if filler is not None and filler.size == 1 and filler.dtype.kind in "fi":
        if not any(filler.tobytes()):
            yield replaced(node, node.operation, [x, pads, "", axes])
        elif not axes:
            yield replaced(node, for_programs("Pad", **node.attributes, value=filler.item()), [x, pads])


_FUSIONS: dict[str, list[Fusion]] = {
    "Add": [_scale_or_shift],
    "ConstantOfShape": [_filled],
    "Div": [spellings.normalization, spellings.softmax, spellings.hard_swish],
    "Gemm": [_dense],
    "MatMul": [_attention, _dense],
    "Mul": [spellings.gelu, spellings.swish, spellings.hard_swish, spellings.normalization, _scale_or_shift],
    "Pad": [_stated_filler],
    "Pow": [_small_power],
    "Reshape": [_unflattened],
    "Sub": [spellings.softmax],
}

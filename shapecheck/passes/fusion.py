"""For programs: runs of nodes that one kernel does faster, or more accurately.

A fusion looks at a node and may give another way to compute its result. The nodes that it bypasses stay for as long as
something else reads them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.kernels.microsoft.quantized import nbits_weight
from shapecheck.passes.dispatch import for_programs, inputs_of, kernel_of, outputs_of, refusal
from shapecheck.passes.editor import Editor, Outcome, replaced, rewrite
from shapecheck.passes.epilogues import is_bias
from shapecheck.passes.patterns import Either, Op, Pattern, matches, reduced_axes, scalar, unscaled
from shapecheck.passes.shortcuts import transposed_once
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel

Fusion: TypeAlias = Callable[[Editor, TypedNode], Iterator[TypedNode]]

_DENSE = for_programs("dense")


def fuse(typed: TypedModel) -> TypedModel:
    return rewrite(typed, _first_fusion)


def _first_fusion(edit: Editor, node: TypedNode) -> Outcome:
    for fusion in _FUSIONS.get(node.op, ()):
        if fused := next(fusion(edit, node), None):
            return fused
    return None


def _half_of_x_times(gate: Pattern) -> Pattern:
    return Either(
        Op("Mul", Op("Mul", "x", gate), 0.5), Op("Mul", Op("Mul", "x", 0.5), gate), Op("Mul", "x", Op("Mul", gate, 0.5))
    )


def _square(x: Pattern) -> Pattern:
    return Either(Op("Pow", x, 2), Op("Mul", x, x))


_X_CUBED = Either(Op("Pow", "x", 3), Op("Mul", "x", _square("x")))
_CUBIC = Op("Mul", Op("Add", "x", Op("Mul", _X_CUBED, 0.044715)), math.sqrt(2 / math.pi))
_GELUS = {
    "none": _half_of_x_times(Op("Add", Op("Erf", Either(Op("Div", "x", 2**0.5), Op("Mul", "x", 0.5**0.5))), 1)),
    "tanh": _half_of_x_times(Op("Add", Op("Tanh", _CUBIC), 1)),
}


def _gelu(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for approximate, pattern in _GELUS.items():
        for found in matches(edit, pattern, node.outputs[0]):
            yield replaced(node, for_programs("Gelu", approximate=approximate), [found["x"]])


def _swish(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for found in matches(edit, Op("Mul", "x", Op("Sigmoid", "x")), node.outputs[0]):
        yield replaced(node, for_programs("Swish"), [found["x"]])


_ROOT = Op("Sqrt", Op("Add", Op("ReduceMean", _square("x"), name="power"), "epsilon"))
_UNIT_POWER = Either(Op("Div", "x", _ROOT), Op("Mul", "x", Either(Op("Reciprocal", _ROOT), Op("Div", 1, _ROOT))))
_CENTERED = Op("Sub", "x", Op("ReduceMean", "x", name="mean"))


def _normalization(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for found in matches(edit, _UNIT_POWER, node.outputs[0]):
        axes, epsilon = reduced_axes(edit, found["power"]), scalar(edit, found["epsilon"])
        if axes and axes == tuple(range(-len(axes), 0)) and epsilon is not None:
            attributes = {"axis": axes[0], "epsilon": epsilon}
            for centered in matches(edit, _CENTERED, found["x"]):
                if reduced_axes(edit, centered["mean"]) == axes:
                    yield replaced(node, for_programs("LayerNormalization", **attributes), [centered["x"]])
            yield replaced(node, for_programs("RMSNormalization", **attributes), [found["x"]])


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


_SHIFTED = Op("Sub", "x", Op("ReduceMax", "x", name="peak"), name="shifted")
_TOTAL = Op("ReduceSum", Op("Exp", "shifted"), name="total")
_SOFTMAXES = {"Softmax": Op("Div", Op("Exp", _SHIFTED), _TOTAL), "LogSoftmax": Op("Sub", _SHIFTED, Op("Log", _TOTAL))}


def _softmax(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    for op, pattern in _SOFTMAXES.items():
        for found in matches(edit, pattern, node.outputs[0]):
            axes = reduced_axes(edit, found["peak"])
            if axes and len(axes) == 1 and axes == reduced_axes(edit, found["total"]):
                yield replaced(node, for_programs(op, axis=axes[0]), [found["x"]])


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


def _expanded_weight(edit: Editor, node: TypedNode) -> Iterator[TypedNode]:
    """Neither library multiplies by packed weights, so they are expanded once and not in each run."""
    (x, *stored, bias), sizes, kernel = [*node.inputs, "", "", ""][:6], node.attributes, kernel_of(node)
    if not kernel or refusal(edit, node, kernel) or not all([not name or edit.is_constant(name) for name in stored]):
        return
    packed, scales, zeros, groups = map(edit.constant, stored)
    block = sizes["block_size"]
    weight = nbits_weight(packed, scales, zeros, groups, sizes["K"], sizes["N"], sizes.get("bits", 4), block)
    if level := sizes.get("accuracy_level"):
        rounded = for_programs("rounded", accuracy_level=level, block_size=block)
        x = edit.add(rounded, [x], Fact(edit.dtype(x), edit.shape(x)))
    yield replaced(node, _DENSE, [x, edit.add_constant(np.ascontiguousarray(weight), "expanded"), bias])


_FUSIONS: dict[str, list[Fusion]] = {
    "Add": [_scale_or_shift],
    "Div": [_normalization, _softmax],
    "Gemm": [_dense],
    "MatMul": [_attention, _dense],
    "Mul": [_gelu, _swish, _normalization, _scale_or_shift],
    "Sub": [_softmax],
    "com.microsoft.MatMulNBits": [_expanded_weight],
}

"""Runs of steps that one kernel does faster, or more accurately.

A rule looks at the value that a step gives and may return another way to compute it. The steps that it bypasses stay
for as long as something else reads them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shapecheck.backends.epilogues import fuse_epilogues, is_bias
from shapecheck.backends.ir import Block, Step, Value, derive, tidy
from shapecheck.backends.patterns import Either, Op, Pattern, matches, reduced_axes, scalar, unscaled
from shapecheck.backends.simplify import simplified
from shapecheck.kernels import attention, linear
from shapecheck.kernels.arrays import is_float
from shapecheck.kernels.microsoft.quantized import nbits_operand, nbits_weight
from shapecheck.kernels.registry import Kernel

Rule = Callable[[Value], Iterator[Value]]

_ATTEND = Kernel(attention.attend)
_DENSE = Kernel(linear.dense)
_NBITS_OPERAND = Kernel(nbits_operand)


def fuse(block: Block) -> None:
    for step in block.walk():
        for rule in _RULES.get(step.op, ()):
            if better := next(rule(step.outputs[0]), None):
                step.become(better)
                break
    tidy(block)
    fuse_epilogues(block)
    tidy(block)


def _call(op: str, kernel: Kernel, inputs: list[Value | None], **attributes: Any) -> Value:
    return Value(producer=Step(op, kernel, inputs, [], attributes))


def _is_real(value: Value) -> bool:
    return value.dtype is not None and is_float(np.empty((), value.dtype))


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


def _gelu(y: Value) -> Iterator[Value]:
    for approximate, pattern in _GELUS.items():
        for found in matches(pattern, y, {}):
            yield derive("Gelu", [found["x"]], approximate=approximate)


def _swish(y: Value) -> Iterator[Value]:
    for found in matches(Op("Mul", "x", Op("Sigmoid", "x")), y, {}):
        yield derive("Swish", [found["x"]])


_ROOT = Op("Sqrt", Op("Add", Op("ReduceMean", _square("x"), name="power"), "epsilon"))
_UNIT_POWER = Either(Op("Div", "x", _ROOT), Op("Mul", "x", Either(Op("Reciprocal", _ROOT), Op("Div", 1, _ROOT))))
_CENTERED = Op("Sub", "x", Op("ReduceMean", "x", name="mean"))


def _normalization(y: Value) -> Iterator[Value]:
    for found in matches(_UNIT_POWER, y, {}):
        axes, epsilon = reduced_axes(found["power"]), scalar(found["epsilon"])
        if axes and axes == tuple(range(-len(axes), 0)) and epsilon is not None:
            for centered in matches(_CENTERED, found["x"], {}):
                if reduced_axes(centered["mean"]) == axes:
                    yield derive("LayerNormalization", [centered["x"]], axis=axes[0], epsilon=epsilon)
            yield derive("RMSNormalization", [found["x"]], axis=axes[0], epsilon=epsilon)


def _scale_or_shift(y: Value) -> Iterator[Value]:
    """The weights that follow a normalization over the last axis."""
    assert y.producer
    op, arity = y.producer.op, {"Mul": 1, "Add": 2}[y.producer.op]
    for kind in ("LayerNormalization", "RMSNormalization")[: 3 - arity]:
        for found in matches(Op(op, Op(kind, name="normal"), "weight"), y, {}):
            normal, weight = found["normal"], found["weight"]
            step = normal.producer
            assert step
            over_last = step.attributes.get("axis", -1) == -1 and len(step.outputs) == 1
            if len(step.inputs) == arity and over_last and normal.shape and weight.dims == normal.shape[-1:]:
                yield derive(kind, [*step.inputs, weight], **step.attributes)


_SHIFTED = Op("Sub", "x", Op("ReduceMax", "x", name="peak"), name="shifted")
_TOTAL = Op("ReduceSum", Op("Exp", "shifted"), name="total")
_SOFTMAXES = {"Softmax": Op("Div", Op("Exp", _SHIFTED), _TOTAL), "LogSoftmax": Op("Sub", _SHIFTED, Op("Log", _TOTAL))}


def _softmax(y: Value) -> Iterator[Value]:
    for op, pattern in _SOFTMAXES.items():
        for found in matches(pattern, y, {}):
            axes = reduced_axes(found["peak"])
            if axes and len(axes) == 1 and axes == reduced_axes(found["total"]):
                yield derive(op, [found["x"]], axis=axes[0])


_WEIGHTS = Op("Softmax", Either(Op("Add", "scores", "bias"), "scores"), name="weights")
_GUARDED_WEIGHTS = Op("Where", Op("IsNaN", "weights"), 0, _WEIGHTS, name="guarded")
_ATTENTION = Op("MatMul", Either(_WEIGHTS, _GUARDED_WEIGHTS), "value")
_REPEATED_HEADS = Op("Reshape", Op("Expand", Op("Reshape", "shared", name="single"), name="repeated"))


def _attention(y: Value) -> Iterator[Value]:
    for found in matches(_ATTENTION, y, {}):
        weights, value = found["weights"], found["value"]
        assert weights.producer and weights.producer.kernel
        axis = weights.producer.attributes.get("axis", -1 if weights.producer.kernel.since >= 13 else 1)
        product, scale = unscaled(found["scores"])
        for operands in matches(Op("MatMul", "query", "key"), product, {}):
            (query, query_scale), (key, key_scale) = unscaled(operands["query"]), unscaled(operands["key"])
            if all(x.rank == 4 for x in (query, key, value, weights, found.get("guarded", weights))) and axis in (
                -1,
                3,
            ):
                key, key_scale_inside = unscaled(_transposed(key, (0, 1, 3, 2)))
                scale *= query_scale * key_scale * key_scale_inside
                (key, value), groups = _shared_heads(query, key, value)
                inputs, zeroed = [query, key, value, found.get("bias")], "nan" if "guarded" in found else "none"
                yield _call("attend", _ATTEND, inputs, scale=scale, zeroed=zeroed, groups=groups)


def _transposed(x: Value, perm: tuple[int, ...]) -> Value:
    swapped = derive("Transpose", [x], perm=perm)
    swapped.shape = x.shape and tuple(x.shape[axis] for axis in perm)
    assert swapped.producer
    return (simplified(swapped.producer) or [swapped])[0]


def _shared_heads(query: Value, *tensors: Value) -> tuple[list[Value], int]:
    """Keys and values as they were before their heads were repeated, and how many times that was."""
    originals, counts = [], set()
    for tensor in tensors:
        for found in matches(_REPEATED_HEADS, tensor, {}):
            dims, repeated = found["shared"].dims, found["repeated"].dims
            if dims and repeated and len(dims) == 4 and len(repeated) == 5 and isinstance(count := repeated[2], int):
                batch, heads, *rest = dims
                seen = (found["single"].dims, repeated, tensor.dims, query.shape and query.shape[1])
                wanted = ((batch, heads, 1, *rest), (batch, heads, count, *rest), (batch, heads * count, *rest))
                if seen == (*wanted, heads * count):
                    originals.append(found["shared"])
                    counts.add(count)
    return (originals, counts.pop()) if len(originals) == 2 and len(counts) == 1 else (list(tensors), 1)


def _dense(y: Value) -> Iterator[Value]:
    step = y.producer
    assert step
    x, weight, *rest = step.inputs
    bias, attributes = rest[0] if rest else None, step.attributes
    if not weight or weight.rank != 2 or not _is_real(weight) or attributes.get("transA"):
        return
    if attributes.get("transB"):
        weight = _transposed(weight, (1, 0))
    if attributes.get("alpha", 1) == attributes.get("beta", 1) == 1 and (not bias or is_bias(bias, weight)):
        yield _call("dense", _DENSE, [x, weight, bias])


def _expanded_weight(y: Value) -> Iterator[Value]:
    """Neither library multiplies by packed weights, so they are expanded once and not in each run."""
    assert y.producer
    x, *stored, bias = [*y.producer.inputs, None, None, None][:6]
    if all(value is None or value.constant is not None for value in stored):
        arrays: list[Any] = [value and value.constant for value in stored]
        sizes = y.producer.attributes
        weight = nbits_weight(*arrays, sizes["K"], sizes["N"], sizes.get("bits", 4), sizes["block_size"])  # type: ignore[call-arg]
        if x and (level := sizes.get("accuracy_level")):
            rounded = Value(dtype=x.dtype, shape=x.shape)
            options = {"accuracy_level": level, "block_size": sizes["block_size"]}
            rounded.producer = Step("rounded", _NBITS_OPERAND, [x], [rounded], options)
            x = rounded
        yield _call("dense", _DENSE, [x, Value.of(np.ascontiguousarray(weight), "expanded"), bias])


_RULES: dict[str, list[Rule]] = {
    "Add": [_scale_or_shift],
    "Div": [_normalization, _softmax],
    "Gemm": [_dense],
    "MatMul": [_attention, _dense],
    "Mul": [_gelu, _swish, _normalization, _scale_or_shift],
    "Sub": [_softmax],
    "com.microsoft.MatMulNBits": [_expanded_weight],
}

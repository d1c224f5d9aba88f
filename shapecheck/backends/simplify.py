"""What can be done for a step at compile time: fold it, see that it changes nothing, or find that it is a repeat."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from shapecheck.backends.ir import LATEST_OPSET, Step, Value, dims_value
from shapecheck.kernels.registry import find

_RESHAPES = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
_SAME_IF_SAME_SHAPE = frozenset({"Expand", "Tile"})
_GENERATORS = frozenset({"ConstantOfShape", "Expand", "Tile", "Range"})
# A larger tensor that a few numbers generate is made in each run, and not stored.
_MAX_GENERATED_ELEMENTS = 1 << 20
_SMALL_CONSTANT_BYTES = 64


def simplified(step: Step) -> list[Value] | None:
    """Values that stand for the step's outputs without it; else None, though the step may have been made simpler."""
    if step.kernel is None:
        return None
    if step.op == "Identity":
        return list(filter(None, step.inputs))
    if (folded := _folded(step)) is not None:
        return folded
    if step.op in _RESHAPES:
        _reshape_directly(step)
    elif step.op == "Transpose":
        _transpose_once(step)
    source = step.inputs[0] if step.inputs else None
    return [source] if source and _changes_nothing(step, source) else None


def _folded(step: Step) -> list[Value] | None:
    assert step.kernel
    if not step.kernel.foldable or any(value and value.constant is None for value in step.inputs):
        return None
    inputs = [value and value.constant for value in step.inputs]
    if step.op in _GENERATORS and _generated_size(step.op, inputs) > _MAX_GENERATED_ELEMENTS:
        return None
    try:
        with np.errstate(all="ignore"):
            results = step.kernel.call(inputs, step.attributes, len(step.outputs))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return None  # it fails when it is run, which in a branch may be never
    return [Value.of(np.asarray(result), output.name) for result, output in zip(results, step.outputs)]


def _generated_size(op: str, inputs: list[Any]) -> float:
    if op == "Range":
        start, limit, delta = (float(x.item()) for x in inputs)
        return (limit - start) / delta if delta else math.inf
    return math.prod(inputs[-1].reshape(-1).tolist()) * (1 if op == "ConstantOfShape" else inputs[0].size)


def _reshape_directly(step: Step) -> None:
    """With the result's shape known, any run of reshapes is one."""
    source, dims = step.inputs[0], step.outputs[0].dims
    if dims is None or source is None:
        return
    while source.producer and source.producer.op in _RESHAPES and source.producer.inputs[0]:
        source = source.producer.inputs[0]
    step.op, step.kernel = "Reshape", find("", "Reshape", LATEST_OPSET)
    step.inputs, step.attributes = [source, dims_value(dims)], {"allowzero": 1}


def _transpose_once(step: Step) -> None:
    inner = step.inputs[0] and step.inputs[0].producer
    if inner and inner.op == "Transpose" and "perm" in inner.attributes and "perm" in step.attributes:
        step.inputs = list(inner.inputs)
        step.attributes = {"perm": tuple(inner.attributes["perm"][axis] for axis in step.attributes["perm"])}


def _changes_nothing(step: Step, source: Value) -> bool:
    result = step.outputs[0]
    if step.op in _RESHAPES or step.op in _SAME_IF_SAME_SHAPE:
        return result.has_shape_of(source)
    if step.op in ("Cast", "CastLike"):
        return source.dtype is not None and result.dtype is not None and source.dtype == result.dtype
    if step.op == "Transpose":
        return "perm" in step.attributes and all(i == axis for i, axis in enumerate(step.attributes["perm"]))
    if step.op == "Dropout":
        return len(step.outputs) == 1 and len(step.inputs) < 3 and not step.is_training
    return step.op in ("Concat", "Sum", "Max", "Min") and len(step.inputs) == 1


def identity_of(step: Step) -> Hashable | None:
    """A key that steps share if they give the same results. None for one that is random or has blocks."""
    if step.kernel is None or not step.kernel.foldable:
        return None
    attributes = tuple((name, _key(value)) for name, value in step.attributes.items())
    return step.kernel, tuple(value and value_key(value) for value in step.inputs), attributes, len(step.outputs)


def value_key(value: Value) -> Hashable:
    if value.formula is not None:
        return value.dtype, value.formula.shape, tuple(value.formula.flat)
    return value if value.constant is None else _key(value.constant)


def _key(data: Any) -> Hashable:
    if isinstance(data, np.ndarray):
        small = data.nbytes <= _SMALL_CONSTANT_BYTES and data.dtype != object
        return (data.dtype, data.shape, data.tobytes()) if small else id(data)
    return repr(data)  # keeps 0.0 and -0.0 apart

"""Computing a node's outputs from known inputs, with its kernel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from onnx import TensorProto

from shapecheck import kernels
from shapecheck.graph import Model, Operation, dtypes
from shapecheck.graph.weights import Array
from shapecheck.solver.constants import CARRIED, data_of
from shapecheck.typed.facts import MAX_VALUES

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver

# Their output can be far larger than their inputs.
_NEVER_FOLDED_BLINDLY = frozenset({"ConstantOfShape", "Expand", "Range", "Tile", "OneHot", "Pad", "Resize"})
# ONNX Runtime computes these in float64 for integers too, and saturates where others wrap around.
_THROUGH_FLOATS = frozenset({"Pow", "ReduceSum", "ReduceProd"})


def evaluate(model: Model, operation: Operation, inputs: Sequence[Array | None], count: int) -> list[Array] | None:
    """A node's outputs, by its kernel."""
    if operation.graphs or _shows_sign_of_zero(operation, inputs):
        return None
    attributes = {k: data_of(model, v) if isinstance(v, TensorProto) else v for k, v in operation.attributes.items()}
    kernel = partial(kernels.fold, operation.domain, operation.op_type, operation.version or 1)
    try:
        if operation.qualified_name in _THROUGH_FLOATS and (x := inputs[0]) is not None and x.dtype.kind in "iu":
            rough = kernel([x.astype(np.float64), *inputs[1:]], attributes, count)
            if rough is None or not (np.abs(rough[0]) <= exact_up_to(dtypes.from_numpy(x.dtype))).all():
                return None
        return kernel(inputs, attributes, count)
    except Exception:  # the data is invalid; only the rule may say so
        return None


def exact_up_to(dtype: int) -> int:
    """The greatest power, sum or product of integers that all runtimes agree on."""
    return min(2**53, dtypes.integer_range(dtype)[1])


def _shows_sign_of_zero(operation: Operation, inputs: Sequence[Array | None]) -> bool:
    """Facts and formulas do not tell 0.0 from -0.0, so a zero among these inputs may have lost its sign."""
    match operation.qualified_name, inputs:
        case ("Div", [_, x]) | ("Reciprocal" | "BitCast", [x]):
            pass
        case "Pow", [x, np.ndarray() as exponent] if (exponent < 0).any():
            pass
        case "Cast", [x] if operation.attributes.get("to") == dtypes.STRING:
            pass
        case _:
            return False
    return x is not None and dtypes.from_numpy(x.dtype) in dtypes.FLOATS and bool((x == 0).any())


def fold(s: Solver) -> bool:
    arrays = []
    for tensor in s.inputs:
        arrays.append(s.computed(tensor) if tensor else None)
        if tensor and arrays[-1] is None:
            return False
    if s.op_type in _NEVER_FOLDED_BLINDLY and not s.output.is_small:
        return False
    results = evaluate(s.host.shared.model, s.operation, arrays, len(s.outputs))
    for output, result in zip(s.outputs, results or ()):
        s.equal(output.shape, result.shape)
        if result.size <= MAX_VALUES and output.dtype in CARRIED:
            output.value = np.asarray(result)
    return results is not None

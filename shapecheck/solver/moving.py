"""Carrying elements through any operator that only moves them: its kernel is run on their positions."""

from __future__ import annotations

from collections.abc import Container
from typing import TYPE_CHECKING

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.solver import computing

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver

MOVED: dict[str, Container[int]] = {}


def moves(*op_types: str, inputs: Container[int] = (0,)) -> None:
    """Declare that each element of these operators' outputs is one of these inputs', or 0. The others say which."""
    MOVED.update(dict.fromkeys(op_types, inputs))


def carry(s: Solver, moved: Container[int]) -> None:
    if s.operation.domain or all([y.has_value for y in s.outputs]) or not all([y.is_small for y in s.outputs]):
        return
    is_computing = s.attributes.get("reduction", "none") != "none" or s.attributes.get("value")  # Scatter's; Pad's
    sources = [x for position, x in enumerate(s.inputs) if x and position in moved]
    if is_computing or not any([x.has_value for x in sources]) or not all([x.is_small for x in sources]):
        return
    dtype = s.output.dtype
    elements: list[object] = [False if dtype == dtypes.BOOL else 0.0 if dtype in dtypes.FLOATS else 0]
    arrays: list[Array | None] = []
    for position, x in enumerate(s.inputs):
        if x and position in moved:
            count = x.concrete_size
            arrays.append(np.arange(len(elements), len(elements) + count).reshape(x.concrete_shape))
            elements += x.value or (None,) * count
        else:
            arrays.append(s.constant(x) if x else None)
            if x and arrays[-1] is None:
                return
    for y, taken in zip(s.outputs, computing.evaluate(s.host.shared.model, s.operation, arrays, len(s.outputs)) or ()):
        if taken.shape == tuple(y.shape):
            y.value = [elements[position] for position in taken.ravel().tolist()]

"""How weights lie in memory. A copy that is made here takes the place of the weight that was read."""

from __future__ import annotations

import collections
import itertools
from typing import Any

import numpy as np

from shapecheck.backends.ir import Block, Step, Value, derive, tidy
from shapecheck.graph.held import HeldWeights

# OpenBLAS multiplies a vector by a smaller matrix than this on one thread, and oneDNN's set-up outweighs the product.
_SMALL_MATRIX = 460_800
_BAND = 64  # rows that are transposed at a time, to stay in the cache


def join_projections(block: Block, held: HeldWeights) -> None:
    """Multiply a tensor by several small matrices, such as those for queries, keys and values, in one product."""
    siblings: dict[Any, list[Step]] = collections.defaultdict(list)
    for step in block.steps:
        if step.op == "dense" and not step.attributes:
            x, weight, bias, residual = [*step.inputs, None, None][:4]
            stored = all(value.constant is not None for value in (weight, bias) if value)
            if x and x.rank and weight and stored and not residual and _is_small(weight):
                siblings[x, bias is None].append(step)
    for (x, unbiased), steps in siblings.items():
        if len(steps) > 1:
            _join(x, steps, unbiased, held)
    tidy(block)


def _is_small(weight: Value) -> bool:
    return weight.constant is not None and weight.constant.size < _SMALL_MATRIX


def _join(x: Value, steps: list[Step], unbiased: bool, held: HeldWeights) -> None:
    weights: list[list[Any]] = [[value and value.constant for value in step.inputs[1:3]] for step in steps]
    parts = list(zip(*weights))[: 1 if unbiased else 2]
    edges = list(itertools.accumulate((matrix.shape[1] for matrix in parts[0]), initial=0))
    joined = Value(dtype=x.dtype, shape=(*(x.shape or ())[:-1], edges[-1]))
    arrays = [np.concatenate(part, axis=-1) for part in parts]
    joined.producer = Step("dense", steps[0].kernel, [x, *map(Value.of, arrays, ("joined", "joined_bias"))], [joined])
    for step, matrix, (start, end) in zip(steps, parts[0], itertools.pairwise(edges)):
        held.exchange(matrix, arrays[0][:, start:end])
        step.become(derive("Slice", [joined, *(Value.of(np.array([n])) for n in (start, end, -1))]))


def align_operands(block: Block, held: HeldWeights) -> None:
    """For NumPy, copy the weights that start at an odd byte of a model's bytes, but for tables that are looked up.

    NumPy hands BLAS nothing unaligned: it would make this copy itself, in every run. A decoder mostly multiplies one
    vector at a time, which is quickest with each column in one piece, so its matrices are laid out that way.
    """
    by_columns = _extends_a_cache(block)
    for step in block.walk():
        for value in step.inputs[step.op == "Gather" :]:
            if not value or (array := value.constant) is None:
                continue
            is_matrix = by_columns and step.op == "dense" and array.ndim == 2
            if not array.flags.aligned or (is_matrix and array in held and array.flags.c_contiguous):
                value.constant = _by_columns(array) if is_matrix else array.copy("K")
                held.exchange(array, value.constant)


def _extends_a_cache(block: Block) -> bool:
    inputs, outputs = set(block.inputs), set(block.outputs)
    return any(step.op == "Concat" and step.inputs[0] in inputs and step.outputs[0] in outputs for step in block.steps)


def _by_columns(matrix: np.ndarray) -> np.ndarray:
    result = np.empty(matrix.shape, matrix.dtype, "F")
    for start in range(0, len(matrix), _BAND):
        result[start : start + _BAND] = matrix[start : start + _BAND].copy()
    return result

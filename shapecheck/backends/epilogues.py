"""Fold what follows a matrix product or convolution into it: batch normalization, bias, residual and activation."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from shapecheck.backends.ir import Block, Step, Value

_BIAS, _RESIDUAL = 2, 3  # positions among the inputs of both `dense` and `conv`


def fuse_epilogues(block: Block) -> None:
    readers, own = collections.Counter(block.reads()), set(block.steps)
    for step in block.steps:
        for inner in step.blocks.values():
            fuse_epilogues(inner)
        for position, value in enumerate(step.inputs[: 2 if step.op == "Add" else 1]):
            product = value and value.producer
            if not value or not product or product.op not in ("dense", "Conv") or product not in own:
                continue
            if readers[value] == 1 and "activation" not in product.attributes and _absorb(product, step, position):
                # The product moves down to this step's place, where a residual has been computed.
                step.become(value)
                step.node = product.node
                break


def is_bias(bias: Value, matrix: Value | None) -> bool:
    return bool(matrix and matrix.shape and bias.dims and bias.dims == matrix.shape[1:])


def _absorb(product: Step, step: Step, position: int) -> bool:
    """Make the product do the step's work too, if it can."""
    inputs, y = [*product.inputs, None, None][:4], product.outputs[0]
    if step.op == "Relu":
        product.attributes = {**product.attributes, "activation": "relu"}
        return True
    if step.op == "Gelu":
        exact = step.attributes.get("approximate", "none") == "none"
        product.attributes = {**product.attributes, "activation": "gelu" if exact else "gelu_tanh"}
        return True
    if inputs[_RESIDUAL]:
        return False
    if step.op == "BatchNormalization" and product.op == "Conv":
        return _absorb_batch_norm(product, step)
    if step.op != "Add" or step.attributes or not (other := step.inputs[1 - position]):
        return False
    if product.op == "dense" and not inputs[_BIAS] and is_bias(other, inputs[1]):
        inputs[_BIAS] = other
    elif other.has_shape_of(y):
        inputs[_RESIDUAL] = other
    else:
        return False
    product.inputs = inputs
    return True


def _absorb_batch_norm(conv: Step, norm: Step) -> bool:
    x, weight, bias = [*conv.inputs, None][:3]
    given = [weight, bias or Value.of(np.zeros((), np.float32)), *norm.inputs[1:]]
    arrays: list[Any] = [value and value.constant for value in given]
    if len(norm.outputs) > 1 or norm.is_training or not weight:
        return False
    if any(array is None or array.dtype != np.float32 for array in arrays) or arrays[2].ndim != 1:
        return False
    filters, shift, scale, offset, mean, variance = arrays
    with np.errstate(all="ignore"):
        gain = scale / np.sqrt(variance + norm.attributes.get("epsilon", 1e-5))
        scaled, shifted = filters * gain.reshape(-1, *[1] * (filters.ndim - 1)), (shift - mean) * gain + offset
    if not (np.isfinite(scaled).all() and np.isfinite(shifted).all()):
        return False  # an infinite gain does not distribute over a sum
    conv.inputs = [x, Value.of(scaled, weight.name), Value.of(shifted, "bias")]
    return True

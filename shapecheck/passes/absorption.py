"""Scales, biases, batch normalizations and padding become part of the weights and attributes beside them."""

from __future__ import annotations

import attrs
import numpy as np

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.passes.dispatch import is_training, outputs_of
from shapecheck.passes.editor import Editor, Outcome, replaced, with_inputs
from shapecheck.passes.patterns import scalar
from shapecheck.passes.replaceable_weights import replaceable
from shapecheck.passes.shortcuts import RESHAPES
from shapecheck.typed.facts import type_only
from shapecheck.typed.graphs import TypedNode

PRECISE = frozenset({dtypes.FLOAT, dtypes.DOUBLE})  # in a narrower type, a scaled weight may lose its digits
_CHANNELS_FIRST = "Conv", "ConvTranspose", "BatchNormalization"
_CHANNELS_LAST = "Gemm", "MatMul", "LayerNormalization", "RMSNormalization"
_LONGEST_DETOUR = 6  # nodes between a product and its scale


@attrs.frozen(eq=False)
class _Affine:
    """`x * gain + shift`, with one number for all elements or one for each index of an axis."""

    axis: int | None
    gain: Array | None
    shift: Array | None


def absorb_affine(edit: Editor, node: TypedNode) -> Outcome:
    """Of an Add, Sub, Mul, Div or BatchNormalization."""
    if edit.dtype(node.outputs[0]) not in PRECISE:
        return None
    for position in range(1 + (node.op in ("Add", "Mul"))):
        x = node.inputs[position]
        if edit.is_read_once(x) and x in edit.producers and edit.have_one_shape(x, node.outputs[0]):
            with np.errstate(all="ignore"):
                affine = _affine(edit, node, position)
                if made := affine and _absorbed(edit, x, affine, _LONGEST_DETOUR):
                    return attrs.evolve(made, outputs=node.outputs[:1])
    return None


def _affine(edit: Editor, node: TypedNode, position: int) -> _Affine | None:
    others = [name for index, name in enumerate(node.inputs) if index != position]
    rank = edit.rank(node.outputs[0]) or 0
    if not all([sum([size != 1 for size in edit.shape(name) or ()]) < 2 for name in others]):
        return None
    arrays = [array.astype(np.float64) for name in others if (array := edit.constant(name)) is not None]
    if len(arrays) < len(others):
        return None
    if node.op == "BatchNormalization":
        if len(outputs_of(node)) > 1 or is_training(node) or any([array.ndim != 1 for array in arrays]):
            return None
        scale, offset, mean, variance = arrays
        gain = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return _Affine(1, gain, offset - mean * gain)
    (array,) = arrays
    axis = next((rank - array.ndim + i for i, size in enumerate(array.shape) if size != 1), None)
    numbers = array.ravel()
    if node.op in ("Mul", "Div"):
        return _Affine(axis, numbers if node.op == "Mul" else 1 / numbers, None)
    return _Affine(axis, None, numbers if node.op == "Add" else -numbers)


def _absorbed(edit: Editor, x: str, affine: _Affine, detour: int) -> TypedNode | None:
    """A node that gives what the map makes of x. Nothing is added to the graph unless there is one."""
    layer = edit.sole_producer(x, *_CHANNELS_FIRST, *_CHANNELS_LAST)
    if layer and edit.is_constant(layer.inputs[1]):
        return _layer_with(edit, layer, affine)
    if not detour or affine.gain is None:
        return None
    move = edit.sole_producer(x, "MatMul", "Transpose", *RESHAPES)  # a factor of its first input is one of its result
    if move and affine.axis is None and affine.shift is None:
        inner = _absorbed(edit, move.inputs[0], affine, detour - 1)
        return inner and with_inputs(move, {0: _added(edit, inner)})
    add = edit.sole_producer(x, "Add")
    for product, bias in (add.inputs, add.inputs[::-1]) if add else ():
        stored = replaceable(edit, bias) if edit.rank(bias) == 1 and edit.sole_producer(product, "MatMul") else None
        if add and stored is not None and edit.have_one_shape(product, x):
            if affine.axis not in (None, (edit.rank(x) or 0) - 1) or (shifted := _mapped(stored, affine)) is None:
                return None
            inner = _absorbed(edit, product, _Affine(affine.axis, affine.gain, None), 0)
            return inner and attrs.evolve(add, inputs=(_added(edit, inner), edit.add_constant(shifted, bias)))
    return None


def _added(edit: Editor, node: TypedNode) -> str:
    return edit.add(node.operation, node.inputs, type_only(edit.fact(node.outputs[0])))


def _mapped(array: Array, affine: _Affine) -> Array | None:
    """None unless it is finite: an infinite gain does not distribute over a sum."""
    exact = array if affine.gain is None else array * affine.gain
    result = (exact if affine.shift is None else exact + affine.shift).astype(array.dtype, copy=False)
    return result if np.isfinite(result).all() else None


def _layer_with(edit: Editor, layer: TypedNode, affine: _Affine) -> TypedNode | None:
    op, attributes, shape = layer.op, layer.attributes, edit.shape(layer.outputs[0]) or ()
    axis = 1 if op in _CHANNELS_FIRST else len(shape) - 1
    channels = shape[axis] if 0 <= axis < len(shape) else None
    if affine.axis not in (None, axis) or not isinstance(channels, int) or not channels:
        return None
    if attributes.get("beta", 1) != 1 or (op == "BatchNormalization" and is_training(layer)):
        return None
    inputs = [*layer.inputs, ""][: max(3, len(layer.inputs))]
    if (weight_axis := _weight_axis(edit, layer)) is None:
        return None
    changed: dict[int, Array | None] = {}
    if affine.gain is not None:
        if (weight := replaceable(edit, inputs[1])) is None:
            return None
        gain = affine.gain.reshape(-1, *[1] * (weight.ndim - 1 - weight_axis)).astype(weight.dtype)
        changed[1] = _mapped(weight, _Affine(None, gain, None))
    if inputs[2] or affine.shift is not None:
        none = np.zeros(channels, dtypes.to_numpy(edit.dtype(layer.outputs[0])))
        bias = replaceable(edit, inputs[2]) if inputs[2] else none
        if bias is None or op in ("MatMul", "RMSNormalization"):
            return None
        changed[2] = _mapped(bias, affine)
    arrays = {position: array for position, array in changed.items() if array is not None}
    if len(arrays) < len(changed):
        return None
    for position, array in arrays.items():
        inputs[position] = edit.add_constant(array, inputs[position] or "bias")
    return attrs.evolve(layer, inputs=tuple(filter(None, inputs)))


def _weight_axis(edit: Editor, layer: TypedNode) -> int | None:
    """The one that the channels of the result run along."""
    rank, attributes = edit.rank(layer.inputs[1]), layer.attributes
    if layer.op == "Conv":
        return 0
    if layer.op == "ConvTranspose":
        return 1 if attributes.get("group", 1) == 1 else None
    if layer.op in ("Gemm", "MatMul"):
        return None if rank != 2 else 0 if attributes.get("transB") else 1
    channels = (edit.shape(layer.outputs[0]) or ())[1 if layer.op in _CHANNELS_FIRST else -1]
    return 0 if all([edit.shape(name) == (channels,) for name in layer.inputs[1:] if name]) else None


def padding_of(edit: Editor, pad: TypedNode) -> list[int] | None:
    """What a Pad adds before each axis and then after each, if it names no axes."""
    _, pads, _, axes = [*pad.inputs, "", "", ""][:4]
    return None if axes else edit.integers(pads) if pads else [*pad.attributes.get("pads", ())] or None


def absorb_padding(edit: Editor, conv: TypedNode) -> Outcome:
    pad = edit.producer(conv.inputs[0])
    if not pad or pad.op != "Pad" or pad.attributes.get("mode", "constant") != "constant":
        return None
    filler = scalar(edit, pad.inputs[2]) if any(pad.inputs[2:3]) else pad.attributes.get("value", 0)
    pads, attributes = padding_of(edit, pad), dict(conv.attributes)
    if filler != 0 or not pads or min(pads) < 0 or attributes.pop("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if any([*before[:2], *after[:2]]):
        return None
    added = [*before[2:], *after[2:]]
    attributes["pads"] = tuple([a + b for a, b in zip(added, attributes.get("pads", [0] * len(added)))])
    return replaced(conv, edit.standard("Conv", **attributes), [pad.inputs[0], *conv.inputs[1:]])

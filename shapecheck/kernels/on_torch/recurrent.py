"""RNN, GRU and LSTM as torch's own layers, whose steps run outside Python."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import attrs
import torch
from torch.nn.utils import rnn as sequences

from shapecheck.kernels import linear, recurrent
from shapecheck.kernels.arrays import Array, Results, Setting, first, specialises
from shapecheck.kernels.on_torch.accelerators import is_accelerated
from shapecheck.kernels.on_torch.onednn import ONEDNN, suits_onednn
from shapecheck.kernels.on_torch.repacking import is_at_hand, is_traced, repacked

Parameters: TypeAlias = list[list[Array]]

_FEW_STEPS = 32
_SMALL_STEP = 1 << 27  # multiplications; in float64, a desktop GPU takes about as long as Python does over a step
_ONEDNN_LSTM = 2  # its number for the kind of cell


@attrs.frozen
class _Kind:
    kernel: Callable[..., Results]
    layer: Callable[..., tuple[Array, ...]]
    gates: tuple[int, ...]  # ONNX's, in torch's order
    activations: tuple[str, ...]
    cudnn_mode: int
    states: int = 1


_KINDS = {
    "rnn": _Kind(recurrent.rnn, torch.rnn_tanh, (0,), ("Tanh",), cudnn_mode=1),
    "gru": _Kind(recurrent.gru, torch.gru, (1, 0, 2), ("Sigmoid", "Tanh"), cudnn_mode=3),
    "lstm": _Kind(recurrent.lstm, torch.lstm, (0, 2, 3, 1), ("Sigmoid", "Tanh", "Tanh"), cudnn_mode=2, states=2),
}


def _recur(name: str, x: Array, *inputs: Array, outputs: int = 1, **attributes: Setting) -> Results:
    if "recall" in attributes:
        return NotImplemented
    if is_traced(x):
        return first(outputs, *_one_step_of_the_graph(name, [x, *inputs], json.dumps(attributes)))
    kind = _KINDS[name]
    given: list[Array] = [*inputs, *[None] * 5]
    weight, recurrence, bias, lengths, *initial, peepholes = given[: 5 + kind.states]
    activations = tuple(attributes.get("activations", ()))
    is_usual = activations in ((), kind.activations, kind.activations * 2) and attributes.get("clip") is None
    is_usual &= not attributes.get("input_forget") and bool(attributes.get("linear_before_reset")) == (name == "gru")
    if not is_usual or peepholes is not None or not recurrence.numel():
        return NotImplemented
    layout, is_reversed = attributes.get("layout", 0), attributes.get("direction") == "reverse"
    if layout:
        x, *initial = [tensor if tensor is None else tensor.transpose(0, 1) for tensor in (x, *initial)]
    if not is_at_hand(x) and not _suits_cudnn(x, weight, recurrence):
        return NotImplemented
    steps = x.shape[0]
    counts = [steps] if lengths is None else lengths.tolist()
    if min(counts) < 1 or max(counts) > steps or (is_reversed and min(counts) < steps):
        return NotImplemented
    states = [x.new_zeros(len(weight), x.shape[1], recurrence.shape[2]) if s is None else s for s in initial]
    x = x.flip(0) if is_reversed else x

    def arranged(arrange: Callable[..., Parameters], *settings: bool) -> Parameters:
        stored = recurrence, weight, bias
        return repacked(arrange, stored, kind, *settings) or arrange(*stored, kind, *settings)

    if not x.is_cpu:  # in float32, cuDNN rounds to 10 bits unless the whole process is told otherwise
        wide = _by_torch(kind, x.double(), arranged(_for_cudnn), [s.double().contiguous() for s in states], counts)
        y, *states = [result.to(x.dtype) for result in wide]
    elif name == "lstm" and min(counts) == steps and suits_onednn(x):
        y, *states = _lstm_by_onednn(x, arranged(_packed, x.shape[1] == 1), states)
    elif name == "gru" and min(counts) == steps > _FEW_STEPS and not torch.is_grad_enabled():
        y, *states = _gru_in_place(x, arranged(_stacked), states[0])
    else:
        y, *states = _by_torch(kind, x, arranged(_in_torch_order), states, counts)
    y = y.flip(0) if is_reversed else y
    if layout:
        y, states = y.movedim(2, 0), [state.transpose(0, 1) for state in states]
    return first(outputs, y, *states)


def _suits_cudnn(x: Array, weight: Array, recurrence: Array) -> bool:
    is_small = x.shape[1] * (weight.numel() + recurrence.numel()) <= _SMALL_STEP
    return bool(is_accelerated(x) and x.numel() and is_small and torch.backends.cudnn.is_acceptable(x))


def _in_torch_order(recurrence: Array, weight: Array, bias: Array, kind: _Kind) -> Parameters:
    """For each direction, the input's and the recurrence's matrices, and their biases."""
    bias = weight.new_zeros(len(weight), 2 * weight.shape[1]) if bias is None else bias
    parts = (weight, recurrence, *bias.chunk(2, 1))
    return [
        [torch.cat([part[way].chunk(len(kind.gates))[gate] for gate in kind.gates]) for part in parts]
        for way in range(len(weight))
    ]


def _for_cudnn(recurrence: Array, weight: Array, bias: Array, kind: _Kind) -> Parameters:
    """In float64, as views of one block."""
    parameters = _in_torch_order(recurrence.double(), weight.double(), bias if bias is None else bias.double(), kind)
    parts, sizes = [part for way in parameters for part in way], (weight.shape[2], kind.cudnn_mode, recurrence.shape[2])
    with torch.cuda.device_of(weight):
        torch._cudnn_rnn_flatten_weight(parts, len(parameters[0]), *sizes, 0, 1, False, len(parameters) == 2)
    return parameters


def _stacked(recurrence: Array, weight: Array, bias: Array, kind: _Kind) -> Parameters:
    """Each of the four parts for all directions, with the matrices transposed."""
    parts = map(torch.stack, zip(*_in_torch_order(recurrence, weight, bias, kind)))
    return [[part.mT.contiguous() if part.ndim == 3 else part[:, None] for part in parts]]


def _packed(recurrence: Array, weight: Array, bias: Array, kind: _Kind, is_single: bool) -> Parameters:
    """One sequence takes another layout than a batch. Given the wrong one, oneDNN repacks them in every call."""
    parameters, size = _in_torch_order(recurrence, weight, bias, kind), recurrence.shape[2]
    shape = [_FEW_STEPS, 1, weight.shape[2]] if is_single else None
    for way, parts in enumerate(parameters):
        parts[:2] = ONEDNN._reorder_mkldnn_rnn_layer_weight(*parts[:2], size, way == 1, True, False, shape)
    return parameters


def _by_torch(kind: _Kind, x: Array, parameters: Parameters, states: list[Array], counts: list[int]) -> Results:
    steps, ways = x.shape[0], len(parameters)
    options = ([part for parts in parameters for part in parts], True, 1, 0.0, False, ways == 2)
    if min(counts) == steps:
        y, *states = kind.layer(x, states if kind.states > 1 else states[0], *options, False)
    else:
        packed = sequences.pack_padded_sequence(x, counts, enforce_sorted=False)
        states = [state[:, packed.sorted_indices] for state in states]
        y, *states = kind.layer(packed.data, packed.batch_sizes, states if kind.states > 1 else states[0], *options)
        y = sequences.pad_packed_sequence(packed._replace(data=y), total_length=steps)[0]
        states = [state[:, packed.unsorted_indices] for state in states]
    return y.unflatten(2, (ways, -1)).transpose(1, 2), *states


def _gru_in_place(x: Array, parameters: Parameters, state: Array) -> Results:
    """Five calls a step, for both directions at once. torch's layer makes twice as many for each."""
    (weight, recurrence, bias, recurrence_bias), size = parameters[0], state.shape[2]
    projected = _in_step_order([linear.dense(x, matrix, shift[0]) for matrix, shift in zip(weight, bias)], 1)
    proposed = projected[..., 2 * size :].clone()
    projected[..., 2 * size :] = 0
    projected += recurrence_bias
    y, totals, proposal = torch.empty_like(proposed), torch.empty_like(projected[0]), torch.empty_like(proposed[0])
    gates, (reset, update, recalled) = totals[..., : 2 * size], totals.chunk(3, -1)
    for given, own, result in zip(projected.unbind(), proposed.unbind(), y.unbind()):
        torch.baddbmm(given, state, recurrence, out=totals)
        gates.sigmoid_()
        torch.addcmul(own, reset, recalled, out=proposal).tanh_()
        state = torch.lerp(proposal, state, update, out=result)
    return _in_step_order(y.unbind(1), 2).transpose(1, 2), state


def _in_step_order(ways: Sequence[Array], axis: int) -> Array:
    """The directions stacked, with the second one's time reversed."""
    return torch.stack([ways[0], *[backward.flip(0) for backward in ways[1:]]], axis)


def _lstm_by_onednn(x: Array, parameters: Parameters, states: list[Array]) -> Results:
    results, x, size = [], x.contiguous(), states[0].shape[2]
    for way, parts in enumerate(parameters):
        hidden, memory = [state[way].contiguous() for state in states]
        options = (way == 1, (), _ONEDNN_LSTM, size, 1, True, False, False, False)
        results.append(torch.mkldnn_rnn_layer(x, *parts, hidden, memory, *options)[:3])
    y, *finals = zip(*results)
    return torch.stack(y, 2).transpose(1, 2), *map(torch.stack, finals)


@torch.library.custom_op(
    "shapecheck::recur", mutates_args=(), schema="(str name, Tensor?[] inputs, str attributes) -> Tensor[]"
)  # type: ignore[untyped-decorator]
def _one_step_of_the_graph(name: str, inputs: list[Array], attributes: str) -> list[Array]:
    """torch.compile would unroll the steps, and so fix their number."""
    kind = _KINDS[name]
    with torch.no_grad():
        results = kind.kernel(*inputs, outputs=1 + kind.states, **json.loads(attributes))
    return [result.clone(memory_format=torch.contiguous_format) for result in results]


@_one_step_of_the_graph.register_fake  # type: ignore[untyped-decorator]
def _results_without_elements(name: str, inputs: list[Array], attributes: str) -> list[Array]:
    x, (ways, _, size) = inputs[0], inputs[2].shape
    if json.loads(attributes).get("layout"):
        y, state = (*x.shape[:2], ways, size), (x.shape[0], ways, size)
    else:
        y, state = (x.shape[0], ways, x.shape[1], size), (ways, x.shape[1], size)
    return [x.new_empty(shape) for shape in (y, *[state] * _KINDS[name].states)]


for _name, _kind in _KINDS.items():
    specialises(_kind.kernel, "torch")(partial(_recur, _name))

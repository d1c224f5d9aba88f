"""The multiply-adds of each operator that forms sums of products. Elementwise work and biases do not count."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from shapecheck.graph import Operation
from shapecheck.symbolic import maximum
from shapecheck.typed.facts import AnyFact

# An operator with such a name multiplies, so one without a formula here is reported as not counted.
_MULTIPLIES = re.compile(r"MatMul|Gemm|Conv|Attention|Einsum|LSTM|GRU|RNN|MoE|DFT|STFT|Det$|Inverse|SVM|CDist")


class Uncountable(Exception):
    """The message says why."""


class Call:
    """One node's shapes. An optional input that is left out is None."""

    def __init__(self, attributes: Mapping[str, Any], inputs: Sequence[AnyFact | None], output: AnyFact) -> None:
        self.attributes, self.inputs, self._output = attributes, inputs, output

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def __getitem__(self, position: int) -> tuple[Any, ...]:
        return _known_shape(self.inputs[position] if self.has(position) else None)

    @property
    def output(self) -> tuple[Any, ...]:
        return _known_shape(self._output)


def _known_shape(fact: AnyFact | None) -> tuple[Any, ...]:
    shape = getattr(fact, "shape", None)
    if shape is None or None in shape:
        raise Uncountable("a shape is unknown")
    return shape


def _matmul(call: Call) -> Any:
    return prod(call.output) * call[0][-1]


def _gemm(call: Call) -> Any:
    return prod(call[0]) * call.output[-1]


def _fused_matmul(call: Call) -> Any:
    if not call.attributes.get("transA") or len(call[0]) == 1:
        return _matmul(call)
    return prod(call.output) * call[0][0 if call.attributes.get("transBatchA") else -2]


def _convolution(weights: int) -> Callable[[Call], Any]:
    return lambda call: prod(call.output) * prod(call[weights][1:])


def _transposed_convolution(call: Call) -> Any:
    return prod(call[0]) * prod(call[1][1:])


def _recurrence(call: Call) -> Any:
    """Each step of each sequence meets every weight once."""
    return prod(call[0][:2]) * (prod(call[1]) + prod(call[2]))


def _linear_model(call: Call) -> Any:
    return prod(call[0][:-1]) * len(call.attributes.get("coefficients", ()))


def _einsum(call: Call) -> Any:
    """Operands are contracted from left to right. An axis that only one of a pair has is summed beforehand."""
    left, arrow, right = call.attributes["equation"].replace(" ", "").partition("->")
    operands: list[dict[Any, Any]] = []
    for position, term in enumerate(left.split(",")):
        before, _, after = term.partition("...")
        batch = range(len(before) + len(after) - len(call[position]), 0)
        operands.append(dict(zip([*before, *batch, *after], call[position])))
    kept = set(right if arrow else [label for label in left if left.count(label) == 1])
    total, held = 0, operands[0]
    for position, other in enumerate(operands[1:], 2):
        sizes = held | other | {label: maximum(held[label], other[label]) for label in held.keys() & other.keys()}
        needed = kept.union(*operands[position:], [label for label in sizes if isinstance(label, int)])
        summed = (held.keys() & other.keys()) - needed
        held = {label: size for label, size in sizes.items() if label in needed}
        if summed:
            total += prod(held.values()) * prod([sizes[label] for label in summed])
    return total


def _attention(past: int) -> Callable[[Call], Any]:
    """Every query meets every key, whatever the mask."""

    def count(call: Call) -> Any:
        keys = call[1] if call.has(1) and call[1] else call[0]
        length = keys[2 if len(keys) == 4 else 1] + (call[past][2] if call.has(past) else 0)
        is_packed = keys is call[0] and not call.has(2)
        return length * (prod(call.output) + prod(call.output if is_packed else call[0]))

    return count


def _projected_attention(call: Call) -> Any:
    (batch, tokens, _), value_size = call[0], call.output[-1]
    length = tokens + (call[4][3] if call.has(4) else 0)
    query_size = (call[1][1] - value_size) // 2
    return batch * tokens * (prod(call[1]) + length * (query_size + value_size))


def _in(domain: str, names: str, count: Callable[[Call], Any]) -> dict[tuple[str, str], Callable[[Call], Any]]:
    return {(domain, name): count for name in names.split()}


_MICROSOFT = "com.microsoft"
_COUNTS = {
    **_in("", "MatMul MatMulInteger QLinearMatMul GroupedMatMul", _matmul),
    **_in("", "Gemm", _gemm),
    **_in("", "Conv ConvInteger DeformConv CausalConvWithState", _convolution(1)),
    **_in("", "QLinearConv", _convolution(3)),
    **_in("", "ConvTranspose", _transposed_convolution),
    **_in("", "RNN GRU LSTM", _recurrence),
    **_in("", "Einsum", _einsum),
    **_in("", "Attention", _attention(past=4)),
    **_in("ai.onnx.ml", "LinearClassifier LinearRegressor", _linear_model),
    **_in(_MICROSOFT, "MatMulNBits MatMulBnb4 DynamicQuantizeMatMul MatMulIntegerToFloat MatMulInteger16", _matmul),
    **_in(_MICROSOFT, "FusedMatMul", _fused_matmul),
    **_in(_MICROSOFT, "FusedGemm QGemm", _gemm),
    **_in(_MICROSOFT, "FusedConv NhwcConv", _convolution(1)),
    **_in(_MICROSOFT, "QLinearConv", _convolution(3)),
    **_in(_MICROSOFT, "DynamicQuantizeLSTM", _recurrence),
    **_in(_MICROSOFT, "MultiHeadAttention", _attention(past=6)),
    **_in(_MICROSOFT, "GroupQueryAttention", _attention(past=3)),
    **_in(_MICROSOFT, "Attention", _projected_attention),
}


def multiplies(operation: Operation) -> bool:
    return (operation.domain, operation.op_type) in _COUNTS or bool(_MULTIPLIES.search(operation.op_type))


def multiply_adds(operation: Operation, inputs: Sequence[AnyFact | None], output: AnyFact) -> Any:
    """Of an operation that `multiplies`."""
    count = _COUNTS.get((operation.domain, operation.op_type))
    if count is None:
        raise Uncountable(f"there is no formula for {operation.qualified_name}")
    return count(Call(operation.attributes, inputs, output))

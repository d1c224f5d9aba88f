"""The multiply-adds of each operator that forms sums of products. Elementwise work and biases do not count."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

import attrs

from shapecheck.graph import Operation
from shapecheck.graph.operations import MICROSOFT
from shapecheck.symbolic import Dim, maximum
from shapecheck.symbolic.expr import product_of
from shapecheck.typed.facts import AnyFact, Fact

# An operator with such a name multiplies, so one without a formula here is reported as not counted.
_MULTIPLIES = re.compile(r"MatMul|Gemm|Conv|Attention|Einsum|LSTM|GRU|RNN|MoE|DFT|STFT|Det$|Inverse|SVM|CDist")


class Uncountable(Exception):
    """The message says why."""


@attrs.frozen
class Call:
    """One node's shapes. An optional input that is left out is None."""

    operation: Operation
    inputs: Sequence[AnyFact | None]
    result: AnyFact

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def __getitem__(self, position: int) -> tuple[Dim, ...]:
        return _known_shape(self.inputs[position] if self.has(position) else None)

    @property
    def output(self) -> tuple[Dim, ...]:
        return _known_shape(self.result)


def _known_shape(fact: AnyFact | None) -> tuple[Dim, ...]:
    if not isinstance(fact, Fact) or fact.shape is None or None in fact.shape:
        raise Uncountable("a shape is unknown")
    return tuple([size for size in fact.shape if size is not None])


def _matmul(call: Call) -> Dim:
    return product_of(call.output) * call[0][-1]


def _gemm(call: Call) -> Dim:
    return product_of(call[0]) * call.output[-1]


def _fused_matmul(call: Call) -> Dim:
    if not call.operation.attributes.get("transA") or len(call[0]) == 1:
        return _matmul(call)
    return product_of(call.output) * call[0][0 if call.operation.attributes.get("transBatchA") else -2]


def _convolution(weights: int) -> Callable[[Call], Dim]:
    return lambda call: product_of(call.output) * product_of(call[weights][1:])


def _transposed_convolution(call: Call) -> Dim:
    return product_of(call[0]) * product_of(call[1][1:])


def _recurrence(call: Call) -> Dim:
    """Each step of each sequence meets every weight once."""
    return product_of(call[0][:2]) * (product_of(call[1]) + product_of(call[2]))


def _linear_model(call: Call) -> Dim:
    return product_of(call[0][:-1]) * len(call.operation.attributes.get("coefficients", ()))


def _einsum(call: Call) -> Dim:
    """Operands are contracted from left to right. An axis that only one of a pair has is summed beforehand."""
    left, arrow, right = call.operation.attributes["equation"].replace(" ", "").partition("->")
    operands: list[dict[str | int, Dim]] = []
    for position, term in enumerate(left.split(",")):
        before, _, after = term.partition("...")
        batch = range(len(before) + len(after) - len(call[position]), 0)
        labels: list[str | int] = [*before, *batch, *after]
        operands.append(dict(zip(labels, call[position])))
    kept: set[str | int] = set(right if arrow else [label for label in left if left.count(label) == 1])
    total: Dim = 0
    held = operands[0]
    for position, other in enumerate(operands[1:], 2):
        sizes = held | other | {label: maximum(held[label], other[label]) for label in held.keys() & other.keys()}
        needed = kept.union(*operands[position:], [label for label in sizes if isinstance(label, int)])
        summed = (held.keys() & other.keys()) - needed
        held = {label: size for label, size in sizes.items() if label in needed}
        if summed:
            total += product_of(held.values()) * product_of([sizes[label] for label in summed])
    return total


def _attention(past: int) -> Callable[[Call], Dim]:
    """Every query meets every key, whatever the mask."""

    def count(call: Call) -> Dim:
        keys = call[1] if call.has(1) and call[1] else call[0]
        length = keys[2 if len(keys) == 4 else 1] + (call[past][2] if call.has(past) else 0)
        is_packed = keys is call[0] and not call.has(2)
        return length * (product_of(call.output) + product_of(call.output if is_packed else call[0]))

    return count


def _projected_attention(call: Call) -> Dim:
    (batch, tokens, _), value_size = call[0], call.output[-1]
    length = tokens + (call[4][3] if call.has(4) else 0)
    query_size = (call[1][1] - value_size) // 2
    return batch * tokens * (product_of(call[1]) + length * (query_size + value_size))


def _in(domain: str, names: str, count: Callable[[Call], Dim]) -> dict[tuple[str, str], Callable[[Call], Dim]]:
    return {(domain, name): count for name in names.split()}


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
    **_in(MICROSOFT, "MatMulNBits MatMulBnb4 DynamicQuantizeMatMul MatMulIntegerToFloat MatMulInteger16", _matmul),
    **_in(MICROSOFT, "FusedMatMul", _fused_matmul),
    **_in(MICROSOFT, "FusedGemm QGemm", _gemm),
    **_in(MICROSOFT, "FusedConv NhwcConv", _convolution(1)),
    **_in(MICROSOFT, "QLinearConv", _convolution(3)),
    **_in(MICROSOFT, "DynamicQuantizeLSTM", _recurrence),
    **_in(MICROSOFT, "MultiHeadAttention", _attention(past=6)),
    **_in(MICROSOFT, "GroupQueryAttention", _attention(past=3)),
    **_in(MICROSOFT, "Attention", _projected_attention),
}


def multiplies(operation: Operation) -> bool:
    return (operation.domain, operation.op_type) in _COUNTS or bool(_MULTIPLIES.search(operation.op_type))


def multiply_adds(operation: Operation, inputs: Sequence[AnyFact | None], output: AnyFact) -> Dim:
    """Of an operation that `multiplies`."""
    count = _COUNTS.get((operation.domain, operation.op_type))
    if count is None:
        raise Uncountable(f"there is no formula for {operation.qualified_name}")
    return count(Call(operation, inputs, output))

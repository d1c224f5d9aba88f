"""tf2onnx spells a choice of integers as `c * x + (not c) * y`, and compares them as floats. Keras wraps ids so."""

from __future__ import annotations

from shapecheck.solver import Solver, Tensor, dtypes


def as_choice(s: Solver, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor] | None:
    """The operands of the Where that the sum of these two is."""
    for first, second in (a, b), (b, a):
        for condition, x in _masked(s, first):
            for opposite, y in _masked(s, second):
                if [tensor.name for tensor in _operands(s, opposite, "Not")] == [condition.name]:
                    return condition, x, y
    return None


def tested_for_sign(s: Solver, a: Tensor, b: Tensor) -> Tensor | None:
    """The integers that `a` is a cast of, if `b` is 0. No rounding changes a sign."""
    if a.dtype not in (dtypes.FLOAT, dtypes.DOUBLE) or b.value is None or list(b.value) != [0]:
        return None
    return next((x for x in _operands(s, a, "Cast") if x.dtype in dtypes.INDICES), None)


def _masked(s: Solver, product: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each way to read it as truth values times a tensor."""
    factors = _operands(s, product, "Mul")
    pairs = zip(factors, reversed(factors))
    return [(x, other) for mask, other in pairs for x in _operands(s, mask, "Cast") if x.dtype == dtypes.BOOL]


def _operands(s: Solver, tensor: Tensor, op_type: str) -> list[Tensor]:
    """Of the node that makes the tensor, if it is of this standard operator."""
    node = s.host.graph.producer(tensor.name)
    maker = s.producer(tensor) if node and node.operation.qualified_name == op_type else None
    return [x for x in maker.inputs if x] if maker else []

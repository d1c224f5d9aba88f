"""What the rules of this package share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from shapecheck.solver import Fact, Solver, Tensor, dtypes, rule
from shapecheck.symbolic import all_of, any_of, eq

microsoft = partial(rule, domain="com.microsoft")

BYTES = (dtypes.UINT8, dtypes.INT8)
FLOATS = (dtypes.FLOAT, dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.DOUBLE)


def outputs(s: Solver, most: int) -> list[Tensor]:
    """All `most` outputs, with stand-ins for those that the node leaves off."""
    count = len(s.outputs)
    s.require(1 <= count <= most, "from 1 to {} outputs, not {}", most, count, code="bad-arity")
    return [*s.outputs, *[Tensor("", Fact()) for _ in range(most - count)]]


def one_of(s: Solver, allowed: Sequence[int], *tensors: Tensor | None) -> None:
    """The tensors share an element type, which is one of these."""
    for tensor in tensors:
        s.dtype(tensor, *allowed)
    s.same_dtype(*tensors)


def floats(s: Solver, *tensors: Tensor | None) -> None:
    one_of(s, FLOATS, *tensors)


def typed(s: Solver, dtype: int, *tensors: Tensor | None) -> None:
    for tensor in tensors:
        s.dtype(tensor, dtype)


def shaped(s: Solver, tensor: Tensor | None, *dims: Any) -> None:
    """The tensor, if it is given, has this shape."""
    if tensor:
        s.equal(s.rank(tensor, len(dims)), dims, "sizes in its operands")


def shaped_as_any(s: Solver, tensor: Tensor | None, *shapes: Sequence[Any]) -> None:
    """The tensor, if it is given, has one of these shapes."""
    if tensor and tensor.shape.known:
        fitting = [shape for shape in shapes if len(shape) == tensor.rank]
        if len(fitting) == 1:
            return shaped(s, tensor, *fitting[0])
        fits = any_of([all_of([eq(a, b) for a, b in zip(tensor.shape, shape)]) for shape in fitting])
        wanted = " or ".join(["{}"] * len(shapes))
        s.require(fits, "{} to be " + wanted + ", not {}", repr(tensor.name), *map(list, shapes), tensor.shape)


def holds(s: Solver, tensor: Tensor | None, *counts: Any) -> None:
    """The tensor, if it is given, has one of these numbers of elements."""
    if tensor and tensor.shape.known:
        wanted = " or ".join(["{}"] * len(counts))
        fits = any_of([eq(tensor.size, count) for count in counts])
        s.require(fits, "the size of {} to be " + wanted + ", not {}", repr(tensor.name), *counts, tensor.size)


def per_tensor(s: Solver, *tensors: Tensor | None) -> None:
    """Each is a scalar, or a vector of one element."""
    for tensor in tensors:
        shaped_as_any(s, tensor, [], [1])


def positive(s: Solver, **attributes: int) -> None:
    for name, value in attributes.items():
        s.valid(value >= 1, "{} of 1 or more, not {}", name, value)


def divided(s: Solver, size: Any, count: Any, parts: str) -> Any:
    """The size of each of `count` equal parts."""
    s.require(count >= 1, "1 or more " + parts)
    s.require(eq(size % count, 0), "a size of {} to divide into {} " + parts, size, count)
    return size // count

"""What the rules of this package share."""

from __future__ import annotations

from collections.abc import Sequence

from shapecheck.graph.operations import MICROSOFT
from shapecheck.solver import Fact, Size, Solver, Tensor, codes, dtypes
from shapecheck.symbolic import all_of, any_of, eq

DOMAIN = MICROSOFT
BYTES = (dtypes.UINT8, dtypes.INT8)
FLOATS = (dtypes.FLOAT, dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.DOUBLE)


def outputs(s: Solver, most: int) -> list[Tensor]:
    """All `most` outputs, with stand-ins for those that the node leaves off."""
    count = len(s.outputs)
    s.require(1 <= count <= most, "from 1 to {} outputs, not {}", most, count, code=codes.BAD_ARITY)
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


def shaped(s: Solver, tensor: Tensor | None, *dims: Size) -> None:
    """The tensor, if it is given, has this shape."""
    if tensor:
        s.equal(s.rank(tensor, len(dims)), dims, "sizes in its operands")


def shaped_as_any(s: Solver, tensor: Tensor | None, *shapes: Sequence[Size]) -> None:
    """The tensor, if it is given, has one of these shapes."""
    if tensor and tensor.shape.known:
        fitting = [shape for shape in shapes if len(shape) == tensor.rank]
        if len(fitting) == 1:
            return shaped(s, tensor, *fitting[0])
        fits = any_of([all_of([eq(a, b) for a, b in zip(tensor.shape, shape)]) for shape in fitting])
        wanted = " or ".join(["{}"] * len(shapes))
        s.require(fits, "{} to be " + wanted + ", not {}", repr(tensor.name), *map(list, shapes), tensor.shape)


def holds(s: Solver, tensor: Tensor | None, *counts: Size) -> None:
    """The tensor, if it is given, has one of these numbers of elements."""
    if tensor and tensor.shape.known:
        wanted = " or ".join(["{}"] * len(counts))
        fits = any_of([eq(tensor.size, count) for count in counts])
        s.require(fits, "the size of {} to be " + wanted + ", not {}", repr(tensor.name), *counts, tensor.size)


def positive(s: Solver, **attributes: int) -> None:
    for name, value in attributes.items():
        s.valid(value >= 1, "{} of 1 or more, not {}", name, value)


def check_epsilon(s: Solver) -> None:
    s.valid(s.attributes.get("epsilon", 0) >= 0, "an epsilon that is not negative")


def divided(s: Solver, size: Size, count: Size, parts: str) -> Size:
    """The size of each of `count` equal parts."""
    s.require(count >= 1, "1 or more " + parts)
    s.require(eq(size % count, 0), "a size of {} to divide into {} " + parts, size, count)
    return size // count


def together(s: Solver, names: str, *tensors: Tensor | None) -> None:
    s.require(all(tensors) or not any(tensors), "{} to be given together", names, code=codes.BAD_ARITY)


def same_shape(s: Solver, *tensors: Tensor | None) -> None:
    given = [tensor for tensor in tensors if tensor]
    if known := next((tensor for tensor in given if tensor.shape.known), None):
        for tensor in given:
            s.equal(known.shape, tensor.shape, "sizes in its operands")


def last_size(s: Solver, x: Tensor) -> Size:
    s.min_rank(x, 1)
    return x.shape[-1]


def rank_among(s: Solver, x: Tensor, *ranks: int) -> int:
    wanted = " or ".join(map(str, ranks))
    s.require(x.rank in ranks, "{} to have rank {}, not {}", repr(x.name), wanted, x.rank, code=codes.RANK_MISMATCH)
    return x.rank


def channels_first(s: Solver, x: Tensor, channels_last: int) -> list[Size]:
    """The dims of an image, with the channels on axis 1."""
    s.same_rank(x, s.output)
    s.min_rank(x, 3)
    return [x.shape[0], x.shape[-1], *x.shape[1:-1]] if channels_last else x.shape[:]


def in_layout(dims: Sequence[Size], channels_last: int) -> list[Size]:
    """The inverse of `channels_first`."""
    return [dims[0], *dims[2:], dims[1]] if channels_last else list(dims)

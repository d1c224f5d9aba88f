"""Gathering and scattering by index."""

from __future__ import annotations

from shapecheck.solver import Pending, Size, Solver, Tensor, codes, rule


@rule("Gather")
def gather(s: Solver, data: Tensor, indices: Tensor, *, axis: int = 0) -> None:
    output = s.output
    if output.shape.known and data.shape.known != indices.shape.known:
        known, other = (data, indices) if data.shape.known else (indices, data)
        s.rank(other, max(output.rank + 1 - known.rank, 0))
    axis = s.axis(axis, data.rank)
    dims = data.shape[:]
    s.equal(output.shape, [*dims[:axis], *indices.shape, *dims[axis + 1 :]])
    s.require_indices(indices, dims[axis])
    if data.has_value and output.is_small and (positions := s.ints(indices)) is not None:
        output.value = (
            [data.value[i] for i in positions] if len(dims) == 1 and data.value else data.array.take(positions, axis)
        )


def _elements(s: Solver, data: Tensor, indices: Tensor, axis: int) -> None:
    axis = s.axis(axis, s.same_rank(data, indices, s.output))
    for other, (size, limit) in enumerate(zip(indices.shape, data.shape)):
        if other != axis and size is not limit:
            s.require(size <= limit, "indices ({}) no larger than its data ({}) on axis {}", size, limit, other)
    s.require_indices(indices, data.shape[axis])


@rule("GatherElements")
def gather_elements(s: Solver, data: Tensor, indices: Tensor, *, axis: int = 0) -> None:
    s.equal(s.output.shape, indices.shape)
    _elements(s, data, indices, axis)


@rule("Scatter", "ScatterElements")
def scatter_elements(
    s: Solver, data: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> None:
    s.equal(s.output.shape, data.shape)
    s.equal(indices.shape, updates.shape, "sizes of indices and updates")
    _elements(s, data, indices, axis)
    if data.has_value and data.rank == 1 and reduction == "none":
        _overwrite(s, data, indices, updates)


def _overwrite(s: Solver, data: Tensor, indices: Tensor, updates: Tensor) -> None:
    """Exporters assign to one entry of a shape this way."""
    if data.value and updates.has_value and (positions := s.ints(indices)) is not None:
        value = list(data.value)
        for position, update in zip(positions, s.values(updates)):
            value[position] = update
        s.output.value = value


def _slice_shape(s: Solver, data: Tensor, indices: Tensor, batch_dims: int) -> list[Size]:
    """The shape of what the index tuples on the last axis of `indices` select."""
    s.min_rank(indices, batch_dims + 1)
    depth = s.simplify(indices.shape[-1])
    if not isinstance(depth, int):
        s.require(depth <= data.rank - batch_dims, "index tuples ({}) no longer than the rank", depth)
        raise Pending  # the rank of the result depends on it
    s.require(depth + batch_dims <= data.rank, "index tuples ({}) no longer than the rank of {}", depth, data.shape)
    for column, size in enumerate(data.shape[batch_dims : batch_dims + depth]):
        s.require_indices(indices, size, column=column)
    return [*indices.shape[:-1], *data.shape[batch_dims + depth :]]


@rule("GatherND")
def gather_nd(s: Solver, data: Tensor, indices: Tensor, *, batch_dims: int = 0) -> None:
    s.valid(batch_dims >= 0, "batch_dims that are not negative, not {}", batch_dims)
    what = "batch_dims ({}) below the rank of its data, {}"
    s.require(batch_dims < data.rank, what, batch_dims, data.rank, code=codes.BAD_ARGUMENT)
    s.equal(s.output.shape, _slice_shape(s, data, indices, batch_dims))
    s.equal(data.shape[:batch_dims], indices.shape[:batch_dims], "batch sizes")


@rule("ScatterND")
def scatter_nd(s: Solver, data: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> None:
    s.equal(s.output.shape, data.shape)
    s.min_rank(data, 1)
    if updates.shape.known and s.min_rank(indices, 1) and not isinstance(indices.shape[-1], int):
        depth = indices.rank - 1 + data.rank - updates.rank
        s.equal(indices.shape[-1], depth, "lengths of index tuples given and implied by the updates")
    s.equal(updates.shape, _slice_shape(s, data, indices, 0), "sizes of updates and of what they replace")
    if data.has_value and data.rank == 1 and indices.shape[-1] == 1 and reduction == "none":
        _overwrite(s, data, indices, updates)

"""Operators that rearrange, repeat, join or divide tensors."""

from __future__ import annotations

import numpy as np

from shapecheck.solver import Size, Solver, Tensor, Unknown, codes, rule
from shapecheck.symbolic import all_of, any_of, ceil_divide, eq, minimum
from shapecheck.symbolic.expr import total_of
from shapecheck_rules import spans
from shapecheck_rules.creation import listed_sizes, sizes_from
from shapecheck_rules.elements import is_stored
from shapecheck_rules.reshaping import axes_of


@rule("Transpose")
def transpose(s: Solver, x: Tensor, *, perm: tuple[int, ...] | None = None) -> None:
    if perm:
        s.valid(sorted(perm) == list(range(len(perm))), "a perm that lists each axis once, not {}", perm)
        s.rank(x, len(perm))
    order = perm or range(s.same_rank(x, s.output))[::-1]
    s.equal(s.output.shape, [x.shape[axis] for axis in order])
    if x.has_value:
        s.output.value = x.array.transpose(order)
    elif x.span:
        s.output.span = spans.rearranged(x)


@rule("Expand")
def expand(s: Solver, x: Tensor, shape: Tensor) -> None:
    s.equal(s.output.shape, s.broadcast(x.shape, listed_sizes(s, shape)))
    if x.has_value and s.output.is_small:
        s.output.value = np.broadcast_to(x.array, s.output.concrete_shape)
    else:
        s.output.span = spans.rearranged(x, in_order=x.size == s.output.size)


@rule("Tile", since=6)
def tile(s: Solver, x: Tensor, repeats: Tensor) -> None:
    s.same_rank(x, s.output)
    counts = sizes_from(s, repeats)
    s.equal(s.output.shape, [dim if count == 1 else dim * count for dim, count in zip(x.shape, counts)])
    s.output.span = None if s.output.is_small else spans.rearranged(x)


@rule("Tile")
def tile_one_axis(s: Solver, x: Tensor, tiles: Tensor, axis: Tensor) -> None:
    rank, count, along = s.same_rank(x, s.output), s.scalar(tiles), s.scalar(axis)
    if all(isinstance(number, (int, float)) and float(number).is_integer() for number in (count, along)):
        along = s.axis(int(along), rank)
        s.equal(s.output.shape, [dim * int(count) if i == along else dim for i, dim in enumerate(x.shape)])


def add_up(s: Solver, parts: list[Size], total: Size) -> None:
    """The parts add up to the total; one unknown part follows from the rest."""
    missing = [part for part in parts if isinstance(part, Unknown)]
    known = [part for part in parts if not isinstance(part, Unknown)]
    if len(missing) == 1 and not isinstance(total, Unknown):
        rest = total - sum(known)
        s.require(rest >= 0, "parts that fit in {}", total)
        s.equal(missing[0], rest)
    else:
        s.equal(total, sum(parts) if missing else total_of(known), "totals")


@rule("Concat")
def concat(s: Solver, *parts: Tensor, axis: int = 1) -> None:
    output = s.output
    rank = s.same_rank(*parts, output)
    axis = s.axis(axis, rank)
    if rank > 1:
        for part in parts:
            s.equal_except(axis, output.shape, part.shape, "sizes on the other axes")
    add_up(s, [part.shape[axis] for part in parts], output.shape[axis])
    if not output.is_small:
        return
    if rank == 1 and any([part.has_value for part in parts]) and all([part.is_small for part in parts]):
        output.value = [element for part in parts for element in part.value or (None,) * part.concrete_size]
    elif all([part.has_value for part in parts]):
        output.value = np.concatenate([part.array for part in parts], axis)


@rule("Split")
def split(s: Solver, x: Tensor, sizes: Tensor | None = None, *, axis: int = 0, num_outputs: int | None = None) -> None:
    parts, count = s.outputs, len(s.outputs)
    axis = s.axis(axis, s.same_rank(x, *parts))
    for part in parts:
        s.equal_except(axis, part.shape, x.shape)
    total, lengths = x.shape[axis], s.attributes.get("split")
    if s.version >= 18:
        s.valid((sizes is None) != (num_outputs is None), "either the split input or num_outputs")
        s.valid(num_outputs in (None, count), "num_outputs ({}) to be its number of outputs, {}", num_outputs, count)
    if sizes is not None and s.rank(sizes, 1) != [0]:
        s.equal(sizes.shape[0], count, "counts of sizes and outputs")
        lengths = [int(size) if isinstance(size, float) else size for size in s.values(sizes)]
    elif num_outputs:
        chunk = ceil_divide(total, count)
        lengths = [chunk] * (count - 1) + [total - chunk * (count - 1)]
        s.require(lengths[-1] >= 0, "{} to fill all but the last of {} parts of {}", total, count, chunk)
    elif not lengths:
        s.require(eq(total % count, 0), "{} to divide into {} equal parts", total, count)
        lengths = [total // count] * count
    s.valid(len(lengths) == count, "a size for each of its {} outputs, not {}", count, lengths)
    for part, length in zip(parts, lengths):
        s.require(length >= 0, "sizes that are not negative, not {}", length)
        s.equal(part.shape[axis], length)
    add_up(s, [part.shape[axis] for part in parts], total)
    if x.has_value and all([part.is_small for part in parts]):
        for part, piece in zip(parts, np.split(x.array, np.cumsum([p.shape[axis] for p in parts]), axis)):
            part.value = piece


@rule("Pad")
def pad(
    s: Solver, x: Tensor, pads: Tensor | None = None, value: Tensor | None = None, axes: Tensor | None = None
) -> None:
    mode, rank = s.attributes.get("mode", "constant"), s.same_rank(x, s.output)
    if value and value.shape.known:
        s.require(eq(value.size, 1), "one constant_value, not {}", value.shape)
    if axes:
        s.rank(axes, 1)
    listed = axes_of(s, axes) if axes else range(rank)
    if listed is None:
        return
    padded = s.axes(listed, rank)
    if pads and pads.shape.known and pads.shape[:-1] != [1]:  # ONNX Runtime also takes a row
        s.equal(s.rank(pads, 1)[0], 2 * len(padded), "counts of pads")
    elif pads and pads.shape.known and not s.operation.domain and is_stored(s, pads):
        s.runtime_refuses("constant pads that are no vector", on_load=True)
    amounts = s.values(pads) if pads else s.attributes.get("pads") or s.attributes.get("paddings", ())
    count = 2 * len(padded)
    s.require(len(amounts) == count, "{} pads, not {}", count, len(amounts), code=codes.BAD_ARGUMENT)
    growth = {axis: (before, after) for axis, before, after in zip(padded, amounts, amounts[len(padded) :])}
    for axis, (size, result) in enumerate(zip(x.shape, s.output.shape)):
        before, after = growth.get(axis, (0, 0))
        s.require(size + before + after >= 0, "to remove no more than the {} that axis {} has", size, axis)
        s.equal(result, size + before + after)
        s.equal(size, result - before - after)
        if mode != "constant" and (before, after) != (0, 0):
            _require_source(s, mode, size, before, after, [*x.shape[:axis], *x.shape[axis + 1 :]])
    if s.attributes.get("value") and x.has_value and s.output.is_small:
        s.fold()


def _require_source(s: Solver, mode: str, size: Size, before: Size, after: Size, others: list[Size]) -> None:
    """Padding copies what is left of an axis once negative pads have cropped it. An empty tensor needs no copies."""
    kept = size + minimum(before, 0) + minimum(after, 0)
    stays_empty = all_of([eq(size, 0), eq(before + after, 0)])
    is_empty = any_of([stays_empty, *[eq(other, 0) for other in others]])
    for amount in (before, after) if mode == "reflect" else ():
        fits = any_of([amount <= 0, amount < kept, is_empty])
        s.require(fits, "more than {} elements to mirror, not {}", amount, kept)
    s.require(any_of([kept >= 1, stays_empty, all_of([size >= 1, is_empty])]), "something to repeat")

"""General operators on arrays, several of which ONNX has since adopted."""

from __future__ import annotations

from shapecheck.solver import Fact, Size, Solver, Tensor, Unknown, dtypes, rule
from shapecheck.symbolic import maximum, minimum
from shapecheck_rules import creation, images, indexing, matrices, movement
from shapecheck_rules.microsoft.common import (
    DOMAIN,
    floats,
    outputs,
    positive,
    rank_among,
    same_shape,
    shaped,
    typed,
)
from shapecheck_rules.reshaping import keep_elements
from shapecheck_rules.strings import check_pattern


@rule("ExpandDims", domain=DOMAIN)
def expand_dims(s: Solver, x: Tensor, axis: Tensor) -> None:
    s.same_dtype(x, s.output)
    s.dtype(axis, dtypes.INT32)
    rank = len(s.rank(s.output, x.rank + 1))
    if isinstance(position := s.scalar(axis), int):
        position = s.axis(position, rank)
        keep_elements(s, x, [*x.shape[:position], 1, *x.shape[position:]])
    else:
        s.require_indices(axis, rank)


@rule("GatherND", domain=DOMAIN)
def gather_nd(s: Solver, data: Tensor, indices: Tensor) -> None:
    s.same_dtype(data, s.output)
    s.dtype(indices, dtypes.INT32, dtypes.INT64)
    indexing.gather_nd(s, data, indices)


@rule("Pad", domain=DOMAIN)
def pad(s: Solver, x: Tensor, pads: Tensor, value: Tensor | None = None) -> None:
    floats(s, x, value, s.output)
    s.dtype(pads, dtypes.INT64)
    movement.pad(s, x, pads, value)


@rule("Range", domain=DOMAIN)
def range_(s: Solver, start: Tensor, limit: Tensor, delta: Tensor | None = None) -> None:
    s.same_dtype(start, limit, delta, s.output)
    creation.range_(s, start, limit, delta or Tensor("", Fact(start.dtype, (), (1,))))


@rule("Trilu", domain=DOMAIN)
def trilu(s: Solver, x: Tensor, k: Tensor | None = None) -> None:
    s.same_dtype(x, s.output)
    s.dtype(k, dtypes.INT64)
    matrices.trilu(s, x, k)


@rule("GridSample", domain=DOMAIN)
def grid_sample(s: Solver, x: Tensor, grid: Tensor) -> list[Size]:
    s.same_dtype(x, grid, s.output)
    return images.grid_sample(s, x, grid)


@rule("CropAndResize", domain=DOMAIN)
def crop_and_resize(s: Solver, x: Tensor, boxes: Tensor, batch_indices: Tensor, size: Tensor) -> None:
    floats(s, x, boxes, s.output)
    typed(s, dtypes.INT32, batch_indices, size)
    (count,) = s.rank(batch_indices, 1)
    shaped(s, boxes, count, 4)
    shaped(s, size, 2)
    shaped(s, s.output, count, s.rank(x, 4)[1], *s.values(size))
    for side in s.values(size):
        s.require(side >= 1, "a crop_size of 1 or more, not {}", side)
    s.require_indices(batch_indices, x.shape[0], from_end=False)


@rule("UnfoldTensor", domain=DOMAIN)
def unfold(s: Solver, x: Tensor, *, size: int, dim: int = -1, step: int = 1) -> list[Size]:
    s.same_dtype(x, s.output)
    positive(s, size=size, step=step)
    axis = s.axis(dim, x.rank)
    s.require(x.shape[axis] >= size, "an axis ({}) that holds a window of {}", x.shape[axis], size)
    return [*x.shape[:axis], (x.shape[axis] - size) // step + 1, *x.shape[axis + 1 :], size]


@rule("Unique", domain=DOMAIN)
def unique(s: Solver, x: Tensor) -> None:
    values, positions, counts = outputs(s, 3)
    s.same_dtype(x, values)
    typed(s, dtypes.INT64, positions, counts)
    (length,) = s.rank(x, 1)
    shaped(s, positions, length)
    shaped(s, values, s.fresh("unique", minimum(length, 1), length))
    same_shape(s, values, counts)


@rule("Inverse", domain=DOMAIN)
def inverse(s: Solver, x: Tensor) -> None:
    floats(s, x, s.output)
    same_shape(s, x, s.output)
    s.min_rank(x, 2)
    s.equal(x.shape[-2], x.shape[-1], "numbers of rows and columns")


@rule("MurmurHash3", domain=DOMAIN)
def murmur_hash(s: Solver, x: Tensor, *, positive: int = 1) -> None:
    s.dtype(s.output, dtypes.UINT32 if positive else dtypes.INT32)
    same_shape(s, x, s.output)


@rule("IsAllFinite", domain=DOMAIN)
def is_all_finite(s: Solver, x: Tensor, *others: Tensor) -> list[Size]:
    floats(s, x, *others)
    s.dtype(s.output, dtypes.BOOL)
    return []


@rule("Tokenizer", domain=DOMAIN)
def tokenizer(s: Solver, text: Tensor, *, mark: int, mincharnum: int, pad_value: str) -> list[Size]:
    typed(s, dtypes.STRING, text, s.output)
    positive(s, mincharnum=mincharnum)
    separators, pattern = s.attributes.get("separators"), s.attributes.get("tokenexp", "")
    s.valid(bool(separators or pattern), "separators or a tokenexp")
    s.valid(mincharnum == 1 or (separators != ("",) and pattern != "."), "a mincharnum of 1 to split into characters")
    for each in separators or [pattern]:
        check_pattern(s, each)
    rank_among(s, text, 1, 2)
    return [*text.shape, s.fresh("tokens")]


@rule("DynamicTimeWarping", domain=DOMAIN)
def dynamic_time_warping(s: Solver, cost: Tensor) -> list[Size]:
    s.dtype(cost, dtypes.FLOAT)
    s.dtype(s.output, dtypes.INT32)
    shaped(s, cost, *[1] * (rank_among(s, cost, 2, 3) - 2), Unknown(), Unknown())
    rows, columns = cost.shape[-2:]
    return [2, s.fresh("path_length", maximum(rows, columns), rows + columns)]


@rule("ComplexMul", "ComplexMulConj", domain=DOMAIN)
def complex_mul(s: Solver, a: Tensor, b: Tensor) -> list[Size]:
    floats(s, a, b, s.output)
    for operand in a, b:
        s.equal(operand.shape[-1:], [2], "sizes of a complex number")
    return s.broadcast(a.shape, b.shape)


@rule("Rfft", domain=DOMAIN)
def real_fft(s: Solver, x: Tensor, *, onesided: int = 1) -> list[Size]:
    floats(s, x, s.output)
    s.min_rank(x, 1)
    return [*x.shape[:-1], x.shape[-1] // 2 + 1 if onesided else x.shape[-1], 2]


@rule("Irfft", domain=DOMAIN)
def inverse_real_fft(s: Solver, x: Tensor, *, signal_ndim: int, onesided: int = 1) -> list[Size]:
    floats(s, x, s.output)
    s.min_rank(x, 2)
    s.equal(x.shape[-1], 2, "sizes of a complex number")
    return [*x.shape[:-2], 2 * (x.shape[-2] - 1) if onesided else x.shape[-2]]

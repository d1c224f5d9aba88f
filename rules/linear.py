"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from shapecheck.solver import Size, Solver, Tensor, codes, rule

CODE = codes.MATMUL_MISMATCH


def product_shape(s: Solver, left: Sequence[Size], right: Sequence[Size]) -> list[Size]:
    """As numpy.matmul: a vector gets an axis that the result loses again."""
    s.require(len(left) > 0 and len(right) > 0, "operands of rank 1 or more", code=codes.RANK_MISMATCH)
    s.equal(left[-1], right[-2:][0], "inner sizes", CODE)
    batch = s.broadcast(left[:-2], right[:-2]) if len(right) > 2 else left[:-2]
    return [*batch, *left[-2:-1], *right[1:][-1:]]


@rule("MatMul")
def matmul(s: Solver, a: Tensor, b: Tensor) -> list[Size]:
    if not a.shape.known and b.rank == 2:
        s.same_rank(a, s.output)
    return product_shape(s, a.shape[:], b.shape[:])


@rule("Gemm")
def gemm(s: Solver, a: Tensor, b: Tensor, c: Tensor | None = None, *, transA: int = 0, transB: int = 0) -> None:
    right = s.rank(b, 2)[:: -1 if transB else 1]
    left = s.rank(a, 2 if s.version < 29 else s.same_rank(a, s.output))
    if transA:
        left[-2:] = left[-2:][::-1]
    s.equal(s.output.shape, product_shape(s, left, right))
    if c and s.version < 7 and not s.attributes.get("broadcast"):
        s.equal(c.shape, s.output.shape)
    elif c:
        s.broadcast_to(c.shape, s.output.shape)


@rule("GroupedMatMul")
def grouped_matmul(
    s: Solver, x: Tensor, weights: Tensor, indices: Tensor, bias: Tensor | None = None, *, transB: int = 0
) -> list[Size]:
    groups, *matrix = s.rank(weights, 3)
    inner, columns = matrix[:: -1 if transB else 1]
    s.equal(s.rank(x, 2)[1], inner, "inner sizes", CODE)
    s.equal(s.rank(indices, 2)[0], x.shape[0], "counts of rows in its input and indices")
    s.require_indices(indices, groups, from_end=False)
    if bias:
        s.equal(bias.shape, [groups, columns], "sizes of its bias and weights")
    return [*indices.shape, columns]

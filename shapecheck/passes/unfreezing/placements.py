"""What is known of a tensor's batch.

A tensor is *shared* if no sample's data reaches it. Otherwise one of its axes is `outer * batch * inner`, and the
slice of each sample is one and the same function of that sample's inputs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import attrs

from shapecheck.symbolic import Dim, exact_quotient
from shapecheck.symbolic.expr import product_of

Dims: TypeAlias = Sequence[Dim]


@attrs.frozen
class Placement:
    """Along `axis`, `inner` positions in a row belong to one sample."""

    axis: int
    inner: Dim = 1

    def stride(self, dims: Dims) -> Dim:
        """The elements in a row that belong to one sample, which a Reshape keeps."""
        return self.inner * product_of(dims[self.axis + 1 :])

    def outer(self, dims: Dims, frozen: int) -> Dim | None:
        return exact_quotient(dims[self.axis], self.inner * frozen)

    def is_alone(self, dims: Dims, frozen: int) -> bool:
        """Whether the batch has the axis to itself."""
        return dims[self.axis] == frozen


def after_reshaping(source: Placement, old: Dims, new: Dims, frozen: int) -> Iterator[Placement]:
    """Where the batch can be when the same elements get a new shape. Only a batch of 1 can be in several places.

    As many elements come after it as did, and as many before. Of formulas, one of the two may be easier to divide.
    """
    stride, outer = source.stride(old), source.outer(old, frozen)
    before = None if outer is None else product_of(old[: source.axis]) * outer
    for axis in range(len(new)):
        inner = exact_quotient(stride, product_of(new[axis + 1 :]))
        if inner is not None and Placement(axis, inner).outer(new, frozen) is not None:
            yield Placement(axis, inner)
            continue
        new_outer = None if before is None else exact_quotient(before, product_of(new[:axis]))
        inner = None if new_outer is None else exact_quotient(new[axis], new_outer * frozen)
        if inner is not None and inner != 0:
            yield Placement(axis, inner)

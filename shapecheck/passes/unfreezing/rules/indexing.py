"""Operators that take indices."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import numpy as np

from shapecheck.graph import dtypes
from shapecheck.passes.editor import Outcome, replaced, with_inputs
from shapecheck.passes.opsets import FIRST_WITH_BATCH_DIMS
from shapecheck.passes.unfreezing.building import Builder, PerSample, are_equal_along
from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.rules.labels import all_but, along, from_right
from shapecheck.passes.unfreezing.sites import Mixing, Obstacle, Site, Spread, Step, rule
from shapecheck.typed.graphs import TypedNode


def _gathered(site: Site, axis: int) -> Step:
    data, indices = all_but(site.rank(), [axis]), range(site.rank(1))
    return along(site, {0: data, 1: indices}, [[*data[:axis], *indices, *data[axis + 1 :]]])


@rule("Gather")
def gather(site: Site) -> Step:
    source, axis = site.placements[0], site.axis(0)
    is_flattened = (
        source and source.axis == axis == 0 and source.inner != 1 and source.outer(site.dims(), site.frozen) == 1
    )
    return _from_own_rows(site) if is_flattened and site.dims(1)[:1] == (site.frozen,) else _gathered(site, axis)


def _from_own_rows(site: Site) -> Step:
    """How `x[arange(batch), i]` is exported: the samples' rows are in one axis, and the indices have offsets."""
    source, indices = site.placements
    assert source
    rest = [size for size in site.dims()[1:] if isinstance(size, int) and size]
    array = site.array(1) if site.frozen > 1 else None
    if array is not None and isinstance(source.inner, int) and array.size:
        samples, rows = np.divmod(array % (source.inner * site.frozen), source.inner)
        are_own = np.array_equal(samples, np.indices(array.shape)[0]) and are_equal_along(rows, 0)
    else:
        are_own = site.frozen == 1 and indices in (None, Placement(0))
    if not are_own or len(rest) < site.rank() - 1 or (indices and site.version < FIRST_WITH_BATCH_DIMS):
        raise Mixing(site.name(0), 0)

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        data = build.reshaped(
            node.inputs[0], [PerSample(), source.inner if isinstance(source.inner, int) else -1, *rest]
        )
        if indices:
            tuples = build.reshaped(build.node("Cast", node.inputs[1], to=dtypes.INT64), [*[0] * site.rank(1), 1])
            return replaced(node, build.edit.standard("GatherND", batch_dims=1), [data, tuples])
        first = build.squeezed(node.inputs[1], [0]) if array is None else build.constant(rows[0])
        return replaced(node, build.edit.standard("Gather", axis=1), [data, first])

    return Step((Placement(0),), rewrite=rewrite)


@rule("ms.GatherBlockQuantized")
def gather_quantized(site: Site) -> Step:
    if site.placements[0]:
        raise Obstacle("has a scale for each block")
    return _gathered(site, site.axis(0, "gather_axis"))


@rule("ml.ArrayFeatureExtractor")
def extract_features(site: Site) -> Step:
    data, indices = site.placements
    if site.rank() == 1 and indices and not data:  # the result is one row
        return Step((Placement(1, indices.stride(site.dims(1))),))
    labels = all_but(site.rank(), [-1])
    return along(site, {0: labels}, [labels])


@rule("GatherElements ScatterElements Scatter")
def by_element(site: Site) -> Step:
    """Where the indices are shorter than the data along an axis, they reach only its first samples."""
    labels = all_but(site.rank(), [site.axis(0)])
    return along(site, dict.fromkeys(range(len(site.node.inputs)), labels), [labels])


@rule("GatherND")
def gather_nd(site: Site) -> Step | Iterator[Step]:
    shared, source = site.attribute("batch_dims", 0), site.placements[0]
    reach = shared + site.length(1)
    if source and shared <= source.axis < reach:
        return _with_sample_numbers(site, source.axis - shared, first_axis=shared)
    indices: list[Hashable] = list(range(site.rank(1) - 1))
    slices = from_right(site.rank() - reach)
    data = [*indices[:shared], *[None] * (reach - shared), *slices]
    return along(site, {0: data, 1: indices}, [[*indices, *slices]])


def _numbered_axes(site: Site, source: Placement, column: int, first_axis: int) -> list[int]:
    """The axes of the indices along which one column counts the samples, and the others stay the same."""
    dims, frozen = site.dims(1), site.frozen
    axes = [axis for axis in range(first_axis, len(dims) - 1) if dims[axis] == frozen]
    if site.placements[1]:
        axes = [axis for axis in axes if frozen == 1 and site.placements[1] == Placement(axis)]
    elif frozen > 1:
        array = site.array(1)
        axes = [
            axis
            for axis in axes
            if array is not None and np.array_equal(array[..., column] % frozen, np.indices(array.shape[:-1])[axis])
            if are_equal_along(np.delete(array, column, -1), axis)
        ]
    # With nothing but the batch to index, it picks samples.
    if not axes or not source.is_alone(site.dims(), frozen) or (site.length(1) == 1 and site.placements[1]):
        raise Mixing(site.name(0), source.axis)
    return axes


def _renumbered(site: Site, build: Builder, indices: str, column: int, axis: int) -> str:
    """Column by column, so that the solver can bound each."""
    rank = site.rank(1)
    first = indices if site.frozen == 1 else build.taken(indices, [0], axis)
    ones = [1] * (rank - axis - 1)
    batch = build.sizes([PerSample(), *ones])
    columns = [build.taken(first, [position], rank - 1) for position in range(site.length(1))]
    numbers = build.node(
        "Expand", build.reshaped(build.sample_numbers(), [-1, *ones]), build.node("Shape", columns[column])
    )
    parts = [numbers if position == column else build.node("Expand", x, batch) for position, x in enumerate(columns)]
    return build.node("Concat", *parts, axis=-1)


def _with_sample_numbers(site: Site, column: int, first_axis: int) -> Iterator[Step]:
    source = site.placements[0]
    assert source
    for axis in _numbered_axes(site, source, column, first_axis):

        def rewrite(build: Builder, node: TypedNode, axis: int = axis) -> Outcome:
            return with_inputs(node, {1: _renumbered(site, build, node.inputs[1], column, axis)})

        yield Step((Placement(axis),), rewrite=rewrite)


@rule("ScatterND")
def scatter_nd(site: Site) -> Step:
    depth, lead = site.length(1), site.rank(1) - 1
    source, _, updates = site.placements
    if source is None and updates and updates.axis < lead and site.dims()[0] == site.frozen:
        source = Placement(0)  # such as zeros that the samples are written into
    if source is None or source.axis >= depth:
        slices = from_right(site.rank() - depth)
        data = [*[None] * depth, *slices]
        return along(site, {0: data, 2: [*[None] * lead, *slices]}, [data])
    column = source.axis
    axes = [axis for axis in _numbered_axes(site, source, column, 0) if updates in (None, Placement(axis))]
    if not axes:
        raise Obstacle("mixes samples: its operands have the batch in different places")
    spreads: dict[int, Spread] = {}
    for position, place in (0, source), (2, Placement(axes[0])):
        if site.placements[position] is None:
            spreads[position] = site.spread(position, place)

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        return with_inputs(node, {1: _renumbered(site, build, node.inputs[1], column, axes[0])})

    return Step((source,), spreads, rewrite)

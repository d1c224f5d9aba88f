"""Operators that read or take the size of the axis that holds the batch."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from shapecheck.graph import dtypes
from shapecheck.passes.editor import Outcome, replaced, with_inputs
from shapecheck.passes.opsets import FIRST_RESIZE_WITH_ROI, FIRST_SLICE_WITH_INPUTS, FIRST_WITH_SPLIT_AS_INPUT
from shapecheck.passes.unfreezing.building import Builder, PerSample
from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.rules.labels import all_but, along, batch_first, in_place
from shapecheck.passes.unfreezing.sites import Mixing, Obstacle, Site, Step, rule
from shapecheck.typed.facts import NOTHING
from shapecheck.typed.graphs import TypedNode


@rule("Shape")
def shape(site: Site) -> Step:
    """It goes on giving the shape at the frozen batch, which is what each sample's result was computed from."""
    axis, dims = site.only_first().axis, site.dims()
    axes = range(len(dims))[site.attribute("start", 0) : site.attribute("end")]

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        true, position, size = build.edit.add(node.operation, node.inputs, NOTHING), axes.index(axis), dims[axis]
        if isinstance(size, int):
            frozen = build.patched(true, len(axes), {position: size})
        else:
            frozen = build.rescaled(true, len(axes), position, PerSample(), site.frozen)
        build.true_shapes[frozen] = true, position, len(axes)
        return [frozen]

    return Step((None,), rewrite=rewrite if axis in axes else None)


@rule("Size")
def size(site: Site) -> Step:
    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        one = build.node("Div", build.node("Size", *node.inputs), build.batch_number())
        return [build.node("Mul", one, build.constant(site.frozen))]

    return Step((None,), rewrite=rewrite)


@rule("Expand")
def expand(site: Site) -> Step:
    source, dims = site.only_first(), site.output_dims()
    place = Placement(source.axis + len(dims) - site.rank(), source.inner)
    if dims[place.axis] != site.dims()[source.axis]:
        raise Obstacle("changes the size of the axis that holds the batch")
    length = site.length(1)
    position = place.axis + length - len(dims)

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        return with_inputs(node, {1: build.patched(node.inputs[1], length, {position: 1})})

    return Step((place,), rewrite=rewrite if position >= 0 and dims[place.axis] != 1 else None)


@rule("AffineGrid")
def affine_grid(site: Site) -> Step:
    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        return with_inputs(node, {1: build.resized(node.inputs[1], site.length(1), 0, site.dims()[0])})

    return attrs.evolve(batch_first(site, 0), rewrite=rewrite)


@rule("Tile")
def tile(site: Site) -> Step:
    """Copies along the batch's axis are an outer factor of it."""
    return Step((site.only_first(),))


@rule("Concat")
def concat(site: Site) -> Step:
    axis, first = site.axis(0), site.placements[0]
    if first and first.axis == axis and set(site.placements) == {first}:  # the parts are an outer factor
        return Step((first,))
    labels = all_but(site.rank(), [axis])
    return along(site, dict.fromkeys(range(len(site.node.inputs)), labels), [labels])


@rule("Split")
def split(site: Site) -> Step:
    source, axis = site.only_first(), site.axis(0)
    if source.axis != axis:
        return in_place(site, [axis])
    parts = [site.output_dims(position) for position in range(len(site.node.outputs))]
    sizes = [size for dims in parts if isinstance(size := dims[axis], int) and source.outer(dims, site.frozen)]
    is_even = len(set(sizes)) == 1
    if len(sizes) < len(parts) or not (is_even or site.version >= FIRST_WITH_SPLIT_AS_INPUT):
        raise Mixing(site.name(0), axis)

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        inputs = [node.inputs[0]]
        if site.version >= FIRST_WITH_SPLIT_AS_INPUT:
            inputs.append(build.sizes([PerSample(size // site.frozen) for size in sizes]))
        return replaced(node, build.edit.standard("Split", axis=axis), inputs)

    return Step((source,) * len(parts), rewrite=rewrite)


@rule("Slice")
def slice_(site: Site) -> Step:
    source, rank = site.only_first(), site.rank()
    count = site.length(1) if site.name(1) else len(site.attribute("starts"))
    axes = [axis % rank for axis in site.integers(3, "axes") or range(count)]
    if source.axis not in axes:
        return in_place(site, axes)
    position = axes.index(source.axis)
    if site.name(4) and site.elements(4)[position] != 1:
        raise Mixing(site.name(0), source.axis)
    is_whole = site.output_dims()[source.axis] == site.dims()[source.axis]
    bounds: Sequence[int | PerSample] = [0, dtypes.MAX_INT64] if is_whole else _whole_batches(site, source, position)

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        if site.version < FIRST_SLICE_WITH_INPUTS:
            changed = {
                key: _with(site.attribute(key), position, bound)
                for key, bound in (("starts", 0), ("ends", dtypes.MAX_INT64))
            }
            return replaced(node, build.edit.standard("Slice", **{**node.attributes, **changed}), node.inputs)
        is_narrow = build.edit.dtype(node.inputs[1]) != dtypes.INT64
        wide = [build.node("Cast", name, to=dtypes.INT64) if is_narrow and name else name for name in node.inputs[1:]]
        patched = [build.patched(name, count, {position: bound}) for name, bound in zip(wide, bounds)]
        return attrs.evolve(node, inputs=(node.inputs[0], *patched, *wide[2:]))

    return Step((source,), rewrite=rewrite)


def _whole_batches(site: Site, source: Placement, position: int) -> list[PerSample]:
    """The bounds of a Slice that takes some of the batches which were joined along an axis."""
    if site.version >= FIRST_SLICE_WITH_INPUTS:
        start, end, size = site.elements(1)[position], site.elements(2)[position], site.dims()[source.axis]
        if isinstance(start, int) and isinstance(end, int) and isinstance(size, int) and isinstance(source.inner, int):
            taken, run = range(size)[start:end], source.inner * site.frozen
            if taken and taken.start % run == taken.stop % run == 0:
                return [PerSample(taken.start // site.frozen), PerSample(taken.stop // site.frozen)]
    raise Mixing(site.name(0), source.axis)


def _with(numbers: Sequence[int], position: int, number: int) -> tuple[int, ...]:
    return (*numbers[:position], number, *numbers[position + 1 :])


@rule("Resize Upsample")
def resize(site: Site) -> Step:
    source, rank = site.only_first(), site.rank()
    axes = [axis % rank for axis in site.attribute("axes", range(rank))]
    if source.axis not in axes:
        return Step((source,))
    position, size = axes.index(source.axis), site.dims()[source.axis]
    shifts = site.attribute("coordinate_transformation_mode") in ("tf_crop_and_resize", "tf_half_pixel_for_nn")
    if site.output_dims()[source.axis] != size or (shifts and not _is_unshifted(site)):
        raise Mixing(site.name(0), source.axis)
    if not site.name(3) or site.dims(3) == (0,):
        is_old = site.node.op == "Upsample" or site.version < FIRST_RESIZE_WITH_ROI
        scales = site.attribute("scales") or site.array(1 if is_old else 2)
        if scales is None or scales[position] != 1:
            raise Obstacle("may scale the axis that holds the batch")
        return Step((source,))
    if site.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Obstacle("takes its scale from the batch size too")

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        return with_inputs(node, {3: build.resized(node.inputs[3], len(axes), position, size)})

    return Step((source,), rewrite=rewrite)


def _is_unshifted(site: Site) -> bool:
    """Half a position is rounded away again."""
    rounds_down = site.attribute("nearest_mode", "round_prefer_floor") in ("floor", "round_prefer_floor")
    is_half = site.attribute("coordinate_transformation_mode") == "tf_half_pixel_for_nn"
    return is_half and rounds_down and site.attribute("mode", "nearest") == "nearest"

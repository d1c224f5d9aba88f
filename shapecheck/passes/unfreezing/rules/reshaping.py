"""Operators that keep the order of the elements. They keep the batch's stride, which tells where it goes."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from shapecheck.passes.editor import Outcome, replaced, with_inputs
from shapecheck.passes.unfreezing.building import Builder
from shapecheck.passes.unfreezing.placements import Placement, after_reshaping
from shapecheck.passes.unfreezing.sites import Obstacle, Site, Step, rule
from shapecheck.symbolic.expr import product_of
from shapecheck.typed.graphs import TypedNode


def _places(site: Site) -> list[Placement]:
    """An axis of its own is likeliest, and then the start of an axis."""
    dims = site.output_dims()
    places = list(after_reshaping(site.only_first(), site.dims(), dims, site.frozen))
    if not places:
        raise Obstacle("may mix samples: no axis of its result is known to hold the whole batch")
    return sorted(
        places, key=lambda x: (not x.is_alone(dims, site.frozen), x.outer(dims, site.frozen) != 1 and x.inner != 1)
    )


def _fixed_target(site: Site, place: Placement) -> list[int] | None:
    """One that needs no size to be computed: the batch's axis is inferred, and the others are numbers or copied."""
    source, target = site.dims(), []
    for axis, size in enumerate(site.output_dims()):
        if axis == place.axis:
            target.append(-1)
        elif isinstance(size, int) and size:
            target.append(size)
        elif size in source[axis : axis + 1] and axis != site.only_first().axis and site.follower.is_positive(size):
            target.append(0)
        else:
            return None
    return target


def _with_target(target: list[int], build: Builder, node: TypedNode) -> Outcome:
    return replaced(node, build.edit.standard("Reshape"), [node.inputs[0], build.constant(target)])


def _fixed_steps(site: Site, places: list[Placement]) -> Iterator[Step]:
    for place in places:
        if target := _fixed_target(site, place):
            yield Step((place,), rewrite=partial(_with_target, target))


@rule("Reshape")
def reshape(site: Site) -> Iterator[Step]:
    places, dims = _places(site), site.output_dims()
    steps = [next(_fixed_steps(site, [place]), None) or _with_own_target(site, place) for place in places]
    if not any(steps):
        raise Obstacle("has a target that cannot be restated for any batch")
    yield from filter(None, steps)
    # At batch 1, a Reshape may stand for a Transpose that moves only the batch.
    follower, (source, _), (result,) = site.follower, site.node.inputs, site.node.outputs
    if follower.can_move(source) and not any([place.is_alone(dims, 1) for place in places]):
        for axis in range(len(dims)) if follower.can_move(result) else ():
            if dims[axis] == 1:
                yield Step((Placement(axis),), rewrite=partial(_transposing, site, Placement(axis)))


def _transposing(site: Site, place: Placement, build: Builder, node: TypedNode) -> Outcome:
    return [build.moved(node.inputs[0], site.dims(), site.only_first(), site.output_dims(), place)]


def _with_own_target(site: Site, place: Placement) -> Step | None:
    """The model goes on computing the sizes that are dynamic."""
    target, dims, source = site.elements(1), site.output_dims(), site.only_first()
    copies = [] if site.attribute("allowzero") else [axis for axis, size in enumerate(target) if size == 0]
    is_copied = place.axis in copies and place.axis == source.axis
    size = dims[place.axis]
    is_stated = target[place.axis] == size or (isinstance(size, int) and target[place.axis] != -1)
    if not (is_copied or is_stated or target[place.axis] == -1):
        return None
    if source.axis in copies and not is_copied:
        return None

    def rewrite(build: Builder, node: TypedNode) -> Outcome:
        return with_inputs(node, {1: build.resized(node.inputs[1], len(dims), place.axis, size)})

    return Step((place,), rewrite=rewrite if is_stated and not is_copied else None)


@rule("Flatten")
def flatten(site: Site) -> Iterator[Step]:
    source, dims, cut = site.only_first(), site.dims(), site.attribute("axis", 1)
    axis, inner = source.axis, source.inner
    cut += len(dims) * (cut < 0)
    kept = Placement(int(axis >= cut), inner * product_of(dims[axis + 1 : cut if axis < cut else None]))
    yield Step((kept,))
    yield from _fixed_steps(site, [place for place in _places(site) if place != kept])


@rule("Unsqueeze")
def unsqueeze(site: Site) -> Iterator[Step]:
    source, rank = site.only_first(), len(site.output_dims())
    new = {axis % rank for axis in site.integers(1, "axes") or ()}
    kept = Placement([axis for axis in range(rank) if axis not in new][source.axis], source.inner)
    yield Step((kept,))
    if not source.is_alone(site.dims(), site.frozen):  # the new axis may be one that was squeezed away
        yield from _fixed_steps(site, [place for place in _places(site) if place != kept])


@rule("Squeeze")
def squeeze(site: Site) -> Iterator[Step]:
    source, dims, given = site.only_first(), site.dims(), site.integers(1, "axes")
    gone = {axis % len(dims) for axis in given} if given else {axis for axis, size in enumerate(dims) if size == 1}
    if len(dims) - len(gone) != len(site.output_dims()):
        raise Obstacle("is not told which axes to drop")
    if source.axis in gone:
        if not (steps := list(_fixed_steps(site, _places(site)))):
            raise Obstacle("drops the axis that holds the batch")
        yield from steps
        return

    def with_axes(build: Builder, node: TypedNode) -> Outcome:
        """Or it would drop the batch too when that is 1."""
        return [build.squeezed(node.inputs[0], sorted(gone)) if gone else node.inputs[0]]

    axis = source.axis - sum([other < source.axis for other in gone])
    yield Step((Placement(axis, source.inner),), rewrite=None if given else with_axes)

"""Sequences of tensors, all of which have the batch in one place."""

from __future__ import annotations

from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.sites import Mixing, Obstacle, Site, Step, rule


@rule("SequenceAt SequenceErase")
def same_items(site: Site) -> Step:
    return Step((site.only_first(),))


@rule("SequenceLength")
def length(site: Site) -> Step:
    return Step((None,))


@rule("SequenceConstruct SequenceInsert")
def with_items(site: Site) -> Step:
    is_insert = site.node.op == "SequenceInsert"
    items = site.placements[: 2 if is_insert else None]
    places = set(items[1:] if is_insert and site.is_empty_sequence(0) else items)
    if len(places) > 1 or None in places or any(site.placements[len(items) :]):
        raise Obstacle("makes a sequence whose items do not all have the batch in one place")
    return Step((*places,))


@rule("ConcatFromSequence")
def concat(site: Site) -> Step:
    (axis, inner), joined = site.only_first(), site.attribute("axis") % len(site.output_dims())
    if site.attribute("new_axis"):
        return Step((Placement(axis + (joined <= axis), inner),))
    if joined == axis:
        raise Mixing(site.name(0), axis)
    return Step((Placement(axis, inner),))


@rule("SplitToSequence")
def split(site: Site) -> Step:
    (axis, inner), cut = site.only_first(), site.axis(0)
    if cut == axis:
        raise Mixing(site.name(0), axis)
    is_dropped = not site.name(1) and not site.attribute("keepdims", 1)
    return Step((Placement(axis - (is_dropped and cut < axis), inner),))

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
    source, joined = site.only_first(), site.attribute("axis") % len(site.output_dims())
    if site.attribute("new_axis"):
        return Step((Placement(source.axis + (joined <= source.axis), source.inner),))
    if joined == source.axis:
        raise Mixing(site.name(0), source.axis)
    return Step((source,))


@rule("SplitToSequence")
def split(site: Site) -> Step:
    source, cut = site.only_first(), site.axis(0)
    if cut == source.axis:
        raise Mixing(site.name(0), source.axis)
    is_dropped = not site.attribute("keepdims", 1)
    if is_dropped and site.name(1):  # the standard ignores keepdims then, but ONNX Runtime may drop the axis
        raise Obstacle("has both `split` and keepdims=0, so the rank of its items depends on the runtime")
    return Step((Placement(source.axis - (is_dropped and cut < source.axis), source.inner),))

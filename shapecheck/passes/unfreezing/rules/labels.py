"""Operators described as in an einsum: axes with one label go together, and are worked on position by position."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeAlias

from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.sites import Mixing, Obstacle, Site, Step

Labels: TypeAlias = Sequence[Hashable]  # of the first axes of a tensor; None, or no label, for one that is worked along


def along(
    site: Site, inputs: Mapping[int, Labels], outputs: Sequence[Labels], *, broadcasting: Collection[int] = ()
) -> Step:
    """The step through such an operator. The inputs at the `broadcasting` positions may have 1 for any size."""
    batched = {position: place for position, place in enumerate(site.placements) if place}
    outputs = [*outputs, *[()] * len(site.node.outputs)]
    made = {position: outputs[position] for position, name in enumerate(site.node.outputs) if name}
    found = set()
    for position, place in batched.items():
        axis = place.axis
        if position not in inputs:
            raise Obstacle(f"takes one {site.name(position)!r} for all samples, but that differs from sample to sample")
        label = inputs[position][axis] if axis < len(inputs[position]) else None
        if label is None or not all([label in labels for labels in made.values()]):
            raise Mixing(site.name(position), axis)
        found.add((label, place.inner, site.dims(position)[axis]))
    if len(found) > 1:
        raise Obstacle("mixes samples: its operands have the batch in different places")
    ((label, inner, size),) = found
    placements = {position: Placement(labels.index(label), inner) for position, labels in made.items()}
    if any([site.output_dims(position)[place.axis] != size for position, place in placements.items()]):
        raise Obstacle("changes the size of the axis that holds the batch")
    spreads = {}
    for position, labels in inputs.items():
        if position in batched or not site.name(position) or label not in labels:
            continue
        if label not in labels[: site.rank(position)]:
            raise Obstacle(f"needs a slice of {site.name(position)!r} for each sample, which has no axis for that")
        own = site.dims(position)[axis := labels.index(label)]
        if own == 1 and position in broadcasting:
            continue
        if own != size:
            raise Obstacle(f"takes {site.name(position)!r}, whose axis {axis} is not known to match the batch")
        spreads[position] = site.spread(position, Placement(axis, inner), broadcasts=position in broadcasting)
    return Step(tuple(map(placements.get, range(len(site.node.outputs)))), spreads)


def from_right(rank: int) -> list[Hashable]:
    """Labels that line up as in broadcasting."""
    return list(range(-rank, 0))


def all_but(rank: int, barred: Collection[int]) -> list[Hashable]:
    return [None if axis in barred or axis - rank in barred else axis - rank for axis in range(rank)]


def in_place(site: Site, barred: Collection[int] = (), *, others: Collection[int] = ()) -> Step:
    """The outputs have the axes of the first input, which is worked on along the `barred` ones.

    The `others` among the inputs are broadcast to it.
    """
    labels = all_but(site.rank(), barred)
    aligned = {position: labels[max(0, len(labels) - site.rank(position)) :] for position in others}
    return along(site, {0: labels, **aligned}, [labels] * len(site.node.outputs), broadcasting=others)


def batch_first(site: Site, *positions: int, broadcasting: Collection[int] = ()) -> Step:
    """These inputs and all outputs have a first axis whose positions are independent."""
    inputs = dict.fromkeys([*positions, *broadcasting], "n")
    return along(site, inputs, ["n"] * len(site.node.outputs), broadcasting=broadcasting)

"""What a model that is fixed at one batch size computes for a batch of another: the same, a few samples at a time."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from shapecheck.analysis.equivalence import Expected, Feeds, original_outputs
from shapecheck.contract import samples
from shapecheck.contract.binding import Sizes
from shapecheck.passes.unfreezing import Unfrozen

_BATCHES = 1, 3, 2, 5


def sizes_to_try(unfrozen: Unfrozen) -> list[Sizes]:
    """Several small batches, each with other sizes if any are dynamic."""
    result = unfrozen.result
    batch = result.symbols.by_label[unfrozen.batch.name]
    others = cycle(samples.covering(result, samples.choose_sizes(result, len(_BATCHES))))
    return [{**sizes, batch: size} for size, sizes in zip(_BATCHES, others)]


def outputs_by_sample(unfrozen: Unfrozen) -> Expected:
    """Each sample is run alone, in a batch that is filled with its copies."""
    run, axes, frozen = original_outputs(unfrozen.frozen), unfrozen.batch.axes, unfrozen.batch.frozen

    def alone(feeds: Feeds, sample: int) -> Sequence[object]:
        return run(
            {**feeds, **{name: np.take(np.asarray(feeds[name]), [sample] * frozen, axes[name]) for name in axes}}
        )

    def joined(parts: Sequence[object], axis: int | None) -> object:
        if axis is None:
            return parts[0]
        if isinstance(parts[0], list):
            return [item for part in parts if isinstance(part, list) for item in part[: len(part) // frozen]]
        return np.concatenate([np.split(np.asarray(part), frozen, axis)[0] for part in parts], axis)

    def expected(feeds: Feeds) -> Sequence[object]:
        name, axis = next(iter(axes.items()))
        runs = [alone(feeds, sample) for sample in range(np.asarray(feeds[name]).shape[axis])]
        return [joined(parts, unfrozen.output_axes[name]) for parts, name in zip(zip(*runs), unfrozen.frozen.outputs)]

    return expected

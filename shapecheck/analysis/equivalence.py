"""Holding a rewritten model against what its original computes, in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np
from onnx import ModelProto

from shapecheck.analysis.verification.sessions import Refusal, Session
from shapecheck.contract import samples
from shapecheck.contract.binding import Sizes
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.passes.annotation import annotated
from shapecheck.typed.model import TypedModel

Feeds: TypeAlias = Mapping[str, samples.Feed]
Expected: TypeAlias = Callable[[Feeds], Sequence[object]]  # the outputs in order; raises Refusal if there are none

_TOLERANCE = {16: 2e-2, 32: 1e-3}  # of the greatest magnitude in a tensor, by bits in an element


@attrs.frozen
class Trial:
    """One set of sizes. It `is_compared` if the original ran on some data of them."""

    sizes: dict[str, int]
    is_compared: bool
    problem: str | None = None


def are_equivalent(trials: Sequence[Trial]) -> bool:
    compared = [trial for trial in trials if trial.is_compared]
    return bool(compared) and not any([trial.problem for trial in compared])


def original_outputs(typed: TypedModel) -> Expected:
    """With its declarations repaired if they are false, which would stop the run."""
    return Session(typed.source, annotated(typed) if typed.errors else typed.source.file.proto).run


def compare(result: TypedModel, expected: Expected, sizes: Iterable[Sizes] | None = None) -> Iterator[Trial]:
    """Run the result as it would be written, at these sizes of its own symbols or at several that it accepts."""
    written: ModelProto = annotated(result)
    session = Session(result.source, written)
    for chosen in samples.covering(result, samples.choose_sizes(result, 4)) if sizes is None else sizes:
        labels, refusal = {symbol.label: size for symbol, size in chosen.items()}, None
        for filling in samples.FILLINGS:
            feeds = samples.make_feeds(result, samples.refilled(result, chosen, filling), filling)
            try:
                wanted = expected(feeds)
            except Refusal as error:
                refusal = refusal or str(error)
            else:
                yield Trial(labels, True, _problem(result.outputs, session, feeds, wanted, expected))
                break
        else:
            yield Trial(labels, False, f"the original does not run on the made-up data: {refusal}")


def _problem(
    names: Sequence[str], session: Session, feeds: Feeds, wanted: Sequence[object], expected: Expected
) -> str | None:
    try:
        found = session.run(feeds)
    except Refusal as error:
        return f"the result does not run: {error}"
    differences = {index: text for index, pair in enumerate(zip(found, wanted)) if (text := difference(*pair))}
    again = expected(feeds) if differences else ()
    for index, text in differences.items():
        if not difference(again[index], wanted[index]):  # or else the output is random
            return f"{names[index]!r} {text}"
    return None


def difference(found: object, wanted: object) -> str | None:
    """How two outputs differ by more than rounding."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        if found.keys() != wanted.keys():
            return "has other keys"
        return difference(np.array([found[key] for key in wanted]), np.array([*wanted.values()]))
    if isinstance(found, list) and isinstance(wanted, list):
        if len(found) != len(wanted):
            return f"has {len(found)} items, not {len(wanted)}"
        return next(filter(None, map(difference, found, wanted)), None)
    if isinstance(found, np.ndarray) and isinstance(wanted, np.ndarray):
        return _array_difference(found, wanted)
    return None if found is wanted is None else "is another kind of value"


def _array_difference(found: Array, wanted: Array) -> str | None:
    if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
        return f"is {found.dtype}{list(found.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    if wanted.dtype.kind != "f":
        return None if np.array_equal(found, wanted) else f"differs in {np.count_nonzero(found != wanted):,} elements"
    scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-6))
    allowed = scale * _TOLERANCE[min(32, dtypes.bits(dtypes.from_numpy(wanted.dtype)))]
    apart = ~np.isclose(found, wanted, rtol=0, atol=allowed, equal_nan=True)
    return f"differs by up to {np.abs(found[apart] - wanted[apart]).max():.3g}" if apart.any() else None

"""What a run shows of the inside of its bodies: a log of integers, and the plan by which it is read.

A log is a row of pieces, each after its length. `probes` makes the nodes that write it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

import attrs

from shapecheck.contract.observations import Observed, Seen
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array


@attrs.frozen
class TensorEntry:
    """A piece with the shape, and perhaps one with the elements."""

    name: str
    dtype: int
    has_elements: bool


@attrs.frozen
class SequenceEntry:
    """A piece with a row of this `width` for each item, which holds a piece with its shape."""

    name: str
    dtype: int
    width: int


@attrs.frozen
class SilentEntry:
    """A tensor that no piece shows."""

    name: str


@attrs.frozen
class BranchEntry:
    """A piece with the number of the branch that was taken, and then its log."""

    plans: tuple[Plan, ...]


@attrs.frozen
class TurnsEntry:
    """A piece with a row of this `width` for each turn: a 1, and then its log, padded or cut."""

    plan: Plan
    width: int


Plan: TypeAlias = "list[TensorEntry | SequenceEntry | SilentEntry | BranchEntry | TurnsEntry]"


@attrs.frozen
class Visit:
    """One run of the main graph or one turn of a loop, with its calls and the branches that it took."""

    values: dict[str, Seen] = attrs.Factory(dict)
    turns: list[Visit] = attrs.Factory(list)


class _Cut(Exception):
    """The row was too narrow for the rest."""


class _Pieces:
    def __init__(self, log: Array) -> None:
        self._rest = log

    def take(self, *, in_part: bool = False) -> Array:
        if not len(self._rest) or (len(self._rest) <= self._rest[0] and not in_part):
            raise _Cut
        end = 1 + int(self._rest[0])
        piece, self._rest = self._rest[1:end], self._rest[end:]
        return piece

    def rows(self, width: int, *, in_part: bool = False) -> Iterator[Array]:
        piece = self.take(in_part=in_part)
        return (piece[start : start + width] for start in range(0, len(piece), width))


def read(plan: Plan, log: Array, visit: Visit) -> Visit:
    """Adds to the visit as much as the log holds."""
    pieces = _Pieces(log)
    try:
        for entry in plan:
            match entry:
                case TensorEntry(name, dtype, has_elements):
                    shape = tuple(pieces.take().tolist())
                    elements = pieces.take().astype(dtypes.to_numpy(dtype)) if has_elements else None
                    visit.values[name] = Observed(dtype, shape, elements)
                case SequenceEntry(name, dtype, width):
                    shapes = [tuple(_Pieces(row).take().tolist()) for row in pieces.rows(width)]
                    visit.values[name] = [Observed(dtype, shape) for shape in shapes]
                case SilentEntry(name):
                    visit.values[name] = None
                case BranchEntry(plans):
                    piece = pieces.take()
                    read(plans[piece[0]], piece[1:], visit)
                case TurnsEntry(inner, width):
                    rows = pieces.rows(width, in_part=True)
                    visit.turns.extend([read(inner, row[1:], Visit()) for row in rows if row[0]])
    except _Cut:
        pass
    return visit

"""The symbols of one typed model, and where each comes from."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping

import attrs

from shapecheck.symbolic import Symbol
from shapecheck.typed.diagnostics import Place

PLACEHOLDERS = frozenset({"", "?", "*", "None", "-1"})  # dim names that say "any size", not "the same size"


def is_obscure(symbol: Symbol) -> bool:
    """Whether its name is unlikely to tell a reader what it stands for, as `s27` or `unk__12`."""
    return not symbol.is_input or re.search(r"\d|\W", symbol.label) is not None


class Cause(enum.IntEnum):
    """What decides a number. One that is computed from several has the greatest of their causes."""

    SIZES = 0  # the input sizes and the weights
    INPUTS = 1  # the elements of inputs too, through a few cheap nodes
    RUN = 2  # data that only a run of the model gives: what passes through large weights, and random numbers


@attrs.frozen
class Origin:
    """Where a symbol first appears: an axis (or, for a value, an element) of a tensor. An input's has no `place`."""

    tensor: str
    axis: int | None = None
    place: Place | None = None
    cause: Cause = Cause.SIZES

    @property
    def is_lost(self) -> bool:
        """Whether the sizes decide it, but no formula says how."""
        return self.place is not None and self.cause is Cause.SIZES


@attrs.frozen
class Symbols:
    """`origins` lists them in the order in which they appear."""

    origins: Mapping[Symbol, Origin]
    by_label: Mapping[str, Symbol]
    by_name: Mapping[str, Symbol]
    extremes: Mapping[str, tuple[Symbol, Symbol]]  # the least and greatest element of inputs that serve as indices

    def find(self, text: str) -> Symbol | None:
        """By the model's spelling, or by that inside formulas."""
        return self.by_label.get(text) or self.by_name.get(text)

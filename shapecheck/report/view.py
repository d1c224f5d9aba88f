"""What the command and the formats agree on: exit statuses, what to show, and the flags that hints repeat.

`--help` imports this module, so its records are named tuples: attrs would take longer to import than all the rest.
"""

from __future__ import annotations

from typing import NamedTuple

PASSED, FAILED, UNCHECKED = 0, 1, 2  # the exit statuses
INTERNAL = "internal-error"  # the code of a fault of our own


class View(NamedTuple):
    """What to show, and how. Without a `width`, no line is wrapped."""

    width: int | None = None
    colour: bool = False
    all_tensors: bool = False
    filters: tuple[str, ...] = ()
    several: bool = False  # models, so that each must be named
    brief: bool = False  # diagnostics and verdict alone


class Flags(NamedTuple):
    """The words of the command line that a suggested command has to repeat."""

    setup: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()


def flag_words(flag: str, value: str) -> list[str]:
    """A value that starts with a dash would be taken for another flag."""
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]

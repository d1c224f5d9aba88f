"""The ways in which a rule ends early."""

from __future__ import annotations

from shapecheck.symbolic import Condition
from shapecheck.typed.codes import Code
from shapecheck.typed.diagnostics import Phrase


class Pending(Exception):
    """The rule needs something that is not known yet. What it has stated so far stands."""


class Undecided(Exception):
    """A rank depends on this condition, so the rest of the graph is solved once for each answer."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


class TooManyTurns(Exception):
    """A nest of loops is too long to be solved turn by turn, so its outermost loop gives that up."""


class Mismatch(Exception):
    """The node cannot run. `phrase` follows the operator's name."""

    def __init__(self, code: Code, phrase: Phrase) -> None:
        self.code, self.phrase = code, phrase

"""How far the solver may go."""

from __future__ import annotations

import enum

import attrs


class Assuming(enum.Flag):
    """What the solver may assume, and list."""

    NOTHING = 0
    NONEMPTY = enum.auto()  # an input size is not 0
    NONZERO = enum.auto()  # nor is a computed one
    OF_DATA = enum.auto()  # even one that the data decides
    EXACT_FLOATS = enum.auto()  # a size fits the float type that it passes through
    NO_OVERFLOW = enum.auto()  # or the integer type
    DEFAULTS = enum.auto()  # an input that has a default keeps it
    NAMED_FORMULAS = enum.auto()  # a dim named `past + seq` is that
    ALL = NONEMPTY | NONZERO | OF_DATA | EXACT_FLOATS | NO_OVERFLOW | DEFAULTS | NAMED_FORMULAS


@attrs.frozen
class Mode:
    assuming: Assuming = Assuming.ALL
    learns: bool = True  # if not, requirements are collected but not used, so that each can be seen as it arises
    shares_names: bool = True  # if not, a given shape replaces the declared one, whatever its dims are called
    runs_weights: bool = False  # computes from the given values even what passes through large weights
    explains_errors: bool = True  # if not, no rule runs after the first error, and its sizes are not traced
    tidies: bool = True  # if not, the requirements are listed as they arose, for nobody is going to read them
    is_lenient: bool = False  # takes as valid what only ONNX Runtime runs, where a rule knows the result


# For verdicts. Sizes outside an assumption can be solved again one by one; data cannot.
FOR_ALL_DATA = Mode(Assuming.ALL & ~Assuming.OF_DATA)

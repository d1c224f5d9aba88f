"""The elements that a caller gives to an input."""

from __future__ import annotations

import ast
import re
from math import prod

import numpy as np

from shapecheck.errors import UsageError
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.typed.facts import AnyFact, Fact, describe

_MAX_TEXT = 2000


def read_values(name: str, declared: AnyFact, given: object) -> Array:
    """From an array, a number, a list, or text such as `16000`, `true` and `1,3`. A single number fills the input."""
    if not isinstance(declared, Fact) or declared.dtype in (0, dtypes.STRING):
        raise UsageError(f"the input {name!r} is {describe(declared)}; only a tensor of numbers can be given a value")
    dtype = dtypes.to_numpy(declared.dtype)
    try:
        numbers = np.asarray(_parsed(given) if isinstance(given, str) else given)
        if numbers.dtype != dtype and numbers.dtype.kind not in "biuf":
            raise ValueError
        with np.errstate(all="ignore"):
            array = numbers.astype(dtype, copy=False)
    except (ValueError, TypeError, SyntaxError, OverflowError, RecursionError):
        raise UsageError(f"cannot read the value {given!r} of {name!r}: write it as 16000, true or 1,3") from None
    if (declared.dtype in dtypes.INTEGERS or declared.dtype == dtypes.BOOL) and (array != numbers).any():
        raise UsageError(f"the input {name!r} is {dtypes.name(declared.dtype)}, which cannot hold {given!r}")
    if declared.shape is None or array.ndim == len(declared.shape) > 1 or isinstance(given, np.ndarray):
        return array
    shape = [size if isinstance(size, int) else -1 for size in declared.shape]
    if array.size == 1 and -1 not in shape and prod(shape) <= _MAX_TEXT:
        return np.full(shape, array.item(), dtype)
    try:
        return array.reshape(shape if array.size > 1 else [abs(size) for size in shape])
    except ValueError:
        raise UsageError(f"the input {name!r} is {describe(declared)}, which {array.size} values do not fill") from None


def _parsed(text: str) -> object:
    if len(text) > _MAX_TEXT or not re.fullmatch(r"(?i)(?:true|false|[-+.e\d\s,\[\]()])*", text):
        raise ValueError
    return ast.literal_eval(re.sub("(?i)true|false", lambda word: word[0].title(), text.strip()))

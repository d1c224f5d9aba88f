"""Shapes as callers write them: in several notations, and for many tensors at once."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import TypeVar

import attrs

from shapecheck.errors import UsageError, unknown_name
from shapecheck.graph import Graph
from shapecheck.typed.given import ONLY_INPUT, Given

Value = TypeVar("Value")

_CROSS = re.compile(r"\s*[xX\u00d7]\s*")
_PLAIN_SIZE = re.compile(r"[0-9]+|-1|\?|[^\W\d]\w*")


def split_dims(text: str) -> list[str]:
    """`1,3,max(h,w)`, `(1, 3)`, `[1, 3]` or `1x3x224x224` into its sizes."""
    inner = _unbracketed(text.strip())
    if _are_crossed(crossed := _CROSS.split(inner)):
        return crossed
    parts, depth = [""], 0
    for character in inner:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    if len(parts) > 1 and not all(map(str.strip, parts[:-1])):
        raise UsageError(f"cannot read the shape {text!r}: a size is missing; write ? for an unknown one")
    return [part.strip() for part in parts if part.strip()]


def _unbracketed(text: str) -> str:
    """The parentheses of `(h + 1) // (w + 1)` are not one pair."""
    depths = list(accumulate([(character in "([") - (character in ")]") for character in text]))
    return text[1:-1].strip() if text[:1] + text[-1:] in ("()", "[]") and all(depths[:-1]) else text


def _are_crossed(parts: list[str]) -> bool:
    """Whether an `x` between them means "by". In `idx2` it is a letter of a name, which `Nx3x224x224` is not."""
    if len(parts) < 2 or not all(map(_PLAIN_SIZE.fullmatch, parts)):
        return False
    return not parts[0].isidentifier() or sum(map(str.isdigit, parts)) >= 2


def by_tensor(
    entries: Mapping[str, Value], is_known: Callable[[str], bool], *choices: Collection[str]
) -> dict[str, Value]:
    """Each glob replaced by the names that it matches, in the first of the `choices` that has any.

    A name as it stands is no glob, since names often hold brackets. It overrides globs, as a later glob does.
    """
    named = {key: value for key, value in entries.items() if not _is_glob(key) or is_known(key)}
    matched: dict[str, Value] = {}
    for glob in [key for key in entries if key not in named]:
        found = next(filter(None, (_matches(glob, names) for names in choices)), None)
        if found is None:
            raise unknown_name("tensor like", glob, choices[0])
        matched |= dict.fromkeys(found, entries[glob])
    return matched | named


def _is_glob(key: object) -> bool:
    return isinstance(key, str) and any([character in key for character in "*?["])


def _matches(glob: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if isinstance(name, str) and name and fnmatchcase(name, glob)]


def with_tensors_named(given: Given, graph: Graph) -> Given:
    """With a shape for each tensor by its own name. A glob stands for inputs, or failing that for computed tensors."""
    shapes = dict(given.shapes)
    inputs = [name for name in graph.inputs if name not in graph.initializers]
    if ONLY_INPUT in shapes:
        if len(inputs) != 1:
            example = f", such as {inputs[0]!r}" if inputs else ""
            raise UsageError(f"the model has {len(inputs)} inputs, so a shape needs a tensor's name{example}")
        shapes[inputs[0]] = shapes.pop(ONLY_INPUT)

    def is_known(name: str) -> bool:
        return name in graph.inputs or name in graph.producers or name in graph.initializers

    return attrs.evolve(given, shapes=by_tensor(shapes, is_known, inputs, graph.producers))

"""Folding a long list of tensors: names that differ only in a number, then tensors of one type."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.pages import Rows, first_few

_UNFOLDED = 4  # rows
_MOST_ROWS = 10
_WIDEST_NAMES = 110
_NUMBERS_SHOWN = 4
_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,9}(?![0-9])")
_SLOT = "\0"  # for the number; printable text has none

Family = tuple[str, str]  # a name and a type, with slots


def folded(rows: Rows) -> Rows:
    """A cache's layers become `past.{0..31}.key`."""
    if len(rows) <= _UNFOLDED:
        return rows
    rows = _by_number([(printable(name), printable(text)) for name, text in rows])
    return rows if len(rows) <= _MOST_ROWS else first_few(_by_type(rows), _MOST_ROWS)


def _families(name: str, text: str) -> Iterator[tuple[Family, str]]:
    """Those that a tensor could belong to, each with its number there. `x7` may have a dim `n7`."""
    for match in () if name.isdigit() else _NUMBER.finditer(name):
        pattern = name[: match.start()] + _SLOT + name[match.end() :]
        yield (pattern, text), match[0]
        stem, bracket, dims = text.partition("[")
        if (varying := re.sub(rf"(?<=[^\W\d]){match[0]}(?![0-9])", _SLOT, dims)) != dims:
            yield (pattern, stem + bracket + varying), match[0]
    yield (name, text), ""


def _by_number(rows: Rows) -> Rows:
    choices = [list(_families(*row)) for row in rows]
    sizes = Counter([family for choice in choices for family, _ in choice])
    members: dict[Family, list[str]] = {}
    for choice in choices:
        family, number = max(choice, key=lambda item: sizes[item[0]])
        members.setdefault(family, []).append(number)
    spelt = [(family, _as_range(numbers)) for family, numbers in members.items()]
    return [(name.replace(_SLOT, numbers), text.replace(_SLOT, numbers)) for (name, text), numbers in spelt]


def _as_range(numbers: list[str]) -> str:
    """As a shell would expand it, unless there are many and they are unevenly spaced."""
    if len(numbers) == 1:
        return numbers[0]
    numbers = sorted(numbers, key=int)
    first, step = int(numbers[0]), int(numbers[1]) - int(numbers[0])
    if numbers[2:] and step and numbers == [str(first + step * index) for index in range(len(numbers))]:
        return f"{{{first}..{numbers[-1]}{f'..{step}' * (step > 1)}}}"
    if len(numbers) > _NUMBERS_SHOWN + 2:
        return f"{{{','.join(numbers[:_NUMBERS_SHOWN])}, and {len(numbers) - _NUMBERS_SHOWN:,} more}}"
    return f"{{{','.join(numbers)}}}"


def _by_type(rows: Rows) -> Rows:
    names: dict[str, list[str]] = {}
    for name, text in rows:
        names.setdefault(text, []).append(name)
    return [(_joined(alike), text) for text, alike in names.items()]


def _joined(names: list[str]) -> str:
    count = 1
    while count < len(names) and len(", ".join(names[: count + 1])) <= _WIDEST_NAMES:
        count += 1
    return ", ".join(names[:count]) + f" and {len(names) - count:,} more" * (count < len(names))

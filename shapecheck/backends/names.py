"""The only ways in which a model's text reaches generated source: as a made-up identifier, a literal or a comment."""

from __future__ import annotations

import builtins
import collections
import keyword
import math
import re
from collections.abc import Iterable

_LONGEST_STEM = 56
_LONGEST_COMMENT = 400


class Names:
    """Hands out identifiers that differ from one another, from Python's own and from the reserved ones."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *dir(builtins), *reserved}
        self._counts: collections.Counter[str] = collections.Counter()

    def fresh(self, hint: str, *, numbered: bool = False) -> str:
        words = re.findall(r"[A-Za-z0-9]{1,30}", hint[-2 * _LONGEST_STEM :])
        while len(stem := "_".join(words)) > _LONGEST_STEM:  # the end of a path says most
            del words[0]
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        name = stem
        while name in self._taken or (numbered and name == stem):
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name


def snake_case(op: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", op.rpartition(".")[2]).lower()


def is_keyword_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")


def literal(value: object) -> str:
    if isinstance(value, tuple | list):
        return tuple_of(map(literal, value))
    if type(value) is float and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or type(value) in (bool, int, float, str, bytes):
        return ascii(value)
    raise TypeError(f"no literal for a {type(value).__name__}")


def tuple_of(items: Iterable[str]) -> str:
    texts = list(items)
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def comment(text: str) -> str:
    """A comment of one line, in printable ASCII."""
    return "# " + text[:_LONGEST_COMMENT].encode("unicode_escape").decode("ascii")

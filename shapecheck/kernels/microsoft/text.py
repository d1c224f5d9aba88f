"""ONNX Runtime's tokenizer, which scikit-learn's text vectorizers are exported to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from shapecheck.kernels.arrays import Array
from shapecheck.kernels.registry import MICROSOFT, kernel
from shapecheck.kernels.text import expression, token_table

_START_OF_TEXT, _END_OF_TEXT = "\x02", "\x03"


def _next_character(text: bytes, position: int) -> int:
    position += 1
    while position < len(text) and text[position] & 0xC0 == 0x80:  # UTF-8's continuation bytes
        position += 1
    return position


def _matches(text: bytes, pattern: str, shortest: int) -> Iterator[str]:
    position = 0
    while position < len(text) and (match := expression(pattern, longest_match=True).search(text, position)):
        if len(token := match.group().decode()) >= shortest:
            yield token
            position = match.end()
        else:
            position = _next_character(text, match.start())


def _between(text: bytes, separator: str) -> Iterator[str]:
    position = 0
    while position < len(text) and (match := expression(separator, longest_match=True).search(text, position)):
        yield text[position : match.start()].decode()
        position = max(match.end(), _next_character(text, match.start()))
    yield text[position:].decode()


@kernel("Tokenizer", domain=MICROSOFT, host=True, foldable=False)
def tokenizer(
    x: Array, *, mark: int, mincharnum: int, pad_value: str, separators: Sequence[str] = (), tokenexp: str = ""
) -> Array:
    if bool(separators) == bool(tokenexp) or mincharnum < 1:
        raise ValueError("Tokenizer needs either separators or tokenexp, and a mincharnum of 1 or more")
    if not x.size:
        return np.empty((*x.shape[:-1], 0), object)

    def tokens(text: str) -> list[str]:
        if tokenexp == "." or tuple(separators) == ("",):
            return [character for character in text if mincharnum == 1]
        if tokenexp:
            return list(_matches(text.encode(), tokenexp, mincharnum))
        parts = [text]
        for separator in separators:
            parts = [
                piece for part in parts for piece in _between(part.encode(), separator) if len(piece) >= mincharnum
            ]
        return parts

    rows = [tokens(text) for text in x.flat]
    if mark and any(rows):
        rows = [[_START_OF_TEXT, *row, _END_OF_TEXT] for row in rows]
    return token_table(rows, x.shape, pad_value)

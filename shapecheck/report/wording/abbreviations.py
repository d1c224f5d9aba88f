"""Letters for the long parts that formulas share. It works on their text, so messages can be shortened too."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from shapecheck.symbolic.parsing import FUNCTION_NAMES

LONG = 100  # characters of a formula that is worth shortening
_TOO_LONG = 180  # these go first
_SHORTEST_PART = 20
_LONGEST_PART = 300  # past this, nobody reads it
_LETTERS = "abcdefgjkmpqruvz"
_MOST = 8
_MARKS = re.compile(r"\w*\(|[\[\]),]")
_WORDS = re.compile(r"[^\W\d]\w*")
_GRAMMAR = FUNCTION_NAMES | {"if", "else", "e"}  # the last as in 1e-05


class Abbreviations:
    """`definitions` gives each letter its formula, which may use the letters after it."""

    def __init__(self, texts: Iterable[str], symbols: Collection[str]) -> None:
        self.definitions: dict[str, str] = {}
        self._letters: dict[str, str] = {}  # by the text that each replaces, in order
        pool = list(dict.fromkeys(texts))
        if max(map(len, pool), default=0) <= LONG:
            return
        self._vocabulary = {*symbols, *_GRAMMAR}
        taken = {*symbols, *_WORDS.findall(" ".join(pool))}
        for letter in [letter for letter in _LETTERS if letter not in taken][:_MOST]:
            if not (part := self._best_part([*pool, *self.definitions.values()])):
                break
            pool = [_replaced(text, part, letter) for text in pool]
            self.definitions = {name: _replaced(text, part, letter) for name, text in self.definitions.items()}
            self._letters[part] = letter
            self.definitions[letter] = part if len(part) <= _LONGEST_PART else self._in_words(part, symbols)
            self._vocabulary.add(letter)

    def __call__(self, text: str) -> str:
        for part, letter in self._letters.items():
            text = _replaced(text, part, letter)
        return text

    def _best_part(self, texts: list[str]) -> str | None:
        """Of a text that is still long, the part whose name saves most."""
        counts = Counter([text[start:end] for text in texts for start, end in _parts(text)])
        for least in _TOO_LONG, LONG:
            parts = dict.fromkeys([text[a:b] for text in texts if len(text) > least for a, b in _parts(text)])
            worthy = [part for part in parts if counts[part] > 1 or len(part) > _LONGEST_PART]
            if formulas := [part for part in worthy if self._vocabulary.issuperset(_WORDS.findall(part))]:
                return max(formulas, key=lambda part: max(counts[part] - 1, 1) * len(part))
        return None

    @staticmethod
    def _in_words(part: str, symbols: Collection[str]) -> str:
        names = [word for word in dict.fromkeys(_WORDS.findall(part)) if word in symbols]
        listed = ", ".join(names[:4]) + " and more" * bool(names[4:])
        return f"a formula of {len(part):,} characters in {listed} (--all shows it)"


def _parts(text: str) -> Iterator[tuple[int, int]]:
    """Where each call is, and each stretch between brackets and commas."""
    opened: list[tuple[int | None, int]] = []  # the start of a call, if it is one, and of its current argument
    found: dict[tuple[int, int], None] = {}
    for mark in _MARKS.finditer(text):
        if mark[0][-1] in "([":
            opened.append((mark.start() if mark[0][:-1] else None, mark.end()))
        elif opened:
            call, start = opened.pop()
            found[start + (text[start] == " "), mark.start()] = None
            if mark[0] == ",":
                opened.append((call, mark.end()))
            elif call is not None:
                found[call, mark.end()] = None
    return ((start, end) for start, end in found if end - start >= _SHORTEST_PART)


def _replaced(text: str, part: str, letter: str) -> str:
    if part not in text:
        return text
    places = [(start, end) for start, end in _parts(text) if end - start == len(part) and text[start:end] == part]
    for start, end in sorted(places, reverse=True):
        text = text[:start] + letter + text[end:]
    return re.sub(rf"(?<=[-+*/%] )\({letter}\)|(?<!\w)\({letter}\)(?= [-+*/%])", letter, text)

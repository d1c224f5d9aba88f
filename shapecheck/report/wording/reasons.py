"""Why a condition is needed, short enough to stand beside it."""

from __future__ import annotations

import re
from collections.abc import Callable

from shapecheck.typed.conditions import Demand
from shapecheck.typed.diagnostics import Phrase, Place

WIDEST = 125
_WIDEST_PLACE = 64
_WIDEST_KEPT = 12  # a size this short is never left out
_GAP = "..."
_EMPTY_ASIDE = re.compile(r" \(\.\.\.(?: and \.\.\.)?\)")

Words = Callable[[object], str]  # a size, a shape or any other part of a phrase


def reason(demand: Demand, words: Words, room: int = WIDEST) -> str:
    """Sizes and shapes are left out, the longest first, until it fits. Plain names stay."""
    who = short_place(demand.place) if demand.place else "the model"
    template, args = _flattened(demand.phrase)
    texts = [words(arg) for arg in args]
    while True:
        text = f"{who} {_EMPTY_ASIDE.sub('', template.format(*texts)) if args else template}"
        longest = max([text for text in texts if not text.isidentifier()], key=len, default="")
        if len(text) <= room or len(longest) <= _WIDEST_KEPT:
            return text
        texts[texts.index(longest)] = _shorter(longest)


def _flattened(phrase: Phrase) -> tuple[str, tuple[object, ...]]:
    """A phrase may begin with another."""
    first = phrase.args[0] if phrase.args else None
    if isinstance(first, Phrase) and first.args and phrase.template.startswith("{}") and "{0" not in first.template:
        return first.template + phrase.template[2:], (*first.args, *phrase.args[1:])
    return phrase.template, phrase.args


def _shorter(text: str) -> str:
    """A message loses its aside first; a shape keeps its brackets."""
    if re.match(r"\w+ needs ", text) and (plain := text.partition(" (")[0]) != text:
        return plain
    return f"[{_GAP}]" if text.startswith("[") else _GAP


def short_place(place: Place) -> str:
    """The end of a node's path says most: without the nodes that hold it, and then without its first folders."""
    whole, own = str(place), place.node.name
    if len(whole) <= _WIDEST_PLACE:
        return whole
    if len(own) <= _WIDEST_PLACE:
        return f"{_GAP} > {own}"
    tail = own[-_WIDEST_PLACE:]
    return _GAP + tail[max(tail.find("/"), 0) :]

"""Building markup as a tree, so that no text is ever read as markup."""

from __future__ import annotations

import json
import re
from xml.etree.ElementTree import Element, tostring

from shapecheck.report.wording.escaping import printable

Child = Element | str | None

_LONG = 240  # characters


def tag(selector: str, *children: Child, **attributes: object) -> Element:
    """`selector` is a tag and its classes, as in `td.type`. An `_` in an attribute's name stands for `-`."""
    name, *classes = selector.split(".")
    element = Element(name, {key.replace("_", "-"): printable(str(value)) for key, value in attributes.items()})
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def link(name: str, tensor: int | None) -> Element:
    """Opens the tensor with this number, if there is one."""
    return tag("code", name) if tensor is None else tag("button.link", name, type="button", data_tensor=tensor)


def foldable(selector: str, text: str, summary: str) -> Element:
    """A text that would push the rest out of sight opens on demand."""
    element = tag(selector, text)
    return element if len(text) <= _LONG else tag("details", tag("summary", summary), element)


def prose(words: str) -> list[Element | str]:
    """What stands between backticks is code."""
    return [_code(part) if index % 2 else part for index, part in enumerate(re.split("`([^`]+)`", words))]


def _code(command: str) -> Element:
    """A line would break after a flag's dash."""
    parts = re.split(r"(?<!\S)(--?[a-z][-a-z]*)", command)
    return tag("code", *[tag("span.flag", part) if index % 2 else part for index, part in enumerate(parts)])


def headings(*labels: str) -> Element:
    return tag("thead", tag("tr", *[tag("th", label) for label in labels]))


def data_block(data: object) -> Element:
    """For the page's script to read. Its texts are `printable` already."""
    element = tag("div.data", hidden="")
    element.text = json.dumps(data, separators=(",", ":"), check_circular=False)
    return element


def serialise(element: Element) -> str:
    """As ASCII, which survives any encoding of standard output."""
    encoded: bytes = tostring(element, "us-ascii", "html")
    return encoded.decode()

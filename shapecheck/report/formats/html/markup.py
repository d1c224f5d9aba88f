"""Building markup as a tree, so that no text is ever read as markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element, tostring

from shapecheck.report.formats.escaping import printable

Child = Element | str | None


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


def data_block(name: str, source: str) -> Element:
    """JSON for the page's script to read. It is ASCII already, and must not be changed."""
    element = tag(f"div.{name}", hidden="")
    element.text = source
    return element


def serialise(element: Element) -> str:
    """As ASCII, which survives any encoding of standard output."""
    encoded: bytes = tostring(element, "us-ascii", "html")
    return encoded.decode()

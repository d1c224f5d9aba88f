"""Live memory along the graph."""

from __future__ import annotations

import json
from xml.etree.ElementTree import Element

from shapecheck.report.formats.amounts import bytes_text
from shapecheck.report.formats.escaping import printable
from shapecheck.report.formats.html.markup import data_block, tag
from shapecheck.typed.graphs import TypedGraph

_WIDTH, _HEIGHT = 1000, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 990, 14, 210
_COLUMNS = 900  # a longer graph is drawn by the highest node in each


def _grid(peak: int) -> list[int]:
    """Up to five lines at round sizes; the last is at or above the peak."""
    step = 1 << max(0, (peak - 1).bit_length() - 2)
    return list(range(0, max(peak, 1) + step, step))


def plot(graph: TypedGraph, profile: list[int]) -> Element:
    count = min(len(profile), _COLUMNS)
    spans = [range(len(profile) * i // count, len(profile) * (i + 1) // count) for i in range(count)]
    highest = [max(span, key=profile.__getitem__) for span in spans]
    grid = _grid(max(profile))

    def x(share: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * share:.1f}"

    def y(size: int) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (size / grid[-1]), 1)

    outline = "".join(f"V{y(profile[index])}H{x((column + 1) / count)}" for column, index in enumerate(highest))
    captions = [f"{bytes_text(profile[i])} at node {i + 1:,}, {printable(graph.nodes[i].name)}" for i in highest]
    peak = max(range(count), key=lambda column: profile[highest[column]])
    chart = tag(
        "svg",
        *[tag("path.grid", d=f"M{_LEFT} {y(size)}H{_RIGHT}") for size in grid],
        *[tag("text.size", bytes_text(size), x=_LEFT - 8, y=y(size) + 4) for size in grid],
        tag("path.area", d=f"M{_LEFT} {_BOTTOM}{outline}V{_BOTTOM}z"),
        tag("circle.peak", cx=x((peak + 0.5) / count), cy=y(profile[highest[peak]]), r=4),
        tag("line.cursor", x1=-9, x2=-9, y1=_TOP, y2=_BOTTOM),
        tag("text", "first node", x=_LEFT, y=_HEIGHT - 10),
        tag("text.size", f"node {len(profile):,}", x=_RIGHT, y=_HEIGHT - 10),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label="Live activation memory at each node",
    )
    caption = tag("figcaption", f"Peak: {captions[peak]}")
    return tag("figure.plot", chart, caption, data_block("captions", json.dumps(captions)))

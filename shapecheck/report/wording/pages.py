"""Aligned, wrapped and coloured lines. All text passes through `printable` here."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence

from shapecheck.report.view import View
from shapecheck.report.wording.escaping import printable

_STYLES = {"bold": "1", "error": "1;31", "ok": "1;32", "warning": "1;33", "label": "36", "note": "1;36"}
_UNBROKEN = re.compile(r"`(?:shapecheck |--)[^`]*`|\[[^][]{,40}\]|\w+ = \d+")  # a command, a short shape, a size
_GLUE = "\0"  # printable text has none
_LABEL = 10  # columns before a section's rows
_WIDEST_COLUMN = 60
_WIDEST_TABLE = 120  # where lines are not wrapped

Rows = list[tuple[str, str]]  # each a name and its description


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def at_sizes(sizes: Mapping[str, int]) -> str:
    """The words after "ran" or "failed"."""
    return " at " + (", ".join(f"{name} = {size}" for name, size in sizes.items()) or "the model's fixed sizes")


def first_few(rows: Rows, count: int) -> Rows:
    if len(rows) <= count + 1:
        return rows
    return [*rows[:count], (f"and {len(rows) - count:,} more (--all lists them)", "")]


class Page:
    """Lines break only at spaces, so that a name can always be copied whole; a command is never broken.

    Where the view has no width, prose is still kept within `widest`, but a section's formulas stay on one line.
    """

    def __init__(self, view: View, widest: int | None = None) -> None:
        self.view, self._width = view, min(filter(None, [view.width, widest]), default=0)
        self.lines: list[str] = []

    def __str__(self) -> str:
        return "".join([f"{line}\n" for line in self.lines])

    def gap(self) -> None:
        if self.lines and self.lines[-1]:
            self.lines.append("")

    def paragraph(self, lead: str, text: str, style: str = "", hang: int = 4) -> None:
        """`lead` in a style, then `text`, whose later lines are indented by `hang`."""
        lead = printable(lead)
        first, *rest = self._wrap(printable(text), len(lead), hang)
        self.lines += [self._paint(lead, style) + first, *rest]

    def section(self, label: str, rows: Sequence[Sequence[str]], column: int) -> None:
        """Rows of a name and its description, with `label` before the first."""
        for name, description in rows:
            name, description = printable(name), printable(description)
            lead = self._paint(label, "label") + " " * (_LABEL - len(label))
            start = _LABEL + max(column, len(name)) + 2
            if (len(name) > column or not self.view.width) and not self._fits(start + len(description)):
                first, *rest = self._wrap_cell(name, _LABEL, _LABEL + 2)
                hang = _LABEL + column + 2
                hang = hang if self.view.width or self._fits(hang + len(description)) else _LABEL + 2
                self.lines += [lead + first, *rest]
                if description:
                    first, *rest = self._wrap_cell(description, hang, hang + 2)
                    self.lines += [" " * hang + first, *rest]
            else:
                first, *rest = self._wrap_cell(description, start, start + 2)
                self.lines += [f"{lead}{name:{column}}  {first}".rstrip(), *rest]
            label = ""

    def column_for(self, names: Sequence[str]) -> int:
        """The width that most names fit in; a longer one does not push all the others aside."""
        limit = min(_WIDEST_COLUMN, (self.view.width - _LABEL) // 2) if self.view.width else _WIDEST_COLUMN
        return max([length for name in names if (length := len(printable(name))) <= limit], default=min(limit, 12))

    def table(self, rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
        """Indented columns, those in `right` flush right. If too wide, each last cell goes under its row."""
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells)]
        stacked = sum(widths) + 2 * len(widths) > (self.view.width or _WIDEST_TABLE)
        if not self._fits(sum(widths[:-1]) + 2 * len(widths[:-1])):
            widths[1:] = [0] * len(widths[1:])
        for *front, last in cells:
            padded = [cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(front)]
            line = "  ".join([*padded, "" if stacked else last]).rstrip()
            if line:
                self.indented(line, 2, widths[0] + 4)
            if stacked and last:
                self.indented(last, widths[0] + 4, widths[0] + 6)

    def indented(self, text: str, indent: int, hang: int) -> None:
        first, *rest = self._wrap(printable(text), indent, hang)
        self.lines += [" " * indent + first, *rest]

    def _fits(self, length: int) -> bool:
        return not self._width or length <= self._width

    def _wrap_cell(self, text: str, start: int, hang: int) -> list[str]:
        return self._wrap(text, start, hang) if self.view.width else [text]

    def _wrap(self, text: str, start: int, hang: int) -> list[str]:
        """The first line is without the `start` columns that the caller fills."""
        if not text.strip() or self._fits(start + len(text)):
            return [text]
        first, *rest = textwrap.wrap(
            _GLUE * start + _UNBROKEN.sub(lambda match: match[0].replace(" ", _GLUE), text),
            self._width,
            subsequent_indent=" " * hang,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return [line.replace(_GLUE, " ") for line in (first[start:], *rest)]

    def _paint(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.view.colour and style and text else text

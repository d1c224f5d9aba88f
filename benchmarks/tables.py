"""Markdown tables, printed a row at a time."""

from __future__ import annotations


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")


def print_table(header: list[str], rows: list[list[str]]) -> None:
    print_header(*header)
    for row in rows:
        print_row(*row)

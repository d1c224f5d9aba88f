"""Counts and byte sizes as text, and back."""

from __future__ import annotations

import re
from fractions import Fraction

from shapecheck.errors import UsageError

_PREFIXES = "KMGTPE"


def _scaled(amount: int, base: int) -> tuple[str, str]:
    power = next((p for p in range(len(_PREFIXES), 0, -1) if amount >= base**p), 0)
    hundredths = (200 * amount + base**power) // (2 * base**power)  # in integers: an amount may exceed any float
    digits = f"{hundredths // 100:,}.{hundredths % 100:02}".rstrip("0").rstrip(".")
    return digits, _PREFIXES[power - 1] if power else ""


def bytes_text(size: int) -> str:
    digits, prefix = _scaled(size, 1024)
    return f"{digits} {prefix}{'i' * bool(prefix)}B"


def count_text(count: int) -> str:
    return " ".join(_scaled(count, 1000)).rstrip()


def read_bytes(text: str) -> int:
    """`8GiB` is in powers of 1024, `8GB` in powers of 1000. `8G` could be either, and is refused."""
    number = r"(\d{1,20}(?:\.\d{1,20})?)"
    match = re.fullmatch(rf"{number}\s*(?:([{_PREFIXES}])(i?)B|B?)", text.strip(), re.IGNORECASE | re.ASCII)
    if not match:
        raise UsageError(f"cannot read {text!r} as an amount of memory: write one such as 8GiB, 500MB or 4096")
    power = _PREFIXES.index(match[2].upper()) + 1 if match[2] else 0
    return int(Fraction(match[1]) * (1024 if match[3] else 1000) ** power)

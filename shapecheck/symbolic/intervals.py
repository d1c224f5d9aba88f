"""Interval arithmetic. An open end is an infinite float."""

from __future__ import annotations

from fractions import Fraction
from math import inf
from typing import TypeAlias

End: TypeAlias = int | Fraction | float  # a Fraction only for a Real; a float only for an infinity
Interval: TypeAlias = tuple[End, End]
EVERYTHING: Interval = (-inf, inf)


def add(a: Interval, b: Interval) -> Interval:
    return _plus(a[0], b[0], -inf), _plus(a[1], b[1], inf)


def _plus(x: End, y: End, open_end: float) -> End:
    return open_end if isinstance(x, float) or isinstance(y, float) else x + y


def multiply(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return _times(a[0], b[0]), _times(a[1], b[1])
    corners = [_times(x, y) for x in a for y in b]
    return min(corners), max(corners)


def _times(x: End, y: End) -> End:
    """0 times infinity is 0 here. An integer is never turned into a float, which it may be too large for."""
    if isinstance(x, float) or isinstance(y, float):
        return x and y and (inf if (x > 0) == (y > 0) else -inf)
    return x * y


def divide(a: Interval, b: Interval) -> Interval:
    if min(b) <= 0 <= max(b):
        return EVERYTHING
    low, high = (0 if isinstance(end, float) else Fraction(1, end) for end in reversed(b))
    return multiply(a, (low, high))


def floor(a: Interval) -> Interval:
    low, high = (end if isinstance(end, float) else end // 1 for end in a)
    return low, high


def intersect(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), min(a[1], b[1])

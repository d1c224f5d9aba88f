"""Interval arithmetic. An open end is an infinite float."""

from __future__ import annotations

from fractions import Fraction
from math import inf
from typing import Any, TypeAlias

Interval: TypeAlias = tuple[Any, Any]
EVERYTHING: Interval = (-inf, inf)


def add(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def multiply(a: Interval, b: Interval) -> Interval:
    if a[0] >= 0 and b[0] >= 0:
        return a[0] * b[0], a[1] and b[1] and a[1] * b[1]
    corners = [x and y and x * y for x in a for y in b]  # 0 times infinity is 0 here
    return min(corners), max(corners)


def divide(a: Interval, b: Interval) -> Interval:
    if min(b) <= 0 <= max(b):
        return EVERYTHING
    low, high = (0 if abs(end) == inf else Fraction(1) / end for end in reversed(b))
    return multiply(a, (low, high))


def floor(a: Interval) -> Interval:
    low, high = (end if abs(end) == inf else end // 1 for end in a)
    return low, high


def intersect(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), min(a[1], b[1])

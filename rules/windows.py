"""The geometry of a window that slides over the spatial axes, shared by convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from shapecheck.solver import Size, Solver, codes
from shapecheck.symbolic import ceil_divide


@attrs.frozen
class Window:
    """Along one axis. `reach` is the kernel's size with its dilation."""

    reach: Size
    stride: int
    before: int
    after: int
    auto_pad: str

    @property
    def is_same(self) -> bool:
        return self.auto_pad.startswith("SAME")

    def positions(self, size: Size) -> Size:
        """How many times it fits."""
        if self.is_same:
            return ceil_divide(size, self.stride)
        return (size + (self.before + self.after - self.reach + self.stride)) // self.stride


def per_axis(s: Solver, name: str, count: int, default: int) -> tuple[int, ...]:
    """An attribute with `count` entries, none below `default`."""
    values = s.attributes.get(name) or (default,) * count
    code = codes.BAD_ATTRIBUTE if "kernel_shape" in s.attributes else codes.BAD_ARGUMENT  # or a rank gives the count
    s.require(len(values) == count, "{} {}, not {}", count, name, values, code=code)
    s.valid(min(values, default=default) >= default, "{} of {} or more, not {}", name, default, values)
    return values


def windows(s: Solver, kernel: Sequence[Size]) -> list[Window]:
    """From the node's strides, dilations, pads and auto_pad."""
    count, auto_pad = len(kernel), s.attributes.get("auto_pad") or "NOTSET"
    s.valid(min(s.attributes.get("kernel_shape") or [1]) >= 1, "a kernel that is not empty, not {}", kernel)
    strides, dilations = per_axis(s, "strides", count, 1), per_axis(s, "dilations", count, 1)
    pads = per_axis(s, "pads", 2 * count, 0)
    if auto_pad != "NOTSET":
        pads = (0,) * 2 * count
    for size in kernel:
        s.require(size >= 1, "a kernel that is not empty, not {}", kernel, code=codes.BAD_ARGUMENT)
    return [
        Window(size if dilation == 1 else (size - 1) * dilation + 1, stride, before, after, auto_pad)
        for size, stride, dilation, before, after in zip(kernel, strides, dilations, pads, pads[count:])
    ]

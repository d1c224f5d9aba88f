"""Where a sliding window lies: the geometry that convolutions and pools share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Literal, TypeAlias

import attrs

from shapecheck.kernels.arrays import Array, Ints, Scalar, Subscript, padded

Sizes = tuple[int, ...]
AutoPad: TypeAlias = Literal["NOTSET", "", "SAME_UPPER", "SAME_LOWER", "VALID"]


@attrs.frozen
class Window:
    kernel: Sizes
    strides: Sizes
    dilations: Sizes
    before: Sizes
    after: Sizes
    overhang: Sizes  # how far past the padding the last window reaches
    counts: Sizes  # how many windows fit on each axis

    def pad(self, x: Array, value: Scalar = 0) -> Array:
        return padded(x, self.before, [pad + extra for pad, extra in zip(self.after, self.overhang)], value)

    def within_reach(self) -> Window:
        """Without the taps that lie past the padding in every window. A global pool is often written as a huge one."""
        if not any(self.overhang):
            return self
        axes = list(zip(self.kernel, self.overhang, self.dilations, self.counts))
        idle = [min(extra // dilation, taps - 1) if count == 1 else 0 for taps, extra, dilation, count in axes]
        kernel = tuple([taps - unused for taps, unused in zip(self.kernel, idle)])
        overhang = tuple([extra - unused * dilation for (_, extra, dilation, _), unused in zip(axes, idle)])
        return attrs.evolve(self, kernel=kernel, overhang=overhang)

    def taps(self) -> Iterator[Subscript]:
        """For each element of the kernel, the subscript of the padded tensor that it meets in all the windows."""
        return ((..., *slices) for slices in itertools.product(*self.taps_by_axis()))

    def taps_by_axis(self) -> list[list[slice]]:
        return [
            [slice(tap * dilation, tap * dilation + count * stride, stride) for tap in range(size)]
            for size, stride, dilation, count in zip(self.kernel, self.strides, self.dilations, self.counts)
        ]


def slide(
    sizes: Ints,
    kernel: Ints,
    strides: Ints | None = None,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    *,
    is_pool: bool = False,
) -> Window:
    """The window that these attributes slide over spatial axes of these sizes. A pool's may be larger than they are."""
    ones = (1,) * len(sizes)
    given = tuple(pads) if pads and auto_pad in ("NOTSET", "") else (0, 0) * len(sizes)
    is_plain = all([type(size) is int for size in sizes])  # torch.compile's symbols have no hash
    return (_slide if is_plain else _slide.__wrapped__)(
        tuple(sizes),
        tuple(kernel),
        tuple(strides or ones),
        tuple(dilations or ones),
        given,
        auto_pad,
        ceil_mode,
        is_pool,
    )


def from_first_window(
    x: Array, kernel: Ints, strides: Ints | None, dilations: Ints | None, auto_pad: str, *, slack: int = 0
) -> Array:
    """x from where its first window starts.

    With a stride above the kernel, SAME can need less than no padding. The specification does not say what that means;
    ONNX Runtime shares it between the two ends like any other, after adding a `slack` of 1 in a convolution.
    """
    if not strides or not auto_pad.startswith("SAME"):
        return x
    starts = []
    for size, taps, stride, dilation in zip(x.shape[2:], kernel, strides, dilations or itertools.repeat(1)):
        surplus = -_same_padding(size, (taps - 1) * dilation + 1, stride) - slack
        starts.append(max((surplus - (auto_pad == "SAME_LOWER")) // 2, 0))
    return x[(..., *(slice(start, None) for start in starts))]


def _same_padding(size: int, span: int, stride: int) -> int:
    return (-(-size // stride) - 1) * stride + span - size


def split_padding(total: int, auto_pad: str) -> tuple[int, int]:
    """Padding before and after. Only SAME_UPPER puts an odd one at the end."""
    before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return before, total - before


@functools.lru_cache(maxsize=1024)
def _slide(
    sizes: Sizes,
    kernel: Sizes,
    strides: Sizes,
    dilations: Sizes,
    pads: Sizes,
    auto_pad: str,
    ceil_mode: int,
    is_pool: bool,
) -> Window:
    axes = []
    for axis, (size, taps, stride, dilation) in enumerate(zip(sizes, kernel, strides, dilations, strict=True)):
        span = (taps - 1) * dilation + 1
        before, after = pads[axis], pads[axis + len(sizes)]
        if auto_pad.startswith("SAME"):
            before, after = split_padding(max(_same_padding(size, span, stride), 0), auto_pad)
        room = before + size + after - span
        count = room // stride + 1
        # A last, partial window counts only if it starts before the padding at the end.
        if ceil_mode and auto_pad in ("NOTSET", ""):
            count = -(-room // stride) + 1
            if (count - 1) * stride >= before + size:
                count -= 1
        elif room < 0 and is_pool:  # ONNX Runtime rounds toward zero
            count = -(-room // stride) + 1
        if count < 0:
            raise ValueError(f"a window of {span} does not fit in {before + size + after}")
        axes.append((before, after, max((count - 1) * stride - room, 0), count))
    return Window(kernel, strides, dilations, *zip(*axes))

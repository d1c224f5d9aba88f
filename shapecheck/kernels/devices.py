"""Where torch on an accelerator, such as a GPU, would not do as it does on a CPU."""

from __future__ import annotations

import functools
from typing import cast

from shapecheck.kernels.arrays import Array, Function, Subscript, full, is_numpy, namespace, specialisable, widened


def is_on_cpu(x: Array) -> bool:
    return is_numpy(x) or x.is_cpu


def divided(x: Array, number: int) -> Array:
    """An accelerator would multiply by the reciprocal of a Python number, and so make less than 1 of 49 / 49."""
    return x / (number if is_on_cpu(x) else full(x, (), number))


def raised(x: Array, exponent: Array) -> Array:
    """Of floats. An accelerator's power of whole numbers can fall just short, and lose 1 as it becomes an integer."""
    xp, y = namespace(x), x**exponent
    return y if is_on_cpu(x) else xp.where((x == xp.round(x)) & (exponent == abs(xp.round(exponent))), xp.round(y), y)


@specialisable
def require_inside(x: Array, subscript: Subscript) -> None:
    """Call this before indexing by data. A CPU tests each index by itself; a GPU would fail for good."""


def product(function: Function) -> Function:
    """For a sum of products, in place of `widened`.

    An accelerator sums halves in float32 by itself, without a wide copy of the weights. It has no such routine for
    integers, which go through the CPU.
    """
    on_cpu = widened(function)

    @functools.wraps(function)
    def wrapper(x: Array, *inputs: Array, **attributes: object) -> Array:
        if is_on_cpu(x):
            return on_cpu(x, *inputs, **attributes)
        if x.is_floating_point() or x.is_meta:
            return function(x, *inputs, **attributes)
        return function(*[None if i is None else i.cpu() for i in (x, *inputs)], **attributes).to(x.device)

    return cast(Function, wrapper)

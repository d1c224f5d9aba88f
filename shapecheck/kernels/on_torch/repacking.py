"""Copies of weights in the layouts of torch's CPU kernels, which differ between processors."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch

from shapecheck.kernels.arrays import Array

Repacked = TypeVar("Repacked")


class _Copies(dict[Hashable, Any]):
    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy or a pickle of the weight starts without them: torch cannot copy its packed tensors."""
        return _Copies, ()


def mark_constant(tensor: Array) -> Array:
    """Let kernels keep repacked copies of this tensor between runs."""
    tensor.repacked = _Copies()
    return tensor


def is_traced(x: Array) -> bool:
    """Does x stand for the tensors of later calls, as under torch.compile? Then its sizes may be symbols."""
    return type(x) is not torch.Tensor


def is_at_hand(x: Array) -> bool:
    """Can x's elements be read at no cost, and are there any?"""
    return bool(type(x) is torch.Tensor and x.is_cpu and x.numel())


def repacked(make: Callable[..., Repacked], constants: tuple[Array, ...], *settings: Hashable) -> Repacked | None:
    """`make(*constants, *settings)`, kept with the first of them. None if one is not among a model's weights."""
    try:
        kept = constants[0].repacked
        # A version moves when a state dict is loaded.
        versions = [x._version for x in constants if x is not None and x.repacked is not None]
    except AttributeError:
        return None
    key = (make, *map(id, constants), *settings)
    entry = kept.get(key)
    if entry is None or entry[0] != versions:
        entry = kept[key] = versions, make(*constants, *settings), constants[1:]  # whose ids must not be reused
    result: Repacked = entry[1]
    return result

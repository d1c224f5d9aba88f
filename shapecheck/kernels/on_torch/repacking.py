"""What is kept with a weight: copies in the layouts of torch's CPU kernels, and the routine that was last chosen."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch

from shapecheck.kernels.arrays import Array, DType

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


@functools.lru_cache(maxsize=1024)
def scalar(number: float, dtype: DType = torch.float32) -> Array:
    """On the CPU, and not to be written to. torch takes twice as long over a Python number."""
    return torch.tensor(number, dtype=dtype, device="cpu")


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


def planned(plan: Callable[..., Repacked], x: Array, constants: tuple[Array, ...], *settings: object) -> Repacked:
    """`plan(x, *constants, *settings)`, a routine for operands of x's shape and type. A weight keeps its latest.

    Between two products the caches are cold, and choosing a routine takes as long as a small product. The routine
    must hold neither x nor a constant, which would then hold itself; a constant's `detach()` is safe.
    """
    try:
        kept = constants[0].repacked
        versions = [(id(one), one._version) for one in constants if one is not None and one.repacked is not None]
    except AttributeError:
        return plan(x, *constants, *settings)
    if type(x) is not torch.Tensor:
        return plan(x, *constants, *settings)
    case = x.shape, x.dtype, settings, versions, torch.get_num_threads(), torch.is_grad_enabled()
    entry = kept.get(plan)
    if entry is None or entry[0] != case:
        entry = kept[plan] = case, plan(x, *constants, *settings), constants[1:]
    routine: Repacked = entry[1]
    return routine

"""The little that kernels need beyond the array API."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, TypeAlias, TypeVar, cast

import ml_dtypes
import numpy as np

Array: TypeAlias = Any  # a NumPy array or scalar, or a torch tensor
Value: TypeAlias = Any  # an array, a list of values, a dict, or None for an empty optional
Setting: TypeAlias = Any  # an attribute as a kernel takes it: a number, a string, a list of either, or a table
DType: TypeAlias = Any  # an element type of either library
Namespace: TypeAlias = Any  # either library, as the array API has it
Results: TypeAlias = Array | tuple[Array, ...]  # one for each output of the node
Scalar: TypeAlias = Array | float | str  # one element
Subscript: TypeAlias = tuple[Array | int | slice | EllipsisType, ...]
Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]
Function = TypeVar("Function", bound=Callable[..., Any])

EXACT_IN_FLOAT32 = 2**24  # it holds every whole number up to this
NUMPY_TYPES = (np.ndarray, np.generic)
_IS_NUMPY_1 = np.__version__.startswith("1.")
_NUMPY = importlib.import_module("array_api_compat.numpy") if _IS_NUMPY_1 else np


def namespace(x: Array) -> Namespace:
    """The array API namespace of x. NumPy 2 is one by itself."""
    return _NUMPY if isinstance(x, NUMPY_TYPES) else _torch_namespace()


@functools.cache
def _torch_namespace() -> Namespace:
    import array_api_compat.torch

    return array_api_compat.torch


def is_numpy(x: Array) -> bool:
    return isinstance(x, NUMPY_TYPES)


def device(x: Array) -> object:
    """NumPy 1 has no such attribute."""
    return None if isinstance(x, NUMPY_TYPES) else x.device


def as_floats(x: Array) -> tuple[float, ...]:
    return tuple(map(float, x.reshape(-1).tolist()))


def as_ints(x: Array) -> tuple[int, ...]:
    return tuple(map(int, x.reshape(-1).tolist()))


def as_float(x: Array) -> float:
    return float(x.item())


def as_int(x: Array) -> int:
    return int(x.item())


def is_float(x: Array) -> bool:
    """Is x of a real floating type? NumPy's own test does not know bfloat16 and the 8-bit floats."""
    if isinstance(x, NUMPY_TYPES):
        return x.dtype.kind == "f" or "float" in x.dtype.type.__name__
    return bool(x.is_floating_point())


def is_bool(x: Array) -> bool:
    return bool(x.dtype == namespace(x).bool)


def astype(x: Array, dtype: DType) -> Array:
    if x.dtype == dtype:
        return x
    return _NUMPY.astype(x, dtype) if isinstance(x, NUMPY_TYPES) else x.to(dtype)


def as_index(x: Array) -> Array:
    return astype(x, namespace(x).int64)


def as_float32(x: Array) -> Array:
    return astype(x, namespace(x).float32)


def arange(like: Array, count: int) -> Array:
    xp = namespace(like)
    return xp.arange(count, dtype=xp.int64, device=device(like))


def full(like: Array, shape: Ints, value: Scalar) -> Array:
    return namespace(like).full(tuple(shape), value, dtype=like.dtype, device=device(like))


def copy(x: Array) -> Array:
    """A writable copy in row-major order, so that reshaping it gives a view."""
    result = namespace(x).empty(x.shape, dtype=x.dtype, device=device(x))
    result[...] = x
    return result


def extreme(x: Array, *, highest: bool) -> Scalar:
    """The value of x's type that no other is above, or below."""
    if is_float(x):
        return np.inf if highest else -np.inf
    if is_bool(x):
        return highest
    limits = namespace(x).iinfo(x.dtype)
    return limits.max if highest else limits.min


def largest_finite(like: Array, dtype: DType) -> float:
    """Of a floating type of like's library. NumPy's own `finfo` does not know the narrow ones."""
    return float((ml_dtypes if is_numpy(like) else namespace(like)).finfo(dtype).max)


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def along(axis: int, index: Array | int | slice) -> Subscript:
    """A subscript that applies an index to one non-negative axis."""
    return (*[slice(None)] * axis, index)


def on_axis(vector: Array, axis: int, rank: int) -> Array:
    """A vector shaped to broadcast along one axis of a tensor of this rank."""
    return vector.reshape((-1, *[1] * (rank - 1 - normal_axis(axis, rank))))


def transposed(x: Array) -> Array:
    """Each matrix of x transposed, as a view. NumPy 1 has no `mT`."""
    return x.swapaxes(-1, -2)


def first(outputs: int, *results: Array) -> Results:
    """As many of the results as the node asks for."""
    return results[0] if outputs == 1 else results[:outputs]


def is_half(x: Array) -> bool:
    return bool(x.dtype.itemsize < 4 and is_float(x))


def _grows_by_itself(x: Array) -> bool:
    """NumPy 1 makes a float64 of a float32 scalar that meets a Python number."""
    return bool(x.ndim == 0 and x.dtype == np.float32)


def widened(function: Function) -> Function:
    """Compute in float32 when the first input is a narrower float, and round once at the end.

    NumPy has no fast loops for those types, and sums in them lose most of their digits.
    """

    @functools.wraps(function)
    def wrapper(x: Array, *inputs: object, **attributes: object) -> Results:
        if (x.dtype.itemsize >= 4 or not is_float(x)) and not (_IS_NUMPY_1 and _grows_by_itself(x)):
            return function(x, *inputs, **attributes)
        wide = (as_float32(i) if hasattr(i, "dtype") and is_half(i) else i for i in (x, *inputs))
        results = function(*wide, **attributes)
        if isinstance(results, tuple):
            return tuple(astype(result, x.dtype) if is_float(result) else result for result in results)
        return astype(results, x.dtype)

    return cast(Function, wrapper)


def specialisable(function: Function) -> Function:
    """Let a library offer a faster version of this function: see `specialises`."""
    versions: dict[bool, Callable[..., Any]] = {}

    @functools.wraps(function)
    def dispatch(x: Array, *inputs: object, **attributes: object) -> Results:
        faster = versions.get(isinstance(x, NUMPY_TYPES))
        if faster is not None and (result := faster(x, *inputs, **attributes)) is not NotImplemented:
            return result
        return function(x, *inputs, **attributes)

    dispatch.versions = versions  # type: ignore[attr-defined]
    return cast(Function, dispatch)


def specialises(general: Callable[..., Any], library: str) -> Callable[[Function], Function]:
    """Register the "numpy" or "torch" version of a function. It returns NotImplemented for cases that it leaves."""

    def register(function: Function) -> Function:
        general.versions[library == "numpy"] = function  # type: ignore[attr-defined]
        return function

    return register


@specialisable
def beside(like: Array, values: object, dtype: DType = None) -> Array:
    """Python or NumPy values as an array of like's library, on its device."""
    return namespace(like).asarray(values, dtype=dtype, device=device(like))


@specialisable
def padded(x: Array, before: Ints, after: Ints, value: Scalar = 0) -> Array:
    """x with its last axes padded by non-negative amounts of a constant."""
    if not any(before) and not any(after):
        return x
    leading, sizes = x.shape[: -len(before)], x.shape[-len(before) :]
    result = full(x, (*leading, *map(sum, zip(before, sizes, after))), value)
    result[(..., *(slice(start, start + size) for start, size in zip(before, sizes)))] = x
    return result

"""Conversions between element types."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
from onnx import TensorProto, numpy_helper

from shapecheck.graph import dtypes
from shapecheck.kernels.arrays import Array, DType, astype, is_numpy, largest_finite, namespace
from shapecheck.kernels.registry import kernel

RoundMode: TypeAlias = Literal["up", "down", "nearest"]

_SATURATING = frozenset(
    {TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2, TensorProto.FLOAT8E5M2FNUZ}
)


def dtype_for(like: Array, element_type: int) -> DType:
    """The dtype in like's library for an ONNX element type."""
    dtype = dtypes.to_numpy(element_type)
    return dtype if is_numpy(like) else getattr(namespace(like), dtype.type.__name__)


@kernel("Cast", since=6)
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: RoundMode = "up") -> Array:
    dtype = dtype_for(x, to)
    if x.dtype == dtype:
        return x
    if not is_numpy(x):
        return astype(x, dtype)
    x = np.asarray(x)
    if to == TensorProto.STRING:
        return (x.astype(np.uint8) if x.dtype == bool else x).astype(str).astype(object)
    if x.dtype.kind in "OU":
        x = _parse(x, dtype)
    elif x.dtype.isbuiltin != 1 and dtype.isbuiltin != 1:
        x = x.astype(np.float32)  # the narrow types do not all convert to one another
    if to == dtypes.BY_NAME["float8e8m0"]:
        if not hasattr(numpy_helper, "to_float8e8m0"):
            raise ValueError("a cast to float8e8m0 needs onnx 1.19 or later")
        return numpy_helper.to_float8e8m0(x, bool(saturate), round_mode).astype(dtype)
    if saturate and to in _SATURATING:
        largest = largest_finite(x, dtype)
        x = np.clip(x, -largest, largest)
    return x.astype(dtype)


@kernel("CastLike")
def cast_like(x: Array, target: Array, *, saturate: int = 1, round_mode: RoundMode = "up") -> Array:
    if not is_numpy(x):
        return astype(x, target.dtype)
    return cast(x, to=dtypes.from_numpy(target.dtype), saturate=saturate, round_mode=round_mode)


@kernel("BitCast")
def bit_cast(x: Array, *, to: int) -> Array:
    return x.view(dtype_for(x, to))


def _parse(texts: Array, dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind in "iu" and all(text.strip().lstrip("+-").isdecimal() for text in texts.flat):
        return texts.astype(dtype)  # float64 would lose the low digits
    return texts.astype(np.float64)

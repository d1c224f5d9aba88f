"""Conversions between element types."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from shapecheck.kernels.arrays import Array, astype, namespace
from shapecheck.kernels.registry import kernel

RoundMode: TypeAlias = Literal["up", "down", "nearest"]

_SATURATING = frozenset(
    {TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2, TensorProto.FLOAT8E5M2FNUZ}
)


def dtype_for(like: Array, element_type: int) -> Any:
    """The dtype in like's library for an ONNX element type."""
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    xp = namespace(like)
    return dtype if xp is np else getattr(xp, dtype.type.__name__)


@kernel("Cast", since=6)
def cast(x: Array, *, to: int, saturate: int = 1, round_mode: RoundMode = "up") -> Array:
    dtype = dtype_for(x, to)
    if x.dtype == dtype:
        return x
    if namespace(x) is not np:
        return astype(x, dtype)
    x = np.asarray(x)
    if to == TensorProto.STRING:
        return (x.astype(np.uint8) if x.dtype == bool else x).astype(str).astype(object)
    if x.dtype.kind in "OU":
        x = _parse(x, dtype)
    elif x.dtype.isbuiltin != 1 and dtype.isbuiltin != 1:
        x = x.astype(np.float32)  # the narrow types do not all convert to one another
    if to == TensorProto.FLOAT8E8M0:
        return numpy_helper.to_float8e8m0(x, bool(saturate), round_mode).astype(dtype)
    if saturate and to in _SATURATING:
        return numpy_helper.saturate_cast(x, dtype)
    return x.astype(dtype)


@kernel("CastLike")
def cast_like(x: Array, target: Array, *, saturate: int = 1, round_mode: RoundMode = "up") -> Array:
    if namespace(x) is not np:
        return astype(x, target.dtype)
    return cast(x, to=helper.np_dtype_to_tensor_dtype(target.dtype), saturate=saturate, round_mode=round_mode)


@kernel("BitCast")
def bit_cast(x: Array, *, to: int) -> Array:
    return x.view(dtype_for(x, to))


def _parse(texts: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind in "iu" and all(text.strip().lstrip("+-").isdecimal() for text in texts.flat):
        return texts.astype(dtype)  # float64 would lose the low digits
    return texts.astype(np.float64)

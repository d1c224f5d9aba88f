"""ONNX element types, which are ints such as `TensorProto.FLOAT`; 0 means unknown."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, overload

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

if TYPE_CHECKING:
    from shapecheck.symbolic import Dim

# The types that NumPy lacks, by their names in ml_dtypes. An older onnx omits some, and widens the others.
_NARROW_NAMES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
NARROW: dict[int, np.dtype[np.generic]] = {
    number: np.dtype(getattr(ml_dtypes, name)) for number, name in _NARROW_NAMES.items()
}
_NARROW_NUMBERS = {dtype: number for number, dtype in NARROW.items()}

SCHEMA_NAMES: dict[int, str] = {number: name.lower() for name, number in TensorProto.DataType.items() if number}
SCHEMA_NAMES |= {23: "float4e2m1", 24: "float8e8m0", 25: "uint2", 26: "int2", 27: "float6e2m3", 28: "float6e3m2"}
NAMES = SCHEMA_NAMES | {TensorProto.FLOAT: "float32", TensorProto.DOUBLE: "float64"}
BY_NAME = {name: number for names in (SCHEMA_NAMES, NAMES) for number, name in names.items()}

FLOAT, DOUBLE, FLOAT16, BFLOAT16 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16
INT8, INT16, INT32, INT64 = TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64
UINT8, UINT16, UINT32, UINT64 = TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64
BOOL, STRING = TensorProto.BOOL, TensorProto.STRING
INTEGERS = frozenset({INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64})
INDICES = (INT64, INT32)  # the types of sizes and indices; a size is taken to fit in either
FLOATS = frozenset({FLOAT, DOUBLE, FLOAT16, BFLOAT16})
MAX_INT64 = 2**63 - 1  # as the end of a Slice, it takes all that is left

_BITS = {n: int(m[0]) if (m := re.search(r"\d+", text)) else 8 for n, text in NAMES.items()}


def name(dtype: int) -> str:
    return NAMES.get(dtype, "?")


def bits(dtype: int) -> int:
    return _BITS[dtype]


@overload
def byte_size(dtype: int, count: int) -> int: ...
@overload
def byte_size(dtype: int, count: Dim) -> Dim: ...
def byte_size(dtype: int, count: Dim) -> Dim:
    """Of `count` packed elements."""
    return (count * _BITS[dtype] + 7) // 8


def field_of(dtype: int) -> str:
    """The TensorProto field that holds elements of this type when there is no raw data."""
    return "int32_data" if dtype in NARROW else helper.tensor_dtype_to_field(dtype)


def entry_count(dtype: int, count: int) -> int:
    """How many entries of that field `count` elements take."""
    if NAMES[dtype].startswith("complex"):
        return 2 * count
    return byte_size(dtype, count) if _BITS[dtype] in (2, 4) else count


def to_numpy(dtype: int) -> np.dtype[np.generic]:
    return NARROW[dtype] if dtype in NARROW else helper.tensor_dtype_to_np_dtype(dtype)


def from_numpy(dtype: np.dtype[np.generic]) -> int:
    return STRING if dtype.kind in "OSU" else _NARROW_NUMBERS.get(dtype) or helper.np_dtype_to_tensor_dtype(dtype)


def integer_range(dtype: int) -> tuple[int, int]:
    span = 1 << _BITS[dtype]
    return (0, span - 1) if NAMES[dtype].startswith("u") else (-span // 2, span // 2 - 1)

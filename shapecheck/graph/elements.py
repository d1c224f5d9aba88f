"""A tensor's stored elements as an array, and back.

The narrow types are converted here: onnx 1.17 widens them, and gives uninitialised memory for raw bfloat16 data.
"""

from __future__ import annotations

from math import lcm, prod
from typing import TypeAlias

import numpy as np
from onnx import TensorProto, numpy_helper

from shapecheck.graph import dtypes

Array: TypeAlias = np.ndarray


def from_proto(tensor: TensorProto) -> Array:
    """Of a tensor that holds its own data."""
    dtype = tensor.data_type
    if dtype not in dtypes.NARROW or tensor.HasField("segment"):
        return numpy_helper.to_array(tensor)
    if tensor.HasField("raw_data"):
        return from_bytes(np.frombuffer(tensor.raw_data, np.uint8), tensor)
    bits, entries = dtypes.bits(dtype), np.array(tensor.int32_data, np.int32)
    if bits in (2, 4):  # an entry is one packed byte
        return from_bytes(entries.astype(np.uint8), tensor)
    narrow = dtypes.NARROW[dtype]
    codes: Array = (entries & (2**bits - 1)).astype(f"u{narrow.itemsize}")
    return codes.view(narrow).reshape(tensor.dims)


def from_bytes(data: Array, tensor: TensorProto) -> Array:
    """Of a tensor whose raw data is this vector of bytes."""
    dtype, dims = tensor.data_type, tuple(tensor.dims)
    if (bits := dtypes.bits(dtype)) % 8:
        if data.size < dtypes.byte_size(dtype, prod(dims)):
            raise ValueError(f"{data.size} bytes are too few for the dims {list(dims)}")
        data = _unpacked(data, bits)[: prod(dims)]
    return data.view(dtypes.to_numpy(dtype)).reshape(dims)


def to_proto(array: Array) -> TensorProto:
    dtype = dtypes.from_numpy(array.dtype)
    if dtype not in dtypes.NARROW:
        return numpy_helper.from_array(array)
    data = array.ravel().view(np.uint8)
    if (bits := dtypes.bits(dtype)) % 8:
        data = np.packbits(np.unpackbits(data[:, None], axis=1, count=bits, bitorder="little"), bitorder="little")
    return TensorProto(data_type=dtype, dims=array.shape, raw_data=data.tobytes())


def _unpacked(data: Array, bits: int) -> Array:
    """One byte for each element. The first element has the lowest bits."""
    word_bits = lcm(bits, 8)
    words = data
    if word_bits > 8:
        rows = np.pad(data, (0, -data.size % (word_bits // 8))).reshape(-1, word_bits // 8)
        words = rows @ 256 ** np.arange(word_bits // 8, dtype=np.uint32)
    parts = [(words >> shift) & (2**bits - 1) for shift in range(0, word_bits, bits)]
    return np.stack(parts, axis=1).astype(np.uint8, copy=False).ravel()

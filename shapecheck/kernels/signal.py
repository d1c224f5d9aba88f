"""Fourier transforms and their windows. A complex tensor has a last axis of 2."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from shapecheck.graph import dtypes
from shapecheck.kernels.arrays import Array, Floats, along, arange, astype, namespace, normal_axis, widened
from shapecheck.kernels.registry import kernel


@kernel("DFT", since=20)
@widened
def dft(x: Array, length: int | None = None, axis: int | None = None, *, inverse: int = 0, onesided: int = 0) -> Array:
    xp, axis = namespace(x), normal_axis(-2 if axis is None else axis, x.ndim)
    # In float32 a faint bin can cancel to exactly 0, and a model that then takes its phase as atan(0 / 0) gives NaN.
    wide = astype(x, xp.float64)
    signal = wide[..., 0] if x.shape[-1] == 1 else wide[..., 0] + 1j * wide[..., 1]
    if inverse and onesided:
        return astype(xp.fft.irfft(signal, n=length, axis=axis), x.dtype)[..., None]
    y = (xp.fft.ifft if inverse else xp.fft.fft)(signal, n=length, axis=axis)
    if onesided:
        y = y[along(axis, slice(y.shape[axis] // 2 + 1))]
    return astype(xp.stack([xp.real(y), xp.imag(y)], axis=-1), x.dtype)


@kernel("DFT")
def dft_17(x: Array, length: int | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0) -> Array:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


@kernel("STFT")
@widened
def stft(x: Array, step: int, window: Array = None, length: int | None = None, *, onesided: int = 1) -> Array:
    if length is None:
        length = x.shape[1] if window is None else window.shape[0]
    if x.ndim == 2:  # ONNX Runtime takes a real signal without its last axis
        x = x[..., None]
    wide = astype(x, namespace(x).float64)  # for the window too; see `dft`
    frames = wide[:, arange(x, (x.shape[1] - length) // step + 1)[:, None] * step + arange(x, length)]
    return astype(dft(frames if window is None else frames * window[:, None], onesided=onesided), x.dtype)


def _cosine_window(size: int, periodic: int, element_type: int, coefficients: Floats) -> Array:
    angles = 2 * np.pi * np.arange(size) / (size if periodic else size - 1)
    window = np.cos(np.outer(angles, range(len(coefficients)))) @ np.array(coefficients)
    return window.astype(dtypes.to_numpy(element_type))


@kernel("HannWindow", host=True)
def hann_window(size: int, *, output_datatype: int = TensorProto.FLOAT, periodic: int = 1) -> Array:
    return _cosine_window(size, periodic, output_datatype, (0.5, -0.5))


@kernel("HammingWindow", since=29, host=True)
def hamming_window(
    size: int, *, alpha: float = 0.54, beta: float = 0.46, output_datatype: int = TensorProto.FLOAT, periodic: int = 1
) -> Array:
    return _cosine_window(size, periodic, output_datatype, (alpha, -beta))


@kernel("HammingWindow", host=True)
def hamming_window_17(size: int, *, output_datatype: int = TensorProto.FLOAT, periodic: int = 1) -> Array:
    return _cosine_window(size, periodic, output_datatype, (25 / 46, -21 / 46))


@kernel("BlackmanWindow", host=True)
def blackman_window(size: int, *, output_datatype: int = TensorProto.FLOAT, periodic: int = 1) -> Array:
    return _cosine_window(size, periodic, output_datatype, (0.42, -0.5, 0.08))

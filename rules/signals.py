"""Fourier transforms, and the windows and filters that go with them."""

from __future__ import annotations

from shapecheck.graph.weights import Array
from shapecheck.solver import Size, Solver, Tensor, Unknown, dtypes, rule
from shapecheck.symbolic import all_of, any_of, eq, ne
from shapecheck_rules.elements import expect_scalar, require_data


def _parts(s: Solver, size: Size, *allowed: int) -> None:
    """The last axis holds a real number or the two parts of a complex one."""
    wanted = " or ".join(map(str, allowed))
    s.require(any_of([eq(size, count) for count in allowed]), "a last axis of size {}, not {}", wanted, size)


def _number(s: Solver, tensor: Tensor) -> Size:
    expect_scalar(s, tensor)
    number: Size = s.scalar(tensor)
    return number


@rule("DFT")
def dft(
    s: Solver,
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Tensor | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> list[Size]:
    s.same_rank(x, s.output)
    rank, to_real = s.min_rank(x, 2), bool(onesided and inverse)
    *dims, parts = x.shape
    _parts(s, parts, *([2] if to_real else [1] if onesided else [1, 2]))
    along = _number(s, axis) if axis else s.attributes.get("axis", 1 if s.version < 20 else -2)
    is_signal = all_of([along >= -rank, ne(along, -1), along < rank - 1])
    s.require(is_signal, "an axis of {} other than the last, not {}", x.shape, along)
    if rank == 2 and not isinstance(along, int):
        along = 0
    if isinstance(along, int):
        along %= rank
        length = _number(s, dft_length) if dft_length else 2 * (dims[along] - 1) if to_real else dims[along]
        s.require(length >= 1, "a length of 1 or more, not {}", length)
        dims[along] = length // 2 + 1 if onesided and not inverse else length
    else:
        s.require((_number(s, dft_length) if dft_length else Unknown()) >= 1, "a length of 1 or more")
        if dft_length or onesided:
            dims = s.unknown_dims(rank - 1)
    return [*dims, 1 if to_real else 2]


@rule("STFT")
def stft(
    s: Solver,
    signal: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> list[Size]:
    s.rank(s.output, 4)
    if signal.rank != 2:  # ONNX Runtime takes a real signal without its last axis, and torch exports it so
        _parts(s, s.rank(signal, 3)[2], *([1] if onesided else [1, 2]))
    batch, samples = signal.shape[:2]
    step, length = s.scalar(frame_step), _number(s, frame_length) if frame_length else Unknown() if window else samples
    if window:
        s.equal(s.rank(window, 1)[0], length, "lengths of its window and frame")
        length = window.shape[0]
    s.require(step >= 1, "a frame_step of 1 or more, not {}", step)
    s.require(length >= 1, "a frame that is not empty")
    s.require(length <= samples, "its signal ({}) to cover a frame ({})", samples, length)
    return [batch, (samples - length) // step + 1, length // 2 + 1 if onesided else length, 2]


def _size(s: Solver, tensor: Tensor) -> Size:
    size = _number(s, tensor)
    s.require(size >= 0, "a size that is not negative, not {}", size)
    return size


@rule("BlackmanWindow", "HammingWindow", "HannWindow")
def window(s: Solver, size: Tensor, *, output_datatype: int = dtypes.FLOAT) -> list[Size]:
    s.dtype(s.output, output_datatype)
    return [_size(s, size)]


@rule("MelWeightMatrix")
def mel_weight_matrix(
    s: Solver, bins: Tensor, dft_length: Tensor, *frequencies: Tensor, output_datatype: int = dtypes.FLOAT
) -> None:
    s.dtype(s.output, output_datatype)
    for frequency in frequencies:
        s.scalar(frequency)
    s.equal(s.output.shape, [_size(s, dft_length) // 2 + 1, _size(s, bins)])
    require_data(s, "edges from 0 to half its sample_rate", _edges_have_bins, dft_length, *frequencies)


def _edges_have_bins(dft_length: Array, rate: Array, *edges: Array) -> bool:
    length, hertz = dft_length.item(), rate.item()
    return hertz != 0 and all([0 <= (length + 1) * edge.item() / hertz < length // 2 + 1 for edge in edges])

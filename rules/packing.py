"""Operators that reinterpret bits, or pack small codes into words."""

from __future__ import annotations

from math import prod

from shapecheck.solver import Size, Solver, Tensor, codes, dtypes, rule
from shapecheck.symbolic import ceil_divide

# For each count of elements in a block, the formats and the bytes that a block takes in them.
_GGUF_BYTES = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36, "iq4_nl": 18, "mxfp4": 17},
    64: {"nvfp4": 36, "q2_0": 18},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292, "tq1_0": 54, "tq2_0": 66}
    | {"iq1_s": 50, "iq1_m": 56, "iq2_xxs": 66, "iq2_xs": 74, "iq2_s": 82, "iq3_xxs": 98, "iq3_s": 110, "iq4_xs": 136},
}
BLOCKS = {f"gguf:{name}": (count, size) for count, sizes in _GGUF_BYTES.items() for name, size in sizes.items()}


@rule("BitCast")
def bit_cast(s: Solver, x: Tensor, *, to: int) -> None:
    s.dtype(s.output, to)
    s.equal(s.output.shape, x.shape)
    if x.dtype:
        names = dtypes.name(x.dtype), dtypes.name(to)
        s.require(
            dtypes.bits(x.dtype) == dtypes.bits(to), "{} and {} to be of one width", *names, code=codes.DTYPE_MISMATCH
        )


@rule("DequantizePacked")
def dequantize_packed(
    s: Solver, x: Tensor, *, format: str, shape: tuple[int, ...], output_dtype: int = dtypes.FLOAT
) -> list[Size]:
    s.valid(format in BLOCKS, "a known format, not {}", repr(format))
    elements, size = BLOCKS[format]
    s.valid(len(shape) > 0 and shape[-1] % elements == 0, "rows of whole blocks of {}, not {}", elements, shape)
    s.dtype(s.output, output_dtype)
    s.equal(x.shape, [prod(shape) // elements * size], "counts of bytes in its input and shape")
    return list(shape)


def _words(s: Solver, codes: Size, word_type: int) -> Size:
    """How many words this many codes take."""
    bits, radix, group = (s.attributes.get(name) for name in ("bits", "radix", "group_size"))
    if bits is not None:
        s.valid(1 <= bits <= 8 and radix is None and group is None, "bits from 1 to 8, without radix or group_size")
        words: Size = ceil_divide(codes * bits, dtypes.bits(word_type))
        return words
    radix, group = radix or 0, group or 0
    s.valid(2 <= radix <= 256 and 1 <= group < 63 and radix**group < 2**63, "bits, or a radix and group_size in range")
    return ceil_divide(ceil_divide(codes, group) * (radix**group - 1).bit_length(), dtypes.bits(word_type))


def _packed_axis(s: Solver, x: Tensor, axis: int) -> int:
    axis = s.axis(axis, s.same_rank(x, s.output))
    s.equal_except(axis, x.shape, s.output.shape)
    return axis


@rule("Pack")
def pack(s: Solver, x: Tensor, *, axis: int = -1, output_type: int = dtypes.UINT8) -> None:
    s.dtype(s.output, output_type)
    axis = _packed_axis(s, x, axis)
    s.equal(s.output.shape[axis], _words(s, x.shape[axis], output_type))


@rule("Unpack")
def unpack(s: Solver, x: Tensor, count: Tensor, *, axis: int = -1) -> None:
    axis, codes = _packed_axis(s, x, axis), s.scalar(count)
    s.require(codes >= 0, "a count that is not negative, not {}", codes)
    s.equal(s.output.shape[axis], codes)
    if x.dtype:
        s.equal(x.shape[axis], _words(s, codes, x.dtype), "counts of words given and needed")

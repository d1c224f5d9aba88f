"""Reading the protobuf wire format just far enough to step over weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from shapecheck.errors import LimitExceeded

LARGE = 8192  # bytes; smaller fields are handed to protobuf unopened
MAX_DEPTH = 100  # protobuf's own limit on nested messages
SKIPPED = "shapecheck.skipped"  # an external_data key: where a tensor lies in the model file
_GLIMPSE, _WINDOW = 256, 65536  # bytes read at once: few after a weight, since another may follow, then ever more
_HEADER = 20  # a tag and a length, at their longest

# The fields of onnx.proto through which a tensor can be reached.
LEADS_TO = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_STRING_DATA, _RAW_DATA, EXTERNAL_DATA = 6, 9, 13
_WIDTHS = {4: 4, 10: 8}  # bytes, of float_data and double_data; the other numbers are varints
TENSOR_DATA = frozenset({*_WIDTHS, 5, 7, 11, _STRING_DATA, _RAW_DATA})


class Truncated(Exception):
    """A field runs past the end of what holds it."""


class Malformed(Exception):
    """The bytes are not protobuf."""


# Its number, the start of its tag, the start of its content (0 if it has no length), and its end.
Field = tuple[int, int, int, int]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] > 127 and data[at + 1] < 128:  # the length of most nodes
        return data[at] & 127 | data[at + 1] << 7, at + 2
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise Malformed


def _encode(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode(value >> 7)


def header(number: int, length: int) -> bytes:
    tag = number << 3 | 2
    return bytes([tag, length]) if tag | length < 128 else _encode(tag) + _encode(length)


def read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    data = file.read(end - start)
    while len(data) < end - start and (more := file.read(end - start - len(data))):  # an unbuffered read may stop early
        data += more
    return data


def fields(file: BinaryIO, start: int, end: int, least: int = -1) -> Iterator[Field]:
    """The fields of the message at [start, end) that are longer than `least` bytes."""
    size = _GLIMPSE
    while start < end:
        window = read(file, start, min(start + size, end))
        at, stop = 0, len(window) if start + len(window) >= end else len(window) - _HEADER
        try:
            if stop <= 0:
                raise Truncated
            while at < stop:
                first, tag = at, window[at]
                tag, at = (tag, at + 1) if tag < 128 else _varint(window, at)
                kind, content = tag & 7, 0
                if kind == 2 and tag > 7:
                    length = window[at]
                    length, content = (length, at + 1) if length < 128 else _varint(window, at)
                    at = content + length
                elif kind in (0, 1, 5) and tag > 7:
                    at = _varint(window, at)[1] if kind == 0 else at + (8 if kind == 1 else 4)
                else:
                    raise Malformed
                if at - first > least:
                    if start + at > end:
                        raise Truncated
                    yield tag >> 3, start + first, content and start + content, start + at
        except IndexError:
            raise Truncated from None
        start += at
        size = _GLIMPSE if at - size > LARGE else min(4 * size, _WINDOW)
    if start > end:
        raise Truncated


def skim(file: BinaryIO, start: int, end: int, message: str = "model", depth: int = 0) -> bytes:
    """The message at [start, end), with the data of each large tensor replaced by a note of where it is."""
    if depth > MAX_DEPTH:
        raise LimitExceeded(f"the model nests messages more than {MAX_DEPTH} deep")
    parts, leads_to = [], LEADS_TO[message]
    for number, first, content, last in fields(file, start, end, LARGE):
        if content and (kind := leads_to.get(number)):
            if first > start:
                parts.append(read(file, start, first))
            inner = (
                _skim_tensor(file, content, last) if kind == "tensor" else skim(file, content, last, kind, depth + 1)
            )
            parts += [header(number, len(inner)), inner]
            start = last
    return b"".join([*parts, read(file, start, end)])


NOTE_KEY = header(1, len(SKIPPED)) + SKIPPED.encode()


def _skim_tensor(file: BinaryIO, start: int, end: int) -> bytes:
    """The note has the tensor's start and end, the start of its raw data or 0, and `field:amount` for each data field.

    The amount is in bytes for raw data, and otherwise in values.
    """
    rest, kept, raw = bytearray(), start, 0
    amounts: dict[int, int] = {}
    for number, first, content, last in fields(file, start, end):
        if number in TENSOR_DATA:
            if first > kept:
                rest += read(file, kept, first)
            kept = last
            if number != _RAW_DATA:
                is_packed = content and number != _STRING_DATA
                amounts[number] = amounts.get(number, 0) + (_count(file, number, content, last) if is_packed else 1)
            elif content:
                raw, amounts[number] = content, last - content
    if kept < end:
        rest += read(file, kept, end)
    if kept == start:
        return bytes(rest)
    place = b"%d %d %d " % (start, end, raw)
    for amount in amounts.items():
        place += b"%d:%d," % amount
    note = NOTE_KEY + header(2, len(place)) + place
    return b"".join([rest, header(EXTERNAL_DATA, len(note)), note])


def _count(file: BinaryIO, number: int, start: int, end: int) -> int:
    """The values of a packed field. Varints have to be read: each ends with a byte below 128."""
    if width := _WIDTHS.get(number):
        if (end - start) % width:
            raise Malformed
        return (end - start) // width
    if end > start and read(file, end - 1, end) >= b"\x80":
        raise Malformed
    windows = (read(file, at, min(at + 4 * _WINDOW, end)) for at in range(start, end, 4 * _WINDOW))
    return sum(int(np.count_nonzero(np.frombuffer(window, np.int8) >= 0)) for window in windows)

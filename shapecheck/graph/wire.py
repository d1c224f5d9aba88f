"""Reading the protobuf wire format just far enough to step over weights."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from onnx import TensorProto

from shapecheck.errors import LimitExceeded

LARGE = 8192  # bytes; smaller fields are handed to protobuf unopened
MAX_DEPTH = 100  # protobuf's own limit on nested messages
SKIPPED = "shapecheck.skipped"  # an external_data key that records where a tensor lies in the model file
_WINDOW = 16384
_HEADER = 20  # a tag and a length, at their longest

# The fields of onnx.proto through which a tensor can be reached.
_LEADS_TO = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_RAW_DATA = 9
_TENSOR_DATA = frozenset({4, 5, 6, 7, _RAW_DATA, 10, 11})


class Truncated(Exception):
    """A field runs past the end of what holds it."""


class Malformed(Exception):
    """The bytes are not protobuf."""


class Field(NamedTuple):
    number: int
    start: int  # of the tag
    content: int  # past the length; 0 for a field that has none
    end: int


def _varint(data: bytes, at: int) -> tuple[int, int]:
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
    return _encode(number << 3 | 2) + _encode(length)


def read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def fields(file: BinaryIO, start: int, end: int, least: int = -1) -> Iterator[Field]:
    """The fields of the message at [start, end) that are longer than `least` bytes."""
    while start < end:
        window = read(file, start, min(start + _WINDOW, end))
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
                    yield Field(tag >> 3, start + first, content and start + content, start + at)
        except IndexError:
            raise Truncated from None
        start += at
    if start > end:
        raise Truncated


def skim(file: BinaryIO, start: int, end: int, message: str = "model", depth: int = 0) -> bytes:
    """The message at [start, end), with the data of each large tensor replaced by a note of where it is."""
    if depth > MAX_DEPTH:
        raise LimitExceeded(f"the model nests messages more than {MAX_DEPTH} deep")
    if message == "tensor":
        return _skim_tensor(file, start, end)
    parts, leads_to = [], _LEADS_TO[message]
    for field in fields(file, start, end, LARGE):
        if field.content and field.number in leads_to:
            inner = skim(file, field.content, field.end, leads_to[field.number], depth + 1)
            parts += [read(file, start, field.start), header(field.number, len(inner)), inner]
            start = field.end
    return b"".join([*parts, read(file, start, end)])


def _skim_tensor(file: BinaryIO, start: int, end: int) -> bytes:
    parts, kept, raw = [], start, (0, 0)
    for field in fields(file, start, end):
        if field.number in _TENSOR_DATA:
            if field.start > kept:
                parts.append(read(file, kept, field.start))
            kept = field.end
            if field.number == _RAW_DATA and field.content:
                raw = field.content, field.end
    parts.append(read(file, kept, end))
    if kept > start:
        note = TensorProto()
        note.external_data.add(key=SKIPPED, value=f"{start} {end} {raw[0]} {raw[1]}")
        parts.append(note.SerializeToString())
    return b"".join(parts)

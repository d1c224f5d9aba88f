"""Putting the weights that were skimmed back into a serialized model."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import BinaryIO, TypeAlias

from onnx import TensorProto

from shapecheck.graph import weights, wire
from shapecheck.graph.files import ModelFile

Piece: TypeAlias = bytes | memoryview | range  # new bytes, or a stretch of the original file
_CHUNK = 2**22


def spliced(source: ModelFile, original: BinaryIO, data: bytes) -> list[Piece]:
    """A serialized model, with the note in each skimmed tensor replaced by the data that it stands for."""
    return _message(source, original, data, "model", range(len(data)))


def _message(source: ModelFile, original: BinaryIO, data: bytes, kind: str, place: range) -> list[Piece]:
    if kind == "tensor":
        return _tensor(source, original, data[place.start : place.stop])
    pieces: list[Piece] = []
    kept, view = place.start, memoryview(data)  # a slice would copy the weights that an edit has made
    for number, first, content, last in wire.fields(io.BytesIO(data), place.start, place.stop, len(wire.NOTE_KEY)):
        inner_kind = wire.LEADS_TO[kind].get(number)
        if inner_kind and content and data.find(wire.NOTE_KEY, content, last) >= 0:
            inner = _message(source, original, data, inner_kind, range(content, last))
            pieces += [view[kept:first], wire.header(number, sum(map(len, inner))), *inner]
            kept = last
    return [*pieces, view[kept : place.stop]]


def _tensor(source: ModelFile, original: BinaryIO, data: bytes) -> list[Piece]:
    tensor = TensorProto.FromString(data)
    stretches = take_note(source, original, tensor)
    data = tensor.SerializeToString()
    # In the order of their numbers, the fields are as protobuf itself would write them.
    fields: list[tuple[int, Piece]] = [(n, data[a:b]) for n, a, _, b in wire.fields(io.BytesIO(data), 0, len(data))]
    return [piece for _, piece in sorted([*fields, *stretches], key=lambda field: field[0])]


def take_note(source: ModelFile, original: BinaryIO, tensor: TensorProto) -> list[tuple[int, range]]:
    """Remove a skimmed tensor's note, and give the number and the stretch of each data field that it lacks."""
    if not (note := weights.skipped(source, tensor)):
        return []
    del tensor.external_data[max(i for i, entry in enumerate(tensor.external_data) if entry.key == wire.SKIPPED)]
    if any(field.number in wire.TENSOR_DATA for field, _ in tensor.ListFields()):  # an edit gave it other data
        return []
    stretches: list[tuple[int, range]] = []
    for number, first, _, last in wire.fields(original, note.start, note.end):
        if number in wire.TENSOR_DATA:
            if stretches and stretches[-1][0] == number and stretches[-1][1].stop == first:  # each string is a field
                first = stretches.pop()[1].start
            stretches.append((number, range(first, last)))
    return stretches


def write(pieces: Iterable[Piece], original: BinaryIO, out: BinaryIO) -> None:
    """A little at a time, so that memory does not grow with the weights."""
    for piece in pieces:
        if not isinstance(piece, range):
            out.write(piece)
            continue
        for start in piece[::_CHUNK]:
            out.write(wire.read(original, start, min(start + _CHUNK, piece.stop)))

"""Writing a model with new declared types, keeping all else."""

from __future__ import annotations

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import onnx

from shapecheck.errors import ShapecheckError
from shapecheck.graph import wire
from shapecheck.graph.files import TEXT_FORMATS, ModelFile
from shapecheck.graph.model import all_nodes
from shapecheck.graph.weights import external_path

_GRAPH = 7
_DECLARATIONS = {11: "input", 12: "output", 13: "value_info"}
_CHUNK = 2**22


def with_declarations(source: ModelFile, declarations: onnx.GraphProto) -> onnx.ModelProto:
    """A copy of the model whose inputs, outputs and value_info are those of `declarations`."""
    model = source.whole()
    for field in _DECLARATIONS.values():
        model.graph.ClearField(field)
    model.graph.MergeFrom(declarations)
    return model


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        if target.exists() and not target.is_file():
            raise ShapecheckError(f"cannot write {path}: it is not a regular file")
        try:
            with scratch.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise ShapecheckError(f"cannot write {path}: {error.strerror}") from None


def save(source: ModelFile, declarations: onnx.GraphProto, path: Path) -> None:
    """Write atomically. External data is copied beside a model in another folder, since it may not lie outside."""
    with replacing(path) as file:
        copies = _data_to_copy(source, path)
        text_format = TEXT_FORMATS.get(path.suffix.lower())
        if source.skimmed and not text_format:
            with source.open() as original:
                _splice(original, declarations.SerializeToString(), file)
        else:
            serializer = onnx.serialization.registry.get(text_format or "protobuf")
            file.write(serializer.serialize_proto(with_declarations(source, declarations)))
        for origin, destination in copies:
            destination.parent.mkdir(parents=True, exist_ok=True)
            with origin.open("rb") as data, replacing(destination) as copy:
                shutil.copyfileobj(data, copy, _CHUNK)


def _splice(original: BinaryIO, declarations: bytes, out: BinaryIO) -> None:
    """Copy the file piece by piece, so that memory does not grow with the weights."""

    def copy(start: int, end: int) -> None:
        for at in range(start, end, _CHUNK):
            out.write(wire.read(original, at, min(at + _CHUNK, end)))

    for number, first, content, last in list(wire.fields(original, 0, original.seek(0, os.SEEK_END))):
        if number != _GRAPH or not content:
            copy(first, last)
            continue
        cuts = [(start, end) for n, start, _, end in wire.fields(original, content, last) if n in _DECLARATIONS]
        kept = list(zip([content, *[end for _, end in cuts]], [*[start for start, _ in cuts], last]))
        out.write(wire.header(_GRAPH, sum(end - start for start, end in kept) + len(declarations)))
        for start, end in kept:
            copy(start, end)
        out.write(declarations)
        declarations = b""


def all_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    nodes = all_nodes([*model.graph.node, *[node for function in model.functions for node in function.node]])
    attributes = [attribute for node in nodes for attribute in node.attribute]
    graphs = [model.graph, *[a.g for a in attributes if a.type == a.GRAPH]]
    sparse = [s for graph in graphs for s in graph.sparse_initializer]
    sparse += [a.sparse_tensor for a in attributes if a.type == a.SPARSE_TENSOR]
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (tensor for s in sparse for tensor in (s.values, s.indices))
    yield from (tensor for a in attributes if a.type in (a.TENSOR, a.TENSORS) for tensor in (a.t, *a.tensors))


def _data_to_copy(source: ModelFile, path: Path) -> list[tuple[Path, Path]]:
    if source.path is None:
        return []
    external = [tensor for tensor in all_tensors(source.proto) if tensor.data_location == tensor.EXTERNAL]
    by_location = {e.value: tensor for tensor in external for e in tensor.external_data if e.key == "location"}
    copies = []
    for origin in {external_path(source, tensor) for tensor in by_location.values()}:
        destination = path.parent / origin.relative_to(source.path.parent)
        if os.path.realpath(path) in map(os.path.realpath, (origin, destination)):
            raise ShapecheckError(f"cannot write {path}: the model's weights need that name")
        if not origin.is_file():
            continue
        if not os.path.lexists(destination):
            copies.append((origin, destination))
        elif not destination.samefile(origin) and not filecmp.cmp(origin, destination, shallow=False):
            raise ShapecheckError(f"cannot write {path}: its weights would overwrite another file, {destination}")
    return copies

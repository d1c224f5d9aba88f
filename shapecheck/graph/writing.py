"""Writing an edited model, with the weights of the one that was read."""

from __future__ import annotations

import filecmp
import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

import attrs
import onnx
from google.protobuf.message import EncodeError

from shapecheck.errors import FileChanged, LimitExceeded, ShapecheckError, UnreadableModel
from shapecheck.graph import splicing, text_forms, wire
from shapecheck.graph.external import location_of
from shapecheck.graph.files import ModelFile
from shapecheck.graph.output import Output, failing_as
from shapecheck.graph.traversal import all_tensors
from shapecheck.originals import Original, version

MAX_MODEL_BYTES = 2**31 - 1  # protobuf reads no larger message
_LOCATION_KEY = onnx.StringStringEntryProto(key="location").SerializeToString()


def with_weights(source: ModelFile, proto: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of `proto`, which is `source.proto` or an edited copy of it, with every inline weight."""
    whole = onnx.ModelProto()
    whole.CopyFrom(proto)
    with _skimmed_bytes(source) as original:
        for tensor in all_tensors(whole) if source.skimmed else ():
            for _, stretch in splicing.take_note(source, original, tensor):
                tensor.MergeFromString(wire.read(original, stretch.start, stretch.stop))
    return whole


def edited(source: ModelFile, proto: onnx.ModelProto) -> ModelFile:
    """An edited copy of `source.proto` as a model of its own. Writing it spares all that the source is made of."""
    locations = _locations(source, source.proto)
    companions = [*source.companions, *map(str, _paths_of(source, locations))]
    file = attrs.evolve(source, proto=proto, companions=companions, has_no_external_data=not locations)
    object.__setattr__(file, "data_files", source.data_files)  # which remember what the files were when checked
    return file


def output_of(source: ModelFile) -> Output:
    """For whatever else is made from a model. It spares all that the job reads, and is as private as the model."""
    read = [*filter(None, [source.path]), *_weight_paths(source)]
    statuses = [source.original.latest_status()] if source.original else []
    for path in read[1:]:
        with suppress(OSError):
            statuses.append(os.stat(path))
    return Output([*read, *source.companions], statuses)


def save(source: ModelFile, proto: onnx.ModelProto, path: Path) -> None:
    """Write `proto`, which is `source.proto` or an edited copy of it, in the form that the suffix names.

    Skimmed weights are streamed from the source. External data is copied beside a model in another folder, since it
    may not lie outside. Of all that the job reads, only the model itself may be replaced.
    """
    original = source.original
    output = Output([*_weight_paths(source), *source.companions], [original.latest_status()] if original else [])
    output.require_free(path)
    in_place = _is_in_place(source, path)
    with output, failing_as(path):
        if not path.parent.is_dir():
            raise ShapecheckError(f"cannot write {path}: its folder does not exist")
        copies = _data_to_copy(source, proto, path, output)
        with _skimmed_bytes(source) as skimmed:
            pieces = _pieces(source, proto, skimmed, path)
            if form := text_forms.form_of(path):
                pieces = [_as_text(with_weights(source, proto), form, path, in_place=in_place)]
            for destination, holder in copies.items():
                with holder.open() as data, output.create(destination, copy_of=holder.latest_status()) as copy:
                    splicing.write([range(holder.status.st_size)], data, copy)
            with output.create(path) as file:
                splicing.write(pieces, skimmed, file)
        if original and in_place:
            original.keep_open()  # so that the report can still be used
    if in_place:
        source.saved_versions.add(version(os.stat(path)))


def _skimmed_bytes(source: ModelFile) -> AbstractContextManager[BinaryIO]:
    """A model that was read whole does not need its file."""
    return source.open() if source.skimmed else io.BytesIO()


def _is_in_place(source: ModelFile, path: Path) -> bool:
    """Whether `path` is the model's own file. It is not replaced if it has become another model, or by another form."""
    original = source.original
    if original is None or os.path.realpath(path) != os.path.realpath(original.path) or not path.exists():
        return False
    if version(path.stat()) not in (version(original.status), *source.saved_versions):
        raise original.changed()
    if text_forms.form_of(path) != text_forms.form_of(original.path):
        raise ShapecheckError(f"cannot write {path}: it is a link to the model, which is in another form")
    return True


def _pieces(source: ModelFile, proto: onnx.ModelProto, skimmed: BinaryIO, path: Path) -> list[splicing.Piece]:
    with suppress(EncodeError, ValueError):  # protobuf's own refusal of the size
        data = proto.SerializeToString()
        pieces = splicing.spliced(source, skimmed, data) if source.skimmed else [data]
        if sum(map(len, pieces)) <= MAX_MODEL_BYTES:
            return pieces
    raise LimitExceeded(f"cannot write {path}: a model cannot hold 2 GiB or more; export it with external data")


def _as_text(model: onnx.ModelProto, form: str, path: Path, *, in_place: bool) -> bytes:
    """Refuses a text that does not read back as the model, and one that would replace a file that says more."""
    data, lost, lost_metadata = text_forms.render(model, form)
    if lost:
        raise ShapecheckError(f"cannot write {path}: the {form} form cannot hold {lost}; write a .onnx file")
    replaced = b""
    with suppress(OSError):
        replaced = path.read_bytes()
    if form != "json" and text_forms.has_comments(replaced, form):
        raise ShapecheckError(f"cannot write {path}: its comments would be lost; choose another name")
    if lost_metadata and replaced and not in_place:  # only what that file has can be lost with it
        try:
            lost_metadata = text_forms.render(text_forms.parse(replaced, form), form)[2]
        except ShapecheckError:
            return data
    if lost_metadata and replaced:
        raise ShapecheckError(f"cannot write {path}: {lost_metadata} would be lost; choose another name")
    return data


def _locations(source: ModelFile, proto: onnx.ModelProto) -> list[str]:
    if not source.path or source.has_no_external_data:
        return []
    with suppress(EncodeError, ValueError):
        if _LOCATION_KEY not in proto.SerializeToString():  # much quicker than visiting every node
            return []
    external = (tensor for tensor in all_tensors(proto) if tensor.data_location == tensor.EXTERNAL)
    return list(dict.fromkeys(map(location_of, external)))


def _weight_paths(source: ModelFile) -> Iterator[Path]:
    return _paths_of(source, _locations(source, source.proto))


def _paths_of(source: ModelFile, locations: list[str]) -> Iterator[Path]:
    for location in locations:
        with suppress(UnreadableModel):  # it is never read
            yield source.data_files.path(location)


def _data_to_copy(source: ModelFile, proto: onnx.ModelProto, path: Path, output: Output) -> dict[Path, Original]:
    """By destination, whose folders are made."""
    copies: dict[Path, Original] = {}
    for location in _locations(source, proto):
        try:
            holder = source.data_files.look_again(location)
        except FileChanged:
            raise
        except UnreadableModel as error:
            raise UnreadableModel(f"cannot write {path}: a tensor cannot be carried along: {error}") from None
        named = path.parent / location
        destination = Path(os.path.realpath(named))
        if destination == Path(os.path.realpath(path)):
            raise ShapecheckError(f"cannot write {path}: the model's weights need that name")
        if holder is None:
            continue
        with holder.open():  # one that is not copied must be unchanged too, or old types would describe new weights
            if destination.exists():
                is_free = destination.samefile(holder.path) or filecmp.cmp(holder.path, destination, shallow=False)
            else:
                is_inside = destination.is_relative_to(os.path.realpath(path.parent))
                is_free = is_inside and copies.setdefault(destination, holder).path == holder.path
        if not is_free:
            raise ShapecheckError(f"cannot write {path}: its weights would overwrite another file, {named}")
        if destination != holder.path:
            output.make_folder(named.parent)  # with each folder that `d/../w.bin` passes through
    return copies

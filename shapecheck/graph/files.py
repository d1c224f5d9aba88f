"""A path, bytes or a ModelProto, read without its large weights."""

from __future__ import annotations

import io
import os
import stat
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, TypeAlias

import attrs
import onnx
from google.protobuf.message import DecodeError

from shapecheck.errors import LimitExceeded, UnreadableModel, UsageError
from shapecheck.graph import text_forms, wire
from shapecheck.graph.external import LFS_POINTER, DataFiles
from shapecheck.originals import Original

ModelSource: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto"

SMALL_FILE = 2**21  # protobuf parses this much faster than we could step over its weights

_OTHER_FORMATS = [
    (0, LFS_POINTER, "a Git LFS pointer, not the model: run `git lfs pull`"),
    (4, b"ORTM", "in ONNX Runtime's .ort format: check the .onnx file that it was made from"),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint: export the model to ONNX first"),
    (0, b"\x80\x02", "a pickle, such as a PyTorch checkpoint: export the model to ONNX first"),
    (8, b'{"', "a safetensors file, which holds weights but no graph: export the model to ONNX first"),
    (0, b"GGUF", "a GGUF file: export the model to ONNX first"),
]


@attrs.frozen(eq=False)
class ModelFile:
    """`proto` lacks the data of large tensors if `skimmed`; they are then in the `original`, or else in `data`.

    `companions` are the other files that the job reads, such as its configuration. Nothing is written over them.
    """

    proto: onnx.ModelProto
    original: Original | None = None
    data: bytes | None = None
    skimmed: bool = False
    companions: list[str] = attrs.field(factory=list)
    saved_versions: set[tuple[int, ...]] = attrs.field(factory=set)  # of what we wrote in the original's place
    has_no_external_data: bool = False  # if that is known: a search would copy the weights that passes have made
    data_files: DataFiles = attrs.field(init=False)

    @data_files.default
    def _beside_the_original(self) -> DataFiles:
        return DataFiles(self.original)

    @property
    def path(self) -> Path | None:
        return self.original.path if self.original else None

    @property
    def in_memory(self) -> bool:
        """Whether `proto` is the caller's own."""
        return self.original is None and self.data is None

    def open(self) -> AbstractContextManager[BinaryIO]:
        """The bytes that were skimmed. Raises FileChanged if they are no longer to be had."""
        return self.original.open() if self.original else io.BytesIO(self.data or b"")


def read_model(source: ModelSource | ModelFile) -> ModelFile:
    if isinstance(source, ModelFile):
        return source
    if isinstance(source, onnx.ModelProto):
        return ModelFile(_with_graph(source))
    if isinstance(source, (bytes, bytearray, memoryview)):
        data = bytes(source)
        return ModelFile(_read_binary(io.BytesIO(data), len(data)), None, data, len(data) > SMALL_FILE)
    if not isinstance(source, (str, os.PathLike)):
        raise UsageError(f"a model is a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    if "\0" in os.fspath(source):
        raise UnreadableModel("no such file")
    path = Path(os.path.abspath(source))
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableModel("this is a folder" if stat.S_ISDIR(status.st_mode) else "this is not a regular file")
        with open(path, "rb", buffering=1024) as file:
            original = Original(path, file)
            size, form = original.status.st_size, text_forms.form_of(path)
            file.seek(0)
            try:
                proto = _read_text(file.read(), form) if form else _read_binary(file, size)
            finally:
                original.require_same(file)
            return ModelFile(proto, original, None, not form and size > SMALL_FILE)
    except FileNotFoundError:
        raise UnreadableModel("no such file") from None
    except OSError as error:
        raise UnreadableModel(f"cannot read the file: {error.strerror}") from None


def _with_graph(proto: onnx.ModelProto) -> onnx.ModelProto:
    if not proto.HasField("graph"):
        raise UnreadableModel("the model has no graph: it is truncated, or not an ONNX model")
    if proto.ir_version >= 3 and not proto.opset_import:
        raise UnreadableModel("the model imports no opset: it is truncated, or was written without one")
    return proto


def _reject_other_formats(head: bytes) -> None:
    if not head:
        raise UnreadableModel("the file is empty")
    for offset, magic, what in _OTHER_FORMATS:
        if head.startswith(magic, offset):
            raise UnreadableModel(f"the file is {what}")


def _read_binary(file: BinaryIO, size: int) -> onnx.ModelProto:
    try:
        return _with_graph(onnx.ModelProto.FromString(wire.skim(file, 0, size) if size > SMALL_FILE else file.read()))
    except (DecodeError, wire.Truncated, wire.Malformed, UnreadableModel) as error:
        head = wire.read(file, 0, 64)
        _reject_other_formats(head)
        if isinstance(error, UnreadableModel):
            raise
        cause = "the file is not an ONNX model, or is damaged"
        if "depth" in str(error).lower():
            raise LimitExceeded(f"the model nests messages more than {wire.MAX_DEPTH} deep") from None
    try:
        list(wire.fields(file, 0, size, size))
    except wire.Truncated:
        if head.startswith(b"\x08"):  # ir_version, which every writer puts first
            cause = f"the file is truncated: it ends after {size:,} bytes, in the middle of the model"
    except wire.Malformed:
        pass
    raise UnreadableModel(cause)


def _read_text(data: bytes, form: str) -> onnx.ModelProto:
    _reject_other_formats(data[:64])
    return _with_graph(text_forms.parse(data, form))

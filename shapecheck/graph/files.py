"""A path, bytes or a ModelProto, read without its large weights."""

from __future__ import annotations

import io
import os
import re
import stat
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from weakref import WeakValueDictionary

import attrs
import onnx
from google.protobuf.message import DecodeError

from shapecheck.errors import LimitExceeded, UnreadableModel, UsageError
from shapecheck.graph import wire

ModelSource: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | onnx.ModelProto"

TEXT_FORMATS = {
    **dict.fromkeys([".onnxtxt", ".onnxtext"], "onnxtxt"),
    **dict.fromkeys([".textproto", ".txtpb", ".prototxt", ".pbtxt"], "textproto"),
    **dict.fromkeys([".json", ".onnxjson"], "json"),
}
SMALL_FILE = 2**21  # protobuf parses this much faster than we could step over its weights
MAX_TEXT_NESTING = 200  # onnx's text parser recurses on the C stack

_OTHER_FORMATS = [
    (0, b"version https://git-lfs", "a Git LFS pointer, not the model: run `git lfs pull`"),
    (4, b"ORTM", "in ONNX Runtime's .ort format: check the .onnx file that it was made from"),
    (0, b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint: export the model to ONNX first"),
    (0, b"\x80\x02", "a pickle, such as a PyTorch checkpoint: export the model to ONNX first"),
    (8, b'{"', "a safetensors file, which holds weights but no graph: export the model to ONNX first"),
    (0, b"GGUF", "a GGUF file: export the model to ONNX first"),
]


@attrs.frozen
class ModelFile:
    """`proto` lacks the data of large tensors if `skimmed`; they are then at `path`, or else in `data`."""

    proto: onnx.ModelProto
    path: Path | None = None
    data: bytes | None = None
    skimmed: bool = False
    mappings: WeakValueDictionary[tuple[Path, int], Any] = attrs.field(
        factory=WeakValueDictionary, eq=False, repr=False
    )

    @property
    def in_memory(self) -> bool:
        """Whether `proto` is the caller's own."""
        return self.path is None and self.data is None

    def open(self) -> BinaryIO:
        if self.path is None:
            return io.BytesIO(self.data or b"")
        try:
            return self.path.open("rb")
        except OSError as error:
            raise UnreadableModel(f"cannot read {self.path} again: {error.strerror}") from None

    def whole(self) -> onnx.ModelProto:
        """A copy with every inline weight."""
        copy = onnx.ModelProto()
        if self.skimmed:
            with self.open() as file:
                copy.ParseFromString(file.read())
        else:
            copy.CopyFrom(self.proto)
        return copy


def read_model(source: ModelSource) -> ModelFile:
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
            if text_format := TEXT_FORMATS.get(path.suffix.lower()):
                return ModelFile(_read_text(file.read(), text_format), path)
            return ModelFile(_read_binary(file, status.st_size), path, None, status.st_size > SMALL_FILE)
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


def _read_text(data: bytes, text_format: str) -> onnx.ModelProto:
    _reject_other_formats(data[:64])
    brackets = re.findall(rb"[(){}]", re.sub(rb'"(?:[^"\\]|\\.)*+"|#.*', b"", data))
    if max(accumulate(1 if bracket in b"({" else -1 for bracket in brackets), default=0) > MAX_TEXT_NESTING:
        raise LimitExceeded(f"the text nests brackets more than {MAX_TEXT_NESTING} deep")
    try:
        text = data.decode("utf-8-sig")
        if text_format == "onnxtxt":  # the registry's reader warns on every call
            proto = onnx.parser.parse_model(text)
        else:
            proto = onnx.serialization.registry.get(text_format).deserialize_proto(text, onnx.ModelProto())
    except UnicodeDecodeError:
        raise UnreadableModel(f"the file is not UTF-8 text, as a {text_format} model must be") from None
    except Exception as error:  # the three parsers share no error class
        reason = error.args[0] if error.args else ""
        reason = " ".join((reason.decode(errors="replace") if isinstance(reason, bytes) else str(error)).split())
        raise UnreadableModel(f"the file is not a model in {text_format} form: {reason[:300]}") from None
    return _with_graph(proto)

"""Models as text: reading them, and finding out what a form would lose."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet
from onnx import TensorProto

from shapecheck.errors import LimitExceeded, UnreadableModel
from shapecheck.graph import elements

TEXT_FORMATS = {
    **dict.fromkeys([".onnxtxt", ".onnxtext"], "onnxtxt"),
    **dict.fromkeys([".textproto", ".txtpb", ".prototxt", ".pbtxt"], "textproto"),
    **dict.fromkeys([".json", ".onnxjson"], "json"),
}
MAX_TEXT_NESTING = 200  # onnx's text parser recurses on the C stack

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_QUOTED = {"onnxtxt": _STRING, "json": _STRING, "textproto": _STRING + rb"|'(?:[^'\\]|\\.)*+'"}
_METADATA = frozenset({"doc_string", "metadata_props", "denotation"})  # nothing that a model computes depends on them
_ELEMENTS = frozenset(f"{kind}_data" for kind in ("raw", "float", "double", "int32", "int64", "uint64"))


def form_of(path: Path) -> str | None:
    """None is binary."""
    return TEXT_FORMATS.get(path.suffix.lower())


def parse(data: bytes, form: str) -> onnx.ModelProto:
    brackets = re.findall(rb"[(){}]", re.sub(_QUOTED[form] + rb"|#.*", b"", data))
    if max(accumulate(1 if bracket in b"({" else -1 for bracket in brackets), default=0) > MAX_TEXT_NESTING:
        raise LimitExceeded(f"the text nests brackets more than {MAX_TEXT_NESTING} deep")
    try:
        text = data.decode("utf-8-sig")
        if form == "onnxtxt":  # the registry's reader warns on every call
            return onnx.parser.parse_model(text)
        return onnx.serialization.registry.get(form).deserialize_proto(text, onnx.ModelProto())
    except UnicodeDecodeError:
        raise UnreadableModel(f"the file is not UTF-8 text, as a {form} model must be") from None
    except Exception as error:  # the three parsers share no error class
        reason = error.args[0] if error.args else ""
        reason = " ".join((reason.decode(errors="replace") if isinstance(reason, bytes) else str(error)).split())
        raise UnreadableModel(f"the file is not a model in {form} form: {reason[:300]}") from None


def has_comments(data: bytes, form: str) -> bool:
    return b"#" in re.sub(_QUOTED[form], b"", data, flags=re.DOTALL)


def render(model: onnx.ModelProto, form: str) -> tuple[bytes, str | None, str | None]:
    """The text; then a part of the graph or weights, and a piece of metadata, that reading it does not give back."""
    try:
        data = onnx.serialization.registry.get(form).serialize_proto(model)
        again = parse(data, form)
    except MemoryError:
        raise
    except Exception:  # nor do the printers
        return b"", "all of it", None
    metadata = None
    for place, is_metadata in _differences(model, again, "model") if again != model else ():
        if not is_metadata:
            return data, place, metadata
        metadata = metadata or place
    return data, None, metadata


def _differences(ours: Message, theirs: Message, place: str) -> Iterator[tuple[str, bool]]:
    """Where two messages differ in meaning, and whether only in metadata."""
    if len(UnknownFieldSet(ours)):
        yield f"the fields of {place} that this version of ONNX does not know", True
    is_tensor = isinstance(ours, onnx.TensorProto)
    if is_tensor and _elements(ours) != _elements(theirs):
        yield f"the elements of {place}", False
    for field in dict.fromkeys(field for message in (ours, theirs) for field, _ in message.ListFields()):
        if is_tensor and field.name in _ELEMENTS:
            continue
        inner = f"{place}.{field.name}"
        a, b = _values(ours, field), _values(theirs, field)
        if not field.message_type or field.name in _METADATA or len(a) != len(b):
            if a != b:
                yield inner, field.name in _METADATA
            continue
        for index, (mine, other) in enumerate(zip(a, b)):
            if mine != other:
                label = f"[{getattr(mine, 'name', '') or index!r}]" if hasattr(getattr(ours, field.name), "add") else ""
                yield from _differences(mine, other, inner + label)


def _values(message: Message, field: FieldDescriptor) -> list[Any]:
    """A field as a list. A scalar that is left out has its default, except where it is one of several choices."""
    value = getattr(message, field.name)
    if hasattr(value, "extend"):
        values = list(value)
    elif field.message_type or field.containing_oneof:
        values = [value] * message.HasField(field.name)
    else:
        values = [value]
    return [struct.pack("f", number) for number in values] if field.type == field.TYPE_FLOAT else values


def _elements(tensor: TensorProto) -> object:
    """The same whichever field holds them."""
    if tensor.data_location != tensor.EXTERNAL and tensor.data_type != tensor.STRING:
        try:
            return elements.from_proto(tensor).tobytes()
        except (ValueError, TypeError, KeyError):
            pass
    return [getattr(tensor, name)[:] for name in sorted(_ELEMENTS)]

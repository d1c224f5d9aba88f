"""Which files in a folder are models."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

_FOREIGN_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__"})
_SAMPLE = 8192
# A text model names its IR version, and its graph or opsets, near its start or its end.
_MODEL_KEYS = rb"""\b(ir_version|irVersion)"?\s*:""", rb"""\b(graph|opset_import|opsetImport)"?\s*:?\s*[{\[<]"""


def files_under(folder: str) -> Iterator[str]:
    """In a stable order, without hidden folders and installed packages. An unreadable folder stands for itself."""
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append):
        if "pyvenv.cfg" in files and parent != folder:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _FOREIGN_FOLDERS)
        yield from (os.path.join(parent, name) for name in sorted(files) if not name.startswith("."))
    yield from (os.path.join(error.filename, "") for error in unreadable)


def is_model(path: str) -> bool:
    """By its suffix if that says ONNX. Other files use .json and .textproto too, so those are looked into."""
    from shapecheck.graph.text_forms import TEXT_FORMATS

    suffix = os.path.splitext(path)[1].lower()
    if suffix not in TEXT_FORMATS:
        return suffix == ".onnx"
    if suffix.startswith(".onnx"):
        return True
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            sample = file.read(_SAMPLE)
            file.seek(max(file.tell(), os.path.getsize(path) - _SAMPLE))
            sample += file.read()
    except OSError:
        return True  # so that it is reported, not passed over
    return all(re.search(key, sample) for key in _MODEL_KEYS)


def models_under(folder: str) -> list[str]:
    files = (os.path.normpath(path) for path in files_under(folder) if path.endswith(os.sep) or is_model(path))
    return sorted(files, key=lambda path: path.split(os.sep))

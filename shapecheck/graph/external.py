"""The files beside a model that hold its external data."""

from __future__ import annotations

import os
import stat
from pathlib import Path

import attrs
from onnx import TensorProto

from shapecheck.errors import UnreadableModel
from shapecheck.graph.operations import text
from shapecheck.originals import Original

LFS_POINTER = b"version https://git-lfs"
_LONGEST_POINTER = 1024  # bytes, by Git LFS's specification
_MAX_OFFSET = 2**63 - 1


def entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: text(entry.value) for entry in tensor.external_data}


def location_of(tensor: TensorProto) -> str:
    return entries(tensor).get("location", "")


def byte_count(given: dict[str, str], key: str) -> int:
    """An entry's offset or length; 0 if it has none."""
    digits = given.get(key, "0")
    if digits.isascii() and digits.isdecimal() and len(digits) < 40 and (count := int(digits)) <= _MAX_OFFSET:
        return count
    raise UnreadableModel(f"the {key} of its external data, {digits[:40]!r}, is not a number of bytes")


@attrs.define
class DataFiles:
    """Each file is looked up once, and is from then on held to what it was."""

    model: Original | None
    _paths: dict[str, Path] = attrs.field(factory=dict, init=False)
    _seen: dict[str, Original | None] = attrs.field(factory=dict, init=False)

    def path(self, location: str) -> Path:
        """Past any links. The file may not exist; it is never outside the model's folder."""
        if location not in self._paths:
            self._paths[location] = self._resolved(location)
        return self._paths[location]

    def find(self, location: str) -> Original | None:
        """None if it is absent, which does not stop a check."""
        if location not in self._seen:
            path = self.path(location)
            self._seen[location] = _first_seen(path, location) if self.model else None
            if self.model and self._seen[location]:
                try:
                    with self.model.open():  # or the file may belong to a later export
                        pass
                except UnreadableModel:
                    del self._seen[location]
                    raise
        return self._seen[location]

    def look_again(self, location: str) -> Original | None:
        """As `find`, for a job that needs the data. A file that was absent may have been fetched since."""
        if self._seen.get(location) is None:
            self._seen.pop(location, None)
            if self.model and os.path.exists(path := self.path(location)) and not os.access(path, os.R_OK):
                raise UnreadableModel(f"there is no permission to read its external data {location!r}")
        return self.find(location)

    def require_unchanged(self) -> None:
        for original in filter(None, list(self._seen.values())):
            with original.open():
                pass

    def _resolved(self, location: str) -> Path:
        if not location or "\0" in location:
            raise UnreadableModel("its external data has no valid location")
        plain = Path(os.path.normpath(location))
        if plain.anchor or ".." in plain.parts:
            raise UnreadableModel(f"its external data {location!r} is outside the model's folder")
        if self.model is None:
            return plain
        path = Path(os.path.realpath(self.model.path.parent / location))
        # A model that is itself a link, as in the Hugging Face cache, may keep its data beside its target.
        if not path.is_relative_to(os.path.realpath(self.model.path.parent)) and not path.is_relative_to(
            os.path.dirname(os.path.realpath(self.model.path))
        ):
            raise UnreadableModel(f"its external data {location!r} links outside the model's folder")
        return path


def _first_seen(path: Path, location: str) -> Original | None:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableModel(f"its external data {location!r} is not a regular file")
        with open(path, "rb", buffering=0) as file:
            is_pointer = status.st_size < _LONGEST_POINTER and file.read(len(LFS_POINTER)) == LFS_POINTER
            return None if is_pointer else Original(path, file)
    except OSError:
        return None

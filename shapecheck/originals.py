"""Files that are read again later, and must then be what they were."""

from __future__ import annotations

import os
import threading
import time
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from shapecheck.errors import FileChanged, UnreadableModel

ALIGNMENT = 64  # bytes: a cache line, and the widest vector
_COARSEST_CLOCK = 2.0  # seconds, on FAT
_SAMPLES, _SAMPLE = 16, 256  # how many, and their bytes


def version(status: os.stat_result) -> tuple[int, ...]:
    """Differs between two files, and between two contents of one file if the clock has ticked between them."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _access(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_uid, status.st_gid, status.st_nlink


class Original:
    """A file as it was when first seen. It is opened for each use, so that many of them cost no descriptors."""

    def __init__(self, path: Path, file: BinaryIO, advice: str = "check the model again") -> None:
        self.path, self.status, self._advice = path, os.fstat(file.fileno()), advice
        # A write in the same tick as the last one would leave the times as they are.
        is_fresh = time.time() - self.status.st_ctime < _COARSEST_CLOCK
        self._sample = self._sampled(file) if is_fresh else None
        self._kept: BinaryIO | None = None
        self._lock = threading.RLock()  # users of a kept file share its position

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Raises FileChanged if the file differs before it is read, or after."""
        with self._lock:
            file = self._kept or self._reopened()
            try:
                self.require_same(file)
                try:
                    yield file
                finally:  # a change is also the true cause of whatever went wrong with the reading
                    self.require_same(file)
            finally:
                if file is not self._kept:
                    file.close()

    def latest_status(self) -> os.stat_result:
        """With the mode that the file has now, if it is still there."""
        with suppress(OSError):
            if os.path.samestat(now := os.stat(self.path), self.status):
                return now
        return self.status

    def keep_open(self) -> None:
        """Stay readable when another file takes the name. Windows would not let one take it."""
        with self._lock:
            if self._kept is None and os.name == "posix":
                with self.open():
                    self._kept = self._reopened()
                weakref.finalize(self, self._kept.close)

    def require_same(self, file: BinaryIO) -> None:
        now = os.fstat(file.fileno())
        # Only the change time shows a rewrite that put the modification time back. Much else moves it too.
        is_explained = self._kept is not None or _access(now) != _access(self.status)
        if version(now) != version(self.status) or not (is_explained or now.st_ctime_ns == self.status.st_ctime_ns):
            raise self.changed()
        if self._sample is not None and self._sampled(file) != self._sample:
            raise self.changed()

    def changed(self, how: str = "has changed") -> FileChanged:
        return FileChanged(f"{self.path} {how} since it was read: {self._advice}")

    def read(self, start: int, length: int) -> np.ndarray:
        """Bytes in aligned memory of their own. A mapping would show later writes, and crash on a truncation."""
        if start + length > self.status.st_size:
            raise UnreadableModel(f"{self.path} is too short")
        room = np.empty(length + ALIGNMENT, np.uint8)
        data = room[-room.ctypes.data % ALIGNMENT :][:length]
        with self.open() as file:
            file.seek(start)
            rest = data.data
            while rest.nbytes:
                if not (count := file.readinto(rest)):  # type: ignore[attr-defined]
                    raise self.changed()
                rest = rest[count:]
        return data

    def _reopened(self) -> BinaryIO:
        try:
            if version(os.stat(self.path)) != version(self.status):  # opening a pipe in its place would block
                raise self.changed()
            return open(self.path, "rb", buffering=0)
        except (FileNotFoundError, NotADirectoryError):
            raise self.changed("has been removed") from None
        except OSError as error:
            raise UnreadableModel(f"cannot read {self.path}: {error.strerror}") from None

    def _sampled(self, file: BinaryIO) -> int:
        size, checksum = self.status.st_size, 0
        for start in [*range(0, size, max(size // _SAMPLES, _SAMPLE)), max(size - _SAMPLE, 0)]:
            file.seek(start)
            checksum = zlib.crc32(file.read(_SAMPLE), checksum)
        return checksum

"""Writing files: all of them or none, and never over what the job reads."""

from __future__ import annotations

import os
import signal
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import BinaryIO

import attrs

from shapecheck.errors import ShapecheckError, UsageError
from shapecheck.graph import permissions

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_DESCRIPTORS = "/proc/self/fd"
_MAX_NAMELESS = 32  # each holds a descriptor until the end, and a model may have a file for every weight


class _Ended(BaseException):
    """Unwinds the writing before a signal ends the process."""


@attrs.define
class _Draft:
    """`file` has no name where the system allows, so that not even SIGKILL leaves it behind; else it is `hidden`."""

    target: Path
    hidden: Path
    file: BinaryIO | None = None
    displaced: Path | None = None  # where the file that it replaces waits until all are in place
    is_placed: bool = False


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{os.urandom(6).hex()}.partial")


def _identities(path: str | Path) -> set[str | tuple[int, int]]:
    """A name that is not taken yet counts too: a model's absent weights still need it."""
    found: set[str | tuple[int, int]] = {os.path.realpath(path)}
    with suppress(OSError):
        status = os.stat(path)
        found.add((status.st_dev, status.st_ino))
    return found


class Output:
    """The files of one result. In a `with` block, they all take their places at its end, or none does.

    `read` are the files that the job reads. A new file is readable by nobody who cannot read each of `private_as`.
    """

    def __init__(self, read: Iterable[str | Path], private_as: Sequence[os.stat_result] = ()) -> None:
        self._read = {identity for path in read for identity in _identities(path)}
        self._private_as = private_as
        self._drafts: list[_Draft] = []
        self._folders: list[Path] = []
        self._handlers: dict[int, Callable[[int, FrameType | None], object] | int | None] = {}
        self._signal: int | None = None
        self._may_unwind = False  # otherwise a signal waits for the end

    def require_free(self, path: Path) -> None:
        """Raise unless `path` may be written. Creating a file checks this too; a long job asks first."""
        if "\0" in str(path):
            raise UsageError(f"cannot write {str(path)!r}: it is not a file name")
        if _identities(path) & self._read:
            raise UsageError(f"cannot write {path}: that would overwrite a file which this job reads")
        if os.path.exists(path) and not os.path.isfile(path):
            raise ShapecheckError(f"cannot write {path}: it is not a regular file")

    def make_folder(self, folder: Path) -> None:
        """With its parents. They are removed again if the result is not completed."""
        with failing_as(folder):
            for missing in reversed([folder, *folder.parents]):
                if not missing.is_dir():
                    self._folders.append(missing)
                    missing.mkdir()

    @contextmanager
    def create(self, path: Path, *, copy_of: os.stat_result | None = None) -> Iterator[BinaryIO]:
        """An empty file that will become `path`, or what `path` links to. A copy gets its original's mode."""
        self.require_free(path)
        target = Path(os.path.realpath(path))
        self._drafts.append(draft := _Draft(target, _hidden_beside(target)))
        with failing_as(path):
            nameless = _nameless(target.parent) if len(self._drafts) <= _MAX_NAMELESS else None
            draft.file = file = nameless or open(draft.hidden, "xb", opener=_privately)  # noqa: SIM115
            if copy_of:
                permissions.copy(file.fileno(), copy_of)
            elif target.exists():
                permissions.take_over(file.fileno(), target, self._private_as)
            else:
                permissions.derive(file.fileno(), self._usual_mode(target), self._private_as)
            yield file
            file.flush()
            if target.exists():  # or a power cut could lose both the old content and the new
                os.fsync(file.fileno())
            if not nameless:
                file.close()

    def _usual_mode(self, target: Path) -> int:
        """Found by trying: the umask cannot be read without changing it, and a folder's ACL overrides it."""
        probe = _hidden_beside(target)
        try:
            with _nameless(target.parent, 0o666) or open(probe, "xb") as file:
                return stat.S_IMODE(os.fstat(file.fileno()).st_mode)
        finally:
            probe.unlink(missing_ok=True)

    def __enter__(self) -> Output:
        if threading.current_thread() is threading.main_thread():
            for number in _ENDING_SIGNALS:  # a program's own handlers stay in charge
                if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                    self._handlers[number] = signal.signal(number, self._interrupt)
        self._may_unwind = True
        return self

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self._signal = number
        # A handler can also run as `__exit__` is entered, before its first line.
        if self._may_unwind and not (frame and frame.f_code is Output.__exit__.__code__):
            self._may_unwind = False
            raise _Ended if self._handlers[number] == signal.SIG_DFL else KeyboardInterrupt

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._may_unwind = False
        is_whole = False
        try:
            if kind is None:
                for draft in self._drafts:
                    _place(draft, is_last=draft is self._drafts[-1])
                is_whole = True
        finally:
            for draft in reversed(self._drafts):
                _clear_up(draft, undo=not is_whole)
            for folder in [] if is_whole else reversed(self._folders):
                with suppress(OSError):
                    folder.rmdir()
            for number, handler in self._handlers.items():
                signal.signal(number, handler)
            if self._signal is not None and kind is not KeyboardInterrupt:
                signal.raise_signal(self._signal)


@contextmanager
def failing_as(path: Path) -> Iterator[None]:
    """Turns an OSError into an error that names the file being written."""
    try:
        yield
    except OSError as error:
        raise ShapecheckError(f"cannot write {path}: {error.strerror}") from None


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _nameless(folder: Path, mode: int = 0o600) -> BinaryIO | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):  # not every file system has them
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode), "wb")
    return None


def _place(draft: _Draft, *, is_last: bool) -> None:
    """Nothing can fail after the last, so it replaces its target in one step."""
    with failing_as(draft.target):
        if draft.file and not draft.file.closed:
            descriptor = draft.file.fileno()
            # Only with a dir_fd does Python call linkat, which can follow the link in /proc.
            os.link(f"{_DESCRIPTORS}/{descriptor}", draft.hidden, src_dir_fd=descriptor)
        if not is_last and draft.target.exists():
            draft.displaced = _hidden_beside(draft.target)
            os.replace(draft.target, draft.displaced)
        os.replace(draft.hidden, draft.target)
        draft.is_placed = not is_last


def _clear_up(draft: _Draft, *, undo: bool) -> None:
    with suppress(OSError):
        if draft.file:
            draft.file.close()
    with suppress(OSError):
        draft.hidden.unlink()
    with suppress(OSError):
        if draft.displaced and undo:
            os.replace(draft.displaced, draft.target)
        elif draft.displaced:
            draft.displaced.unlink()
        elif draft.is_placed and undo:
            draft.target.unlink()

"""Who may read a file that we write. Each function takes the descriptor of a new file that only its owner can open."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_HAS_OWNERS = hasattr(os, "fchown")
_ACL = "system.posix_acl_access"


def copy(descriptor: int, original: os.stat_result) -> None:
    """The original's mode."""
    derive(descriptor, original.st_mode & 0o777, [original])


def derive(descriptor: int, mode: int, sources: Sequence[os.stat_result]) -> None:
    """`mode`, less what would show the sources to somebody who cannot read them."""
    if _HAS_OWNERS:
        for source in sources:
            if source.st_mode & (stat.S_IRGRP | stat.S_IROTH) == stat.S_IRGRP:
                with suppress(OSError):  # then the group that it has gets no access
                    os.fchown(descriptor, -1, source.st_gid)
        _set_mode(descriptor, _narrowed(mode, os.fstat(descriptor).st_gid, sources))


def take_over(descriptor: int, replaced: Path, sources: Sequence[os.stat_result]) -> None:
    """The owner, group, mode and extended attributes of the file whose place it takes."""
    if not _HAS_OWNERS:
        return
    old, new = os.stat(replaced), os.fstat(descriptor)
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.fchown(descriptor, old.st_uid, old.st_gid)
        except OSError:
            raise OSError(errno.EPERM, "its owner and group could not be kept; choose another name") from None
    others = [source for source in sources if not os.path.samestat(source, old)]
    mode = _narrowed(stat.S_IMODE(old.st_mode), old.st_gid, others)
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            os.removexattr(descriptor, _ACL)  # inherited from the folder
        with suppress(OSError):
            for name in os.listxattr(replaced):
                with suppress(OSError):  # some take privileges
                    os.setxattr(descriptor, name, os.getxattr(replaced, name))
    _set_mode(descriptor, mode)


def _narrowed(mode: int, group: int, sources: Sequence[os.stat_result]) -> int:
    for source in sources:
        if not source.st_mode & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
        if not source.st_mode & (stat.S_IRGRP if source.st_gid == group else stat.S_IROTH):
            mode &= ~stat.S_IRWXG
    return mode


def _set_mode(descriptor: int, mode: int) -> None:
    with suppress(OSError):  # FAT and some network file systems have no modes
        os.fchmod(descriptor, mode)

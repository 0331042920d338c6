"""Word from Linux of which files may have changed, so that the others need not be looked at.

A watch is on an inode, so it reports a change made through any link. Whatever cannot be watched, for
any reason, is said not to be, and its caller goes on looking at it.
"""

import contextlib
import ctypes
import functools
import os
import select
import stat
import struct
import weakref
from pathlib import Path

from lockgate.sandbox.linux import libc

SHARE_OF_WATCHES = 6
"""One in this many of the user's inotify watches may be taken by one keeper, since their editor needs them too."""

_MODIFY, _ATTRIB, _CLOSE_WRITE, _NAMES, _GONE = 0x2, 0x4, 0x8, 0x3C0, 0xC00
_OVERFLOW, _IGNORED, _DONT_FOLLOW, _MASK_ADD = 0x4000, 0x8000, 0x2000000, 0x20000000
FOLDER = _ATTRIB | _NAMES | _GONE
FILE = _MODIFY | _ATTRIB | _CLOSE_WRITE | _GONE

_EVENT = struct.Struct("iIII")  # watch, mask, cookie, length of the name
# ext2 to ext4, XFS, Btrfs, F2FS, tmpfs and overlayfs. Elsewhere a change may go unreported, or leave a folder's times.
_LOCAL = (0xEF53, 0x58465342, 0x9123683E, 0xF2F52010, 0x01021994, 0x794C7630)
_IN_USE: dict[int, dict[int, tuple[str, ...]]] = {}
"""The watches of each inotify descriptor that is open."""


class Mounts:
    """Says whether anything has been mounted or unmounted since it was made, or last asked."""

    def __init__(self) -> None:
        self._seen = _mount_table().changes()

    def have_changed(self) -> bool:
        seen, self._seen = self._seen, _mount_table().changes()
        return seen != self._seen


class _MountTable:
    def __init__(self) -> None:
        self._poll, self._changes = select.poll(), 0
        self._poll.register(os.open("/proc/self/mountinfo", os.O_RDONLY), select.POLLPRI)

    def changes(self) -> int:
        self._changes += bool(self._poll.poll(0))
        return self._changes


_mount_table = functools.cache(_MountTable)


def open_ahead() -> None:
    """Before the process is confined, after which it cannot open /proc."""
    _mount_table()
    _share()


class Inotify:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._mounts = Mounts()
        self._types: dict[int, int] = {}
        self._paths: dict[int, tuple[str, ...]] = {}
        self._descriptor: int | None = None

    def watch(self, path: str, events: int) -> bool:
        """It covers what happens from now on, on a local file system. So the caller looks at the path afterwards."""
        if self._descriptor is None:
            self._open()
        if sum(map(len, _IN_USE.copy().values())) >= _share():
            return False
        number = libc().inotify_add_watch(self._descriptor, os.fsencode(path), events | _DONT_FOLLOW | _MASK_ADD)
        if number < 0:
            return False
        if path not in (known := self._paths.get(number, ())):
            self._paths[number] = (*known, path)
        return True

    def is_local(self, path: str, status: os.stat_result) -> bool:
        if status.st_dev not in self._types:
            found = (ctypes.c_ulong * 32)()
            libc().statfs(os.fsencode(os.path.dirname(path) if stat.S_ISLNK(status.st_mode) else path), found)
            self._types[status.st_dev] = found[0]
        return self._types[status.st_dev] in _LOCAL

    def taken(self) -> set[str] | None:
        """The paths reported since the last time. None if any could have changed, and then none is watched."""
        paths: set[str] = set()
        lost = self._mounts.have_changed()
        with contextlib.suppress(BlockingIOError):
            while self._paths and not lost:
                assert self._descriptor is not None
                lost = not self._read(os.read(self._descriptor, 16 * 1024), paths)
        if lost:
            self._forget()
        return None if lost else paths

    def _read(self, events: bytes, paths: set[str]) -> bool:
        at = 0
        while at < len(events):
            number, mask, _, length = _EVENT.unpack_from(events, at)
            at += _EVENT.size + length
            if mask & _OVERFLOW:
                return False
            watched = self._paths.pop(number, ()) if mask & _IGNORED else self._paths.get(number, ())
            paths.update(watched)
            if name := os.fsdecode(events[at - length : at].rstrip(b"\0")):
                paths.update(os.path.join(folder, name) for folder in watched)
        return True

    def _open(self) -> None:
        self._descriptor = descriptor = libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if descriptor >= 0:
            _IN_USE[descriptor] = self._paths
            self._close = weakref.finalize(self, _close, descriptor)

    def _forget(self) -> None:
        if self._descriptor is not None and self._descriptor >= 0:
            self._close()
        self._descriptor, self._paths, self._types = None, {}, {}


def _close(descriptor: int) -> None:
    del _IN_USE[descriptor]
    os.close(descriptor)


@functools.cache
def _share() -> int:
    try:
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // SHARE_OF_WATCHES
    except OSError:
        return 0

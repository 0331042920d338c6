"""The files from which something was worked out, so that it is used again only while none of them has changed."""

import os
import stat
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from lockgate.workers.keeper.inotify import FILE, FOLDER, Inotify

_COARSE = 5  # CLOCK_REALTIME_COARSE, from which files get their times
_SECOND, _LONGEST_TICK = 10**9, 20 * 10**6

Made = TypeVar("Made")


def outwait(status: os.stat_result) -> None:
    """A second change in one tick of the clock leaves a file's times as they are. So its tick is let pass first."""
    rounded = _SECOND if status.st_ctime_ns % _SECOND == 0 else 1
    while 0 < status.st_ctime_ns + rounded - time.clock_gettime_ns(_COARSE) <= rounded + _LONGEST_TICK:
        time.sleep(0.0005)


class FileStamps:
    def __init__(self) -> None:
        self._stamps: dict[str, object] = {}
        self._places: dict[str, object] = {}

    def note(self, path: str) -> None:
        """Before it is read. It need not exist, and if it is a link, what it leads to counts too. It may block."""
        if path not in self._stamps:
            found = _statuses(path)
            self._stamps[path] = _stamp(found)
            for status in found:
                outwait(status)

    def note_place(self, path: str) -> None:
        """Only which file or folder is there counts, and not what it holds."""
        self._places.setdefault(path, _place(path))

    def holds(self) -> bool:
        same = all(_stamp(_statuses(path)) == stamp for path, stamp in self._stamps.items())
        return same and all(_place(path) == place for path, place in self._places.items())


class WatchedStamps(FileStamps):
    """For many files in few folders. What lies in a folder that has been noted is watched, and not looked at again."""

    def __init__(self) -> None:
        super().__init__()
        self._inotify, self._covered, self._spoilt = Inotify(), set[str](), False

    def note(self, path: str) -> None:
        if not self._has(path) and not self._cover(path):
            super().note(path)

    def holds(self) -> bool:
        self._spoilt = self._spoilt or self._inotify.taken() != set()
        return not self._spoilt and super().holds()

    def _has(self, path: str) -> bool:
        return path in self._covered or path in self._stamps

    def _cover(self, path: str) -> bool:
        """Its folder shows whether it has come, gone or been replaced, and a link cannot change in any other way."""
        folder = os.path.dirname(path)
        around = _statuses(folder) if self._has(folder) else ()
        if not around or not self._inotify.is_local(f"{folder}/.", around[-1]):
            return False
        found = _statuses(path)
        if found and stat.S_ISLNK(found[0].st_mode):
            try:
                target = os.readlink(path)
            except OSError:
                return False
            if len(found) < 2:  # it leads nowhere, perhaps by more links than Linux follows
                return False
            self.note(os.path.join(folder, target))
        elif found:
            events = FOLDER if stat.S_ISDIR(found[0].st_mode) else FILE
            if not self._inotify.is_local(path, found[0]) or not self._inotify.watch(path, events):
                return False
        self._covered.add(path)
        return True


class Known(Generic[Made]):
    """A result that is worked out again only when its stamps no longer hold."""

    def __init__(self, work: Callable[[], tuple[FileStamps, Made]]) -> None:
        self._work = work
        self._last: tuple[FileStamps, Made] | None = None

    def get(self) -> Made:
        if self._last is None or not self._last[0].holds():
            self._last = self._work()
        return self._last[1]


def _statuses(path: str) -> tuple[os.stat_result, ...]:
    found: tuple[os.stat_result, ...] = ()
    try:
        found = (os.lstat(path),)
        return (*found, os.stat(path)) if stat.S_ISLNK(found[0].st_mode) else found
    except (OSError, ValueError):
        return found


def _stamp(found: tuple[os.stat_result, ...]) -> object:
    return [(one.st_dev, one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in found]


def _place(path: str) -> object:
    return [(one.st_dev, one.st_ino) for one in _statuses(path)]

"""Replaces paths with other versions. No link is followed, and what has changed meanwhile is left. It blocks."""

import contextlib
import errno
from collections.abc import Callable, Iterable, Iterator

from lockgate.workers.keeper import disk
from lockgate.workers.keeper.tree import Entry, look
from lockgate.workers.keeper.versions import Differences, Disk, above, unlocked


def put_back(swaps: Differences, pieces: Callable[[str], Iterable[bytes]], draft: str) -> dict[str, str]:
    """Take each path from its first entry to its second. Gives the reason for each that could not be.

    A file is written under the name `draft` in its folder until it is whole.
    """
    faults: dict[str, str] = {}
    inward = sorted(swaps)
    with unlocked({folder for path in swaps for folder in above(path)}, Disk()):
        for path in reversed(inward):
            with _noted(faults, path):
                _clear(path, *swaps[path])
        for path in inward:
            if (wanted := swaps[path][1]) is not None and path not in faults:
                with _noted(faults, path):
                    _make(path, swaps[path][0], wanted, pieces, draft)
        folders = {path: wanted.mode for path in inward if (wanted := swaps[path][1]) and wanted.is_folder}
    for path in reversed(folders):
        if path not in faults:
            with _noted(faults, path):
                disk.set_mode(path, folders[path])
    return faults


def _clear(path: str, found: Entry | None, wanted: Entry | None) -> None:
    if found is not None and not _stays(found, wanted):
        _require(path, found)
        disk.discard(path, found.is_folder)


def _make(path: str, found: Entry | None, wanted: Entry, pieces: Callable[[str], Iterable[bytes]], draft: str) -> None:
    found = found if found is not None and _stays(found, wanted) else None
    _require(path, found)
    if wanted.kind == "file":
        disk.make_file(path, pieces(wanted.content or ""), wanted.mode, wanted.modified, draft)
    elif wanted.kind == "link":
        disk.make_link(path, wanted.content or "")
    elif found is None:
        disk.make_folder(path)


def _stays(found: Entry, wanted: Entry | None) -> bool:
    """A file is replaced in one step, and a folder only has its mode set."""
    return wanted is not None and ((found.is_folder and wanted.is_folder) or found.kind == wanted.kind == "file")


def _require(path: str, expected: Entry | None) -> None:
    """Only what was set aside may be replaced. The change time is left out: removing a hard link moves it."""

    def facts(entry: Entry | None) -> object:
        return entry and (entry.is_folder or (entry.kind, entry.size, entry.modified, entry.inode))

    if facts(look(path)) != facts(expected):
        raise OSError(errno.EBUSY, "it changed just now")


@contextlib.contextmanager
def _noted(faults: dict[str, str], path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        faults[path] = str(error.strerror)

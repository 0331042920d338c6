"""Versions of a path, on disk or in a session's copies, and whether two are the same. All of it blocks."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from lockgate.workers.keeper import disk
from lockgate.workers.keeper.tree import PIECE, Entry, look

ANY_MODE = -1
"""A file tool leaves a file's mode as it is, and does not record it."""
WHOLE = "sha256:"
"""Starts the content of an entry that is known only by the SHA-256 of all of it."""
UNKNOWN = Entry("other", 0, 0, 0, 0, 0)
"""Stands for a version that nobody saw. It matches nothing, so undo takes that path to have changed since."""

Differences = dict[str, tuple[Entry | None, Entry | None]]
"""Each path as it was before a change, and after it."""


class Pieces(Protocol):
    """Content in pieces, named by digests that only this store can make."""

    @property
    def digest(self) -> Callable[[bytes], str]: ...
    def store(self, piece: bytes) -> str: ...
    def pieces(self, content: str) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Version:
    path: str
    entry: Entry | None
    """None where there is nothing."""
    copies: Pieces | None = None
    """None for what is on disk."""

    @property
    def is_file(self) -> bool:
        return self.entry is not None and self.entry.kind == "file"

    @property
    def is_folder(self) -> bool:
        return self.entry is not None and self.entry.is_folder

    @property
    def can_be_made(self) -> bool:
        return self.entry is None or self.is_folder or self.entry.content is not None

    def pieces(self) -> Iterator[bytes]:
        if self.copies is None:
            with open(disk.open_file(self.path)[0], "rb") as file:
                while piece := file.read(PIECE):
                    yield piece
        elif self.entry is None or self.entry.content is None:
            raise FileNotFoundError(0, "no copy of it was kept")
        else:
            yield from self.copies.pieces(self.entry.content)

    def read(self, most: int) -> bytes | None:
        """None unless it is a file of at most that size, whose content can be had."""
        if self.entry is None or not self.is_file or self.entry.size > most:
            return None
        try:
            return b"".join(self.pieces())
        except OSError:
            return None

    def kept_in(self, copies: Pieces) -> Entry | None:
        """Its entry, once its content is in `copies`."""
        if self.entry is None or not self.is_file or self.copies is copies:
            return self.entry
        return self.entry._replace(content=" ".join(map(copies.store, self.pieces())))

    def matches(self, recorded: "Version") -> bool:
        """What cannot be read matches nothing."""
        one, other = self.entry, recorded.entry
        if one is None or other is None:
            return one is other
        if other.mode not in (one.mode, ANY_MODE):
            return False
        if one.is_folder or other.is_folder:
            return one.is_folder == other.is_folder
        if other.content is None or (self.copies is not None and one.content is None):
            return one.stamp == other.stamp and one.inode != 0
        if one.kind != "file" or other.kind != "file":
            return (one.kind, one.content) == (other.kind, other.content)
        assert recorded.copies is not None
        try:
            if other.content.startswith(WHOLE):
                return other.content == WHOLE + _sha256(self.pieces())
            if self.copies is recorded.copies or one.size != other.size:
                return one.content == other.content
            return other.content == " ".join(map(recorded.copies.digest, self.pieces()))
        except OSError:
            return False


class Disk(dict[str, Version]):
    """Each path as it was when it was first looked at."""

    def __missing__(self, path: str) -> Version:
        return self.setdefault(path, Version(path, look(path)))


@contextlib.contextmanager
def unlocked(paths: Iterable[str], seen: Disk) -> Iterator[None]:
    """Lets their owner read these, for the length of the block. `seen` gets them as they were."""
    with contextlib.ExitStack() as stack:
        for path in sorted(paths):
            entry = seen[path].entry
            needed = 0 if entry is None else 0o500 if entry.is_folder else 0o400 if entry.kind == "file" else 0
            if entry is not None and ~entry.mode & needed:
                with contextlib.suppress(OSError):
                    disk.set_mode(path, entry.mode | needed)
                    stack.callback(_lock_again, path, entry, entry.mode | needed)
        yield


def above(path: str) -> Iterator[str]:
    """The folders that hold a path, innermost first, without the root."""
    while (path := os.path.dirname(path)).strip("/"):
        yield path


def _lock_again(path: str, entry: Entry, mode: int) -> None:
    with contextlib.suppress(OSError):
        status = disk.describe(path)
        if (status.st_ino, stat.S_IMODE(status.st_mode)) == (entry.inode, mode):
            disk.set_mode(path, entry.mode)


def _sha256(pieces: Iterable[bytes]) -> str:
    whole = hashlib.sha256()
    for piece in pieces:
        whole.update(piece)
    return whole.hexdigest()

"""Drafts: what a program writes to an autorun path goes to a file with no name, until it has been vetted.

So nothing that was not vetted stands at such a path even for a moment, whoever is killed and when.
"""

import os
import stat
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

from lockgate.sandbox.programs.descriptors import closed, hold, link_to
from lockgate.sandbox.warden.recorder import has_no_writer
from lockgate.sandbox.warden.vetting import MAX_CONTENT, Content


@dataclass(frozen=True)
class Draft:
    file: int
    """Open for reading only, so that it does not count as a writer."""

    @classmethod
    def make(cls, folder: str, private: int, start: int | None) -> Self:
        """It begins as a copy of `start`. It is made in `folder` if it can be, so that it can get its name there."""
        with closed(_nameless(folder, private)) as made:
            done = 0
            while start is not None and (sent := os.sendfile(made, start, done, 2**30)):
                done += sent
            return cls(os.open(link_to(made), os.O_RDONLY))

    def content(self) -> Content | None:
        status = os.fstat(self.file)
        return (
            Content(os.pread(self.file, status.st_size, 0), status.st_mode) if status.st_size <= MAX_CONTENT else None
        )

    def is_closed(self) -> bool:
        return has_no_writer(link_to(self.file))

    def close(self) -> None:
        os.close(self.file)


def put(path: str, content: Content, temporary: str, draft: Draft | None = None) -> None:
    """Atomically, in a file to which the program has no other way. `temporary` is a free name beside `path`.

    A draft that was closed before its content was read keeps its inode, which git has noted in its index.
    """
    with closed(hold(os.path.dirname(path))) as folder, ExitStack() as undo:
        undo.callback(_discard, temporary, folder)
        if content.is_link:
            os.symlink(content.data, temporary, dir_fd=folder)
        elif draft is None or not _named(draft, temporary, folder):
            with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.write(content.data)
                os.fchmod(file.fileno(), stat.S_IMODE(content.mode) & 0o777)
        os.rename(temporary, os.path.basename(path), src_dir_fd=folder, dst_dir_fd=folder)
        undo.pop_all()


def _named(draft: Draft, name: str, folder: int) -> bool:
    with suppress(OSError):
        if os.fstat(draft.file).st_nlink == 0:
            os.link(link_to(draft.file), name, dst_dir_fd=folder, follow_symlinks=True)
            return True
    return False


def _nameless(folder: str, private: int) -> int:
    try:
        made = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600)
    except OSError:
        name = os.urandom(8).hex()
        made = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=private)
        os.unlink(name, dir_fd=private)
    os.fchmod(made, 0o600)
    return made


def _discard(name: str, folder: int) -> None:
    with suppress(OSError):
        os.unlink(name, dir_fd=folder)

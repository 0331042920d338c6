"""Writes a call's journal, so that exactly what the program changed can be labelled and undone.

A change that cannot be recorded is not made: every error here fails the program's system call.
"""

import fcntl
import os
import stat
import time
from contextlib import ExitStack, suppress

from lockgate.sandbox.programs.descriptors import closed, link_to
from lockgate.sandbox.programs.journal import Event, Record, Status

_READING = os.O_RDONLY | os.O_NONBLOCK
_REST = 50
"""Looking for the changes of others takes at most one part in this many of the time."""


class Recorder:
    def __init__(self, journal: int, *, copies: bool) -> None:
        self.unsettled: set[str] = set()
        """Paths that have changed, or may yet, since their last `after` record."""
        self.linked: dict[int, Status] = {}
        self._journal = journal
        self._copies = copies
        self._left: dict[str, Status | None] = {}
        """The settled paths of this part of the journal, as the program left them."""
        self._next_look = 0.0

    def note(self, path: str) -> None:
        """Before the program changes what is at this path."""
        if path in self._left and self._changed_by_another(path):
            self._divide()
        if path in self._left:
            self.write(Record("again", path))
            del self._left[path]
        elif path not in self.unsettled:
            self._write_copy("before", path, Status.at(path), path)
        self.unsettled.add(path)

    def look_for_others(self) -> None:
        """Their work may rest on all that the program has left, as a commit does on the objects of the one before."""
        if time.monotonic() >= self._next_look:
            began = time.thread_time()
            if any(map(self._changed_by_another, self._left)):
                self._divide()
            self._next_look = time.monotonic() + _REST * (time.thread_time() - began)

    def note_linked(self, file: int) -> None:
        """Before the program changes a file that has other names."""
        status = Status.of(os.fstat(file))
        if status.inode not in self.linked:
            self._write_copy("linked", "", status, link_to(file))
            self.linked[status.inode] = status

    def settle(self, *, everything: bool = False) -> dict[str, Status]:
        """Record how the program has left each path. Gives the files that are still open for writing."""
        still_open = {}
        for path in list(self.unsettled):
            try:
                status = Status.at(path)
            except OSError:
                continue  # behind a folder that the program has closed, so its state stays unknown
            if status is not None and stat.S_ISREG(status.mode) and not has_no_writer(path):
                still_open[path] = status
            if everything or path not in still_open:
                # Looked at again, since the last write may have come just before the file was closed.
                self.write(Record("after", path, left := status and Status.at(path)))
                self._left[path] = left
                self.unsettled.discard(path)
        return still_open

    def write(self, record: Record, source: int | None = None) -> None:
        """Whole or not at all, so that the records after a full disk can still be read."""
        start = os.lseek(self._journal, 0, os.SEEK_END)
        try:
            line = record.encode()
            while line:
                line = line[os.write(self._journal, line) :]
            if source is not None:
                self._append(source, record.copied or 0)
        except OSError:
            os.ftruncate(self._journal, start)
            raise

    def _changed_by_another(self, path: str) -> bool:
        try:
            now, left = Status.at(path), self._left[path]
        except OSError:
            return False
        return (now and now.version) != (left and left.version)

    def _divide(self) -> None:
        """From here on, each settled path is copied anew before it changes."""
        self.write(Record("divide", ""))
        self._left.clear()

    def _write_copy(self, event: Event, path: str, status: Status | None, source: str) -> None:
        with ExitStack() as stack:
            file = None
            if self._copies and status is not None and stat.S_ISREG(status.mode):
                with suppress(PermissionError):
                    file = stack.enter_context(closed(os.open(source, _READING)))
            self.write(Record(event, path, status, status.size if status and file is not None else None), file)

    def _append(self, source: int, size: int) -> None:
        done = 0
        while done < size and (sent := os.sendfile(self._journal, source, done, size - done)):
            done += sent
        # A file that someone has just shortened is padded to the size that its record gave.
        os.ftruncate(self._journal, os.lseek(self._journal, size - done, os.SEEK_CUR))


def has_no_writer(path: str) -> bool:
    """Linux gives a lease for reading only while nobody has the file open for writing, or mapped."""
    try:
        with closed(os.open(path, _READING)) as file:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return False
    return True

"""Reads a call's journal: what was written, what undo needs, and what was set aside. It changes no file."""

import fcntl
import itertools
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from lockgate.sandbox.programs import journal
from lockgate.sandbox.programs.journal import Record, Status, Terms
from lockgate.workers.keeper import disk, tree
from lockgate.workers.keeper.copies import Copies
from lockgate.workers.keeper.tree import Entry
from lockgate.workers.keeper.versions import UNKNOWN, Differences

SECONDS_TO_END = 60
_READ_BY_UNDO = ("index", "packed-refs")
"""Git's files of which undo needs the entries that a program left, and not only a digest."""


@dataclass
class Outcome:
    parts: list[Differences] = field(default_factory=list)
    """Oldest first, with someone else's work between each and the next. Empty if the person agreed to have no undo."""
    written: list[str] = field(default_factory=list)
    """Each path that may hold something of the program's."""
    set_aside: dict[str, Entry] = field(default_factory=dict)
    put_back: list[str] = field(default_factory=list)
    not_put_back: list[str] = field(default_factory=list)

    @property
    def differences(self) -> Differences:
        """The last of each path."""
        return {path: pair for part in self.parts for path, pair in part.items()}


@dataclass
class _Span:
    """The program's changes to one path, from a `before` record to the next."""

    part: int
    before: Record
    offset: int
    is_known: bool = False
    """Whether it begins with a version that the program had left, under any name."""
    after: Record | None = None
    """None while the program may still be changing it."""


def await_warden(path: str) -> None:
    """A warden outlives its kernel for long enough to end the program and finish the journal."""
    deadline = time.monotonic() + SECONDS_TO_END
    with open(path, "rb") as file:
        while True:
            try:
                return fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def read(path: str, copies: Copies, everything: Callable[[], tree.Tree]) -> Outcome:
    """`everything` lists the writable folders, and is asked only to find a file's other names."""
    with open(disk.open_file(path)[0], "rb") as file:
        first = file.readline()
        if not first.endswith(b"\n"):  # the program never started
            return Outcome()
        return _Reading(file, copies, Terms.decode(first).copies).outcome(everything)


class _Reading:
    def __init__(self, file: BinaryIO, copies: Copies, undoable: bool) -> None:
        self._file, self._copies, self._undoable = file, copies, undoable
        self._last_written = os.fstat(file.fileno()).st_mtime_ns
        self._spans: dict[str, list[_Span]] = {}
        self._parts: list[Differences] = [{}]
        self._left: set[object] = set()
        """Each version that the program left, under any name."""
        self._linked: dict[int, tuple[Record, int]] = {}
        self._outcome = Outcome()

    def outcome(self, everything: Callable[[], tree.Tree]) -> Outcome:
        for record in journal.records(self._file):
            self._take(record, self._file.tell())
        for path, entry in everything().items() if self._linked else ():
            if entry.inode in self._linked and entry.kind == "file":
                self._spans.setdefault(path, [_Span(len(self._parts) - 1, *self._linked[entry.inode])])
        for path, spans in self._spans.items():
            for span, following in itertools.pairwise(spans):
                self._compare_with_next(path, span, following)
            self._compare_with_disk(path, spans[-1])
        self._outcome.parts = list(filter(None, self._parts))
        return self._outcome

    def _take(self, record: Record, offset: int) -> None:
        match record.event, record.status:
            case "before", status:
                spans = self._spans.setdefault(record.path, [])
                # It may already have been written under another name.
                earlier = self._linked.get(status.inode) if status and not spans else None
                is_known = status is not None and status.version in self._left
                spans.append(_Span(len(self._parts) - 1, *(earlier or (record, offset)), is_known))
            case "again", _:
                self._spans[record.path][-1].after = None
            case "after", status:
                self._spans[record.path][-1].after = record
                self._left.add(status and status.version)
            case "divide", _:
                self._parts.append({})
            case "linked", Status(inode=inode):
                self._linked.setdefault(inode, (record, offset))
            case "set aside", Status() as status:
                self._outcome.set_aside[record.path] = self._copied(status, record, offset, self._copies.store)
            case "put back", _:
                self._outcome.put_back.append(record.path)
            case "not put back", _:
                self._outcome.not_put_back.append(record.path)

    def _compare_with_next(self, path: str, span: _Span, following: _Span) -> None:
        was, left, found = span.before.status, span.after and span.after.status, following.before.status
        if not (was or left) or (was and left and stat.S_ISDIR(was.mode) and was.mode == left.mode):
            return
        if not self._undoable:
            self._outcome.written += [path] if left and not stat.S_ISDIR(left.mode) else []
            return
        after = left and (_entry(left) if stat.S_ISDIR(left.mode) else UNKNOWN)
        if left and found and after == UNKNOWN and found.inode == left.inode and following.is_known:
            after = self._copied(found, following.before, following.offset, self._copies.store)
        before = was and self._copied(was, span.before, span.offset, self._copies.store)
        if not tree.same(before, after):
            self._parts[span.part][path] = before, after

    def _compare_with_disk(self, path: str, span: _Span) -> None:
        record, offset = span.before, span.offset
        if record.status is None and span.after is not None and span.after.status is None:
            return  # it came and went
        before, now = record.status and _entry(record.status), tree.look(path)
        if before is not None and now is not None and before.is_folder and now.is_folder:
            if before.mode == now.mode:
                return
        elif now is not None:
            name = self._copies.store if os.path.basename(path) in _READ_BY_UNDO else self._copies.digest
            now = tree.with_content(path, now, name) if self._undoable and now.kind == "file" else now
            if before is not None and before.stamp == now.stamp and self._is_as_copied(record, offset, now):
                return
            self._outcome.written.append(path)
        if self._undoable:
            before = record.status and self._copied(record.status, record, offset, self._copies.store)
            if not tree.same(before, now):
                self._parts[span.part][path] = before, now if self._is_the_programs(span, now) else UNKNOWN

    def _is_as_copied(self, record: Record, offset: int, now: Entry) -> bool:
        """A write to mapped memory can leave a file's times as they were."""
        assert record.status is not None
        copied = self._copied(record.status, record, offset, self._copies.digest)
        return copied.content is not None and copied.content == now.content

    def _is_the_programs(self, span: _Span, now: Entry | None) -> bool:
        """Whether nobody else has changed it since the program did."""
        if span.after is None:
            return now is None or now.changed <= self._last_written
        left = span.after.status
        if left is None or now is None:
            return left is None and now is None
        was = _entry(left)
        return (was.is_folder and now.is_folder) or was._replace(changed=0)[:6] == now._replace(changed=0)[:6]

    def _copied(self, status: Status, record: Record, offset: int, name: Callable[[bytes], str]) -> Entry:
        if record.copied is None:
            return _entry(status)
        return _entry(status)._replace(content=" ".join(map(name, self._pieces(offset, record.copied))))

    def _pieces(self, offset: int, size: int) -> Iterator[bytes]:
        for start in range(0, size, tree.PIECE):
            yield os.pread(self._file.fileno(), min(tree.PIECE, size - start), offset + start)


def changed_since(entries: Iterable[tuple[str, Entry]], start: int) -> list[str]:
    """Where no journal can be relied on, each of these may be the program's."""
    return [path for path, entry in entries if entry.changed >= start and not entry.is_folder]


def _entry(status: Status) -> Entry:
    kind, mode = tree.kind_of(status.mode), stat.S_IMODE(status.mode)
    return Entry(kind, mode, status.size, status.modified, status.changed, status.inode, status.target)

"""A keeper's warden: it opens and changes files for the keeper, within the bounds that the kernel gives it.

The two tables are all that it does. It reads no journal, copy or git object, and nothing that the keeper says can
widen the bounds. Whatever adds to what a program may read is worked out here, and goes straight to the kernel.
"""

import contextlib
import errno
import os
import re
import select
import socket
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lockgate.sandbox.peers import Peer, Table
from lockgate.sandbox.programs.autorun import is_repository
from lockgate.sandbox.programs.layout import ancestors, within
from lockgate.workers.keeper import autorun_search, disk, git, journals, starting
from lockgate.workers.keeper.link import Descriptor

_RESTORED = re.compile(r"\.restored-\d+(?=/|\Z)")
"""A file that cannot have its place back is written under such a name, beside what is in its way."""


@dataclass(frozen=True)
class Bounds:
    readable: Sequence[str] = ()
    closed: Sequence[str] = ()
    """Neither read nor changed, whatever else names them."""
    identities: Sequence[Sequence[int]] = ()
    """Device and inode of the private files, which a hard link shares."""
    journal: str | None = None
    """The one file that may be read although it is closed."""
    writable: Sequence[str] = ()
    """The paths that undo is to put back. Each comes with all that is beneath it, and the repository around it."""
    frozen: Sequence[str] = ()
    draft: str | None = None


class Warden:
    def __init__(self) -> None:
        self.bind({})
        self._first_modes: dict[str, int] = {}
        self._made: set[str] = set()
        self._drafting: str | None = None
        spare = starting.SpareStamps()
        self.for_kernel: Table = {
            "bind": self.bind,
            "may_write": lambda paths: all(map(self._may_record, paths)),
            "await_journal": journals.await_warden,
            "prepare": lambda given: (starting.draft(given), spare.hold()),
            "note": spare.note,
        }
        self.for_keeper: Table = {
            "open_to_read": self._open_to_read,
            "open_to_list": self._checked(self._may_read, disk.open_to_list),
            "open_each_to_list": lambda paths: disk.open_each(paths, self.for_keeper["open_to_list"]),
            "notable_in": autorun_search.notable_in,
            "matching": autorun_search.matching,
            "named_paths": git.named_paths,
            "pointer_in": self._checked(self._is_pointer, git.pointer_in),
            "set_mode": self._set_mode,
            "make_folder": self._make_folder,
            "make_link": self._checked(self._may_replace, disk.make_link),
            "discard": self._checked(self._may_write, disk.discard),
            "begin_draft": self._begin_draft,
            "finish_draft": self._checked(self._is_drafting, self._finish_draft),
            "drop_draft": lambda path, draft: self.drop_draft(),
        }

    def bind(self, given: dict[str, Any]) -> None:
        self._bounds = bounds = Bounds(**given)
        self._above = frozenset(folder for path in bounds.writable for folder in ancestors(path))
        recorded = self._above.union(bounds.writable)
        repositories = [
            one for one in self._above if is_repository(one, lambda it: it in recorded or os.path.lexists(it))
        ]
        self._writable = frozenset((*bounds.writable, *repositories))
        self._readable = frozenset((*bounds.readable, *_borrowed_objects(repositories)))
        # Case is ignored, since some file systems have none.
        self._closed = frozenset(path.casefold() for path in bounds.closed)
        self._frozen = self._closed | {path.casefold() for path in bounds.frozen}
        self._holding_frozen = frozenset(folder for path in self._frozen for folder in ancestors(path))

    def drop_draft(self) -> None:
        path, self._drafting = self._drafting, None
        if path is not None and self._bounds.draft is not None:
            with contextlib.suppress(OSError):
                disk.drop_draft(path, self._bounds.draft)

    def _checked(self, check: Callable[[str], bool], work: Callable[..., object]) -> Callable[..., object]:
        def checked(path: str, *rest: object) -> object:
            _require(check(path))
            return work(path, *rest)

        return checked

    def _may_read(self, path: str) -> bool:
        named = within(path, self._readable) or self._is_named(path)
        return named and _is_plain(path) and not within(path.casefold(), self._closed)

    def _may_write(self, path: str) -> bool:
        return self._is_named(path) and not within(path.casefold(), self._frozen)

    def _may_replace(self, path: str) -> bool:
        """Only a folder may stand on the way to what is frozen."""
        return self._may_write(path) and path.casefold() not in self._holding_frozen

    def _may_record(self, path: str) -> bool:
        """A later restore may write all that is beneath a recorded path, so a folder above counts only if it is new."""
        return self._is_named(path) or (self._is_above(path) and not os.path.lexists(path))

    def _is_named(self, path: str) -> bool:
        return _is_plain(path) and (within(path, self._writable) or within(_RESTORED.sub("", path, 1), self._writable))

    def _is_above(self, path: str) -> bool:
        above = path in self._above or _RESTORED.sub("", path, 1) in self._above
        return above and not within(path.casefold(), self._frozen)

    def _is_drafting(self, path: str) -> bool:
        return path == self._drafting

    def _is_pointer(self, path: str) -> bool:
        real = os.path.realpath(path)
        named = os.path.basename(real) in (".git", "commondir") and not within(real.casefold(), self._closed)
        return (named or self._may_read(real)) and not self._is_private(os.stat(real))

    def _is_private(self, status: os.stat_result) -> bool:
        return [status.st_dev, status.st_ino] in self._bounds.identities

    def _open_to_read(self, path: str) -> int:
        _require(path == self._bounds.journal or self._may_read(path))
        descriptor = disk.open_to_read(path)
        if self._is_private(os.fstat(descriptor)):
            os.close(descriptor)
            _require(False)
        return descriptor

    def _make_folder(self, path: str) -> None:
        _require(self._may_write(path) or self._is_above(path))
        disk.make_folder(path)
        self._made.add(path)

    def _set_mode(self, path: str, mode: int) -> None:
        """A folder on the way may only be opened to its owner, and closed again."""
        status = disk.describe(path)
        if not self._may_write(path) and path not in self._made:
            first = self._first_modes.setdefault(path, stat.S_IMODE(status.st_mode))
            _require(self._is_above(path) and first | (mode & stat.S_IRWXU) == mode)
        _require(not self._is_private(status))
        disk.set_mode(path, mode)

    def _begin_draft(self, path: str, draft: str) -> int:
        _require(self._may_replace(path) and draft == self._bounds.draft)
        self.drop_draft()
        descriptor, self._drafting = disk.begin_draft(path, draft), path
        return descriptor

    def _finish_draft(self, path: str, draft: str, mode: int, modified_ns: int) -> None:
        _require(draft == self._bounds.draft)
        disk.finish_draft(path, draft, mode, modified_ns)
        self._drafting = None


def serve(kernel: Peer, keeper: Peer) -> None:
    """Until either has gone, or the keeper asks for what is not in its table. The keeper dies with this process."""
    warden = Warden()
    with contextlib.ExitStack() as stack:
        stack.callback(warden.drop_draft)
        while True:
            if kernel.socket in select.select([kernel.socket, keeper.socket], [], [])[0]:
                kernel.answer(warden.for_kernel, *kernel.receive())
            else:
                _answer(keeper, warden.for_keeper, *keeper.receive())


def _answer(keeper: Peer, table: Table, name: str, *arguments: object) -> None:
    reply: tuple[object, ...]
    passed: dict[int, Descriptor] = {}
    try:
        result = table[name](*arguments)
    except OSError as error:
        reply = "error", error.errno, error.strerror
    else:
        items = enumerate(result if isinstance(result, list) else [result])
        passed = {place: one for place, one in items if isinstance(one, Descriptor)}
        reply = "ok", result, list(passed)
    socket.send_fds(keeper.socket, [b"."], list(passed.values()))
    for descriptor in passed.values():
        os.close(descriptor)
    keeper.send(*reply)


def _borrowed_objects(repositories: Sequence[str]) -> Iterator[str]:
    """The object stores that these repositories name as alternates, which undo must look in."""
    for repository in repositories:
        for line in git.text_of(f"{repository}/objects/info/alternates").replace("\0", "").splitlines():
            store = os.path.realpath(os.path.join(repository, "objects", line))
            if os.path.basename(store) == "objects" and is_repository(os.path.dirname(store)):
                yield store


def _is_plain(path: str) -> bool:
    return os.path.normpath(path) == path and "\0" not in path


def _require(allowed: bool) -> None:
    if not allowed:
        raise OSError(errno.EACCES, "it is outside the session's folders, or is Lockgate's own")

"""Every change that a program makes to the folders that it shares with the person passes here first.

Landlock gives the program no right to write, so its warden makes each change for it. That is how a change is known to
be the program's, and why what the person does in the same folder meanwhile is never touched.
"""

import errno
import functools
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lockgate.sandbox.programs.descriptors import Identity, identity
from lockgate.sandbox.programs.journal import Record, Status, Terms
from lockgate.sandbox.programs.layout import Layout, within
from lockgate.sandbox.warden.caller import File, refusal
from lockgate.sandbox.warden.guard import Guard, walk
from lockgate.sandbox.warden.recorder import Recorder
from lockgate.sandbox.warden.turns import Turns
from lockgate.sandbox.warden.vetting import Vetting

FEW_PATHS = 16
"""Up to this many are settled before each system call, and more only ten times a second."""


class _Call:
    """What is kept for the length of one call."""

    def __init__(self, journal: int, layout: Layout, private: int, turns: Turns) -> None:
        with open(journal, "rb", closefd=False) as file:
            file.seek(0)
            terms, continued = Terms.decode(file.readline()), bool(file.read(1))
        self.recorder = Recorder(journal, copies=terms.copies)
        if continued:  # a server was started again within its call, and this warden copies each path anew
            self.recorder.write(Record("divide", ""))
        self.guard = Guard(Vetting(terms, layout, turns), self.recorder, private)
        self.made: set[Identity] = set()
        """The files that the program has made. It can have no way to change one unnoticed."""
        self.read_only = frozenset(terms.read_only)
        self._protected = (*terms.present, *layout.frozen)

    @functools.cached_property
    def protected_links(self) -> set[Identity]:
        """The autorun and read-only files that have another name."""
        statuses = (os.lstat(path) for top in self._protected for path in walk(top))
        return {identity(status) for status in statuses if status.st_nlink > 1}


class Changes:
    def __init__(self, layout: Layout, private: int, turns: Turns) -> None:
        self._layout, self._private, self.turns = layout, private, turns
        self._journal: int | None = None
        self._current: _Call | None = None
        self._left_open: dict[str, Status] = {}
        self._strayed: dict[int, Status] = {}
        """By inode, files that a paused program may hold open under a name that is not known."""

    def begin(self, journal: int) -> None:
        """A program that lives on can write to what it has open without asking, so that counts as changed again."""
        self._journal = journal
        for path, status in self._left_open.items():
            if (now := Status.at(path)) is not None and now.inode == status.inode:
                self._call.recorder.note(path)
            else:
                self._strayed[status.inode] = status
        for status in self._strayed.values():
            self._call.recorder.write(Record("linked", "", status))

    def finish(self) -> None:
        """Once the program has ended or stands still."""
        if self._current is not None:
            with self.turns.taken():
                self._current.guard.finish()
            self._left_open = self._current.recorder.settle(everything=True)
            self._strayed |= self._current.recorder.linked
        if self._journal is not None:
            os.close(self._journal)
        self._journal = self._current = None

    def catch_up(self, *, thoroughly: bool = False) -> None:
        """With what the program has closed since its last system call."""
        if self._current is not None:
            self._current.guard.admit_closed_drafts()
            if thoroughly or len(self._current.recorder.unsettled) <= FEW_PATHS:
                with suppress(OSError):
                    self._current.recorder.settle()
                    self._current.recorder.look_for_others()

    def is_guarded(self, path: str) -> bool:
        return self._may_change_shared(path) and self._call.guard.role(path) is not None

    def draft_at(self, path: str) -> int | None:
        draft = self._current.guard.drafts.get(path) if self._current else None
        return None if draft is None else draft.file

    @property
    def has_drafts(self) -> bool:
        return self._current is not None and bool(self._current.guard.drafts)

    def open_draft(self, path: str, flags: int, mode: int, existing: int | None = None) -> int:
        return self._call.guard.open_draft(path, flags, mode, existing)

    def before_editing(self, file: File, *, harmless: bool = False) -> None:
        """Its content, mode or times. Only a `harmless` change may be made to an autorun file."""
        status = os.fstat(file.descriptor)
        is_folder, nameless = stat.S_ISDIR(status.st_mode), is_nameless(file)
        if not is_folder and status.st_nlink > (0 if nameless else 1) and identity(status) not in self._call.made:
            if not harmless and identity(status) in self._call.protected_links:
                raise refusal(errno.EACCES)
            if nameless:  # it could be any file, under another name
                raise refusal(errno.EACCES)
            self._call.recorder.note_linked(file.descriptor)
        if self._may_change_shared(file.path) and not nameless:
            if not (is_folder or harmless) and self.is_guarded(file.path):
                raise refusal(errno.EACCES)
            self._call.recorder.note(file.path)

    def before_making(self, path: str, *, link: str | None = None, is_folder: bool = False) -> None:
        """Anything but a draft."""
        if os.path.lexists(path):
            raise refusal(errno.EEXIST)
        if self._may_change_shared(path):
            if link is not None:
                self._call.guard.check_link(path, link)
            elif not is_folder and self.is_guarded(path):
                raise refusal(errno.EACCES)
            self._call.guard.check_new_name(path)
            self._call.recorder.note(path)

    def has_made(self, file: int) -> None:
        if self._journal is not None:
            self._call.made.add(identity(os.fstat(file)))

    def note_replacement(self, path: str) -> None:
        """Before the warden puts an exact copy in a file's place."""
        if self._layout.is_shared(path):
            self._call.recorder.note(path)

    def offer(self, path: str, file: int) -> None:
        """In place of moving or linking a file to an autorun path."""
        if not stat.S_ISREG(os.fstat(file).st_mode):
            raise refusal(errno.EACCES)
        self._call.guard.offer_file(path, file)

    def drop_draft(self, path: str) -> bool:
        return self._current is not None and self._current.guard.drop_draft(path)

    @contextmanager
    def removing(self, path: str) -> Iterator[None]:
        is_folder = stat.S_ISDIR(os.lstat(path).st_mode)
        if shared := self._may_change_shared(path):
            self._call.guard.note_removal(path)
            self._call.recorder.note(path)
        yield
        if shared and is_folder:
            self._call.guard.follow_folder(path, None)

    @contextmanager
    def moving(self, source: str, target: str) -> Iterator[None]:
        """A link or a folder, or a file to a path that is not guarded."""
        mode, inside = os.lstat(source).st_mode, list[str]()
        leaves, arrives = self._may_change_shared(source), self._may_change_shared(target)
        if leaves or arrives:
            inside = walk(source)
        if arrives:
            if stat.S_ISDIR(mode):
                self._call.guard.check_move(source, target, inside, was_guarded=leaves)
            elif stat.S_ISLNK(mode):
                self._call.guard.check_link(target, os.readlink(source))
            self._call.guard.check_new_name(target)
        if leaves and (not stat.S_ISDIR(mode) or self.is_guarded(f"{source}/file")):
            for path in inside:
                self._call.guard.note_removal(path)
        for path in inside:
            for one in filter(self._layout.is_shared, (path, target + path[len(source) :])):
                self._call.recorder.note(one)
        yield
        if leaves and stat.S_ISDIR(mode):
            self._call.guard.follow_folder(source, target if arrives else None)

    def _may_change_shared(self, path: str) -> bool:
        """False for a path of the program's own. It raises for a shared one that this call may not change."""
        if (shared := self._layout.is_shared(path)) and within(path, self._call.read_only):
            raise refusal(errno.EROFS)
        return shared

    @property
    def _call(self) -> _Call:
        """Read when it is first needed, so a command that changes nothing pays nothing."""
        if self._journal is None:
            raise refusal(errno.EACCES)
        self._current = self._current or _Call(self._journal, self._layout, self._private, self.turns)
        return self._current


def is_nameless(file: File) -> bool:
    """The name by which it was opened has gone. /proc then adds a word to that name."""
    try:
        return identity(os.lstat(file.path)) != identity(os.fstat(file.descriptor))
    except OSError:
        return True

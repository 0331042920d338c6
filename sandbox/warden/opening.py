"""Opens for a program what Landlock cannot give it.

That is every file that it writes. Without namespaces it is also its own tree's entries in /proc, its stand-in for
/dev/shm, its terminals, and the files of a grant that has something hidden in it. Every other open goes back to Linux,
where Landlock judges it.

Before ABI 3, Landlock stops a truncation only by refusing to open the file for writing. So at every ABI, a call that
truncates without opening for writing is made here or refused, and never goes back to Linux.
"""

import errno
import os
import re
import stat
from contextlib import suppress

from lockgate.sandbox.programs.descriptors import AT_FDCWD, closed, link_to
from lockgate.sandbox.programs.layout import Layout
from lockgate.sandbox.programs.system import WITHHELD
from lockgate.sandbox.warden.caller import Caller, Entry, File, refusal
from lockgate.sandbox.warden.changes import Changes, is_nameless
from lockgate.sandbox.warden.executables import Blanks
from lockgate.sandbox.warden.names import may_name
from lockgate.sandbox.warden.outcomes import Done, Opened, OpenLater, Outcome, Resume
from lockgate.sandbox.warden.terminals import Terminals
from lockgate.sandbox.warden.tree import Tree

CREATING = os.O_CREAT | os.O_WRONLY | os.O_TRUNC
_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_MAX_LINKS = 40
_LARGEST_SETTINGS = 64 * 1024
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_PASSED_ON = _CHANGING | os.O_APPEND | os.O_NONBLOCK | os.O_SYNC | os.O_DIRECT | os.O_NOATIME | os.O_TMPFILE

_OF_THE_MACHINE = re.compile(
    r"/proc(/(cpuinfo|meminfo|stat|uptime|loadavg|version|filesystems"
    r"|sys/kernel/(osrelease|pid_max|ngroups_max|random/uuid)|sys/vm/overcommit_memory))?"
)
_OF_A_PROCESS = re.compile(
    r"/proc/([0-9]+)(/task/[0-9]+)?(/(auxv|cgroup|children|cmdline|comm|environ|fd|fdinfo(/[0-9]+)?|io|limits|maps"
    r"|mountinfo|mounts|smaps|smaps_rollup|stat|statm|status|task))?"
)


class Opening:
    def __init__(
        self, layout: Layout, changes: Changes, tree: Tree, blanks: Blanks, file_bytes: int, terminals: Terminals | None
    ) -> None:
        self._terminals = terminals
        self._changes = changes
        self._layout = layout
        self._tree = tree
        self._blanks = blanks
        self._file_bytes = file_bytes

    def open(self, caller: Caller, base: int, path: int, flags: int, mode: int) -> Outcome:
        text = caller.text(path)
        outcome = self._open(caller, base, text, flags, mode)
        if isinstance(outcome, Resume) and flags & (os.O_ACCMODE | os.O_TRUNC) == os.O_RDONLY | os.O_TRUNC:
            caller.file(base, text)  # it raises the usual error for a path that leads nowhere
            raise refusal(errno.EACCES)
        return outcome

    def _open(self, caller: Caller, base: int, text: str, flags: int, mode: int) -> Outcome:
        if self._terminals is not None and (terminal := self._terminals.open(text, flags)):
            return terminal
        stand_in, writing = caller.in_shared_memory(text), bool(flags & (_CHANGING | os.O_CREAT))
        if not writing and self._is_withheld(text):
            return Opened(_blank_lines(os.path.getsize(text)), flags)
        in_proc = text.startswith("/proc") or _beside_a_descriptor(base, text)
        if not (writing or self._layout.hidden or stand_in or in_proc):
            return Resume()
        exclusive = flags & _EXCLUSIVE == _EXCLUSIVE
        try:
            file = caller.file(base, text, follow=not flags & os.O_NOFOLLOW and not exclusive)
        except FileNotFoundError:
            if flags & os.O_CREAT:
                return self._create(caller, base, text, flags, mode)
            if stand_in:
                raise
            return Resume()
        except OSError:
            return Resume()
        if not writing and self._in_own_proc(file.path):
            return Opened(os.open(link_to(file.descriptor), flags & _PASSED_ON), flags)
        if not (stand_in or self._layout.is_split(file.path) or (writing and self._layout.may_change(file.path))):
            return Resume()
        if exclusive:
            raise refusal(errno.EEXIST)
        return self._reopen(caller, file, flags, mode)

    def truncate(self, caller: Caller, path: int, length: int) -> Outcome:
        file = caller.file(AT_FDCWD, caller.text(path))
        self._check(file, changing=True)
        if length > max(self._file_bytes, os.fstat(file.descriptor).st_size):  # the warden has no such limit itself
            raise refusal(errno.EFBIG)
        self._changes.before_editing(file)
        os.truncate(link_to(file.descriptor), length)
        return Done()

    def execute(self, caller: Caller, base: int, path: int) -> Outcome:
        with suppress(OSError):
            file = caller.file(base, caller.text(path))
            if self._layout.is_split(file.path):
                self._check(file, changing=True)
                self._blanks.make_runnable(file, self._changes.note_replacement)
        return Resume()

    def _is_withheld(self, path: str) -> bool:
        return path in WITHHELD and os.path.isfile(path) and not self._layout.may_read(os.path.realpath(path))

    def _in_own_proc(self, path: str) -> bool:
        if match := _OF_A_PROCESS.fullmatch(path):
            return self._tree.has(int(match[1]))
        return _OF_THE_MACHINE.fullmatch(path) is not None

    def _reopen(self, caller: Caller, file: File, flags: int, mode: int) -> Outcome:
        kind = stat.S_IFMT(os.fstat(file.descriptor).st_mode)
        if kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFIFO):
            return Resume()
        self._check(file, changing=bool(flags & _CHANGING))
        if kind == stat.S_IFIFO:
            return OpenLater(os.dup(file.descriptor), flags & (_PASSED_ON | os.O_CLOEXEC))
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            caller.lend_umask()
            return self._made(os.open(link_to(file.descriptor), flags & _PASSED_ON, mode & 0o777), flags)
        if kind == stat.S_IFREG and flags & _CHANGING:
            if self._changes.is_guarded(file.path) and not is_nameless(file):
                return Opened(self._changes.open_draft(file.path, flags & _PASSED_ON, mode, file.descriptor), flags)
            self._changes.before_editing(file)
        return Opened(os.open(link_to(file.descriptor), flags & _PASSED_ON), flags)

    def _create(self, caller: Caller, base: int, path: str, flags: int, mode: int) -> Outcome:
        entry = caller.entry(base, path) if flags & os.O_EXCL else _end_of_links(caller, base, path)
        if not may_name(self._layout, entry) or entry.name.endswith("/"):
            return Resume()
        mode &= 0o777 & ~caller.lend_umask()
        if self._changes.is_guarded(entry.path):
            if flags & os.O_EXCL:
                self._changes.drop_draft(entry.path)
            return Opened(self._changes.open_draft(entry.path, flags & _PASSED_ON, mode), flags)
        self._changes.before_making(entry.path)
        made = os.open(entry.name, flags & _PASSED_ON | _EXCLUSIVE, mode, dir_fd=entry.folder.descriptor)
        return self._made(made, flags)

    def _made(self, descriptor: int, flags: int) -> Outcome:
        self._changes.has_made(descriptor)
        return Opened(descriptor, flags)

    def _check(self, file: File, *, changing: bool) -> None:
        allowed = self._layout.may_change(file.path) if changing else self._layout.may_read(file.path)
        if not allowed or self._layout.is_hidden_file(file.descriptor):
            raise refusal(errno.EACCES)


def _blank_lines(size: int) -> int:
    """As many as the real file has bytes, since a reader may have asked for its size."""
    reading, writing = os.pipe()
    with closed(writing):
        os.set_blocking(writing, False)
        os.write(writing, b"\n" * min(size, _LARGEST_SETTINGS))
    return reading


def _end_of_links(caller: Caller, base: int, path: str) -> Entry:
    """Creating a file through a link to nothing creates what the link names."""
    entry = caller.entry(base, path)
    for _ in range(_MAX_LINKS):
        try:
            target = os.readlink(entry.name, dir_fd=entry.folder.descriptor)
        except OSError:
            return entry
        entry = caller.entry(AT_FDCWD, os.path.join(entry.folder.path, target))
    raise refusal(errno.ELOOP)


def _beside_a_descriptor(base: int, path: str) -> bool:
    """`ps` and its like open a process's entries from its folder."""
    return not path.startswith("/") and (base - AT_FDCWD) % 2**32 != 0

"""Modes, owners and times, which Landlock does not cover. The warden sets them, on writable files only."""

import errno
import os
import stat
import struct

from lockgate.sandbox.linux import syscall
from lockgate.sandbox.programs.descriptors import AT_FDCWD, link_to
from lockgate.sandbox.programs.layout import Layout
from lockgate.sandbox.warden.caller import AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW, Caller, File, refusal, signed
from lockgate.sandbox.warden.changes import Changes
from lockgate.sandbox.warden.outcomes import Done, Outcome

_TIMES = struct.Struct("=4q")  # of access and of change, each as seconds and a fraction


class Attributes:
    def __init__(self, layout: Layout, changes: Changes) -> None:
        self._layout = layout
        self._changes = changes

    def set_mode(self, caller: Caller, base: int, path: int | None, mode: int) -> Outcome:
        file = self._target(caller, base, path, 0)
        was = os.fstat(file.descriptor).st_mode
        if mode & (stat.S_ISUID | stat.S_ISGID) and not stat.S_ISDIR(was):
            raise refusal(errno.EPERM)
        # That bit switches a hook on or off. Git flips it on its settings, to learn whether the file system keeps it.
        switches = bool((mode ^ was) & 0o111) and os.path.basename(file.path) != "config"
        self._changes.before_editing(file, harmless=not switches)
        os.chmod(link_to(file.descriptor), mode & 0o7777)
        return Done()

    def set_owner(self, caller: Caller, base: int, path: int | None, user: int, group: int, flags: int) -> Outcome:
        target = link_to(self._target(caller, base, path, flags).descriptor).encode()
        syscall("fchownat", AT_FDCWD, target, signed(user), signed(group), 0)
        return Done()

    def set_times(self, caller: Caller, base: int, path: int, times: int, flags: int) -> Outcome:
        return self._touch(caller, base, path, caller.read(times, _TIMES.size) if times else None, flags)

    def set_microseconds(self, caller: Caller, base: int, path: int, times: int) -> Outcome:
        if not times:
            return self._touch(caller, base, path, None, 0)
        accessed, and_micros, changed, with_micros = _TIMES.unpack(caller.read(times, _TIMES.size))
        return self._touch(caller, base, path, _TIMES.pack(accessed, and_micros * 1000, changed, with_micros * 1000), 0)

    def set_seconds(self, caller: Caller, path: int, times: int) -> Outcome:
        if not times:
            return self._touch(caller, AT_FDCWD, path, None, 0)
        accessed, changed = struct.unpack("=2q", caller.read(times, 16))
        return self._touch(caller, AT_FDCWD, path, _TIMES.pack(accessed, 0, changed, 0), 0)

    def _touch(self, caller: Caller, base: int, path: int, times: bytes | None, flags: int) -> Outcome:
        if not path and signed(base) == AT_FDCWD:
            raise refusal(errno.EFAULT)
        file = self._target(caller, base, path or None, flags)
        mode = os.fstat(file.descriptor).st_mode
        if stat.S_ISSOCK(mode):  # its age tells a socket of the host's from the program's own
            raise refusal(errno.EPERM)
        if not stat.S_ISDIR(mode):
            self._changes.before_editing(file, harmless=True)
        syscall("utimensat", AT_FDCWD, link_to(file.descriptor).encode(), times, 0)
        return Done()

    def _target(self, caller: Caller, base: int, path: int | None, flags: int) -> File:
        """With no path, `base` is the file itself. A path that has a draft means the draft."""
        text = "" if path is None else caller.text(path)
        if text and self._changes.has_drafts and (draft := self._changes.draft_at(caller.entry(base, text).path)):
            return File(draft, "")
        if path is None or (not text and flags & AT_EMPTY_PATH):
            file = caller.held(base)
        else:
            file = caller.file(base, text, follow=not flags & AT_SYMLINK_NOFOLLOW)
        if not self._layout.may_change(file.path) or self._layout.is_hidden_file(file.descriptor):
            raise refusal(errno.EPERM)
        return file

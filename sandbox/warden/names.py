"""Makes, moves and removes names for a program, which Landlock gives no right to.

A hidden or read-only path is never moved, linked or removed, and no folder above one is moved or made a link. A call
that is not the warden's to make goes back to Linux, which gives the usual error.
"""

import errno
import os
import stat
from contextlib import ExitStack, suppress

from lockgate.sandbox.linux import syscall
from lockgate.sandbox.programs.descriptors import AT_FDCWD, closed, identity, link_to
from lockgate.sandbox.programs.layout import Layout
from lockgate.sandbox.warden.caller import AT_EMPTY_PATH, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, Caller, Entry, refusal
from lockgate.sandbox.warden.changes import Changes, is_nameless
from lockgate.sandbox.warden.outcomes import Done, Outcome, Resume

_NO_REPLACE, _EXCHANGE = 1, 2


class Names:
    def __init__(self, layout: Layout, changes: Changes) -> None:
        self._layout = layout
        self._changes = changes

    def make_folder(self, caller: Caller, base: int, path: int, mode: int) -> Outcome:
        if not may_name(self._layout, entry := caller.entry(base, caller.text(path))):
            return Resume()
        self._changes.before_making(entry.path, is_folder=True)
        caller.lend_umask()
        os.mkdir(entry.name, mode & 0o1777, dir_fd=entry.folder.descriptor)
        return Done()

    def make_node(self, caller: Caller, base: int, path: int, mode: int) -> Outcome:
        entry = caller.entry(base, caller.text(path))
        if not may_name(self._layout, entry) or stat.S_IFMT(mode & 0xFFFF) not in (0, stat.S_IFREG, stat.S_IFIFO):
            return Resume()
        self._changes.before_making(entry.path)
        caller.lend_umask()
        os.mknod(entry.name, mode & 0o170777, dir_fd=entry.folder.descriptor)
        return Done()

    def make_symlink(self, caller: Caller, target: int, base: int, path: int) -> Outcome:
        entry, text = caller.entry(base, caller.text(path)), caller.text(target)
        if not may_name(self._layout, entry) or self._layout.must_stay(entry.path):
            return Resume()
        self._changes.before_making(entry.path, link=text)
        os.symlink(text, entry.name, dir_fd=entry.folder.descriptor)
        return Done()

    def remove(self, caller: Caller, base: int, path: int, flags: int) -> Outcome:
        if not may_name(self._layout, entry := caller.entry(base, caller.text(path))):
            return Resume()
        self._check_movable(entry)
        if not self._changes.drop_draft(entry.path) or os.path.lexists(entry.path):
            self._unlink(entry, flags & AT_REMOVEDIR)
        return Done()

    def link(self, caller: Caller, old_base: int, old: int, new_base: int, new: int, flags: int) -> Outcome:
        old_text, entry = caller.text(old), caller.entry(new_base, caller.text(new))
        if not old_text and flags & AT_EMPTY_PATH:
            file = caller.held(old_base)
        else:
            file = caller.file(old_base, old_text, follow=bool(flags & AT_SYMLINK_FOLLOW))
        if not may_name(self._layout, entry) or self._layout.must_stay(entry.path):
            return Resume()
        status = os.fstat(file.descriptor)
        # A file whose name has gone could be any file, under another name.
        guarded = status.st_nlink > 0 and (is_nameless(file) or self._changes.is_guarded(file.path))
        if guarded or not self._layout.may_change(file.path) or self._layout.is_hidden_file(file.descriptor):
            raise refusal(errno.EXDEV)  # as Landlock answers, which makes callers copy instead
        text = os.readlink("", dir_fd=file.descriptor) if stat.S_ISLNK(status.st_mode) else None
        if text is None and self._changes.is_guarded(entry.path) and not os.path.lexists(entry.path):
            self._changes.offer(entry.path, file.descriptor)
            return Done()
        self._changes.before_making(entry.path, link=text)
        source = link_to(file.descriptor).encode()
        syscall("linkat", AT_FDCWD, source, entry.folder.descriptor, os.fsencode(entry.name), AT_SYMLINK_FOLLOW)
        return Done()

    def rename(self, caller: Caller, old_base: int, old: int, new_base: int, new: int, flags: int) -> Outcome:
        source, target = caller.entry(old_base, caller.text(old)), caller.entry(new_base, caller.text(new))
        if (flags := flags & 0xFFFFFFFF) not in (0, _NO_REPLACE, _EXCHANGE):
            raise refusal(errno.EINVAL)
        self._check_movable(source)
        self._check_movable(target)
        if flags == _NO_REPLACE and os.path.lexists(target.path):
            raise refusal(errno.EEXIST)
        if source.path == target.path or self._moved_as_a_draft(source, target, flags):
            os.lstat(target.path)
            return Done()
        with ExitStack() as stack:
            for one, other in ((source, target), (target, source))[: 2 if flags == _EXCHANGE else 1]:
                stack.enter_context(self._changes.moving(one.path, other.path))
            from_here = (source.folder.descriptor, os.fsencode(source.name))
            syscall("renameat2", *from_here, target.folder.descriptor, os.fsencode(target.name), flags)
        return Done()

    def _moved_as_a_draft(self, source: Entry, target: Entry, flags: int) -> bool:
        """A file gets to an autorun path only as a vetted copy, since the program may still hold it open."""
        if flags == _EXCHANGE:
            if self._changes.is_guarded(source.path) or self._changes.is_guarded(target.path):
                raise refusal(errno.EINVAL)
            return False
        if not self._changes.is_guarded(target.path):
            return False
        if (draft := self._changes.draft_at(source.path)) is not None:
            self._changes.offer(target.path, draft)
            self._changes.drop_draft(source.path)
            return True
        with closed(os.open(source.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=source.folder.descriptor)) as file:
            if stat.S_IFMT(os.fstat(file).st_mode) in (stat.S_IFDIR, stat.S_IFLNK):
                return False
            self._changes.offer(target.path, file)
        self._unlink(source, 0)
        return True

    def _unlink(self, entry: Entry, flags: int) -> None:
        with self._changes.removing(entry.path):
            syscall("unlinkat", entry.folder.descriptor, os.fsencode(entry.name), flags)

    def _check_movable(self, entry: Entry) -> None:
        with suppress(FileNotFoundError):
            if identity(os.lstat(entry.name.rstrip("/"), dir_fd=entry.folder.descriptor)) in self._layout.pinned:
                raise refusal(errno.EACCES)
        if self._layout.must_stay(entry.path) or not may_name(self._layout, entry):
            raise refusal(errno.EACCES)


def may_name(layout: Layout, entry: Entry) -> bool:
    ordinary = entry.name.rstrip("/") not in (".", "..") and not is_nameless(entry.folder)
    return ordinary and layout.may_change(entry.folder.path) and layout.may_change(entry.path)

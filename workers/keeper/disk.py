"""The keeper's operations on canonical paths. No link is followed, and its warden makes each open and each change."""

import collections
import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lockgate.sandbox import disk
from lockgate.sandbox.disk import missing_folders as missing_folders
from lockgate.workers.keeper.link import MAX_DESCRIPTORS, Descriptor, in_warden


def open_file(path: str) -> tuple[int, os.stat_result]:
    descriptor = open_to_read(path)
    return descriptor, os.fstat(descriptor)


def contents(path: str, most: int) -> bytes | None:
    """None unless it is a file of at most that size, which can be read."""
    with contextlib.suppress(OSError, ValueError), open(open_to_read(path), "rb") as file:
        return file.read() if os.fstat(file.fileno()).st_size <= most else None
    return None


def entries(path: str, most: int) -> list[tuple[str, os.stat_result]]:
    return disk.entries_of(open_to_list(path), most)


def entries_of_each(paths: list[str], most: int) -> Iterator[list[tuple[str, os.stat_result]] | OSError]:
    """For at most `MAX_DESCRIPTORS` folders, which the warden opens in one request."""
    waiting = collections.deque(open_each_to_list(paths))
    try:
        while waiting:
            folder = waiting.popleft()
            try:
                yield disk.entries_of(folder, most) if folder >= 0 else OSError(-folder, os.strerror(-folder))
            except OSError as error:
                yield error
    finally:
        for folder in waiting:
            if folder >= 0:
                os.close(folder)


def open_each(paths: list[str], open_one: Callable[[str], Any]) -> list[int]:
    """A descriptor for each, or else its error's number, negated."""
    found = []
    for path in paths[:MAX_DESCRIPTORS]:
        try:
            found.append(open_one(path))
        except OSError as error:
            found.append(-(error.errno or errno.EIO))
    return found


def describe(path: str) -> os.stat_result:
    """Of the link itself, if it is one. It opens nothing, so a keeper needs no help with it."""
    if os.path.realpath(folder := os.path.dirname(path)) != folder:
        raise OSError(errno.ELOOP, disk.BEHIND_A_LINK)
    return os.lstat(path)


def make_file(path: str, pieces: Iterable[bytes], mode: int, modified_ns: int, draft: str) -> None:
    """Atomic, and in bounded memory. It keeps the owner of a file that it replaces."""
    with contextlib.ExitStack() as undo:
        with open(begin_draft(path, draft), "wb") as file:
            undo.callback(drop_draft, path, draft)
            file.writelines(pieces)
        finish_draft(path, draft, mode, modified_ns)
        undo.pop_all()


@in_warden
def open_to_read(path: str) -> int:
    return Descriptor(disk.open_file(path)[0])


@in_warden
def open_to_list(path: str) -> int:
    return Descriptor(disk.open_folder(path))


@in_warden
def open_each_to_list(paths: list[str]) -> list[int]:
    return open_each(paths, open_to_list)


@in_warden
def set_mode(path: str, mode: int) -> None:
    with disk.opened(path, os.O_PATH) as descriptor:
        os.chmod(f"/proc/self/fd/{descriptor}", mode)


@in_warden
def make_folder(path: str) -> None:
    with _unlocked_parent(path) as (folder, name):
        os.mkdir(name, 0o700, dir_fd=folder)


@in_warden
def make_link(path: str, target: str) -> None:
    with _unlocked_parent(path) as (folder, name):
        os.symlink(target, name, dir_fd=folder)


@in_warden
def discard(path: str, is_folder: bool) -> None:
    """A folder must be empty."""
    with _unlocked_parent(path) as (folder, name):
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)


@in_warden
def begin_draft(path: str, draft: str) -> int:
    with _unlocked_parent(path) as (folder, _):
        return Descriptor(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder))


@in_warden
def finish_draft(path: str, draft: str, mode: int, modified_ns: int) -> None:
    with _unlocked_parent(path) as (folder, name):
        with open(disk.open_file(os.path.join(os.path.dirname(path), draft))[0], "rb") as file:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            os.fchmod(file.fileno(), mode)
            os.utime(file.fileno(), ns=(modified_ns, modified_ns))
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


@in_warden
def drop_draft(path: str, draft: str) -> None:
    with _unlocked_parent(path) as (folder, _):
        os.unlink(draft, dir_fd=folder)


@contextlib.contextmanager
def _unlocked_parent(path: str) -> Iterator[tuple[int, str]]:
    """A folder that a program made read-only does not stand in the way of undo."""
    above = os.path.dirname(path)
    found = describe(above)
    with contextlib.ExitStack() as stack:
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and ~found.st_mode & stat.S_IRWXU:
            set_mode(above, stat.S_IMODE(found.st_mode) | stat.S_IRWXU)
            stack.callback(set_mode, above, stat.S_IMODE(found.st_mode))
        yield stack.enter_context(disk.parent(path))

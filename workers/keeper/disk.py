"""The keeper's operations on canonical paths. Like the kernel's, they follow no link."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator

from lockgate.sandbox.disk import contents as contents
from lockgate.sandbox.disk import entries as entries
from lockgate.sandbox.disk import missing_folders as missing_folders
from lockgate.sandbox.disk import open_file as open_file
from lockgate.sandbox.disk import opened, parent


def describe(path: str) -> os.stat_result:
    """Of the link itself, if it is one."""
    with opened(path, os.O_PATH | os.O_NOFOLLOW) as descriptor:
        return os.fstat(descriptor)


def link_target(path: str) -> str:
    with opened(path, os.O_PATH | os.O_NOFOLLOW) as descriptor:
        return os.readlink("", dir_fd=descriptor)


def set_mode(path: str, mode: int) -> None:
    with opened(path, os.O_PATH) as descriptor:
        os.chmod(f"/proc/self/fd/{descriptor}", mode)


def make_folder(path: str) -> None:
    with _unlocked_parent(path) as (folder, name):
        os.mkdir(name, 0o700, dir_fd=folder)


def make_link(path: str, target: str) -> None:
    with _unlocked_parent(path) as (folder, name):
        os.symlink(target, name, dir_fd=folder)


def make_file(path: str, pieces: Iterable[bytes], mode: int, modified_ns: int, temporary: str) -> None:
    """Atomic, and in bounded memory. It keeps the owner of a file that it replaces."""
    with _unlocked_parent(path) as (folder, name):
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                file.writelines(pieces)
                file.flush()
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    old = os.stat(name, dir_fd=folder, follow_symlinks=False)
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, mode)
                os.utime(descriptor, ns=(modified_ns, modified_ns))
            os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            os.unlink(temporary, dir_fd=folder)
            raise


def discard(path: str, *, is_folder: bool) -> None:
    """A folder must be empty."""
    with _unlocked_parent(path) as (folder, name):
        (os.rmdir if is_folder else os.unlink)(name, dir_fd=folder)


@contextlib.contextmanager
def _unlocked_parent(path: str) -> Iterator[tuple[int, str]]:
    """A folder that a program made read-only does not stand in the way of undo."""
    above = os.path.dirname(path)
    found = describe(above)
    with contextlib.ExitStack() as stack:
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and ~found.st_mode & stat.S_IRWXU:
            set_mode(above, stat.S_IMODE(found.st_mode) | stat.S_IRWXU)
            stack.callback(set_mode, above, stat.S_IMODE(found.st_mode))
        yield stack.enter_context(parent(path))

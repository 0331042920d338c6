"""File operations on canonical paths that follow no link, so what is opened is what was decided on.

A link put in place after the decision makes the operation fail. A FIFO or device is never opened.
"""

import contextlib
import ctypes
import errno
import functools
import itertools
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator

BEHIND_A_LINK = "It is a link, or lies behind one"
_OPENAT2 = 437  # the same on every architecture
_AT_FDCWD = -100
_RESOLVE_NO_SYMLINKS = 0x04


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _open(path: str, flags: int) -> int:
    how = struct.pack("=QQQ", flags | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    number, folder, size = ctypes.c_long(_OPENAT2), ctypes.c_long(_AT_FDCWD), ctypes.c_size_t(len(how))
    descriptor = int(_libc().syscall(number, folder, os.fsencode(path), how, size))
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, BEHIND_A_LINK if code == errno.ELOOP else os.strerror(code))
    return descriptor


@contextlib.contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    descriptor = _open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_file(path: str) -> tuple[int, os.stat_result]:
    with opened(path, os.O_PATH) as probe:
        _require_file(os.fstat(probe))
    with contextlib.ExitStack() as undo:
        descriptor = _open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        undo.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        _require_file(status)
        undo.pop_all()
    return descriptor, status


def contents(path: str, most: int) -> tuple[bytes, os.stat_result] | None:
    try:
        descriptor, status = open_file(path)
    except FileNotFoundError:
        return None
    with open(descriptor, "rb") as file:
        if status.st_size > most:
            raise OSError(errno.EFBIG, f"It is over {most:,} bytes, the most that can be kept for undo")
        return file.read(), status


def starts_of(paths: Iterable[str], most: Callable[[int], int]) -> Iterator[tuple[str, os.stat_result, bytes]]:
    """The first `most(size)` bytes of each that is a file and can be read. Neighbours share their folder's opening."""
    for above, group in itertools.groupby(paths, lambda path: path.rpartition("/")[0]):
        with contextlib.ExitStack() as stack:
            folder = None
            for path in group:
                try:
                    folder = stack.enter_context(opened(above or "/", os.O_PATH)) if folder is None else folder
                    yield path, *_start_of(folder, path[len(above) + 1 :], most)
                except OSError as error:
                    raise_if_passing(error)


def _start_of(folder: int, name: str, most: Callable[[int], int]) -> tuple[os.stat_result, bytes]:
    _require_file(os.lstat(name, dir_fd=folder))
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    try:
        _require_file(status := os.fstat(descriptor))
        data = os.read(descriptor, wanted := most(status.st_size))
        while len(data) < min(wanted, status.st_size) and (more := os.read(descriptor, wanted - len(data))):
            data += more
        return status, data
    finally:
        os.close(descriptor)


def open_folder(path: str) -> int:
    return _open(path, os.O_RDONLY | os.O_DIRECTORY)


def small_files(paths: Iterable[str], room: int) -> Iterator[tuple[str, bytes, os.stat_result]]:
    """Those that can be read whole, in `room` bytes together."""

    def most(size: int) -> int:
        return size + 1 if size <= room else 0

    for path, status, data in starts_of(paths, most):
        if len(data) == status.st_size <= room:
            room -= len(data)
            yield path, data, status


def entries_of(folder: int, most: int, start: int = 0) -> list[tuple[str, os.stat_result]]:
    """It closes the folder."""
    found = []
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder)
        for entry in itertools.islice(stack.enter_context(os.scandir(folder)), start, start + most):
            try:
                found.append((entry.name, entry.stat(follow_symlinks=False)))
            except FileNotFoundError:
                continue
    return sorted(found, key=lambda entry: entry[0])


def missing_folders(path: str) -> tuple[str, ...]:
    """The folders that would have to be made to hold `path`, outermost first."""
    missing = []
    while not os.path.lexists(path := os.path.dirname(path)):
        missing.append(path)
    return tuple(reversed(missing))


def replace(path: str, data: bytes | Iterable[bytes], like: os.stat_result | None, temporary: str) -> None:
    """Atomic and durable. The file keeps the mode and owner of the one that it is `like`.

    It is written beside `path` under the name `temporary`, which the caller has stored in case of a crash.
    """
    for missing in missing_folders(path):
        with parent(missing) as (folder, name), contextlib.suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
    with parent(path) as (folder, name):
        mode = 0o666 if like is None else 0o600
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                file.writelines([data] if isinstance(data, bytes) else data)
                file.flush()
                if like is not None:
                    with contextlib.suppress(PermissionError):
                        os.fchown(descriptor, like.st_uid, like.st_gid)
                    os.fchmod(descriptor, like.st_mode & 0o777)
                os.fsync(descriptor)
            os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(temporary, dir_fd=folder)
            raise
        os.fsync(folder)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError), parent(path) as (folder, name):
        os.unlink(name, dir_fd=folder)


@contextlib.contextmanager
def parent(path: str) -> Iterator[tuple[int, str]]:
    with opened(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY) as folder:
        yield folder, os.path.basename(path)


def raise_if_passing(error: OSError) -> None:
    """What is found of a file is remembered, so a shortage must not be taken for a fact about it."""
    if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
        raise error


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "It is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file")

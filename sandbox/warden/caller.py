"""The thread whose system call is waiting: its memory, and its paths resolved as it would resolve them.

An argument is copied once. A path becomes a descriptor, and both the check and the act use that.
"""

import errno
import os
import re
from contextlib import ExitStack
from dataclasses import dataclass

from lockgate.sandbox.linux import process_descriptor, syscall
from lockgate.sandbox.programs.descriptors import AT_FDCWD, NO_MAGIC_LINKS, closed, hold, path_of, read_small
from lockgate.sandbox.programs.notifications import Listener, Notification

AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000
SHARED_MEMORY = "/dev/shm/"
_PATH_MAX = 4096
_OWN_DESCRIPTOR = re.compile(r"(?:/proc/self|/proc/thread-self|/dev)/fd/([0-9]{1,9})(?:/+(.*))?", re.DOTALL)
_STREAMS = {"/dev/stdin": "/dev/fd/0", "/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


def refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def signed(argument: int) -> int:
    """An `int` argument, of which Linux ignores the upper half."""
    return (argument + 2**31) % 2**32 - 2**31


@dataclass(frozen=True)
class File:
    descriptor: int
    path: str


@dataclass(frozen=True)
class Entry:
    """A name in a folder, which need not exist. `name` keeps any slash at its end, since that has a meaning."""

    folder: File
    name: str

    @property
    def path(self) -> str:
        return os.path.join(self.folder.path, self.name.rstrip("/"))


class Caller(ExitStack):
    def __init__(self, listener: Listener, call: Notification, shared_memory: str | None) -> None:
        """`shared_memory` is the folder that stands in for /dev/shm, if no mount does."""
        super().__init__()
        self.listener = listener
        self.call = call
        self._shared_memory = shared_memory
        self._proc = f"/proc/{call.thread}"

    def read(self, address: int, size: int) -> bytes:
        if len(data := self._read_up_to(address, size)) < size:
            raise refusal(errno.EFAULT)
        return data

    def write(self, address: int, data: bytes) -> None:
        with closed(os.open(f"{self._proc}/mem", os.O_WRONLY)) as memory:
            self.listener.confirm(self.call)
            os.pwrite(memory, data, address)

    def text(self, address: int) -> str:
        text, end, _ = self._read_up_to(address, _PATH_MAX).partition(b"\0")
        if not end:
            raise refusal(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def held(self, number: int) -> File:
        """What one of its descriptors names, or its working folder."""
        link = "cwd" if signed(number) == AT_FDCWD else f"fd/{signed(number)}"
        try:
            descriptor = os.open(f"{self._proc}/{link}", os.O_PATH)
        except FileNotFoundError:
            raise refusal(errno.EBADF) from None
        file = self._keep(descriptor)
        self.listener.confirm(self.call)
        return file

    def copy(self, number: int) -> int:
        """A duplicate of one of its descriptors."""
        with closed(process_descriptor(int(self._field("status", b"Tgid:")))) as process:
            self.listener.confirm(self.call)
            return syscall("pidfd_getfd", process, number)

    def file(self, base: int, path: str, *, follow: bool = True) -> File:
        if match := _OWN_DESCRIPTOR.fullmatch(_STREAMS.get(path, path)):
            if match[2]:
                base, path = int(match[1]), match[2]
            elif follow:
                return self.held(int(match[1]))
        path = self._as_seen_from_here(path)
        start = AT_FDCWD if path.startswith("/") else self.held(base).descriptor
        return self._keep(hold(path, start, flags=0 if follow else os.O_NOFOLLOW, resolve=NO_MAGIC_LINKS))

    def entry(self, base: int, path: str) -> Entry:
        if not path:
            raise refusal(errno.ENOENT)
        folder, slash, name = path.rstrip("/").rpartition("/")
        if not name:
            return Entry(self.file(base, "/"), ".")
        return Entry(self.file(base, folder + slash or "."), name + "/" * path.endswith("/"))

    def in_shared_memory(self, path: str) -> bool:
        return self._shared_memory is not None and path.startswith(SHARED_MEMORY)

    def descriptor_flags(self, number: int) -> int:
        return int(self._field(f"fdinfo/{signed(number)}", b"flags:"), 8)

    def lend_umask(self) -> int:
        """What the warden makes next gets the mode that the caller's own would."""
        os.umask(mask := int(self._field("status", b"Umask:"), 8))
        return mask

    def _as_seen_from_here(self, path: str) -> str:
        if self.in_shared_memory(path):
            return f"{self._shared_memory}/{path.removeprefix(SHARED_MEMORY)}"
        for own in ("/proc/self", "/proc/thread-self"):
            if path == own or path.startswith(own + "/"):
                process = f"/proc/{int(self._field('status', b'Tgid:'))}"
                return (process if own == "/proc/self" else self._proc) + path.removeprefix(own)
        return path

    def _keep(self, descriptor: int) -> File:
        self.callback(os.close, descriptor)
        return File(descriptor, path_of(descriptor))

    def _field(self, entry: str, name: bytes) -> bytes:
        for line in read_small(f"{self._proc}/{entry}").split(b"\n"):
            if line.startswith(name):
                return line.removeprefix(name)
        raise refusal(errno.ESRCH)

    def _read_up_to(self, address: int, size: int) -> bytes:
        try:
            with closed(os.open(f"{self._proc}/mem", os.O_RDONLY)) as memory:
                data = os.pread(memory, size, address)
        except (OSError, OverflowError):
            raise refusal(errno.EFAULT) from None
        self.listener.confirm(self.call)
        return data

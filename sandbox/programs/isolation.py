"""Namespaces for a program, where the host allows every step: its own processes, network, terminals and /tmp.

Hidden paths are covered by mounts. A mount needs no placeholder, so nothing is written to a granted folder.
"""

import fcntl
import os
import signal
import socket
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from lockgate.sandbox.linux import close_from, syscall
from lockgate.sandbox.namespaces import keep_identity
from lockgate.sandbox.privileges import PR_SET_PDEATHSIG
from lockgate.sandbox.programs.descriptors import AT_FDCWD, Identity, closed, hold, identity, link_to
from lockgate.sandbox.programs.layout import Layout, Unhidden, ancestors, outermost
from lockgate.sandbox.programs.system import MAX_TERMINALS, SECOND_LOOPBACK, TERMINALS, WITHHELD

_NEW_MOUNT, _NEW_UTS, _NEW_IPC = 0x00020000, 0x04000000, 0x08000000
_NEW_USER, _NEW_PID, _NEW_NET = 0x10000000, 0x20000000, 0x40000000
_MS_NOSUID, _MS_NODEV, _MS_NOEXEC, _MS_BIND, _MS_REC, _MS_PRIVATE = 2, 4, 8, 1 << 12, 1 << 14, 1 << 18
_AT_RECURSIVE, _MOUNT_ATTR_RDONLY = 0x8000, 1
_SIOCSIFFLAGS, _SIOCSIFADDR, _IFF_UP = 0x8914, 0x8916, 1
_SIOCGSKNS, _NS_GET_USERNS = 0x894C, 0xB701

SCRATCH = ("/tmp", "/dev/shm")

# Entries of /proc that describe the host, some of which root can read without any capability.
_HOST_ENTRIES = (
    *("cmdline", "bootconfig", "keys", "key-users", "kallsyms", "interrupts", "timer_list", "sched_debug"),
    *("slabinfo", "vmallocinfo", "pagetypeinfo", "kpagecount", "kpageflags", "kpagecgroup"),
)


def available() -> bool:
    """Some hosts grant a namespace and then refuse its use, so every kind of step is tried in a throwaway child."""
    child = os.fork()
    if child == 0:
        try:
            enter()
            _own_mounts()
            _mount_memory("/dev/shm", "size=4096")
            _bind("/dev/shm", "/dev/shm", writable=False)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def enter(neighbour: int | None = None) -> None:
    """Returns in a child, the first process of new namespaces. When it ends, Linux kills all that is in them.

    With a socket of another warden's, it takes that one's network in place of a new one.
    """
    user, group = os.geteuid(), os.getegid()
    if neighbour is not None:
        _join_network_of(neighbour)
    syscall("unshare", _NEW_USER | _NEW_PID | _NEW_IPC | _NEW_UTS | (_NEW_NET if neighbour is None else 0))
    keep_identity(user, group)
    if child := os.fork():
        close_from(3)
        os._exit(0 if os.waitpid(child, 0)[1] == 0 else 1)
    syscall("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)
    if neighbour is not None:
        return
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        alias = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(SECOND_LOOPBACK))
        fcntl.ioctl(any_socket, _SIOCSIFADDR, alias)


def _join_network_of(neighbour: int) -> None:
    """That takes the rights of the user namespace which owns it. They are lost on making one's own."""
    with (
        closed(neighbour),
        closed(fcntl.ioctl(neighbour, _SIOCGSKNS)) as network,
        closed(fcntl.ioctl(network, _NS_GET_USERNS)) as owner,
    ):
        syscall("setns", owner, _NEW_USER)
        syscall("setns", network, _NEW_NET)


def arrange(layout: Layout, private: str, size: int) -> dict[str, Identity]:
    """Make the program's mounts, and say what now covers each hidden path. `private` holds its home."""
    _own_mounts()
    for folder in layout.scratch:
        with _keeping(folder, (*layout.writable, private)):
            _mount_memory(folder, f"size={size},nr_inodes=100000,mode=1777")
    blank = os.path.join(private, "blank")
    os.mknod(blank, stat.S_IFREG)
    for name in _HOST_ENTRIES:
        with suppress(FileNotFoundError):
            _bind(blank, f"/proc/{name}", writable=False)
    for path in map(os.path.realpath, filter(os.path.isfile, WITHHELD)):
        if not layout.may_read(path):
            _bind(os.devnull, path, writable=False)
    return {path: _mask(path, blank, private) for path in sorted(layout.hidden)}


def _own_mounts() -> None:
    syscall("unshare", _NEW_MOUNT)
    syscall("mount", None, b"/", None, _MS_REC | _MS_PRIVATE)
    syscall("mount", b"proc", b"/proc", b"proc", _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    if os.path.exists(TERMINALS):
        options = b"newinstance,ptmxmode=0666,mode=0600,max=%d" % MAX_TERMINALS
        syscall("mount", b"devpts", TERMINALS.encode(), b"devpts", _MS_NOSUID | _MS_NOEXEC, options)


def _mask(path: str, blank: str, private: str) -> Identity:
    try:
        if not os.path.isdir(path):
            _bind(blank, path, writable=False)
            return identity(os.stat(blank))
        with _keeping(path, [private]):
            _mount_memory(path, "size=4096,mode=700")
        os.chmod(path, stat.S_IXUSR)
        _make_read_only(path, 0)
        return identity(os.stat(path))
    except OSError as error:
        raise Unhidden(path, f"it cannot be covered by a mount ({error.strerror})") from error


@contextmanager
def _keeping(folder: str, kept: Iterable[str]) -> Iterator[None]:
    """Around a mount on `folder`: puts back the kept paths that were inside it."""
    with ExitStack() as stack:
        held = {path: stack.enter_context(closed(hold(path))) for path in outermost(kept) if folder in ancestors(path)}
        yield
        for path, descriptor in held.items():
            _make_mount_point(path, is_folder=os.path.isdir(link_to(descriptor)))
            _bind(link_to(descriptor), path, writable=True)


def _make_mount_point(path: str, *, is_folder: bool) -> None:
    os.makedirs(path if is_folder else os.path.dirname(path), exist_ok=True)
    if not is_folder:
        os.mknod(path, stat.S_IFREG)


def _mount_memory(folder: str, options: str) -> None:
    with closed(hold(folder)) as target:
        syscall("mount", b"tmpfs", link_to(target).encode(), b"tmpfs", _MS_NOSUID | _MS_NODEV, options.encode())


def _bind(source: str, path: str, *, writable: bool) -> None:
    with closed(hold(path)) as target:
        syscall("mount", os.fsencode(source), link_to(target).encode(), None, _MS_BIND | _MS_REC)
    if not writable:
        _make_read_only(path, _AT_RECURSIVE)


def _make_read_only(path: str, flags: int) -> None:
    attributes = struct.pack("=4Q", _MOUNT_ATTR_RDONLY, 0, 0, 0)
    syscall("mount_setattr", AT_FDCWD, os.fsencode(path), flags, attributes, len(attributes))

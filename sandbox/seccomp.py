"""Installs a seccomp program on every thread of this process. It can never be removed."""

import ctypes
import errno
import struct

from lockgate.sandbox import bpf
from lockgate.sandbox.errors import Unconfinable
from lockgate.sandbox.linux import syscall

_SET_MODE_FILTER, _GET_ACTION_AVAIL = 1, 2
_FLAG_TSYNC, _FLAG_WAIT_KILLABLE_RECV = 1, 32
FLAG_NEW_LISTENER = 8


def check_available() -> None:
    try:
        syscall("seccomp", _GET_ACTION_AVAIL, 0, struct.pack("=I", bpf.KILL))
    except OSError as error:
        raise Unconfinable(
            f"seccomp filters are not available ({error.strerror}): use a Linux kernel built with "
            "CONFIG_SECCOMP_FILTER, and a container profile that allows the seccomp call"
        ) from error


def install(program: bytes) -> None:
    """Needs no_new_privs to be set."""
    if thread := _load(program, _FLAG_TSYNC):
        raise Unconfinable(f"cannot filter system calls: thread {thread} has a filter of its own")


def install_with_listener(program: bytes) -> int:
    """For a process with one thread. Returns the descriptor on which its notifications arrive.

    Once a notification has been received, no signal restarts the call, so nothing is performed twice.
    """
    try:
        return _load(program, FLAG_NEW_LISTENER | _FLAG_WAIT_KILLABLE_RECV)
    except OSError as error:
        if error.errno == errno.EINVAL:  # a vendor's kernel may have a newer Landlock than seccomp
            raise Unconfinable("programs need the seccomp notifications of Linux 5.19 or later") from error
        raise


def _load(program: bytes, flags: int) -> int:
    instructions = ctypes.create_string_buffer(program, len(program))
    header = struct.pack("@HP", len(program) // bpf.INSTRUCTION.size, ctypes.addressof(instructions))
    return syscall("seccomp", _SET_MODE_FILTER, flags, header)

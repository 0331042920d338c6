"""What a process gives up about itself: Linux capabilities, and outliving its parent."""

import ctypes
import errno
import itertools
import os
import signal
import struct

from lockgate.sandbox.errors import required
from lockgate.sandbox.linux import syscall

PR_SET_PDEATHSIG, PR_GET_PDEATHSIG = 1, 2
PR_GET_DUMPABLE, PR_SET_DUMPABLE = 3, 4
PR_SET_NAME, PR_GET_NAME = 15, 16
PR_CAPBSET_READ, PR_CAPBSET_DROP = 23, 24
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS = 38, 39

_CAP_SETPCAP = 1 << 8
_CAPABILITY_VERSION = 0x20080522
_SETS = struct.Struct("=6I")  # effective, permitted and inheritable: the low words, then the high words


def die_with_parent(parent_pid: int) -> None:
    """Be killed when the parent ends, or now if it already has.

    Linux watches the thread that started this process, so that thread must live as long as the parent.
    """
    with required("tie this process to its parent"):
        syscall("prctl", PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        os.kill(os.getpid(), signal.SIGKILL)


def adopt_orphans() -> None:
    """No descendant can leave this process's tree, however it forks."""
    with required("adopt orphaned processes"):
        syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)


def forbid_new_privileges() -> None:
    syscall("prctl", PR_SET_NO_NEW_PRIVS, 1)


def held_capabilities() -> int:
    """A mask of the capabilities that are effective, permitted or inheritable."""
    sets = ctypes.create_string_buffer(_SETS.size)
    syscall("capget", _header(), sets)
    words: tuple[int, ...] = _SETS.unpack(sets.raw)
    return words[0] | words[1] | words[2] | (words[3] | words[4] | words[5]) << 32


def drop_capabilities(keeping: int = 0) -> None:
    """Empty every set, but for the mask `keeping`. Linux empties the ambient set along with the permitted one.

    Only a holder of CAP_SETPCAP may change the bounding set. For anyone else it stays as it is, and
    is inert under no_new_privs.
    """
    if held_capabilities() & _CAP_SETPCAP:
        _empty_bounding_set()
    kept = held_capabilities() & keeping
    syscall("capset", _header(), _SETS.pack(kept, kept, 0, 0, 0, 0))


def _empty_bounding_set() -> None:
    try:
        for capability in itertools.count():
            syscall("prctl", PR_CAPBSET_DROP, capability)
    except OSError as error:
        if error.errno != errno.EINVAL:  # the answer past the last capability that this Linux knows
            raise


def _header() -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION, 0))

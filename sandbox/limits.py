"""Resource limits that a process without capabilities cannot raise again.

Wall time and output are not here: they are enforced by whoever supervises the process.
"""

import ctypes
import struct
from dataclasses import dataclass

from lockgate.sandbox.errors import Unconfinable
from lockgate.sandbox.linux import libc, syscall

# The `resource` module would stop this package from importing on Windows, where it must explain itself.
_CPU, _FSIZE, _DATA, _CORE, _NOFILE, _MEMLOCK, _AS, _MSGQUEUE, _RTPRIO = 0, 1, 2, 4, 7, 8, 9, 12, 14
_RLIMIT = struct.Struct("=QQ")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@dataclass(frozen=True)
class Limits:
    memory_bytes: int  # address space, which includes the interpreter and each thread's stack
    cpu_seconds: int  # SIGXCPU at this point, and SIGKILL one second later
    descriptors: int


def apply_limits(limits: Limits) -> None:
    """A stricter limit that is already in force stays."""
    if min(limits.memory_bytes, limits.cpu_seconds, limits.descriptors) < 1:
        raise Unconfinable(f"every limit must be at least 1: {limits}")
    _lower(_AS, limits.memory_bytes, limits.memory_bytes)
    _lower(_CPU, limits.cpu_seconds, limits.cpu_seconds + 1)
    _lower(_NOFILE, limits.descriptors, limits.descriptors)
    for resource in (_CORE, _FSIZE, _MEMLOCK, _MSGQUEUE):
        _lower(resource, 0, 0)


def apply_program_limits(memory_bytes: int, cpu_seconds: int, file_bytes: int) -> None:
    """Writable memory is limited and address space is not, since Node, Go and Java reserve far more than they use."""
    _lower(_DATA, memory_bytes, memory_bytes)
    _lower(_CPU, cpu_seconds, cpu_seconds + 1)
    _lower(_FSIZE, file_bytes, file_bytes)
    for resource in (_CORE, _MSGQUEUE, _RTPRIO):  # at a real-time priority it would starve its warden
        _lower(resource, 0, 0)


def _lower(resource: int, soft: int, hard: int) -> None:
    current = ctypes.create_string_buffer(_RLIMIT.size)
    syscall("prlimit64", 0, resource, None, current)
    _, ceiling = _RLIMIT.unpack(current.raw)
    syscall("prlimit64", 0, resource, _RLIMIT.pack(min(soft, ceiling), min(hard, ceiling)))


def share_one_heap() -> None:
    """glibc reserves 64 MB of address space for each thread's heap, which would use up the memory limit.

    It is also told to keep a few megabytes that were freed, or each chunk of a stream would be mapped afresh.
    """
    if hasattr(libc(), "mallopt"):
        libc().mallopt(_M_ARENA_MAX, 1)
        libc().mallopt(_M_MMAP_THRESHOLD, 4 * 1024 * 1024)
        libc().mallopt(_M_TRIM_THRESHOLD, 8 * 1024 * 1024)

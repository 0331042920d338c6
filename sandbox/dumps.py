"""Keeps a process's memory to itself. It needs no table of system calls, so the kernel loads none."""

import ctypes
import os

from lockgate.sandbox.errors import Unconfinable

_PR_SET_DUMPABLE = 4


def forbid_dumps() -> None:
    """Leave no core dump, and close this process's memory to the same user's other processes."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0)) != 0:
        raise Unconfinable(f"cannot forbid memory dumps: {os.strerror(ctypes.get_errno())}")

"""Makes pseudo-terminals for a program that has no namespaces, and so shares /dev/pts with the person.

Landlock lets the program open nothing there. The warden opens only the far end of a terminal that it made, and only
through a descriptor taken at that time, which leads nowhere once the terminal has closed and its number is reused.
"""

import errno
import fcntl
import os
import struct

from lockgate.sandbox.programs.descriptors import closed, link_to
from lockgate.sandbox.programs.system import MAX_TERMINALS, NEW_TERMINAL, TERMINALS
from lockgate.sandbox.warden.caller import refusal
from lockgate.sandbox.warden.outcomes import Opened

_TIOCGPTN = 0x80045430


class Terminals:
    def __init__(self) -> None:
        self._made: dict[str, int] = {}

    def open(self, path: str, flags: int) -> Opened | None:
        """None if the path names no terminal of the program's."""
        how = flags & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY
        if path == NEW_TERMINAL:
            return Opened(self._make(how), flags)
        if path in self._made:
            return Opened(os.open(link_to(self._made[path]), how), flags)
        return None

    def _make(self, how: int) -> int:
        for path in [path for path, held in self._made.items() if os.fstat(held).st_nlink == 0]:
            os.close(self._made.pop(path))
        if len(self._made) >= MAX_TERMINALS:
            raise refusal(errno.ENOSPC)
        with closed(os.open(NEW_TERMINAL, how)) as near:
            (number,) = struct.unpack("=I", fcntl.ioctl(near, _TIOCGPTN, bytes(4)))
            if (path := f"{TERMINALS}/{number}") in self._made:
                os.close(self._made.pop(path))
            self._made[path] = os.open(path, os.O_PATH)
            return os.dup(near)

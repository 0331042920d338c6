"""Seccomp user notifications: a program's system call waits here until its warden answers."""

import fcntl
import os
import struct
from contextlib import suppress
from dataclasses import dataclass

from lockgate.sandbox.linux import architecture
from lockgate.sandbox.syscalls import NUMBERS

_RECEIVE, _SEND, _ID_VALID, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")  # id, thread, flags, call, architecture, instruction, arguments
_RESPONSE = struct.Struct("=QqiI")  # id, value, error, flags
_ADDITION = struct.Struct("=QIIII")  # id, flags, ours, theirs, their flags
_CONTINUE, _SET_DESCRIPTOR, _AND_ANSWER, _SAME_PROCESSOR = 1, 1, 2, 1


@dataclass(frozen=True)
class Notification:
    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]


class Listener:
    """Each method raises FileNotFoundError if the caller has been killed meanwhile."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._names = {architecture().number(name): name for name in NUMBERS}
        with suppress(OSError):  # only a matter of speed, from Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _SAME_PROCESSOR)

    def receive(self) -> Notification:
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(self.descriptor, _RECEIVE, buffer)
        cookie, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(buffer)
        return Notification(cookie, thread, self._names[number], tuple(arguments))

    def confirm(self, call: Notification) -> None:
        """Shows that what was read from /proc was the caller's, and not a later holder's of its number."""
        fcntl.ioctl(self.descriptor, _ID_VALID, struct.pack("=Q", call.id))

    def finish(self, call: Notification, error: int = 0, result: int = 0) -> None:
        fcntl.ioctl(self.descriptor, _SEND, _RESPONSE.pack(call.id, result, -error, 0))

    def resume(self, call: Notification) -> None:
        """Linux then reads the caller's memory afresh, so this must be safe whatever that holds."""
        fcntl.ioctl(self.descriptor, _SEND, _RESPONSE.pack(call.id, 0, 0, _CONTINUE))

    def finish_with(self, call: Notification, descriptor: int, flags: int) -> None:
        """The call returns a copy of this descriptor."""
        self._add(call, _AND_ANSWER, descriptor, 0, flags)

    def replace(self, call: Notification, theirs: int, descriptor: int, flags: int) -> None:
        self._add(call, _SET_DESCRIPTOR, descriptor, theirs, flags)

    def _add(self, call: Notification, how: int, ours: int, theirs: int, flags: int) -> None:
        fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, _ADDITION.pack(call.id, how, ours, theirs, flags & os.O_CLOEXEC))

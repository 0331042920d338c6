"""Stands in for netlink where a program shares the host's network, and lists a loopback and nothing else."""

import errno
import os
import socket
import struct
import threading
from contextlib import suppress

from lockgate.sandbox.programs.system import SECOND_LOOPBACK
from lockgate.sandbox.warden.caller import refusal
from lockgate.sandbox.warden.outcomes import Opened, Outcome

MAX_OPEN = 16
_HEADER = struct.Struct("=IHHII")  # length, kind, flags, sequence, port
_DONE, _NEW_LINK, _GET_LINK, _NEW_ADDRESS, _GET_ADDRESS, _ONE_OF_MANY = 3, 16, 18, 20, 22, 2
_LOOPBACK_HARDWARE, _UP_AND_RUNNING_LOOPBACK, _HOST_SCOPE = 772, 0x49, 254
_NAME = struct.pack("=HH4s", 7, 3, b"lo")
_LINK = struct.pack("=BxHiII", 0, _LOOPBACK_HARDWARE, 1, _UP_AND_RUNNING_LOOPBACK, 0) + _NAME
_ADDRESSES = [
    struct.pack("=BBBBIHH4s", socket.AF_INET, 8, 0, _HOST_SCOPE, 1, 8, 1, socket.inet_aton(address)) + _NAME
    for address in ("127.0.0.1", SECOND_LOOPBACK)
]
_LISTS = {_GET_LINK: [(_NEW_LINK, _LINK)], _GET_ADDRESS: [(_NEW_ADDRESS, one) for one in _ADDRESSES]}


class Interfaces:
    def __init__(self) -> None:
        self._room = threading.Semaphore(MAX_OPEN)

    def open(self, flags: int) -> Outcome:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, theirs:
            ours.bind(bytes(10) + os.urandom(16))  # read as a netlink address, the zeros say that Linux is the sender
            if not self._room.acquire(blocking=False):
                raise refusal(errno.ENOBUFS)
            threading.Thread(target=self._answer, args=(ours.dup(),), daemon=True).start()
            theirs.setblocking(not flags & os.O_NONBLOCK)
            return Opened(theirs.detach(), flags)

    def _answer(self, program: socket.socket) -> None:
        with program, suppress(OSError, struct.error):
            while request := program.recv(_HEADER.size):
                _, wanted, _, sequence, _ = _HEADER.unpack(request)
                for kind, body in (*_LISTS.get(wanted, ()), (_DONE, bytes(4))):
                    program.send(_HEADER.pack(_HEADER.size + len(body), kind, _ONE_OF_MANY, sequence, 0) + body)
        self._room.release()

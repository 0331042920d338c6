"""The kernel's end of one warden and its program. It holds only pipes and sockets.

The messages are the `Plan` and `Report` of `sandbox/programs/messages.py`.
"""

import contextlib
import json
import os
import select
import signal
import socket
import stat
from collections.abc import Sequence
from typing import Literal

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.programs import Exit, Program
from lockgate.capabilities.values import Value

SECONDS_TO_START = SECONDS_TO_END = 60
MAX_REPORT = 64 * 1024


class _Report(Value):
    kind: Literal["ready", "unable", "unhidden", "paused", "ended"]
    reason: str | None = None
    path: str = ""
    code: int = 0
    landlock_abi: int = 0
    namespaces: bool = False
    unhidden: tuple[int, ...] = ()


class CannotHide(Failure):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"it cannot be hidden from a program: {reason}")
        self.path = path


class Running:
    def __init__(self, warden: socket.socket, program: Program) -> None:
        self.program, self._owned, self._lock = program, contextlib.ExitStack(), trio.Lock()
        self.warden, self.close = self._owned.enter_context(warden), self._owned.close
        self._exit: Exit | None = None
        self._in_a_call = False
        warden.setblocking(False)

    async def plan(self, streams: Sequence[int] = ()) -> None:
        """The warden begins to confine a process. Unless the program `waits`, nothing runs in it until `begin`.

        `streams` take the place of its three pipes.
        """
        theirs, ours = os.pipe()
        self._tell(b"plan", theirs, *streams)
        os.close(theirs)
        with trio.move_on_after(SECONDS_TO_START):
            await _send_whole(trio.lowlevel.FdStream(ours), json.dumps(vars(self.program)).encode())

    async def confined(self) -> None:
        """Returns once every layer is in force. Only then has it streams."""
        body, descriptors = b"", list[int]()
        with trio.move_on_after(SECONDS_TO_START):
            body, descriptors = await _receive(self.warden)
        report = _decoded(body, "the program's warden stopped before the program could start")
        if report.kind != "ready" or len(descriptors) < 4 or not stat.S_ISSOCK(os.fstat(descriptors[3]).st_mode):
            _close(descriptors)
            reason = report.reason or "the program's warden broke the protocol"
            raise CannotHide(report.path, reason) if report.kind == "unhidden" else Failure(reason)
        self.connections = self._owned.enter_context(socket.socket(fileno=descriptors.pop()))
        self.stdin, self.stdout, self.stderr = (
            self._owned.enter_context(contextlib.closing(trio.lowlevel.FdStream(one))) for one in descriptors
        )
        self.landlock_abi, self.namespaces = report.landlock_abi, report.namespaces
        self.unhidden = {path for index, path in enumerate(self.program.optional) if index in report.unhidden}

    def begin(self, journal: int | None) -> None:
        """From now until it is paused, its changes go in this journal. A program that was paused wakes."""
        if not self._in_a_call:
            self._in_a_call = True
            self._tell(b"begin", *([] if journal is None else [journal]))

    async def feed(self, data: bytes) -> None:
        """The whole of its input."""
        await _send_whole(self.stdin, data)

    async def accept(self) -> trio.socket.SocketType | None:
        """The next connection that the program makes, which the caller must close. None once it has ended."""
        while (message := await _receive(self.connections))[0]:
            if descriptors := message[1]:  # there are none if the kernel is out of descriptors
                return trio.socket.socket(fileno=descriptors[0])
        return None

    async def wait(self) -> Exit:
        """The end of its first process, at which the rest are killed. None is left when this returns."""
        async with self._lock:
            while self._exit is None:
                await self._next_report()
        return self._exit

    async def pause(self) -> bool:
        """Stop a pausable program's whole tree. False if it has ended instead."""
        async with self._lock:
            if self._exit is None and self._in_a_call:
                self._tell(b"pause")
                await self._next_report()
        self._in_a_call = False
        return self._exit is None

    async def end(self) -> None:
        """Nothing of it is left when this returns. A dead warden's channel ends only when the whole tree has."""
        if self._exit is None:
            with contextlib.suppress(OSError):
                self.warden.shutdown(socket.SHUT_WR)
            with trio.move_on_after(SECONDS_TO_END, shield=True):
                await self.wait()
        trio.lowlevel.notify_closing(self.warden)
        self.close()

    def _tell(self, word: bytes, *descriptors: int) -> None:
        with contextlib.suppress(OSError):  # its next report says that it has gone
            socket.send_fds(self.warden, [word], descriptors)

    async def _next_report(self) -> None:
        body, descriptors = await _receive(self.warden)
        _close(descriptors)
        if (report := _decoded(body, "was killed because its warden stopped")).kind not in ("ready", "paused"):
            self._exit = Exit(code=report.code, offence=report.reason)


def _decoded(body: bytes, otherwise: str) -> _Report:
    """A warden that says nothing, or no report, has stopped. A path need not be text, but a reason must be."""
    try:
        report = _Report.model_validate(json.loads(body), strict=False)
    except (ValueError, RecursionError):
        return _Report(kind="ended", reason=otherwise, code=-int(signal.SIGKILL))
    return report.model_copy(update={"reason": report.reason and report.reason.encode(errors="replace").decode()})


def is_silent(channel: socket.socket) -> bool:
    """Whether it is open, and nothing waits to be read."""
    (poll := select.poll()).register(channel, select.POLLIN)
    return not poll.poll(0)


async def _send_whole(pipe: trio.lowlevel.FdStream, data: bytes) -> None:
    with contextlib.closing(pipe), contextlib.suppress(trio.BrokenResourceError):
        await pipe.send_all(data)


def _close(descriptors: list[int]) -> None:
    for one in descriptors:
        os.close(one)


async def _receive(channel: socket.socket) -> tuple[bytes, list[int]]:
    """Empty at the channel's end."""
    while True:
        try:
            return socket.recv_fds(channel, MAX_REPORT, 4)[:2]
        except (BlockingIOError, ConnectionResetError):  # after a reset for an unread plan, what it said comes next
            await trio.lowlevel.wait_readable(channel)

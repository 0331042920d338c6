"""The kernel's end of one warden and its program. It holds only pipes and sockets."""

import contextlib
import json
import os
import signal
import socket
import tempfile
from typing import Any

import trio

from lockgate.capabilities.failures import Failure
from lockgate.capabilities.programs import Exit

SECONDS_TO_START = SECONDS_TO_END = 60
MAX_REPORT = 64 * 1024

Message = dict[str, Any]
"""A `Plan`, `Order` or `Report` of `sandbox/programs/messages.py`."""
_NOT_YET: Message = {}


class CannotHide(Failure):
    def __init__(self, path: str, reason: str = "this host has no way to") -> None:
        super().__init__(f"it cannot be hidden from a program: {reason}")
        self.path = path


class Connections:
    """One socket for each connection that the program makes. Whoever takes one must close it."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = trio.socket.from_stdlib_socket(channel)
        self.close = self._channel.close

    def __aiter__(self) -> "Connections":
        return self

    async def __anext__(self) -> trio.socket.SocketType:
        with contextlib.suppress(trio.ClosedResourceError, OSError):
            while (message := await self._channel.recvmsg(16, socket.CMSG_LEN(4), socket.MSG_CMSG_CLOEXEC))[0]:
                if rights := message[1]:  # there are none if the kernel is out of descriptors
                    return trio.socket.socket(fileno=memoryview(rights[0][2]).cast("i")[0])
        raise StopAsyncIteration


class Running:
    def __init__(self, warden: socket.socket, plan: Message) -> None:
        """The warden begins to confine a process by the plan. Nothing runs in it until it is given an order."""
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def pipe(*, inward: bool) -> tuple[trio.lowlevel.FdStream, int]:
                their_end, our_end = os.pipe()[:: 1 if inward else -1]
                theirs.callback(os.close, their_end)
                return ours.enter_context(contextlib.closing(trio.lowlevel.FdStream(our_end))), their_end

            self._warden = ours.enter_context(warden)
            connections, their_connections = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            theirs.enter_context(their_connections)
            self.connections = ours.enter_context(contextlib.closing(Connections(connections)))
            pipes = [pipe(inward=inward) for inward in (True, True, False, False)]
            self._order, self.stdin, self.stdout, self.stderr = (stream for stream, _ in pipes)
            written = theirs.enter_context(tempfile.TemporaryFile(dir=os.path.dirname(plan["homes"])))
            written.write(json.dumps(plan).encode())
            written.seek(0)
            warden.setblocking(False)
            with contextlib.suppress(OSError):  # a warden that cannot work has said why, and gone
                socket.send_fds(
                    warden, [b"plan"], [written.fileno(), their_connections.fileno(), *(end for _, end in pipes)]
                )
            self.close = ours.pop_all().close
        self.plan, self.landlock_abi, self.namespaces = plan, 0, False
        self.order: Message | None = None
        self._exit: Exit | None = None
        self._in_a_call = False
        self._lock = trio.Lock()

    async def confined(self) -> None:
        """Returns once the process waits for its order."""
        report = None
        with trio.move_on_after(SECONDS_TO_START):
            report = await self._report()
        if report is not None and report["kind"] == "unhidden":
            raise CannotHide(report["path"], report["reason"])
        if report is not None and report["kind"] != "ready":
            raise Failure(report["reason"])
        if report is None or self._report_now() is not _NOT_YET:
            raise Failure("the program's warden stopped before the program could start")
        self.landlock_abi, self.namespaces = report["landlock_abi"], report["namespaces"]

    async def give(self, order: Message) -> None:
        """If the process has just died, `wait` says so."""
        self.order = order
        with contextlib.suppress(trio.BrokenResourceError):
            await self._order.send_all(json.dumps(order).encode() + b"\n")

    def set_to_work(self) -> None:
        """From now on its warden holds the whole tree to its limits."""
        self._order.close()

    async def feed(self, data: bytes) -> None:
        """The whole of its input."""
        with contextlib.closing(self.stdin), contextlib.suppress(trio.BrokenResourceError):
            await self.stdin.send_all(data)

    async def wait(self) -> Exit:
        """The end of its first process, at which the rest are killed. None is left when this returns."""
        async with self._lock:
            while self._exit is None:
                await self._next_report()
        return self._exit

    async def pause(self) -> bool:
        """Stop a pausable program's whole tree. False if it has ended instead."""
        async with self._lock:
            with contextlib.suppress(OSError):
                self._warden.send(b"pause")
            if self._exit is None:
                await self._next_report()
        self._in_a_call = False
        return self._exit is None

    def begin(self, journal: int) -> None:
        """From now until it is paused, its changes go in this journal. A program that was paused wakes."""
        if not self._in_a_call:
            self._in_a_call = True
            with contextlib.suppress(OSError):  # `wait` says that its warden has gone
                socket.send_fds(self._warden, [b"begin"], [journal])

    async def end(self) -> None:
        """Nothing of it is left when this returns. A dead warden's channel ends only when the whole tree has."""
        if self._exit is None:
            with contextlib.suppress(OSError):
                self._warden.shutdown(socket.SHUT_WR)
            with trio.move_on_after(SECONDS_TO_END, shield=True):
                await self.wait()
        trio.lowlevel.notify_closing(self._warden)
        self.close()

    async def _next_report(self) -> None:
        report = await self._report()
        if report is None:
            self._exit = Exit(code=-int(signal.SIGKILL), offence="was killed because its warden stopped")
        elif report["kind"] not in ("ready", "paused"):
            self._exit = Exit(code=report["code"], offence=report["reason"])

    async def _report(self) -> Message | None:
        while (report := self._report_now()) is _NOT_YET:
            await trio.lowlevel.wait_readable(self._warden)
        return report

    def _report_now(self) -> Message | None:
        """None at the channel's end."""
        try:
            body = self._warden.recv(MAX_REPORT)
        except (BlockingIOError, ConnectionResetError):  # after a reset for an unread plan, what it said comes next
            return _NOT_YET
        return json.loads(body) if body else None

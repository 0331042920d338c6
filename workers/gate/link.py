"""The gate's end of its link to the kernel.

A quick request blocks the whole gate until it is answered, so nothing else happens between a decision and its record.
"""

import itertools
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import trio

from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.frames import PIECE, FrameDecoder
from lockgate.capabilities.link import Act, Fault, Frame, decode_frame, fault_of
from lockgate.capabilities.values import Value

MAX_FROM_KERNEL = 512 * 1024 * 1024

Serve = Callable[[Frame], Awaitable[Value | bytes | None]]


@dataclass
class _Asked:
    serve: Serve | None = None
    """Answers the requests that the kernel makes within this one."""
    replied: trio.Event = field(default_factory=trio.Event)
    reply: Frame | None = None


class Link:
    def __init__(self, connection: socket.socket) -> None:
        self._socket, self._decoder = connection, FrameDecoder(MAX_FROM_KERNEL)
        self._ids = itertools.count(1)
        self._asked: dict[int, _Asked] = {}
        self._serving: dict[int, trio.CancelScope] = {}
        self._parts: dict[int, list[bytes]] = {}
        self._nursery: trio.Nursery | None = None

    async def listen(self, serve: Serve) -> None:
        """Answer the kernel's commands until it has gone."""
        self._asked[0] = _Asked(serve)
        async with trio.open_nursery() as self._nursery:
            while True:
                await trio.lowlevel.wait_readable(self._socket)
                self._receive(socket.MSG_DONTWAIT)

    def ask_now(self, within: int, message: bytes) -> bytes:
        id, asked = self._send_request(Frame(Act.ASK_NOW, next(self._ids), within, message), None)
        while asked.reply is None:
            self._receive(0)
        return self._outcome(id)

    async def ask(self, within: int, message: bytes, body: bytes = b"", serve: Serve | None = None) -> bytes:
        """If it is cancelled, it still waits until the kernel has stopped the work."""
        await trio.lowlevel.checkpoint_if_cancelled()
        id, asked = self._send_request(Frame(Act.ASK, next(self._ids), within, message, body), serve)
        try:
            await asked.replied.wait()
        except trio.Cancelled:
            self._send(Frame(Act.CANCEL, id, within))
            with trio.CancelScope(shield=True):
                await asked.replied.wait()
            del self._asked[id]
            raise
        return self._outcome(id)

    def show(self, within: int, event: bytes) -> None:
        self._send(Frame(Act.SHOW, 0, within, b"", event))

    def _send_request(self, frame: Frame, serve: Serve | None) -> tuple[int, _Asked]:
        self._send(frame)
        return frame.id, self._asked.setdefault(frame.id, _Asked(serve))

    def _outcome(self, id: int) -> bytes:
        reply = self._asked.pop(id).reply
        assert reply is not None
        if reply.act == Act.FAIL:
            raise Fault.model_validate_json(reply.message).error()
        return reply.message

    def _send(self, frame: Frame) -> None:
        self._socket.sendall(frame.encode())

    def _receive(self, flags: int) -> None:
        try:
            data = self._socket.recv(PIECE, flags)
        except BlockingIOError:
            return
        if not data:
            raise EOFError("the kernel closed the link")
        self._decoder.feed(data)
        while (body := self._decoder.take()) is not None:
            self._take(decode_frame(body))

    def _take(self, frame: Frame) -> None:
        assert self._nursery is not None
        if frame.act == Act.CANCEL:
            self._serving.get(frame.id, trio.CancelScope()).cancel()
        elif frame.act == Act.PART:
            self._parts.setdefault(frame.id, []).append(frame.body)
        elif frame.act == Act.ASK:
            frame = frame._replace(body=b"".join((*self._parts.pop(frame.id, ()), frame.body)))
            self._serving[frame.id] = trio.CancelScope()
            self._nursery.start_soon(self._answer, self._asked.get(frame.within, _Asked()).serve, frame)
        else:
            self._asked[frame.id].reply = frame
            self._asked[frame.id].replied.set()

    async def _answer(self, serve: Serve | None, frame: Frame) -> None:
        """Anything but a broken invariant ends only this request."""
        act = Act.FAIL
        reply: Value | bytes | None = Fault(reason="it was interrupted", cause="failed" if frame.within else None)
        try:
            with self._serving[frame.id]:
                if serve is not None:
                    reply, act = await serve(frame), Act.REPLY
        except (Failure, Refuse) as error:
            reply = fault_of(error, str(error).encode(errors="replace").decode())
        except (AssertionError, EOFError):
            raise
        except Exception as error:
            what = f"{type(error).__name__}, and did nothing more: {str(error)[:300]!a}"
            reply = Fault(reason=f"the gate met an unexpected {what}")
        del self._serving[frame.id]
        message = reply.model_dump_json().encode() if isinstance(reply, Value) else reply
        self._send(Frame(act, frame.id, 0, message or b""))

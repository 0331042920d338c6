"""Frames over a stream socket.

What can be done at once is done without a trip through the scheduler, but only a few times in a row, so a peer
that is always ready starves nobody.
"""

import contextlib
import socket

import trio

from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.frames import HEADER, PIECE, FrameDecoder, encode
from lockgate.capabilities.values import Value

LONGEST_STREAK = 8


class Wire:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._unsent = bytearray()
        self._decoder = FrameDecoder()
        self._streak = 0

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    async def receive(self) -> bytes | None:
        """The next frame, or None at the end. Descriptors sent along with it are dropped unopened."""
        await self._pace()
        while (body := self._decoder.take()) is None:
            try:
                data = self._socket.recv(PIECE)
            except BlockingIOError:
                await trio.lowlevel.wait_readable(self._socket)
                self._streak = 0
                continue
            except ConnectionError:
                return None
            if not data:
                return None
            self._decoder.feed(data)
            if len(data) == PIECE:
                await self._pace()
        return body

    async def send(self, message: Value | bytes) -> None:
        """A frame that is cancelled half way is finished by the next. A peer that has gone is left to `receive`."""
        await self.send_framed(encode(message))

    async def send_plain(self, head: bytes, data: bytes) -> None:
        """One frame. What the socket takes at once is not copied first, and it is given room for all."""
        head, sent = (len(head) + len(data)).to_bytes(HEADER, "big") + head, 0
        with contextlib.suppress(BlockingIOError, ConnectionError):
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, CHUNK)
            sent = 0 if self._unsent else self._socket.sendmsg((head, data))
        await self.send_framed(head[sent:] + data[max(sent - len(head), 0) :])

    def send_at_once(self, frame: bytes) -> bool:
        """Whether all of it went. If not, `send_framed` sends the rest."""
        self._unsent += frame
        with contextlib.suppress(BlockingIOError):
            self._send_some()
        return not self._unsent

    async def send_framed(self, frame: bytes = b"") -> None:
        self._unsent += frame
        while self._unsent:
            await self._pace()
            try:
                self._send_some()
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._socket)

    def close(self) -> None:
        if self._socket.fileno() != -1:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()

    def _send_some(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent)]
        except ConnectionError:
            self._unsent = bytearray()

    async def _pace(self) -> None:
        self._streak = (self._streak + 1) % LONGEST_STREAK
        await (trio.lowlevel.checkpoint_if_cancelled() if self._streak else trio.lowlevel.checkpoint())

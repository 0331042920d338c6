"""A worker's end of its channel: one request, then its one reply."""

import functools
import socket
import threading
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar, get_args

from lockgate.capabilities.frames import HEADER, PIECE, Codec, FrameDecoder, ProtocolError, codec_of, encode
from lockgate.capabilities.relayed import ORDERS, Order
from lockgate.capabilities.replies import PLAIN_CHUNK, REPLIES, Cause, Chunk, Done, Refused, Reply
from lockgate.capabilities.requests import CHUNK, Drive, OpenFile, Read, Stage
from lockgate.capabilities.values import Value

Expected = TypeVar("Expected", bound=Value)


class Refusal(Exception):
    """The kernel refused a request. The message is fit to show to the model or the person."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Connection(Protocol):
    def recv(self, size: int, /) -> bytes: ...

    def sendall(self, data: bytes, /) -> None: ...


class Channel:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._decoder = FrameDecoder()
        self._awaited: Callable[[], object] | None = None
        self.lock = threading.RLock()
        """Hold it across `stage` and the request that follows, where threads share the channel."""

    def order(self) -> Order:
        return ORDERS.decode(self._frame())

    def receive(self, codec: Codec[Expected]) -> Expected:
        return codec.decode(self._frame())

    def ask(self, request: Value, expected: type[Expected]) -> Expected:
        with self.lock:
            self._send(encode(request))
            return _unless_refused(self._reply(request, expected))

    def ask_ahead(self, request: Value, expected: type[Expected]) -> Callable[[], Expected]:
        """The kernel works on it meanwhile. What this returns gives the reply."""
        reply = functools.cache(functools.partial(self._reply, request, expected))

        def collect() -> Expected:
            with self.lock:
                return _unless_refused(reply())

        with self.lock:
            self._send(encode(request))
            self._awaited = reply
        return collect

    def stage(self, data: bytes) -> bytes:
        """Send ahead all of `data` but its last chunk, which is returned for the request itself."""
        last = max(len(data) - 1, 0) // CHUNK * CHUNK
        for start in range(0, last, CHUNK):
            self.ask(Stage(data=data[start : start + CHUNK]), Done)
        return data[last:]

    def chunks(self, chunk: Chunk) -> Iterator[bytes]:
        """A stream's bytes, from `chunk` to the end."""
        yield chunk.data
        while not chunk.last:
            chunk = self.ask(Read(stream=chunk.stream, plain=True), Chunk)
            yield chunk.data

    def drive(self, handle: str, request: bytes, others: tuple[str, ...] = ()) -> Iterator[bytes]:
        """The answer of a handle's driver."""
        with self.lock:
            return self.chunks(self.ask(Drive(handle=handle, others=others, data=self.stage(request)), Chunk))

    def report(self, report: Value) -> None:
        with self.lock:
            self._send(encode(report))

    def _send(self, frames: bytes) -> None:
        """A reply that is on its way is first taken off the line, and kept for whoever asked ahead."""
        if (awaited := self._awaited) is not None:
            self._awaited = None
            awaited()
        self.connection.sendall(frames)

    def _reply(self, request: Value, expected: type[Expected]) -> Expected | Refused:
        codec = REPLIES if expected in get_args(Reply) else codec_of(expected, Refused, most_values=None)
        reply = (isinstance(request, Read | OpenFile) and self._plain_chunk()) or codec.decode(self._frame())
        if not isinstance(reply, (expected, Refused)):
            raise ProtocolError(f"{type(request).__name__} was answered with {type(reply).__name__}")
        return reply

    def _plain_chunk(self) -> Chunk | None:
        """If one comes next, its data is received in one piece, since each copy of it costs as much as the read."""
        if not isinstance(self.connection, socket.socket):
            return None
        head = self.connection.recv(HEADER + PLAIN_CHUNK.size, socket.MSG_WAITALL)
        if len(head) < HEADER + PLAIN_CHUNK.size or head[HEADER]:
            self._decoder.feed(head)
            return None
        data, size = b"", int.from_bytes(head[:HEADER], "big") - PLAIN_CHUNK.size
        while len(data) < size:
            if not (more := self.connection.recv(size - len(data), socket.MSG_WAITALL)):
                raise EOFError("the kernel closed the channel")
            data += more
        stream, last = PLAIN_CHUNK.unpack_from(head, HEADER)
        return Chunk(stream=stream, data=data, last=last)

    def _frame(self) -> bytes:
        while (body := self._decoder.take()) is None:
            data = self.connection.recv(PIECE)
            if not data:
                raise EOFError("the kernel closed the channel")
            self._decoder.feed(data)
        return body


def _unless_refused(reply: Expected | Refused) -> Expected:
    if isinstance(reply, Refused):
        raise Refusal(reply.cause, reply.reason)
    return reply

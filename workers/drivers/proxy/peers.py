"""HTTP/1.1 with the program or with a server, through the kernel, a bounded piece at a time."""

import types
from collections.abc import Generator, Iterable
from typing import TypeVar

import h11

from lockgate.capabilities.fields import CHUNK, MASK
from lockgate.capabilities.proxying import ReadProgram, WriteProgram
from lockgate.capabilities.relay import Receive, Send
from lockgate.capabilities.replies import Chunk, Done, Refused, Response
from lockgate.capabilities.requests import Read, Stage
from lockgate.capabilities.values import Value
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.tls import Tls

Expected = TypeVar("Expected", bound=Value)

MAX_HEAD = 64 * 1024

Headers = list[tuple[bytes, bytes]]

_PER_HOP = (b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade", b"expect")


@types.coroutine
def ask(request: Value, expected: type[Expected]) -> Generator[Value, Value, Expected]:
    """Suspends this connection until the kernel's reply."""
    reply = yield request
    if isinstance(reply, Refused):
        raise Refusal(reply.cause, reply.reason)
    assert isinstance(reply, expected)
    return reply


class Peer:
    """`role` is the proxy's: a server to the program, and a client to a server. `early` has already been received."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], tls: Tls | None = None, early: bytes = b"") -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD)
        self._tls, self._early, self._is_program = tls, early, role is h11.SERVER

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self._read())
        return event

    async def piece(self) -> bytes:
        """The next of a body, or nothing at its end."""
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        event = await self.receive()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def send(self, event: h11.Event) -> None:
        await self.write(self.http.send(event) or b"")

    async def write(self, data: bytes) -> None:
        if self._tls is not None:
            if data:
                self._tls.write(data)
            data = self._tls.outgoing()
        for start in range(0, len(data), CHUNK):
            await ask((WriteProgram if self._is_program else Send)(data=data[start : start + CHUNK]), Done)

    async def respond(self, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
        """A connection carries one request, so none is ever taken for another's host."""
        await self.send(h11.Response(status_code=status, headers=[*end_to_end(headers), (b"connection", b"close")]))

    async def stage_body(self, most: int, what: str) -> None:
        """Hand the request's body to the kernel."""
        size = 0
        while piece := await self.piece():
            if (size := size + len(piece)) > most:
                raise Refusal("failed", f"{what} may have at most {most:,} bytes")
            await ask(Stage(data=piece), Done)

    async def relay(self, head: Response) -> None:
        """Pass on a response that the kernel has, as it comes."""
        await self.respond(
            head.status, [(name.encode(), one.encode()) for name, one in head.headers if MASK not in name]
        )
        last = False
        while not last:
            chunk = await ask(Read(stream=head.stream), Chunk)
            last = chunk.last
            if chunk.data:
                await self.send(h11.Data(data=chunk.data))
        await self.send(h11.EndOfMessage())

    async def refuse(self, status: int, reason: str) -> None:
        await self.reply(status, b"text/plain", f"Lockgate: {reason}\n".encode(errors="replace"))

    async def reply(self, status: int, kind: bytes, body: bytes) -> None:
        """Unless a response has begun."""
        if self.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            await self.respond(status, [(b"content-type", kind), (b"content-length", b"%d" % len(body))])
            await self.send(h11.Data(data=body))

    async def _read(self) -> bytes:
        if self._tls is None:
            return await self._read_raw()
        while (data := self._tls.read()) is None:
            await self.write(b"")
            self._tls.feed(await self._read_raw())
        return data

    async def _read_raw(self) -> bytes:
        early, self._early = self._early, b""
        return early or (await ask(ReadProgram() if self._is_program else Receive(), Chunk)).data


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *also_without: bytes) -> Headers:
    """With both framings, two servers could disagree on where the message ends, so one is dropped."""
    kept = [(name, value) for name, value in headers if name not in (*_PER_HOP, *also_without)]
    chunked = any(name == b"transfer-encoding" for name, _ in kept)
    return [(name, value) for name, value in kept if not (chunked and name == b"content-length")]

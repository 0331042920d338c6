"""HTTP/1.1 connections to the policy's endpoints. Each is made by `dial`, and serves one request at a time."""

import contextlib
import functools
import ssl

import h11
import trio

from lockgate.capabilities import clock
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.dial import DIAL_SECONDS, Connection, NotConnected, dial_endpoint
from lockgate.kernel.permit import Permit
from lockgate.kernel.secrets import Secrets

READ_SECONDS, WRITE_SECONDS, IDLE_SECONDS = 600, 60, 5
MAX_IDLE, MAX_HEAD = 16, 100 * 1024

tls_context = functools.cache(ssl.create_default_context)


class HttpConnection:
    """Besides `Refuse`, it raises h11's errors and `trio.TooSlowError`."""

    def __init__(self, origin: str, connection: Connection) -> None:
        self.origin, self.connection, self.idle_since = origin, connection, 0.0
        self._state = h11.Connection(h11.CLIENT, MAX_HEAD)

    async def ask(self, request: h11.Request, data: bytes) -> h11.Response:
        parts = [self._state.send(event) or b"" for event in (request, h11.Data(data), h11.EndOfMessage())]
        # A server may answer, and hang up, before it has read a long request.
        with trio.fail_after(WRITE_SECONDS), contextlib.suppress(Refuse):
            await self.connection.send(b"".join(parts))
        while not isinstance(event := await self._next_event(), h11.Response):
            pass
        return event

    async def read(self) -> bytes:
        """Part of the body, or nothing at its end."""
        event = await self._next_event() if self._state.their_state is h11.SEND_BODY else None
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    def start_again(self) -> bool:
        """False if some of the last response is unread, or the server will not take another request."""
        with contextlib.suppress(h11.ProtocolError):
            self._state.next_event()
            self._state.start_next_cycle()
            return not self._state.trailing_data[0]
        return False

    async def _next_event(self) -> object:
        while (event := self._state.next_event()) is h11.NEED_DATA:
            with trio.fail_after(READ_SECONDS):
                self._state.receive_data(await self.connection.receive())
        return event


class Pool:
    def __init__(self) -> None:
        self._idle: list[HttpConnection] = []

    async def take(self, permit: Permit, secrets: Secrets, url: Url) -> HttpConnection:
        for one in self._idle[::-1]:
            # An idle server has nothing to say, unless it is hanging up.
            if clock.now() - one.idle_since > IDLE_SECONDS or one.connection.tcp.socket.is_readable():
                self._idle.remove(one)
                one.connection.close()
            elif one.origin == url.origin:
                self._idle.remove(one)
                return one
        with contextlib.ExitStack() as unless_secured:
            unless_secured.callback((connection := await dial_endpoint(permit, secrets, url)).close)
            try:
                with trio.fail_after(DIAL_SECONDS):
                    if url.scheme == "https":
                        await connection.start_tls(tls_context())
            except Refuse as error:
                raise NotConnected(error.cause, str(error)) from None
            unless_secured.pop_all()
        return HttpConnection(url.origin, connection)

    def give_back(self, used: HttpConnection) -> None:
        if len(self._idle) < MAX_IDLE and used.start_again():
            used.idle_since = clock.now()
            self._idle.append(used)
        else:
            used.connection.close()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().connection.close()

"""The only network that a program has: an HTTP proxy in the kernel, open while a call is under way.

    proxy = Proxy(kernel, extent)                       # one for each program; `running.started` serves it
    async with watched(call, extent, seconds):
        with proxy.open_for(call) as passage:           # leaving this closes every connection
            ...
    passage.refusals                                    # why any were refused

The address that was checked is the one dialled. Memory does not grow with what passes through.
"""

import contextlib
import ipaddress
import os
import socket
import sqlite3
import ssl
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING

import h11
import trio

from lockgate.capabilities.urls import Url, may_dial
from lockgate.kernel.brokers.dial import keep_off_dashboards
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Refuse, tasks
from lockgate.kernel.programs import keyed
from lockgate.kernel.programs.extent import Extent
from lockgate.kernel.programs.messages import PIECE, Peer, end_to_end
from lockgate.kernel.programs.passage import Passage, Way

if TYPE_CHECKING:
    from lockgate.kernel.programs.authority import Authority

MAX_AT_ONCE = 128
MAX_KEYED_AT_ONCE = 8
"""Each of these holds its request's body."""
DIAL_SECONDS = 15
RECHECK_SECONDS = 0.2

_CUT = (h11.ProtocolError, trio.BrokenResourceError, trio.ClosedResourceError, ssl.SSLError, OSError)
_REFUSED = (Refuse, Failure, sqlite3.Error)


class Proxy:
    def __init__(self, kernel: Kernel, extent: Extent) -> None:
        self.placeholders = {name: f"lockgate-placeholder-{os.urandom(12).hex()}" for name in extent.services}
        self.authority = _authority_for(extent)
        self._kernel = kernel
        self._name = extent.name
        self._passage: Passage | None = None
        self._open: set[trio.CancelScope] = set()
        self._keyed = trio.Semaphore(MAX_KEYED_AT_ONCE)

    @contextlib.contextmanager
    def open_for(self, call: Call) -> Iterator[Passage]:
        assert self._passage is None, "a program serves one call at a time"
        self._passage = Passage(call, self._name)
        try:
            yield self._passage
        finally:
            self._passage = None
            for connection in self._open:
                connection.cancel()

    async def serve(self, connections: AsyncIterable[trio.socket.SocketType]) -> None:
        async with tasks() as nursery:
            async for connection in connections:
                if len(self._open) >= MAX_AT_ONCE:
                    connection.close()
                    continue
                self._open.add(scope := trio.CancelScope())
                nursery.start_soon(self._attend, connection, scope, self._passage)

    async def _attend(
        self, connection: trio.socket.SocketType, scope: trio.CancelScope, passage: Passage | None
    ) -> None:
        try:
            with scope, connection:
                if passage is not None:
                    await self._answer(passage, Peer(trio.SocketStream(connection), h11.SERVER), None)
        except* _CUT + _REFUSED:
            # One that fails as it is cancelled comes in a group. One that cannot be recorded has sent nothing.
            pass
        finally:
            self._open.discard(scope)

    async def _answer(self, passage: Passage, peer: Peer, origin: str | None) -> None:
        """`origin` is the service's, inside a connection that the kernel has terminated."""
        try:
            if isinstance(request := await peer.receive(), h11.Request):
                await self._route(passage, peer, request, _url_of(request, origin))
        except h11.RemoteProtocolError:
            await peer.refuse(400, "that is not HTTP; programs reach the network only through the proxy in HTTPS_PROXY")
        except Refuse as refusal:
            await peer.refuse(403 if refusal.cause == "denied" else 502, self._kernel.secrets.strike(str(refusal)))

    async def _route(self, passage: Passage, peer: Peer, request: h11.Request, url: Url) -> None:
        name = passage.service_at(url)
        if name is None or name not in self.placeholders:
            async with _decided(passage, Way(url)) as check, await _dial(passage, url) as upstream:
                check()
                if request.method == b"CONNECT":
                    await _tunnel(peer, upstream, check)
                else:
                    await _plain(peer, request, url, Peer(upstream, h11.CLIENT), check)
            return
        service = self._kernel.policy.document.services[name]
        if request.method == b"CONNECT":
            await self._terminate(passage, peer, service.url)
            return
        endpoint = f"{request.method.decode()} {url.target.partition('?')[0]}"
        framing = dict(request.headers)
        has_body = b"transfer-encoding" in framing or int(framing.get(b"content-length", 0)) > 0
        async with _decided(passage, Way(url, name, endpoint, has_body)) as check, self._keyed:
            await keyed.forward(self._kernel, peer, request, url, service, self.placeholders[name], check)

    async def _terminate(self, passage: Passage, peer: Peer, url: Url) -> None:
        """Nothing has left the machine yet: the request inside is what gets decided."""
        await _accept(peer)
        stream = peer.stream
        if url.scheme == "https" and self.authority is not None:
            stream = trio.SSLStream(
                stream, self.authority.context_for(url.host), server_side=True, https_compatible=True
            )
        await self._answer(passage, Peer(stream, h11.SERVER), url.origin)


def _authority_for(extent: Extent) -> "Authority | None":
    if not any(extent.grant.policy.document.services[name].url.scheme == "https" for name in extent.services):
        return None
    from lockgate.kernel.programs.authority import Authority

    return Authority()


def _url_of(request: h11.Request, origin: str | None) -> Url:
    target = request.target.decode("latin-1")
    if origin is not None and (request.method == b"CONNECT" or not target.startswith("/")):
        raise Refuse("denied", "a request to a service must name a path")
    if request.method == b"CONNECT":
        target = f"https://{target}"
    elif target.startswith("/"):
        # A program that ignores the proxy's variables for an address of its own still arrives here.
        target = (origin or f"http://{dict(request.headers).get(b'host', b'').decode('latin-1')}") + target
    try:
        return Url.parse(target)
    except ValueError as error:
        raise Refuse("denied", str(error)) from None


@contextlib.asynccontextmanager
async def _decided(passage: Passage, way: Way) -> AsyncIterator[Callable[[], None]]:
    """Gives a check to make before each send. The block ends, even while idle, once the way is no longer allowed."""
    passage.open(way)
    stamp = passage.stamp()

    def check() -> None:
        nonlocal stamp
        if (now := passage.stamp()) != stamp:
            passage.check(way)
            stamp = now

    async def keep_checking() -> None:
        while True:
            await trio.sleep(RECHECK_SECONDS)
            check()

    async with tasks() as nursery:
        nursery.start_soon(keep_checking)
        yield check
        nursery.cancel_scope.cancel()


async def _dial(passage: Passage, url: Url) -> trio.SocketStream:
    named = passage.names_exactly(url)
    try:
        found = await trio.socket.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Refuse("unreachable", f"cannot find {url.host}: {error.strerror}") from None
    addresses = dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found)
    allowed = [address for address in addresses if may_dial(url.host, address, named=named)]
    if not allowed:
        reason = f"{url.authority} is not a public address; to reach it, name it exactly in `hosts`."
        raise passage.refuse("address", reason, url.authority)
    for address in allowed[:4]:
        try:
            keep_off_dashboards(str(address), url.port)
        except Refuse as refusal:
            raise passage.refuse("address", f"{url.authority}: {refusal}.", url.authority) from None
        with trio.move_on_after(DIAL_SECONDS), contextlib.suppress(OSError):
            return await trio.open_tcp_stream(str(address), url.port)
    raise Refuse("unreachable", f"cannot reach {url.authority}")


async def _accept(peer: Peer) -> None:
    if await peer.piece():
        raise Refuse("denied", "CONNECT takes no body")
    await peer.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))


async def _tunnel(peer: Peer, upstream: trio.SocketStream, check: Callable[[], None]) -> None:
    async def outward() -> None:
        data = peer.http.trailing_data[0] or await peer.stream.receive_some(PIECE)
        while data:
            check()
            await upstream.send_all(data)
            data = await peer.stream.receive_some(PIECE)
        await upstream.send_eof()

    await _accept(peer)
    async with tasks() as nursery:
        nursery.start_soon(outward)
        while data := await upstream.receive_some(PIECE):
            await peer.stream.send_all(data)
        nursery.cancel_scope.cancel()


async def _plain(peer: Peer, request: h11.Request, url: Url, upstream: Peer, check: Callable[[], None]) -> None:
    """The host that the server is told is the one that was decided."""
    if url.scheme != "http":
        raise Refuse("denied", "HTTPS goes through CONNECT")
    headers = [(b"host", url.authority.encode()), (b"connection", b"close"), *end_to_end(request.headers, b"host")]
    await upstream.send(h11.Request(method=request.method, target=url.target, headers=headers))
    while piece := await peer.piece():
        check()
        await upstream.send(h11.Data(data=piece))
    await upstream.send(h11.EndOfMessage())
    try:
        while not isinstance(response := await upstream.receive(), h11.Response):
            await trio.lowlevel.checkpoint()
    except h11.RemoteProtocolError:
        raise Refuse("unreachable", f"the connection to {url.authority} was cut, or is not HTTP") from None
    await peer.respond(response.status_code, response.headers)
    while piece := await upstream.piece():
        await peer.send(h11.Data(data=piece))
    await peer.send(h11.EndOfMessage())

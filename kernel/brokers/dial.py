"""Opens every connection that the kernel makes, and relays them for drivers.

A name is resolved only with a permit, and the address that was checked is the one dialled.
"""

import contextlib
import ipaddress
import socket
import ssl
from collections.abc import Iterator
from typing import Literal

import trio

from lockgate.capabilities.beacon import dashboard_beacon
from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.relay import Receive, Send
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.scopes import UrlScope
from lockgate.capabilities.tasks import tasks
from lockgate.capabilities.urls import Address, Url, may_dial
from lockgate.kernel.permit import Permit

DIAL_SECONDS = 15
MAX_ADDRESSES = 8
HEAD_START_SECONDS = 0.25
"""Of each address over the next, so that a broken route to one costs no time-out."""
PIECE = 256 * 1024

Naming = Literal["wildcard", "exact", "account"]
"""How the host was allowed. A server that the policy gives for an account may be at any address."""


class NotConnected(Refuse):
    """Nothing was sent."""


class ForbiddenAddress(NotConnected):
    """The host is at an address that its permit does not reach."""


class Connection:
    """A failure is a `Refuse`, whose `__cause__` is the library's error. Bytes pass as they are, secrets included."""

    def __init__(self, tcp: trio.SocketStream, host: str, name: str) -> None:
        self.tcp, self._host, self._name = tcp, host, name
        self._stream: trio.abc.Stream = tcp

    async def start_tls(self, context: ssl.SSLContext) -> None:
        """At once, or after STARTTLS. The caller must drop whatever it has buffered from before."""
        self._stream = secured = trio.SSLStream(self.tcp, context, server_hostname=self._host, https_compatible=True)
        with self._reported():
            await secured.do_handshake()

    async def send(self, data: bytes) -> None:
        with self._reported():
            await self._stream.send_all(data)

    async def receive(self, most: int = PIECE) -> bytes:
        """Empty at the end."""
        with self._reported():
            return bytes(await self._stream.receive_some(most))

    async def relay(self, request: Send | Receive) -> Done | Chunk:
        if isinstance(request, Send):
            await self.send(request.data)
            return Done()
        data = await self.receive()
        return Chunk(stream=0, data=data, last=not data)

    def close(self) -> None:
        self.tcp.socket.close()

    @contextlib.contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except (trio.BrokenResourceError, trio.ClosedResourceError) as error:
            cause = error.__cause__
            if isinstance(cause, ssl.SSLCertVerificationError):
                fault = cause.verify_message.rstrip(".")
                raise Refuse("failed", f"the certificate of {self._name} is not trusted ({fault})") from cause
            raise Refuse("unreachable", f"the connection to {self._name} failed: {_words_of(error)}") from cause


async def dial(permit: Permit) -> Connection:
    """To the host of a URL that is fetched, or of a program's connection."""
    grant, use = permit.grant, permit.use
    if isinstance(use, UrlScope):
        named = grant.names_host(url := Url.parse(use.url))
    else:
        assert isinstance(use, ConnectionScope) and use.service is None and permit.resource.program is not None
        # The built-in policy puts no ceiling on grants.
        url, hosts = use.url, (*permit.resource.program.hosts, *(grant.hosts if grant.table.path is None else ()))
        named = any(one.exact and one.matches(url.host, url.port) for one in hosts)
    return await _connect(url.host, url.port, "exact" if named else "wildcard")


async def dial_account(permit: Permit, protocol: Literal["imap", "smtp"]) -> Connection:
    login = permit.resource.logins[protocol]
    return await _connect(login.host, login.port, "account")


async def dial_endpoint(permit: Permit, url: Url) -> Connection:
    """For `Http`, which has checked that the URL is that of the permit's endpoint."""
    return await _connect(url.host, url.port, "account")


async def _connect(host: str, port: int, naming: Naming) -> Connection:
    name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise NotConnected("unreachable", f"cannot find {host}: {error.strerror}") from None
    addresses = dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found)
    allowed = [one for one in addresses if naming == "account" or may_dial(host, one, named=naming == "exact")]
    if not allowed:
        raise ForbiddenAddress(
            "denied", f"{name} is not a public address; to reach it, name it exactly in `hosts` or a --grant"
        )
    words, connected = "it timed out", list[trio.SocketStream]()

    async def attempt(address: Address, failed: trio.Event) -> None:
        nonlocal words
        try:
            connected.append(await trio.open_tcp_stream(str(address), port))
            attempts.cancel_scope.cancel()
        except OSError as error:
            words = _words_of(error)
            failed.set()

    try:
        async with tasks() as attempts:
            attempts.cancel_scope.relative_deadline = DIAL_SECONDS
            for address in allowed[:MAX_ADDRESSES]:
                _keep_off_dashboards(address, port)
                attempts.start_soon(attempt, address, failed := trio.Event())
                with trio.move_on_after(HEAD_START_SECONDS):
                    await failed.wait()
        if not connected:
            raise NotConnected("unreachable", f"cannot reach {name}: {words}")
        return Connection(connected.pop(), host, name)
    finally:
        for unused in connected:
            unused.socket.close()


def parsed(url: str) -> Url:
    """A URL that a worker gives."""
    try:
        return Url.parse(url)
    except ValueError as error:
        raise Refuse("failed", str(error)) from None


def _keep_off_dashboards(address: Address, port: int) -> None:
    """A dashboard can approve calls, so no grant reaches one."""
    address = getattr(address, "ipv4_mapped", None) or address
    if not address.is_loopback and not address.is_unspecified:
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        try:
            probe.connect(dashboard_beacon(port))
        except ConnectionRefusedError:
            return
        except BlockingIOError:
            pass  # Its queue is full, so it is there.
    raise ForbiddenAddress("denied", f"port {port} is a Lockgate dashboard's, which no grant reaches")


def _words_of(error: BaseException) -> str:
    """The system's own words where there are any. A parser's are left out, since they quote the peer."""
    cause: BaseException | None = error
    words = "it was cut"
    while cause is not None:
        if isinstance(cause, OSError) and cause.strerror:
            words = cause.strerror.rpartition("): ")[2][:200]
        cause = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else cause.__cause__ or cause.__context__
    return words

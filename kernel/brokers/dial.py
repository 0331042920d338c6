"""Opens every connection that the kernel makes, and relays them for drivers.

A name is resolved only with a permit, and the address that was checked is the one dialled, or given to the proxy.
"""

import base64
import contextlib
import ipaddress
import re
import socket
import ssl
from collections.abc import Iterator
from typing import Literal

import trio

from lockgate.capabilities.beacon import dashboard_beacon
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.policy import Proxy
from lockgate.capabilities.proxying import ConnectionScope
from lockgate.capabilities.relay import Receive, Send
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.scopes import UrlScope
from lockgate.capabilities.tasks import tasks
from lockgate.capabilities.urls import Address, Url, may_dial
from lockgate.kernel.permit import Permit
from lockgate.kernel.secrets import Secrets

DIAL_SECONDS = 15
MAX_ADDRESSES = 8
HEAD_START_SECONDS = 0.25
"""Of each address over the next, so that a broken route to one costs no time-out."""
PIECE, MAX_PROXY_HEAD = 256 * 1024, 16 * 1024
_THIS_MACHINE = re.compile(r"localhost|::1?|0\.0\.0\.0|127(\.\d+){3}|::ffff:(7f..:.*|127\..*)")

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


async def dial(permit: Permit, secrets: Secrets) -> Connection:
    """To the host of a URL that is fetched, or of a program's connection."""
    grant, use = permit.grant, permit.use
    if isinstance(use, UrlScope):
        named = grant.names_host(url := Url.parse(use.url))
    else:
        assert isinstance(use, ConnectionScope) and use.service is None and permit.resource.program is not None
        # The built-in policy puts no ceiling on grants.
        url, hosts = use.url, (*permit.resource.program.hosts, *(grant.hosts if grant.table.path is None else ()))
        named = any(one.exact and one.matches(url.host, url.port) for one in hosts)
    return await _connect(permit, secrets, url.host, url.port, "exact" if named else "wildcard")


async def dial_account(permit: Permit, secrets: Secrets, protocol: Literal["imap", "smtp"]) -> Connection:
    login = permit.resource.logins[protocol]
    return await _connect(permit, secrets, login.host, login.port, "account")


async def dial_endpoint(permit: Permit, secrets: Secrets, url: Url) -> Connection:
    """For `Http`, which has checked that the URL is that of the permit's endpoint."""
    return await _connect(permit, secrets, url.host, url.port, "account")


async def _connect(permit: Permit, secrets: Secrets, host: str, port: int, naming: Naming) -> Connection:
    table, name = permit.grant.table, _authority(host, port)
    proxy, header = None if _THIS_MACHINE.fullmatch(host) else table.proxy, ""
    if proxy is not None and any(one.matches(host, port) for one in proxy.direct):
        proxy = None
    if proxy is not None and (naming == "account" or (naming == "exact" and proxy.resolves)):
        _keep_off_dashboards(ipaddress.ip_address("127.0.0.1"), port)  # A proxy on this machine could lead there.
        targets = [host]
    else:
        targets = await _checked_addresses(host, port, naming)
    if proxy is not None and proxy.key is not None:
        try:
            secrets.learn_encoded(key := await secrets.get(proxy.key, table.folder))
        except Failure as error:
            raise NotConnected("failed", f"there is no password for [proxy]: {error}") from None
        header = f"Proxy-Authorization: Basic {base64.b64encode(f'{proxy.user}:{key}'.encode()).decode()}\r\n"
    words, connected = "it timed out", list[trio.SocketStream]()

    async def attempt(target: str, failed: trio.Event) -> None:
        nonlocal words
        try:
            opening = _tunnel(proxy, header, _authority(target, port)) if proxy else trio.open_tcp_stream(target, port)
            connected.append(await opening)
            attempts.cancel_scope.cancel()
        except (OSError, trio.BrokenResourceError) as error:
            words = _words_of(error)
            failed.set()

    try:
        async with tasks() as attempts:
            attempts.cancel_scope.relative_deadline = DIAL_SECONDS
            for target in targets:
                attempts.start_soon(attempt, target, failed := trio.Event())
                with trio.move_on_after(HEAD_START_SECONDS):
                    await failed.wait()
        if not connected:
            raise NotConnected("unreachable", f"cannot reach {name}{' through [proxy]' if proxy else ''}: {words}")
        return Connection(connected.pop(), host, name)
    finally:
        for unused in connected:
            unused.socket.close()


async def _checked_addresses(host: str, port: int, naming: Naming) -> list[str]:
    try:
        found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise NotConnected("unreachable", f"cannot find {host}: {error.strerror}") from None
    addresses = dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found)
    allowed = [one for one in addresses if naming == "account" or may_dial(host, one, named=naming == "exact")]
    if not allowed:
        advice = "to reach it, name it exactly in `hosts` or a --grant"
        raise ForbiddenAddress("denied", f"{_authority(host, port)} is not a public address; {advice}")
    for address in allowed:
        _keep_off_dashboards(address, port)
    return [str(address) for address in allowed[:MAX_ADDRESSES]]


async def _tunnel(proxy: Proxy, header: str, target: str) -> trio.SocketStream:
    """It reads a byte at a time, since a mail server's greeting may follow at once. Only the status is repeated."""
    with contextlib.ExitStack() as unless_open:
        unless_open.callback((tcp := await trio.open_tcp_stream(proxy.url.host, proxy.url.port)).socket.close)
        await tcp.send_all(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{header}\r\n".encode())
        head = b""
        while not head.endswith((b"\n\r\n", b"\n\n")):
            if len(head) > MAX_PROXY_HEAD or not (byte := await tcp.receive_some(1)):
                raise OSError(0, "the proxy hung up, or does not speak HTTP")
            head += byte
        if not (status := re.match(rb"HTTP/1\.[01] (\d{3})", head)) or not status[1].startswith(b"2"):
            raise OSError(0, f"the proxy answered HTTP {int(status[1])}" if status else "the proxy does not speak HTTP")
        unless_open.pop_all()
    return tcp


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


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

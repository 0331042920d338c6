"""Fetches one URL: TLS, HTTP and gzip, over connections that the kernel makes. Each redirect is the kernel's to allow.

The answer is one line of JSON, `[url, status, headers]`, and then the body.
"""

import contextlib
import json
import ssl
import zlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urljoin

import h11

from lockgate import __version__
from lockgate.capabilities.driving import Serve
from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.relay import Dial, Receive, Send
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.scopes import UrlScope
from lockgate.capabilities.urls import Url
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.drivers.serving import build_messages, serve
from lockgate.workers.drivers.tls import Tls

MAX_HEAD = 100 * 1024
REDIRECTS = (301, 302, 303, 307, 308)

_HEADERS = {
    "user-agent": f"Lockgate/{__version__}",
    "accept": "text/html, text/*;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip",
    "connection": "close",
}
_HIDDEN_HEADERS = ("set-cookie", "content-encoding", "content-length", "transfer-encoding")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
# Where distributions keep their authorities, for a Python whose OpenSSL was built to look elsewhere.
_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/cert.pem",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
)
_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def preload(authorities: str = "") -> None:
    """Loads the authorities once for all fetches: those in this file or folder, or else the system's."""
    system = ssl.get_default_verify_paths()
    found = (one for one in (system.cafile, *_BUNDLES, system.capath) if one and Path(one).exists())
    for place in map(Path, filter(None, (authorities or next(found, "")).split(":"))):
        for file in place.glob("????????.[0-9]") if place.is_dir() else (place,):
            # What cannot be read is not trusted.
            with contextlib.suppress(OSError):
                _context.load_verify_locations(file)
    _context.set_alpn_protocols(["http/1.1"])
    build_messages(Dial, Send, Receive)


def main(channel: Channel) -> None:
    serve(channel, _fetch)


def _fetch(channel: Channel, order: Serve, request: bytes) -> Iterator[bytes]:
    assert isinstance(order.scope, UrlScope)
    url = Url.parse(order.scope.url)
    while True:
        with _reported(url):
            exchange = _Exchange(channel, url)
            response = exchange.get()
            headers = [(name.decode(), _text(value)) for name, value in response.headers]
            if response.status_code not in REDIRECTS or "location" not in dict(headers):
                shown = [one for one in headers if one[0] not in _HIDDEN_HEADERS]
                yield json.dumps([str(url), response.status_code, shown]).encode() + b"\n"
                encoding = ", ".join(value for name, value in headers if name == "content-encoding")
                yield from _inflated(exchange.body(), encoding.strip().lower(), url)
                return
        try:
            url = Url.parse(urljoin(str(url), dict(headers)["location"]))
        except ValueError as error:
            raise Refusal("failed", f"it redirects to something that cannot be fetched: {error}") from None
        channel.ask(Dial(url=str(url)), Done)


class _Exchange:
    """One request and its response, on the connection that the kernel has just made."""

    def __init__(self, channel: Channel, url: Url) -> None:
        self._channel, self._url = channel, url
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD)
        self._tls = Tls(_context, url.host) if url.scheme == "https" else None

    def get(self) -> h11.Response:
        headers = [("host", self._url.authority), *_HEADERS.items()]
        data = self._http.send(h11.Request(method="GET", target=self._url.target, headers=headers))
        self._http.send(h11.EndOfMessage())
        if self._tls is None:
            self._channel.ask(Send(data=data), Done)
        else:
            while not self._tls.shake_hands():
                self._carry(self._tls)
            self._tls.write(data)
        while not isinstance(event := self._event(), h11.Response):
            if not isinstance(event, h11.InformationalResponse):
                raise h11.RemoteProtocolError("no response")
        return event

    def body(self) -> Iterator[bytes]:
        """In large pieces, since each costs a round trip to the tool."""
        pending = bytearray()
        while isinstance(event := self._event(), h11.Data):
            pending += event.data
            if len(pending) >= CHUNK // 4:
                yield bytes(pending)
                pending.clear()
        yield bytes(pending)

    def _event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(self._receive())
        return event

    def _receive(self) -> bytes:
        if self._tls is None:
            return self._channel.ask(Receive(), Chunk).data
        while (data := self._tls.read()) is None:
            self._carry(self._tls)
        return data

    def _carry(self, tls: Tls) -> None:
        if data := tls.outgoing():
            self._channel.ask(Send(data=data), Done)
        tls.feed(self._channel.ask(Receive(), Chunk).data)


def _inflated(pieces: Iterator[bytes], encoding: str, url: Url) -> Iterator[bytes]:
    """A bounded piece at a time, so the handle's budget stops a bomb."""
    if encoding in ("", "identity"):
        yield from pieces
        return
    if encoding not in ("gzip", "x-gzip", "deflate"):
        raise Refusal("failed", f"{url.authority} used a compression that was not offered")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    for piece in pieces:
        yield inflater.decompress(piece, CHUNK)
        while inflater.unconsumed_tail and not inflater.eof:
            yield inflater.decompress(inflater.unconsumed_tail, CHUNK)
        if inflater.eof:
            return
    yield inflater.flush()


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


@contextlib.contextmanager
def _reported(url: Url) -> Iterator[None]:
    """A parser's words are left out, since they quote the server."""
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        fault = error.verify_message.rstrip(".")
        raise Refusal("failed", f"the certificate of {url.authority} is not trusted ({fault})") from None
    except ssl.SSLError as error:
        raise Refusal("unreachable", f"the TLS connection to {url.authority} failed: {error.reason}") from None
    except h11.RemoteProtocolError:
        raise Refusal("unreachable", f"the connection to {url.authority} failed: it was cut, or is not HTTP") from None
    except zlib.error:
        raise Refusal("failed", f"{url.authority} sent a damaged compressed body") from None

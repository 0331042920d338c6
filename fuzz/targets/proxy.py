"""What a program says to the proxy's driver. The kernel is a stand-in, with both sides in memory.

At most one place is reached, and only the one that was decided. Its server gets one request, for that host,
with one framing and no header meant for the proxy. None of this depends on how the bytes were cut.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from fuzz import checks
from lockgate.capabilities.proxying import ReadProgram, Splice, WriteProgram
from lockgate.capabilities.relay import Dial, Receive, Send
from lockgate.capabilities.replies import Chunk, Done, Refused
from lockgate.capabilities.urls import Url
from lockgate.capabilities.values import Value
from lockgate.workers.drivers.proxy.routing import attend

_RESPONSE = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"


@dataclass
class _Kernel:
    """Allows every host but those under `.invalid`."""

    from_program: Iterator[bytes]
    from_server: Iterator[bytes]
    to_program: bytes = b""
    to_server: bytes = b""
    dialled: Url | None = None

    def answer(self, request: Value) -> Value:
        match request:
            case ReadProgram() | Receive():
                data = next(self.from_server if isinstance(request, Receive) else self.from_program, b"")
                return Chunk(stream=0, data=data, last=not data)
            case WriteProgram(data=data):
                self.to_program += data
            case Dial(url=url):
                assert self.dialled is None, "a second place was dialled"
                if Url.parse(url).host.endswith(".invalid"):
                    return Refused(cause="denied", reason="that host is not granted")
                self.dialled = Url.parse(url)
            case Send(data=data):
                self.to_server += data
            case Splice(tunnel=tunnel):
                self.to_server += b"".join(self.from_program) if tunnel else b""
            case _:
                raise AssertionError(f"{type(request).__name__} was asked, with no service")
        assert self.dialled or not self.to_server, "something was sent before a place was allowed"
        return Done()


def seeds() -> list[bytes]:
    post = b"POST http://example.com:8080/a HTTP/1.1\r\nHost: other.invalid\r\n"
    get = b"GET /a?b HTTP/1.1\r\nHost: example.com\r\nProxy-Authorization: a\r\nUpgrade: h2c\r\n\r\n"
    return [
        get,
        get + b"GET http://other.invalid/ HTTP/1.1\r\nHost: other.invalid\r\n\r\n",
        b"HEAD http://other.invalid/ HTTP/1.0\r\n\r\n",
        b"CONNECT example.com:443 HTTP/1.1\r\nHost: example.com\r\n\r\n\x16\x03\x01hello",
        post + b"Content-Length: 4\r\nExpect: 100-continue\r\nConnection: keep-alive\r\n\r\nbody",
        post + b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n4;a=b\r\nbody\r\n0\r\nHost: a\r\n\r\n",
    ]


def run(data: bytes) -> bool:
    with checks.offline():
        whole, cut = (_passed_on(pieces) for pieces in ([data], checks.pieces(data)))
    assert whole == cut, "cutting the stream changed what was sent on"
    return whole is not None


def _passed_on(pieces: list[bytes]) -> tuple[Url, bytes] | None:
    """Where the request went and what arrived there, if it was answered from there."""
    data = b"".join(pieces)
    tunnel = data.startswith(b"CONNECT ")
    kernel, connection = _Kernel(filter(None, pieces), iter([_RESPONSE])), attend((), None)
    with contextlib.suppress(StopIteration):
        request = connection.send(None)
        while True:
            request = connection.send(kernel.answer(request))
    assert re.match(rb"HTTP/1\.1 [0-9]{3} |\Z", kernel.to_program), "the program was not answered in HTTP"
    if kernel.dialled is None:
        return None
    if tunnel:
        assert data.endswith(kernel.to_server), "a tunnel changed what went through it"
    arrived = _request(kernel.to_server, kernel.dialled) if kernel.to_server and not tunnel else kernel.to_server
    return (kernel.dialled, arrived) if b"HTTP/1.1 200 " in kernel.to_program[:64] else None


def _request(sent: bytes, url: Url) -> bytes:
    """Read as the format defines it, without h11. Its head and its body, with no chunk's framing."""
    head, _, body = sent.partition(b"\r\n\r\n")
    start, *lines = head.split(b"\r\n")
    assert not re.search(rb"[\r\n\0]", start + b"".join(lines)), "a line holds the end of a line"
    assert start.split(b" ")[1:] == [url.target.encode(), b"HTTP/1.1"], "the server is asked for another target"
    headers = [(name.lower(), value.strip()) for name, _, value in (line.partition(b":") for line in lines)]
    assert [value for name, value in headers if name == b"host"] == [url.authority.encode()], "another host is named"
    assert not {b"proxy-authorization", b"upgrade"} & dict(headers).keys(), "a header for the proxy was sent on"
    framings = [value for name, value in headers if name in (b"content-length", b"transfer-encoding")]
    assert len(framings) <= 1, "the request has two framings"
    if framings == [b"chunked"]:
        return head + _unchunked(body)
    assert len(body) <= int(framings[0] if framings else 0), "something follows the request"
    return head + body


def _unchunked(rest: bytes) -> bytes:
    body = b""
    while rest not in (b"", b"0\r\n\r\n"):
        digits, _, rest = rest.partition(b"\r\n")
        size = int(digits, 16)
        assert size and rest[size : size + 2] == b"\r\n", "something follows the request"
        body, rest = body + rest[:size], rest[size + 2 :]
    return body

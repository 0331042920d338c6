"""What the proxy does with one connection, which carries one request: tunnel it, pass it on, or have a key added."""

import contextlib
import ssl

import h11
from pydantic import ValidationError

from lockgate.capabilities.proxying import MAX_BODY, Forward, Splice
from lockgate.capabilities.relay import Dial
from lockgate.capabilities.replies import Done, Response
from lockgate.capabilities.urls import Url
from lockgate.sandbox.programs.messages import PROXY_HOST, PROXY_PORT, UNANSWERED
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.proxy.guest import serve_guest
from lockgate.workers.drivers.proxy.peers import Peer, ask, end_to_end
from lockgate.workers.drivers.tls import Tls

_NOT_HTTP = "that is not HTTP; programs reach the network only through the proxy in HTTPS_PROXY"


async def attend(services: tuple[Url, ...], context: ssl.SSLContext | None, *, guest: bool = False) -> None:
    with contextlib.suppress(h11.ProtocolError, ssl.SSLError, Refusal):
        await _answer(Peer(h11.SERVER), services, context, None, guest=guest)


async def _answer(
    program: Peer, services: tuple[Url, ...], context: ssl.SSLContext | None, origin: str | None, *, guest: bool = False
) -> None:
    """`origin` is the service's, inside a CONNECT that ends here."""
    try:
        if not isinstance(request := await program.receive(), h11.Request):
            return
        url = _url_of(request, origin)
        service = next((one for one in services if (one.host, one.port) == (url.host, url.port)), None)
        if guest and (url.host, url.port) == (PROXY_HOST, PROXY_PORT):
            if request.method == b"CONNECT":  # as Node does, even for plain HTTP
                await _accept(program, request)
                await _answer(Peer(h11.SERVER, None, program.http.trailing_data[0]), (), None, url.origin, guest=True)
            else:
                await serve_guest(program, request, url.target.partition("?")[0])
        elif request.method != b"CONNECT":
            await (_plain if service is None else _forward)(program, request, url)
        elif service is None:
            await _tunnel(program, request, url)
        else:
            # Nothing has left the machine yet: the request inside is what gets decided.
            await _accept(program, request)
            tls = Tls(context, None) if context and service.scheme == "https" else None
            await _answer(Peer(h11.SERVER, tls, program.http.trailing_data[0]), services, context, service.origin)
    except h11.RemoteProtocolError:
        await program.refuse(400, _NOT_HTTP)
    except Refusal as refusal:
        await program.refuse(403 if refusal.cause == "denied" else 502, str(refusal))


def _url_of(request: h11.Request, origin: str | None) -> Url:
    target = request.target.decode("latin-1")
    if origin is not None and (request.method == b"CONNECT" or not target.startswith("/")):
        raise Refusal("denied", "a request to a service must name a path")
    if request.method == b"CONNECT":
        target = f"https://{target}"
    elif target.startswith("/"):
        # A program that ignores the proxy's variables for an address of its own still arrives here.
        target = (origin or f"http://{dict(request.headers).get(b'host', b'').decode('latin-1')}") + target
    try:
        return Url.parse(target)
    except ValueError as error:
        raise Refusal("denied", str(error)) from None


async def _accept(program: Peer, request: h11.Request) -> None:
    if await program.piece():
        raise Refusal("denied", "CONNECT takes no body")
    acceptance = program.http.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
    if UNANSWERED not in dict(request.headers):
        await program.write(acceptance)


async def _tunnel(program: Peer, request: h11.Request, url: Url) -> None:
    await ask(Dial(url=str(url)), Done)
    await _accept(program, request)
    await Peer(h11.CLIENT).write(program.http.trailing_data[0])
    await ask(Splice(tunnel=True), Done)


async def _plain(program: Peer, request: h11.Request, url: Url) -> None:
    """The host that the server is told is the one that was decided."""
    if url.scheme != "http":
        raise Refusal("denied", "HTTPS goes through CONNECT")
    await ask(Dial(url=str(url)), Done)
    server = Peer(h11.CLIENT)
    headers = [(b"host", url.authority.encode()), (b"connection", b"close"), *end_to_end(request.headers, b"host")]
    await server.send(h11.Request(method=request.method, target=url.target, headers=headers))
    while piece := await program.piece():
        await server.send(h11.Data(data=piece))
    await server.send(h11.EndOfMessage())
    try:
        while not isinstance(response := await server.receive(), h11.Response):
            if not isinstance(response, h11.InformationalResponse):
                raise h11.RemoteProtocolError("no response")
    except h11.RemoteProtocolError:
        raise Refusal("unreachable", f"the connection to {url.authority} was cut, or is not HTTP") from None
    if request.method == b"HEAD" or response.status_code in (204, 304) or _needs_parsing(request, response):
        await program.respond(response.status_code, response.headers)
        while piece := await server.piece():
            await program.send(h11.Data(data=piece))
        await program.send(h11.EndOfMessage())
    else:
        await _splice_body(program, response, server.http.trailing_data[0])


def _needs_parsing(request: h11.Request, response: h11.Response) -> bool:
    """True for a chunked body, unless the program understands chunks and the server says that it will then close."""
    headers = dict(response.headers)
    closes = headers.get(b"connection", b"").lower() == b"close"
    return b"transfer-encoding" in headers and not (closes and request.http_version == b"1.1")


async def _splice_body(program: Peer, response: h11.Response, start: bytes) -> None:
    """The body keeps the server's framing, so the head is not written by h11, which might choose another."""
    headers = [*end_to_end(response.headers), (b"connection", b"close")]
    length = next((int(value) for name, value in headers if name == b"content-length"), None)
    head = b"HTTP/1.1 %d \r\n%s\r\n" % (response.status_code, b"".join(b"%s: %s\r\n" % one for one in headers))
    # Once the head is out, a failure can only close the connection.
    with contextlib.suppress(Refusal):
        await program.write(head + start[:length])
        await ask(Splice(tunnel=False, length=length and max(length - len(start), 0)), Done)


async def _forward(program: Peer, request: h11.Request, url: Url) -> None:
    headers = tuple((name.decode(), value.decode("latin-1")) for name, value in end_to_end(request.headers))
    try:
        forward = Forward(method=request.method.decode(), url=str(url), headers=headers)
    except ValidationError:
        raise Refusal("denied", "a request to a service needs a method in capitals, and at most 256 headers") from None
    await program.stage_body(MAX_BODY, "a request to a service")
    await program.relay(await ask(forward, Response))

"""Makes a program's request to a service, with the service's key where the program put its placeholder.

The key goes only into the header or query parameter that is meant for it, since a service may store
or repeat any other part of a request. It is struck from the reply.
"""

import base64
import binascii
import contextlib
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote_plus

import h11
import trio

from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.http import Body
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Failure, Refuse
from lockgate.kernel.programs.messages import Peer, end_to_end
from lockgate.kernel.secrets import Secrets, Striker
from lockgate.workers.policy.schema import Service

MAX_BODY = 16 * 1024 * 1024

_FRAMING = (b"content-length", b"content-encoding", b"transfer-encoding")
# A range could fetch an echoed key in pieces, and the others would lead past the endpoints that are allowed.
_DROPPED = (
    *(b"host", b"accept-encoding", b"range", b"content-length", b"transfer-encoding", b"forwarded"),
    *(b"x-http-method-override", b"x-http-method", b"x-method-override"),
    *(b"x-original-url", b"x-rewrite-url", b"x-forwarded-host"),
)


async def forward(
    kernel: Kernel,
    peer: Peer,
    request: h11.Request,
    url: Url,
    service: Service,
    placeholder: str,
    check: Callable[[], None],
) -> None:
    """`check` raises once the request may no longer be made."""
    data, key = await _whole(peer), await _key(kernel, service)
    headers = {name.decode(): value.decode("latin-1") for name, value in end_to_end(request.headers, *_DROPPED)}
    headers |= {name.lower(): value for name, value in service.headers.items()}
    if (name := (service.key_header or "authorization").lower()) in headers:
        headers[name] = _with_key(kernel.secrets, headers[name], placeholder, key)
    check()
    body = await kernel.http.send(request.method.decode(), _keyed(url, service, placeholder, key), headers, data)
    try:
        if body.status == 401 and service.key is not None:
            kernel.secrets.expire(service.key)
        await _relay(kernel.secrets, body, peer)
    finally:
        with trio.move_on_after(5, shield=True):
            await body.close()


async def _whole(peer: Peer) -> bytes:
    data = bytearray()
    while piece := await peer.piece():
        data += piece
        if len(data) > MAX_BODY:
            raise Refuse("failed", f"a request to a service may have at most {MAX_BODY:,} bytes")
    return bytes(data)


async def _key(kernel: Kernel, service: Service) -> str:
    try:
        return "" if service.key is None else await kernel.secrets.get(service.key, kernel.policy.folder)
    except Failure as error:
        raise Refuse("failed", f"the service's key is missing: {error}") from None


def _with_key(secrets: Secrets, value: str, placeholder: str, key: str) -> str:
    scheme, _, encoded = value.partition(" ")
    with contextlib.suppress(binascii.Error, ValueError):
        if scheme.lower() == "basic" and placeholder in (pair := base64.b64decode(encoded).decode()):
            encoded = base64.b64encode(pair.replace(placeholder, key, 1).encode()).decode()
            secrets.learn_encoded(key)
            return f"{scheme} {encoded}"
    return value.replace(placeholder, key, 1)


def _keyed(url: Url, service: Service, placeholder: str, key: str) -> Url:
    path, mark, query = url.target.partition("?")
    if service.key_query is None:
        return url
    name = quote_plus(service.key_query)
    parts = (f"{name}={quote_plus(key)}" if one == f"{name}={placeholder}" else one for one in query.split("&"))
    return replace(url, target=path + mark + "&".join(parts))


async def _relay(secrets: Secrets, body: Body, peer: Peer) -> None:
    # A cookie could be a credential in its own right.
    headers = end_to_end(((name.lower(), value) for name, value in body.headers.raw), b"set-cookie", *_FRAMING)
    await peer.respond(
        body.status, [(name, secrets.strike_bytes(value)) for name, value in headers if not secrets.appear_in(name)]
    )
    striker, last = Striker(secrets), False
    while not last:
        data, last = await body.read()
        if data := striker.feed(data, last=last):
            await peer.send(h11.Data(data=data))
    await peer.send(h11.EndOfMessage())

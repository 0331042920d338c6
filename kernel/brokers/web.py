"""The HTTP broker for tools: a URL's GET, and requests to a service with its credential.

A host's name is resolved only after the gate has allowed it, and the address that was checked is the
one dialled. Each redirect is decided as a new request. A credential never follows one.
"""

import ipaddress
import socket
from urllib.parse import urljoin

import trio

from lockgate.capabilities.handles import Claims
from lockgate.capabilities.policy import Endpoint
from lockgate.capabilities.replies import Response
from lockgate.capabilities.requests import CallService, Fetch
from lockgate.capabilities.scopes import Scope, ServiceScope, UrlScope, climbs, endpoint_within
from lockgate.capabilities.urls import Address, Url, may_dial
from lockgate.kernel.brokers.http import Body, NotConnected
from lockgate.kernel.calls.permits import Call, Permit
from lockgate.kernel.errors import Refuse
from lockgate.kernel.jobs import Source

MAX_REDIRECTS = 10
REDIRECTS = (301, 302, 303, 307, 308)
# No `Range`, which could fetch an echoed key in pieces, and nothing that overrides the method or the host.
TOOL_HEADERS = ("accept", "accept-language", "content-type", "idempotency-key", "if-match", "if-none-match")


async def fetch(call: Call, request: Fetch) -> Response:
    claims = call.present(request.handle)
    if not isinstance(claims.scope, UrlScope):
        raise call.stop("handle", "That is not a URL's handle.")
    call.check_room()
    url = Url.parse(claims.scope.url)
    permit = call.permit_at_once(claims, claims.scope)
    for _ in range(MAX_REDIRECTS + 1):
        body = await _get(call, permit, url)
        if body.status not in REDIRECTS or "location" not in body.headers:
            return respond(call, body, url, claims, UrlScope(url=str(url)))
        await body.close()
        previous, url = url, _redirected(url, body.headers["location"])
        try:
            # A host that sends the request back to itself, or on to HTTPS, learns nothing new.
            same = url.authority == previous.authority and url.scheme in (previous.scheme, "https")
            permit = call.permit_at_once(claims, UrlScope(url=str(url)), hop="same" if same else "other")
        except Refuse as refusal:
            raise Refuse("denied", f"It redirects to {url}, which was not fetched. {refusal}") from None
    raise Refuse("failed", f"it redirects more than {MAX_REDIRECTS} times")


async def call_service(call: Call, request: CallService) -> Response:
    data = call.unstage(request.data)
    claims = call.present(request.handle)
    scope = claims.scope
    table = call.context.grant().policy.table
    resource = table.resource("service", scope.name) if isinstance(scope, ServiceScope) else None
    if not isinstance(scope, ServiceScope) or resource is None or (service := resource.endpoint) is None:
        raise call.stop("handle", "That is not the handle of a service in the policy.")
    call.check_room()
    url, endpoint = _endpoint(call, service, scope, request)
    headers = {name.lower(): value for name, value in request.headers}
    if refused := [name for name in headers if name not in TOOL_HEADERS]:
        raise Refuse("denied", f"a tool may not set {refused[0]}; put it in `headers` under [services.{scope.name}]")
    http = call.context.kernel.http
    await http.prepare(service, call.context.grant().policy.folder)
    use = ServiceScope(name=scope.name, allow=(endpoint,))
    sent = data + (url.target + repr(request.headers)).encode()
    permit = await call.permit(claims, use, payload=sent, sends=bool(data))
    call.has_read(permit.reach.label)
    body = await http.request(permit, service, request.method, url, headers, data)
    return respond(call, body, url, claims, use)


def respond(call: Call, body: Body, url: Url, claims: Claims, use: Scope) -> Response:
    return body.head(call.add(Source(body.read, body.close), call.meter(claims, use)), str(url))


async def _get(call: Call, permit: Permit, url: Url) -> Body:
    named = permit.grant.names_host(url)
    addresses = [address for address in await _resolve(url) if may_dial(url.host, address, named=named)]
    if not addresses:
        reason = f"{url.authority} is not a public address; to reach it, name it exactly in [web] hosts or a --grant."
        raise call.stop("address", reason, str(url))
    call.has_read(permit.reach.label)
    http, headers = call.context.kernel.http, {"accept": "text/html, text/*;q=0.9, */*;q=0.8"}
    for address in addresses[:-1][:3]:
        try:
            return await http.send("GET", url, headers, b"", address)
        except NotConnected:
            continue
    return await http.send("GET", url, headers, b"", addresses[-1])


async def _resolve(url: Url) -> list[Address]:
    try:
        found = await trio.socket.getaddrinfo(url.host, url.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Refuse("unreachable", f"cannot find {url.host}: {error.strerror}") from None
    return list(dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found))


def _redirected(url: Url, location: str) -> Url:
    try:
        return Url.parse(urljoin(str(url), location))
    except ValueError as error:
        raise Refuse("failed", f"it redirects to something that cannot be fetched: {error}") from None


def _endpoint(call: Call, service: Endpoint, scope: ServiceScope, request: CallService) -> tuple[Url, str]:
    """The URL to send, and the one of the handle's endpoints that covers it."""
    assert isinstance(service.url, Url)
    base = service.url.target.rstrip("/")
    try:
        url = Url.parse(f"{service.url.origin}{base}/{request.target.removeprefix('/')}")
    except ValueError as error:
        raise Refuse("failed", str(error)) from None
    path = url.target.partition("?")[0].removeprefix(base)
    covering = [one for one in scope.allow if endpoint_within(f"{request.method} {path}", (one,))]
    if not covering or climbs(path):
        raise call.stop("handle", f"{request.method} {path[:200]} is outside the handle for {scope.name}.", scope.name)
    return url, covering[0]

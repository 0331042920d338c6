"""A tool's request to a service of the policy, with the service's credential. No redirect is followed."""

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.policy import Endpoint
from lockgate.capabilities.replies import Response
from lockgate.capabilities.requests import CallService
from lockgate.capabilities.scopes import ServiceScope, climbs, endpoint_within
from lockgate.capabilities.urls import Url
from lockgate.kernel.brokers.dial import parsed
from lockgate.kernel.call import Call
from lockgate.kernel.sources import Source

# No `Range`, which could fetch an echoed key in pieces, and nothing that overrides the method or the host.
TOOL_HEADERS = ("accept", "accept-language", "content-type", "idempotency-key", "if-match", "if-none-match")


async def call_service(call: Call, request: CallService) -> Response:
    data = call.unstage(request.data)
    claims = call.present(request.handle)
    scope = claims.scope
    table = call.context.grant().table
    resource = table.resource("service", scope.name) if isinstance(scope, ServiceScope) else None
    if not isinstance(scope, ServiceScope) or resource is None or (service := resource.endpoint) is None:
        raise call.stop("handle", "That is not the handle of a service in the policy.")
    call.check_room()
    url, endpoint = _endpoint(call, service, scope, request)
    headers = {name.lower(): value for name, value in request.headers}
    if refused := [name for name in headers if name not in TOOL_HEADERS]:
        raise Refuse("denied", f"a tool may not set {refused[0]}; put it in `headers` under [services.{scope.name}]")
    http = call.context.kernel.http
    await http.prepare(service, call.context.grant().table.folder)
    use = ServiceScope(name=scope.name, allow=(endpoint,))
    sent = data + (url.target + repr(request.headers)).encode()
    permit = await call.permit(claims, use, payload=sent, sends=bool(data))
    call.has_read(permit.bounds.label)
    body = await http.request(permit, request.method, url, headers, data)
    return body.head(call.add(Source(body.read, body.close), call.meter(claims, use)), str(url))


def _endpoint(call: Call, service: Endpoint, scope: ServiceScope, request: CallService) -> tuple[Url, str]:
    """The URL to send, and the one of the handle's endpoints that covers it."""
    assert isinstance(service.url, Url)
    base = service.url.target.rstrip("/")
    url = parsed(f"{service.url.origin}{base}/{request.target.removeprefix('/')}")
    path = url.target.partition("?")[0].removeprefix(base)
    covering = [one for one in scope.allow if endpoint_within(f"{request.method} {path}", (one,))]
    if not covering or climbs(path):
        raise call.stop("handle", f"{request.method} {path[:200]} is outside the handle for {scope.name}.", scope.name)
    return url, covering[0]

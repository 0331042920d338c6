"""What passes between the kernel and a program's proxy driver, and what a program's connections may reach.

One driver serves all of a program's connections, a step at a time. The kernel sends a `Step` for one connection, and
the driver answers with its next request for that connection: one of these, or `Dial`, `Send`, `Receive`, `Stage`
or `Read`.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Data, ModelApi
from lockgate.capabilities.grants import Grant
from lockgate.capabilities.policy import Secret
from lockgate.capabilities.reach import Bounds, host_bounds
from lockgate.capabilities.replies import Chunk, Done, Refused, Response
from lockgate.capabilities.scopes import climbs, endpoint_within
from lockgate.capabilities.urls import MAX_URL, HostPattern, Url
from lockgate.capabilities.values import Value

MAX_BODY = 16 * 1024 * 1024
"""Of a request to a service."""


class MakeAuthority(Value):
    """An order, before the program starts. Answer: `Certificate`."""

    kind: Literal["make_authority"] = "make_authority"
    hosts: tuple[str, ...]
    path: str
    """The one file that the driver can read. The kernel puts `Certificate.chain` there."""


class Certificate(Value):
    kind: Literal["certificate"] = "certificate"
    authority: Data
    chain: Data
    """The certificate of those hosts, with its key encrypted."""


class McpMessage(Value):
    """A guest's request for Lockgate's tools, which its gate reads. The reply is another, empty for a notification."""

    kind: Literal["mcp_message"] = "mcp_message"
    text: str


class Step(Value):
    """With no `reply`, the connection is new, and replaces any other of its number."""

    kind: Literal["step"] = "step"
    connection: int
    reply: Annotated[Done | Chunk | Response | McpMessage | Refused, Field(discriminator="kind")] | None = None
    services: tuple[Url, ...] = ()
    """For a new connection: requests to their hosts and ports are to be sent with `Forward`."""
    guest: bool = False
    """For a new connection: its program may ask for a model, and for Lockgate's tools."""


class ReadProgram(Value):
    """Reply: `Chunk`."""

    kind: Literal["read_program"] = "read_program"


class WriteProgram(Value):
    """Reply: `Done`."""

    kind: Literal["write_program"] = "write_program"
    data: Data


class Splice(Value):
    """Copy from the server to the program, `length` bytes or to the end. A tunnel copies both ways. Reply: `Done`."""

    kind: Literal["splice"] = "splice"
    tunnel: bool
    length: Annotated[int, Field(ge=0)] | None = None


class Forward(Value):
    """Send a request to a service, with what is staged as its body and the key in its place. Reply: `Response`."""

    kind: Literal["forward"] = "forward"
    method: Annotated[str, Field(pattern=r"^[A-Z-]{1,32}$")]
    url: Annotated[str, Field(max_length=MAX_URL)]
    headers: Annotated[tuple[tuple[str, str], ...], Field(max_length=256)]


class AskAsGuest(Value):
    """Send what is staged to a model. Reply: `Response`."""

    kind: Literal["ask_as_guest"] = "ask_as_guest"
    api: ModelApi
    betas: Annotated[str, Field(max_length=2000, pattern=r"^[A-Za-z0-9_., -]*$")] = ""


class HangUp(Value):
    kind: Literal["hang_up"] = "hang_up"


@dataclass(frozen=True)
class ConnectionScope:
    """Where one connection of a program leads. No handle has this scope: it is a use of the program's own."""

    program: str
    url: Url
    service: str | None = None
    method: str = ""
    has_body: bool = False
    """That makes a request to a service a send, whatever its method."""
    again: bool = False
    """It was allowed and recorded before, and a label or the policy may have changed."""

    @property
    def endpoint(self) -> str:
        return f"{self.method} {self.url.target.partition('?')[0]}" if self.service else ""


def connection_bounds(scope: ConnectionScope, grant: Grant) -> Bounds:
    """The kernel's own check. The shell needs a grant for each host and service; a server has those of its entry."""
    name, url, owner = scope.program, scope.url, grant.table.resources.get(scope.program)
    if owner is None or owner.program is None or name not in grant.uses:
        return Bounds(f"This task may no longer use {name}.")
    shell = owner.kind == "shell"
    if scope.service is not None:
        service = grant.table.resource("service", scope.service)
        given = scope.service in owner.program.credentials.values() and (not shell or scope.service in grant.uses)
        if service is None or service.endpoint is None or not given:
            return Bounds(f"{name} may no longer use the service {scope.service}.")
        path = path_within(service.endpoint.url, url)
        if path is None or climbs(path) or not endpoint_within(f"{scope.method} {path}", service.endpoint.allow):
            return Bounds(f"{scope.endpoint[:200]} is not in `allow` under [services.{scope.service}].")
        return Bounds(None, service.label, service.clearance if shell else owner.clearance)
    if not any(one.matches(url.host, url.port) for one in owner.program.hosts):
        return Bounds(f"{url.authority} is not among the hosts of {name}; add it to its `hosts` in the policy.")
    granted = (any(one.matches(url.host, url.port) for one in layer.hosts) for layer in grant.layers if layer.explicit)
    if shell and not all(granted):
        return Bounds(f"{url.authority} is outside this task's grant; allow it with --grant web:{url.authority}.")
    host = host_bounds(grant.table, HostPattern(url.host, url.port), url.authority)
    return host if shell else Bounds(None, host.label, owner.clearance)


def path_within(service: Url | Secret, url: Url) -> str | None:
    """A URL's path below a service's URL, if it is below it."""
    if not isinstance(service, Url) or url.origin != service.origin:
        return None
    base, path = service.target.rstrip("/"), url.target.partition("?")[0]
    return path.removeprefix(base) if path.startswith(f"{base}/") else None

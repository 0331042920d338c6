"""The compiled policy: all that the kernel knows of the policy file, with every default filled in.

Paths are absolute, with their links resolved. Secrets are named, never held.
"""

import os.path
from typing import Literal

from lockgate.capabilities.fields import ModelApi
from lockgate.capabilities.guards import Guards
from lockgate.capabilities.labels import Label, Levels
from lockgate.capabilities.manifest import JsonObject, Plugin
from lockgate.capabilities.scopes import beneath
from lockgate.capabilities.urls import HostPattern, Url
from lockgate.capabilities.values import Value


class Secret(Value):
    """Where a secret comes from. Exactly one is set."""

    env: str | None = None
    file: str | None = None
    command: list[str] | None = None
    login: tuple[str, str] | None = None
    """The name that `lockgate login` takes, and the servers that get its token."""

    @property
    def origin(self) -> str:
        if self.login is not None:
            return f"`lockgate login {self.login[0]}`"
        if self.command is not None:
            return f"the output of {self.command[0]}"
        return f"the file {self.file}" if self.env is None else f"the environment variable {self.env}"


class PathEntry(Value):
    name: str
    path: str
    access: Literal["none", "read", "write", "inherit"]
    label: Label | None
    """None: that of the folder around it."""
    shared_with: tuple[str, ...]
    grant_only: bool
    reveal: tuple[str, ...]


class Host(Value):
    pattern: HostPattern
    label: Label
    clearance: str


class Endpoint(Value):
    """An HTTP server, and how its credential is presented."""

    url: Url | Secret
    key: Secret | None = None
    placement: Literal["bearer", "basic", "header", "query", "path"] = "bearer"
    name: str = ""
    """Of the user, the header, the query parameter, or the part of the path that stands for the key."""
    headers: tuple[tuple[str, str], ...] = ()
    allow: tuple[str, ...] = ()
    """The requests that a tool or a program may make, such as `GET /v1/*`."""
    also_in: str | None = None
    """A second header that gets the bare key."""
    domain: str | None = None
    """The hosts beneath it share the credential, over HTTPS on the same port."""

    def owns(self, url: Url) -> bool:
        """Whether its credential may go there. A URL that is a secret must have been filled in."""
        if not isinstance(self.url, Url):
            return False
        below = self.domain is not None and url.host.endswith(f".{self.domain}")
        return url.origin == self.url.origin or (below and (url.scheme, url.port) == ("https", self.url.port))


class Login(Value):
    """A server that the kernel logs in to, with `key` as a password or as an OAuth token."""

    host: str
    port: int
    security: Literal["TLS", "STARTTLS", "no TLS"]
    ca_file: str | None
    user: str
    key: Secret | None
    oauth: bool

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Confined(Value):
    """What a program may reach."""

    command: tuple[str, ...] | None
    """None for the shell, which gets the paths, hosts and services that explicit grants name, and no others."""
    folders: tuple[str, ...]
    """Paths, or "." for the working folder."""
    hosts: tuple[HostPattern, ...]
    env: dict[str, str]
    credentials: dict[str, str]
    """Each variable holds a placeholder for the key of the service that it names."""
    real_secrets: dict[str, Secret]
    accept: tuple[str, ...]
    memory_mb: int
    processes: int
    undo_mb: int


class Resource(Value):
    """Something that `--grant use:NAME` gives."""

    kind: Literal["service", "plugin", "mailbox", "calendar", "mcp", "memory", "contacts", "shell"]
    clearance: str
    label: Label | None = None
    """The least label of what is read from it."""
    shared_with: tuple[str, ...] = ()
    grant_only: bool = False
    endpoint: Endpoint | None = None
    logins: dict[Literal["imap", "smtp"], Login] = {}
    address: str | None = None
    path: str | None = None
    program: Confined | None = None
    plugin: Plugin | None = None
    seconds: int | None = None
    max_seconds: int = 0
    identity: str = ""
    """Of an MCP server: its command or URL, as that is pinned."""
    disabled: tuple[str, ...] = ()
    tool_labels: dict[str, Label] = {}
    """Of the tools that do not take `label`."""
    settings: JsonObject = {}
    """For its driver. The kernel does not read them."""


class Route(Value):
    name: str
    api: ModelApi
    model: str
    url: Url
    key: Secret | None
    clearance: str
    max_tokens: int
    context: int
    options: JsonObject
    headers: dict[str, str] = {}
    header_variables: dict[str, str] = {}
    """The header that each variable fills, or "" if it holds whole lines. Only the kernel reads their values."""
    other_models: tuple[str, ...] = ()
    """Patterns for the models that a guest may choose in place of `model`."""

    @property
    def endpoint(self) -> Endpoint:
        headers = {"content-type": "application/json", "accept": "text/event-stream, application/json"}
        headers |= {"anthropic-version": "2023-06-01"} if self.api == "anthropic" else {}
        # Servers that are compatible with Anthropic's look for the key there.
        also_in = "x-api-key" if self.api == "anthropic" and self.url.host != "api.anthropic.com" else None
        return Endpoint(url=self.url, key=self.key, also_in=also_in, headers=tuple((headers | self.headers).items()))


class Channel(Value):
    """The owner's chat. It is no resource, so no grant or handle can name it."""

    endpoint: Endpoint
    clearance: str
    settings: JsonObject


class Proxy(Value):
    url: Url
    user: str
    key: Secret | None
    direct: tuple[HostPattern, ...]
    resolves: bool
    """It is given the names of hosts that the policy names exactly, so their addresses go unchecked."""


class Limits(Value):
    turns: int
    tokens: int
    seconds: int
    calls: int
    delegation_depth: int
    tool_seconds: int
    tool_memory_mb: int
    exec_tokens: int


class Sandbox(Value):
    landlock_abi: int | None = None
    namespaces: bool = True


class Table(Value):
    digest: str
    path: str | None
    """None for the built-in policy, which puts no ceiling on grants."""
    levels: Levels
    default_level: str
    """The level of an undeclared source, and the clearance of an undeclared destination."""
    topics: tuple[str, ...]
    working_folder: Literal["none", "read", "ask"]
    paths: tuple[PathEntry, ...]
    guards: Guards
    web: tuple[HostPattern, ...]
    """The hosts that a task may fetch from."""
    hosts: tuple[Host, ...]
    """The most specific first. The last covers every host."""
    own_addresses: tuple[str, ...]
    recipients: dict[str, str]
    """Clearances, by address or by `*@DOMAIN`."""
    resources: dict[str, Resource]
    screens: dict[str, Plugin]
    screen_stages: dict[str, tuple[str, ...]]
    routes: tuple[Route, ...]
    guest_routes: tuple[Route, ...]
    """The same, and if the policy names none, one for each of the other APIs."""
    judge_route: str | None
    plan_route: str | None
    audiences: dict[str, str]
    """Clearances, by name."""
    gateway_clearance: str
    channel: Channel | None
    secrets: tuple[Secret, ...]
    limits: Limits
    keep_days: int | None
    prune_after: dict[Literal["undo", "transcript"], float]
    sandbox: Sandbox
    proxy: Proxy | None
    oauth: dict[str, JsonObject]
    schedules: tuple[JsonObject, ...]

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path or "/")

    def resource(self, kind: str, name: str) -> Resource | None:
        return found if (found := self.resources.get(name)) and found.kind == kind else None

    def entries_over(self, path: str) -> list[PathEntry]:
        """The entries that hold `path`, deepest first."""
        return sorted((one for one in self.paths if beneath(path, one.path)), key=lambda one: -len(one.path))

    def access_to(self, path: str) -> str | None:
        return next((entry.access for entry in self.entries_over(path) if entry.access != "inherit"), None)

    def labelling(self, path: str) -> PathEntry | None:
        """The entry whose label `path` takes."""
        return next((entry for entry in self.entries_over(path) if entry.label), None)

    def route_for(self, level: str, chosen: str = "") -> Route | None:
        routes = sorted(self.routes, key=lambda route: route.name != chosen)
        return next((route for route in routes if not self.levels.above(level, route.clearance)), None)

    def ceiling_for(self, *, gateway: bool) -> str:
        """The highest level that any model may see. A gateway's client is its session's one model."""
        return self.gateway_clearance if gateway else max((one.clearance for one in self.routes), key=self.levels.rank)

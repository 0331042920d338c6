"""What one handle reaches, and when one scope lies inside another."""

import re
from typing import Annotated, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from lockgate.capabilities.values import Value

MAX_PATH = 4_096


def _canonical(path: str) -> str:
    if "\0" in path or not path.startswith("/") or (path != "/" and {"", ".", ".."} & {*path[1:].split("/")}):
        raise ValueError("a path must be absolute, with no empty, `.` or `..` part")
    return path


CanonicalPath = Annotated[str, Field(max_length=MAX_PATH), AfterValidator(_canonical)]
Endpoint = Annotated[str, Field(pattern=r"^(GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s*?]*\*?$", max_length=512)]
"""A method and a path, which may end in `*`: `GET /v1/*`."""
Access = Literal["read", "write", "send", "reply"]


class FileScope(Value):
    kind: Literal["file"] = "file"
    path: CanonicalPath
    write: bool = False


class FolderScope(Value):
    """Reading at and below `path`, passing over whatever is labelled above `level`."""

    kind: Literal["folder"] = "folder"
    path: CanonicalPath
    level: str


class UrlScope(Value):
    """A GET of exactly this URL."""

    kind: Literal["url"] = "url"
    url: str


class ServiceScope(Value):
    kind: Literal["service"] = "service"
    name: str
    allow: Annotated[tuple[Endpoint, ...], Field(max_length=256)]


class RecipientScope(Value):
    kind: Literal["recipient"] = "recipient"
    address: str


class MailScope(Value):
    """One kind of access to a mailbox, or to one message in it."""

    kind: Literal["mail"] = "mail"
    account: str
    access: Access
    message: Annotated[str, Field(max_length=2_048)] | None = None


class CalendarScope(Value):
    """Reading a calendar, adding to it, or reading or changing one event in it."""

    kind: Literal["calendar"] = "calendar"
    name: str
    write: bool
    event: Annotated[str, Field(max_length=2_048)] | None = None


class MemoryScope(Value):
    kind: Literal["memory"] = "memory"
    write: bool


class ShellScope(Value):
    """Running exactly this command, once."""

    kind: Literal["shell"] = "shell"
    command: Annotated[str, Field(max_length=32_000)]


class BackgroundScope(Value):
    """Reading the output of one of the session's background commands, or stopping it first."""

    kind: Literal["background"] = "background"
    id: Annotated[str, Field(max_length=64)]
    stop: bool


class McpScope(Value):
    """One call of one of a server's tools."""

    kind: Literal["mcp"] = "mcp"
    server: str
    tool: str


class ContactsScope(Value):
    kind: Literal["contacts"] = "contacts"


Scope = Annotated[
    FileScope
    | FolderScope
    | UrlScope
    | ServiceScope
    | RecipientScope
    | MailScope
    | CalendarScope
    | MemoryScope
    | ShellScope
    | BackgroundScope
    | McpScope
    | ContactsScope,
    Field(discriminator="kind"),
]


def covers(outer: Scope, inner: Scope) -> bool:
    """Whether everything that `inner` reaches, `outer` reaches too."""
    match outer, inner:
        case FileScope(), FileScope():
            return outer.path == inner.path and (outer.write or not inner.write)
        case FolderScope(), FolderScope():
            return beneath(inner.path, outer.path) and outer.level == inner.level
        case ServiceScope(), ServiceScope():
            return outer.name == inner.name and all(endpoint_within(one, outer.allow) for one in inner.allow)
        case _:
            return outer == inner


def only_reads(scope: Scope) -> bool:
    match scope:
        case FileScope() | CalendarScope() | MemoryScope():
            return not scope.write
        case MailScope():
            return scope.access == "read"
    return isinstance(scope, FolderScope | ContactsScope)


def beneath(path: str, root: str) -> bool:
    """Whether canonical `path` is `root` or lies under it."""
    return path == root or path.startswith(root.rstrip("/") + "/")


def endpoint_within(endpoint: str, allowed: tuple[str, ...]) -> bool:
    return any(endpoint.startswith(one[:-1]) if one.endswith("*") else endpoint == one for one in allowed)


def climbs(path: str) -> bool:
    """Whether a server might read this URL path as leaving the prefix that it starts with."""
    decoded = unquote(unquote(path))
    return any(part.partition(";")[0] in (".", "..") for part in re.split(r"[/\\]", decoded))

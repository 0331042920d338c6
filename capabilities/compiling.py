"""What the policy compiler is told. It is shown no file's contents but the policy's and packages' metadata."""

import contextlib
import os
import re
import site
import sys
from typing import Literal

from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.places import default_policy, default_state, locate
from lockgate.capabilities.policy import Table
from lockgate.capabilities.values import Value

MAX_POLICY = 1024 * 1024
_METADATA = re.compile(r"(\.dist-info/(direct_url\.json|METADATA|RECORD)|\.pth|/__editable___[^/]*_finder\.py)\Z")
_MAX_METADATA = 8 * 1024 * 1024


class Compile(Value):
    """Ends with `Compiled` or `Rejected`."""

    kind: Literal["compile"] = "compile"
    text: bytes | None
    """None for the built-in policy."""
    path: str | None
    private: tuple[str, ...]
    runtime: tuple[str, ...]
    prefixes: tuple[str, ...]
    sites: tuple[str, ...]
    variables: dict[str, str]


class Look(Value):
    kind: Literal["look"] = "look"
    path: str
    """It may start with `~`, or be relative to the policy."""
    inside: bool = False


class Seen(Value):
    kind: Literal["seen"] = "seen"
    path: str
    status: tuple[int, int, int] | None = None
    """Its mode, device and inode, if it exists."""
    names: tuple[str, ...] = ()
    data: bytes | None = None


class Compiled(Value):
    kind: Literal["compiled"] = "compiled"
    table: Table
    document: bytes
    """The rest of the policy, for the gate and the reader. The kernel does not read it."""
    serial: int = 0
    """The kernel numbers each that it is given."""


class Rejected(Value):
    kind: Literal["rejected"] = "rejected"
    reason: str


def order_for(text: bytes | None, path: str | None, state: str | None, runtime: tuple[str, ...]) -> Compile:
    """The compiler has no environment of its own, so this is all that it learns of the kernel's."""
    private = tuple(filter(None, (path, default_policy(os.environ), default_state(os.environ), state)))
    sites = (*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else []))
    shown = {name: os.environ[name] for name in ("PATH", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL") if name in os.environ}
    shown |= {name: "" for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN") if os.environ.get(name)}
    prefixes, path = (sys.prefix, sys.base_prefix), None if text is None else path
    return Compile(
        text=text, path=path, private=private, runtime=runtime, prefixes=prefixes, sites=sites, variables=shown
    )


def look(order: Compile, request: Look) -> Seen:
    if "\0" in request.path:
        raise ProtocolError("a path holds a NUL")
    path, status = locate(request.path, os.path.dirname(order.path or "/")), None
    with contextlib.suppress(OSError):
        status = ((found := os.stat(path)).st_mode, found.st_dev, found.st_ino)
        if request.inside and os.path.isdir(path):
            return Seen(path=path, status=status, names=tuple(filter(str.isprintable, os.listdir(path))))
        if request.inside and _METADATA.search(path):
            return Seen(path=path, status=status, data=_read_regular(path, _MAX_METADATA))
    return Seen(path=path, status=status)


def read_policy(path: str | None) -> bytes | None:
    try:
        data = None if path is None else _read_regular(path, MAX_POLICY)
    except OSError as error:
        raise Misuse(f"cannot read the policy {path}: {error.strerror}") from None
    if path is not None and data is None:
        raise Misuse(f"{path}: a policy is a regular file of at most {MAX_POLICY:,} bytes")
    return data


def _read_regular(path: str, most: int) -> bytes | None:
    """None if it is too large or is not a regular file. A pipe does not block it."""
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        return data if os.path.isfile(path) and len(data := file.read(most + 1)) <= most else None

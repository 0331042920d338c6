"""What the kernel and a warden say to each other. No program can write to their channel."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

MAX_REPORT = 64 * 1024
BEGIN, PAUSE = b"begin", b"pause"
"""`BEGIN` sets a program to work, or wakes one that was paused. The call's journal comes with it, if there is one."""
PROXY_HOST, PROXY_PORT = "127.0.0.1", 3128
"""What the proxy variables name. Nothing listens there and it is never dialled."""
UNANSWERED = b"lockgate-unanswered"
"""A header of the CONNECT that a warden sends for a program, which does not expect the proxy's acceptance."""


class _Message:
    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def decode(cls, body: bytes) -> Self:
        return cls(**json.loads(body))


@dataclass(frozen=True)
class Plan(_Message):
    """The fields of a `Program`. A warden takes them without pydantic, so that it stays quick to fork."""

    argv: Sequence[str]
    environment: dict[str, str]
    authorities: str
    folder: str | None
    home: str | None
    readable: Sequence[str]
    writable: Sequence[str]
    hidden: Sequence[str]
    optional: Sequence[str]
    frozen: Sequence[str]
    network: bool
    hosts: Sequence[str]
    pausable: bool
    joins_errors: bool
    waits: bool
    memory_bytes: int
    cpu_seconds: int
    processes: int
    file_bytes: int


@dataclass(frozen=True)
class Report(_Message):
    """With "ready" come the kernel's ends of the program's input, output and error output, and of its connections."""

    kind: Literal["ready", "unable", "unhidden", "paused", "ended"]
    reason: str | None = None
    path: str = ""
    code: int = 0
    landlock_abi: int = 0
    namespaces: bool = False
    unhidden: Sequence[int] = ()
    """The places in `Plan.optional` of the paths that could not be hidden. Their names might not fit in a report."""

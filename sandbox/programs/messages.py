"""What the kernel and a warden say to each other. No program can write to their channel."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

MAX_REPORT = 64 * 1024
BEGIN, PAUSE = b"begin", b"pause"
"""`BEGIN` comes with the call's journal, and wakes a program that was paused."""
PROXY_HOST, PROXY_PORT = "127.0.0.1", 3128
"""What the proxy variables name. Nothing listens there and it is never dialled."""


class _Message:
    def encode(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @classmethod
    def decode(cls, body: bytes) -> Self:
        return cls(**json.loads(body))


@dataclass(frozen=True)
class Plan(_Message):
    """How a `Program` is confined. A warden takes it without pydantic, so that it stays quick to fork."""

    folder: str | None
    readable: Sequence[str]
    writable: Sequence[str]
    hidden: Sequence[str]
    frozen: Sequence[str]
    network: bool
    pausable: bool
    joins_errors: bool
    memory_bytes: int
    cpu_seconds: int
    processes: int
    file_bytes: int
    homes: str
    """The folder in which private folders are made."""


@dataclass(frozen=True)
class Order(_Message):
    """What to run. It goes to a process that is already confined, and that does nothing until it has come."""

    argv: Sequence[str]
    environment: dict[str, str]


@dataclass(frozen=True)
class Report(_Message):
    kind: Literal["ready", "unable", "unhidden", "paused", "ended"]
    reason: str | None = None
    path: str = ""
    code: int = 0
    landlock_abi: int = 0
    namespaces: bool = False

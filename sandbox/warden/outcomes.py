"""The ways in which a call is answered, besides an OSError, which fails it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Done:
    """The warden has done it."""

    result: int = 0


@dataclass(frozen=True)
class Opened:
    """The call returns this descriptor, which the warden then closes."""

    descriptor: int
    flags: int


@dataclass(frozen=True)
class OpenLater:
    """The call returns this FIFO, opened in a thread because that waits for its other end."""

    held: int
    flags: int


@dataclass(frozen=True)
class Resume:
    """Linux does it. Only for a call that Landlock or a namespace checks, or that was judged by its registers alone."""


Outcome = Done | Opened | OpenLater | Resume

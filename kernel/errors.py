"""How things go wrong. Each message is one line for the person or the model, and holds no secret."""

import contextlib
from collections.abc import AsyncIterator

import trio

from lockgate.capabilities.failures import Failure as Failure
from lockgate.capabilities.failures import Misuse as Misuse
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.replies import Cause


class Refuse(Exception):
    """Ends one request of a worker, which may go on."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Denied(Refuse):
    """A refusal by a named rule, which its catcher records."""

    def __init__(self, rule: str, reason: str) -> None:
        super().__init__("denied", reason)
        self.rule = rule


_ENDS_ONE_REQUEST = (Refuse, ConnectionError, trio.BrokenResourceError, trio.ClosedResourceError)


@contextlib.asynccontextmanager
async def tasks() -> AsyncIterator[trio.Nursery]:
    """A nursery that raises its gravest failure as it is, so that callers can catch it by type."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        # A cancellation that is dropped here is raised again at the caller's next checkpoint.
        _, failures = group.split(trio.Cancelled)
        if failures is None:
            raise
        raise gravest(failures, Failure, _ENDS_ONE_REQUEST) from None

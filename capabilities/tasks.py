"""Tasks that run side by side, and fail as one."""

import contextlib
from collections.abc import AsyncIterator

import trio

from lockgate.capabilities.failures import Failure, Refuse, gravest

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

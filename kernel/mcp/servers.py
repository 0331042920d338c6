"""The instances of MCP servers that a kernel has running, one for each session and server."""

import contextlib
from collections.abc import AsyncIterator
from typing import Protocol

import trio

MAX_INSTANCES = 32


class Stoppable(Protocol):
    async def stop(self) -> None: ...


class Slot:
    def __init__(self) -> None:
        self.instance: Stoppable | None = None
        self.lock = trio.Lock()

    async def empty(self) -> None:
        if self.instance is not None:
            await self.instance.stop()


class Servers:
    def __init__(self) -> None:
        self._slots: dict[tuple[str, str], Slot] = {}
        self.resting: dict[str, float] = {}
        """Until when each server that has failed to list its tools is not tried again, since it may hang."""

    @contextlib.asynccontextmanager
    async def slot(self, session: str, server: str) -> AsyncIterator[Slot]:
        """Past the limit, the instance idle for longest is stopped, and its session's next call starts another."""
        slot = self._slots[session, server] = self._slots.pop((session, server), Slot())
        async with slot.lock:
            idle = [key for key, one in self._slots.items() if not one.lock.locked()]
            for key in idle[: max(len(self._slots) - MAX_INSTANCES, 0)]:
                await self._slots.pop(key, Slot()).empty()
            yield slot

    async def stop(self, session: str | None = None) -> None:
        for key in [key for key in self._slots if session in (None, key[0])]:
            await self._slots.pop(key, Slot()).empty()

"""The instances of MCP servers that a kernel has running, one for each session and server."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Protocol

import trio

from lockgate.capabilities import clock

MAX_INSTANCES = 32
SECONDS_BEFORE_RETRY = 30


class Stoppable(Protocol):
    async def stop(self) -> None: ...


@dataclass
class Slot:
    instance: Stoppable | None = None
    lock: trio.Lock = field(default_factory=trio.Lock)


class Servers:
    def __init__(self) -> None:
        self._slots: dict[tuple[str, str], Slot] = {}
        self._faults: dict[str, tuple[float, str]] = {}

    @contextlib.asynccontextmanager
    async def slot(self, session: str, server: str) -> AsyncIterator[Slot]:
        """Past the limit, the instance idle for longest is stopped, and its session's next call starts another."""
        slot = self._slots[session, server] = self._slots.pop((session, server), Slot())
        async with slot.lock:
            idle = [key for key, one in self._slots.items() if not one.lock.locked()]
            for key in idle[: max(len(self._slots) - MAX_INSTANCES, 0)]:
                await self._stop(key)
            yield slot

    async def stop(self, session: str | None = None) -> None:
        for key in [key for key in self._slots if session in (None, key[0])]:
            await self._stop(key)

    def fault(self, server: str) -> str | None:
        """Why a server has just failed to list its tools. It is not tried again for a while, as it may hang."""
        until, reason = self._faults.get(server, (0, ""))
        return reason if clock.now() < until else None

    def note_fault(self, server: str, reason: str) -> None:
        self._faults[server] = (clock.now() + SECONDS_BEFORE_RETRY, reason)

    def forget_faults(self) -> None:
        self._faults.clear()

    async def _stop(self, key: tuple[str, str]) -> None:
        if (slot := self._slots.pop(key, None)) is not None and slot.instance is not None:
            await slot.instance.stop()

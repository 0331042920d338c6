"""The background commands that a kernel has, and what each session's commands share while it has one."""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator

import trio

from lockgate.kernel.programs.extent import CommandGroup, GrantedExtent


class Pausable:
    def __init__(self, session: str, extent: GrantedExtent) -> None:
        self.session, self.extent, self.turn, self.ended = session, extent, trio.Lock(), trio.Event()
        self.life, self.period = trio.CancelScope(), trio.CancelScope()
        """It runs in periods. Each holds `turn`, and has marks and a journal of its own."""

    async def stop(self) -> None:
        """Nothing of it is left when this returns."""
        self.life.cancel()
        with trio.CancelScope(shield=True):
            await self.ended.wait()


class Backgrounds:
    def __init__(self, state: str) -> None:
        self._state = state
        self.commands: dict[str, Pausable] = {}
        self._groups: dict[str, CommandGroup] = {}

    @contextlib.asynccontextmanager
    async def paused(self, chosen: Callable[[Pausable], bool]) -> AsyncIterator[None]:
        """They stand still, and all that they have changed is labelled and stored for undo."""
        async with contextlib.AsyncExitStack() as stack:
            for one in list(filter(chosen, self.commands.values())):
                one.period.cancel()
                await stack.enter_async_context(one.turn)
            yield

    @contextlib.contextmanager
    def group(self, session: str, call: str, *, found: bool, loopback: bool = False) -> Iterator[CommandGroup | None]:
        """Puts a call in its session's group, if there is one or it is to `found` one."""
        if found and session not in self._groups:
            with tempfile.TemporaryFile(buffering=0, dir=self._state) as turns:
                turns.write(os.urandom(48).hex().encode() if loopback else b"")
                self._groups[session] = CommandGroup(set(), [os.dup(turns.fileno())])
        (group := self._groups.get(session, CommandGroup(set(), []))).calls.add(call)
        try:
            yield group if group.descriptors else None
        finally:
            group.calls.remove(call)
            if not group.calls and group.descriptors:
                for descriptor in self._groups.pop(session).descriptors:
                    os.close(descriptor)

    async def stop(self, session: str | None = None) -> None:
        for id, one in [pair for pair in self.commands.items() if session in (None, pair[1].session)]:
            await one.stop()
            self.commands.pop(id, None)

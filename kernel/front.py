"""The front end behind one command. Only what arrives here can approve anything."""

import contextlib
import math
from collections.abc import AsyncIterator

import trio

from lockgate.capabilities.commands import COMMANDS, Answer
from lockgate.capabilities.events import Ask, Event
from lockgate.capabilities.frames import ProtocolError
from lockgate.kernel.turns import Holding
from lockgate.kernel.wire import Wire

SECONDS_FOR_LAST_WORDS = 5


class Front:
    def __init__(self, wire: Wire) -> None:
        self.timer = trio.CancelScope()
        """A run's time budget, which stands still while the person thinks."""
        self._wire = wire
        self._lock = trio.StrictFIFOLock()
        self._sender, self._answers = trio.open_memory_channel[Answer](1)

    async def emit(self, event: Event | bytes) -> None:
        async with Holding(self._lock):
            await self._wire.send(event)

    async def emit_last(self, event: Event) -> None:
        """Say how a command ended, even if it was cancelled."""
        with trio.move_on_after(SECONDS_FOR_LAST_WORDS, shield=True):
            await self.emit(event)

    async def listen(self) -> None:
        """Take answers, until the front end closes its side or says anything else."""
        with self._sender, contextlib.suppress(ProtocolError):
            while (body := await self._wire.receive()) is not None:
                answer = COMMANDS.decode(body)
                if not isinstance(answer, Answer):
                    return
                with contextlib.suppress(trio.WouldBlock):
                    self._answers.receive_nowait()
                self._sender.send_nowait(answer)

    @contextlib.asynccontextmanager
    async def prompt(self, ask: Ask) -> AsyncIterator[None]:
        """Show a prompt, and say nothing else until the block ends."""
        async with self._lock:
            left, self.timer.deadline = self.timer.deadline - trio.current_time(), math.inf
            try:
                await self._wire.send(ask)
                yield
            finally:
                self.timer.deadline = trio.current_time() + left

    async def answer(self, ask: Ask) -> Answer:
        async for answer in self._answers:
            if answer.id == ask.id:
                return answer
        await trio.sleep_forever()
        raise AssertionError("a command is cancelled when its front end stops")

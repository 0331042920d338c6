"""The front end behind one command. Only what arrives here can approve anything."""

import contextlib
from collections.abc import Sequence

import trio

from lockgate.capabilities.control import Answer
from lockgate.capabilities.frames import MAX_FRAME, ProtocolError, codec_of, encode
from lockgate.capabilities.values import Value
from lockgate.kernel.wire import Wire

SECONDS_FOR_LAST_WORDS = 5


class Front:
    def __init__(self, wire: Wire, streams: Sequence[int] = ()) -> None:
        self._wire, self.streams = wire, streams
        self._lock = trio.StrictFIFOLock()
        self._sender, self._answers = trio.open_memory_channel[Answer](1)

    async def emit(self, event: Value | bytes) -> None:
        async with self._lock:
            await self._wire.send(event)

    def post(self, event: bytes) -> None:
        """Without waiting. What the socket does not take now goes ahead of the next event."""
        if not self._wire.send_at_once(encode(event)) and self._wire.backlog > 2 * MAX_FRAME:
            raise ProtocolError("it sent events faster than they are read")

    async def emit_last(self, event: Value) -> None:
        """Say how a command ended, even if it was cancelled."""
        with trio.move_on_after(SECONDS_FOR_LAST_WORDS, shield=True):
            await self.emit(event)

    async def listen(self) -> None:
        """Take answers, until the front end closes its side or says anything else."""
        with self._sender, contextlib.suppress(ProtocolError):
            while (body := await self._wire.receive()) is not None:
                answer = codec_of(Answer).decode(body)
                with contextlib.suppress(trio.WouldBlock):
                    self._answers.receive_nowait()
                self._sender.send_nowait(answer)

    async def answer(self, id: str) -> Answer:
        async for answer in self._answers:
            if answer.id == id:
                return answer
        await trio.sleep_forever()
        raise AssertionError("a command is cancelled when its front end stops")

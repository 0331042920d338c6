"""Bytes that are read a piece at a time, from a file, a server or a driver."""

import io
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from lockgate.capabilities.failures import Refuse
from lockgate.capabilities.fields import CHUNK


@dataclass(frozen=True)
class Source:
    read: Callable[[], Awaitable[tuple[bytes, bool]]]
    """Gives a bounded piece, and whether it is the last."""
    close: Callable[[], Awaitable[None]]

    async def whole(self, most: int) -> bytes:
        content, last = bytearray(), False
        try:
            while not last:
                piece, last = await self.read()
                content += piece
                if len(content) > most:
                    raise Refuse("failed", f"the answer is over the limit of {most // 2**20} MiB")
        finally:
            with trio.move_on_after(5, shield=True):
                await self.close()
        return bytes(content)


def source_of_bytes(data: bytes) -> Source:
    file = io.BytesIO(data)

    async def read() -> tuple[bytes, bool]:
        return file.read(CHUNK), file.tell() == len(data)

    return Source(read, trio.lowlevel.checkpoint)
